//! Carries out many commands that each stand or fail alone, or shows what they would do.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};

use crate::engine::{Engine, Error, Result};
use crate::shop::command::Command;
use crate::shop::records::Ledger;
use crate::shop::request::{Idempotency, Outcome, Request};

/// One batch's worth, so that live writes are never far back in the queue.
const COMMANDS_AT_ONCE: usize = 512;

pub struct Bulk<'a> {
    engine: &'a Arc<Engine>,
    pub dry_run: bool,
    idempotency: Option<Idempotency>,
    pub is_repeat: bool,
}

impl<'a> Bulk<'a> {
    /// Uses the key itself, so that using it for another request is refused before any command.
    pub async fn begin(
        engine: &'a Arc<Engine>,
        dry_run: bool,
        idempotency: Option<Idempotency>,
    ) -> Result<Self> {
        let mut is_repeat = false;
        if idempotency.is_some() && !dry_run {
            is_repeat = engine
                .write_urgent(Request::new(Command::Nothing, idempotency.clone()))
                .await?
                .replayed;
        }
        Ok(Self { engine, dry_run, idempotency, is_repeat })
    }

    /// Each command has a number of its own, under which it counts once, and a label for the caller.
    /// The results come in order. Two batches are under way, so that one is decided as the other commits.
    pub fn run<L>(
        &self,
        commands: impl IntoIterator<Item = (u64, L, Command)>,
    ) -> impl Stream<Item = Result<Vec<(L, Result<Outcome>)>>> {
        stream::iter(commands)
            .chunks(COMMANDS_AT_ONCE)
            .map(|chunk| self.run_chunk(chunk))
            .buffered(2)
    }

    async fn run_chunk<L>(
        &self,
        chunk: Vec<(u64, L, Command)>,
    ) -> Result<Vec<(L, Result<Outcome>)>> {
        let request = |(number, label, command)| {
            (
                label,
                Request::new(command, self.idempotency.as_ref().map(|whole| whole.part(number))),
            )
        };
        let (labels, requests): (Vec<_>, Vec<_>) = chunk.into_iter().map(request).unzip();
        let results = match self.dry_run {
            true => rehearse(self.engine, &requests).await?,
            false => self.engine.write_all(requests).await,
        };
        Ok(labels.into_iter().zip(results).collect())
    }
}

/// Decides the requests as a batch would, and writes nothing.
pub async fn rehearse(engine: &Engine, requests: &[Request]) -> Result<Vec<Result<Outcome>>> {
    let mut results: Vec<_> = requests.iter().map(|_| None).collect();
    let decide_all = |ledger: &mut Ledger| {
        ledger.require(requests.iter().flat_map(Request::needs))?;
        let mut wanted = Vec::new();
        for (request, result) in
            requests.iter().zip(&mut results).filter(|(_, result)| result.is_none())
        {
            match request.decide(ledger).map_err(Error::from_stop) {
                Ok(outcome) => *result = Some(Ok(outcome)),
                Err(Ok(error)) => *result = Some(Err(error)),
                Err(Err(needs)) => wanted.extend(needs),
            }
        }
        ledger.require(wanted)
    };
    engine.on_plain_reads(decide_all).await?;
    Ok(results.into_iter().flatten().collect())
}
