//! Issues and revokes codes that are each good once.

use std::collections::BTreeSet;

use serde::Deserialize;
use utoipa::ToSchema;

use super::{IssuedCode, code};
use crate::ledger::{Access, Entity};
use crate::pricing::{Discount, Trigger};
use crate::shop::records::{Ledger, Need, Ruling};
use crate::shop::refusal::Refusal;
use crate::shop::subject::Resource;
use crate::values::{Code, CodeCount, Token, digest};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"count": 3}))]
pub struct IssueInput {
    /// How many codes to make up. Give this or `codes`.
    pub count: Option<CodeCount>,
    /// Codes of your own.
    #[schema(min_items = 1, max_items = 10_000)]
    pub codes: Option<Vec<Code>>,
}

impl IssueInput {
    pub fn check(&self) -> Result<(), Refusal> {
        Refusal::unless(
            self.count.is_some() != self.codes.is_some(),
            "give either count or codes",
        )?;
        let Some(codes) = &self.codes else { return Ok(()) };
        CodeCount::new(codes.len() as i64)
            .map_err(|rule| Refusal::invalid(format!("codes: {rule}")))?;
        let mut seen = BTreeSet::new();
        let twice = codes.iter().find(|code| !seen.insert(*code));
        twice.map_or(Ok(()), |code| Err(Refusal::invalid(format!("codes: {code} is there twice"))))
    }

    /// The discounts are locked, and not only read, so that the catalog's copy keeps nothing of them.
    pub fn needs(&self) -> impl Iterator<Item = Need> {
        let keys = self
            .codes
            .iter()
            .flatten()
            .flat_map(|code| [IssuedCode::key(code), Discount::key(code)]);
        keys.map(|key| (key, Access::Locked))
    }

    /// The same `seed` gives the same codes, which is how a retry gets them again.
    pub fn codes_from(&self, seed: Token) -> Resource {
        let made_up = |count: CodeCount| {
            (0..count.get() as usize).map(|number| Code::generate(&seed, number)).collect()
        };
        let codes = self.count.map(made_up).or_else(|| self.codes.clone()).unwrap_or_default();
        Resource::Codes { seed, codes }
    }
}

pub fn issue(ledger: &mut Ledger, typed: &Code, input: &IssueInput) -> Ruling<Resource> {
    let id = code::resolve(ledger, typed, Access::Fresh)?;
    let discount = ledger.get::<Discount>(&id, Access::Fresh)?.filter(|found| !found.withdrawn);
    let is_issued = discount.ok_or(Refusal::not_found("discount"))?.triggered_by == Trigger::Issued;
    Refusal::unless(is_issued, "only a discount whose trigger is issued has such codes")?;
    ledger.require(input.needs())?;

    let answer = input.codes_from(digest(&[&rand::random::<[u8; 32]>()]));
    let Resource::Codes { codes, .. } = &answer else { return Ok(answer) };
    for code in codes {
        let locked =
            if input.count.is_some() { ledger.lock_new(code) } else { ledger.lock(code)? };
        let is_an_id =
            || Ruling::Ok(ledger.lock::<Discount>(code)?.record.is_some_and(|it| !it.withdrawn));
        if locked.record.is_some() || (input.count.is_none() && is_an_id()?) {
            return Err(Refusal::invalid(format!("codes: {code} is taken already")).into());
        }
        ledger.put(&locked, IssuedCode { discount: id.clone(), order_id: None });
    }
    Ok(answer)
}

/// A code that an order holds stays, or that order could not give it back.
pub fn revoke(ledger: &mut Ledger, discount: &Code, code: &Code) -> Ruling {
    let (discount, locked) =
        (code::resolve(ledger, discount, Access::Fresh)?, ledger.lock::<IssuedCode>(code)?);
    let issued = locked.record.as_ref().filter(|issued| issued.discount == discount);
    if issued.ok_or(Refusal::not_found("issued code"))?.order_id.is_some() {
        return Err(Refusal::DiscountUsedUp { discount_code: code.clone() }.into());
    }
    ledger.remove(&locked);
    Ok(())
}
