//! `/admin/batch`.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use futures_util::TryStreamExt;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Caller};
use super::body::{self, Ticket};
use super::problem::{Answer, Problem, RequestError};
use super::{App, respond};
use crate::engine::Error;
use crate::jobs::bulk::Bulk;
use crate::shop::cart::move_in::MovedCart;
use crate::shop::command::Command;
use crate::values::Sku;

const MAX_ITEMS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(apply_batch))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound = "T: DeserializeOwned")]
struct Lists<T> {
    #[serde(default = "Vec::new")]
    products: Vec<T>,
    #[serde(default = "Vec::new")]
    stock: Vec<T>,
    #[serde(default = "Vec::new")]
    carts: Vec<T>,
}

/// At most 10,000 items in all. They are applied in this order.
#[derive(ToSchema)]
#[allow(dead_code, reason = "it only describes the body, whose items are read one by one")]
#[schema(example = json!({
    "products": [{"sku": "mug", "name": "Mug", "prices": {"USD": 1250}}],
    "stock": [{"sku": "mug", "on_hand": 40}, {"sku": "tee", "delta": 12}]
}))]
struct Batch {
    /// Each has `sku`, and the fields of `PUT /admin/products/{sku}`.
    #[schema(value_type = Vec<Object>, required = false)]
    products: (),
    /// Each has `sku`, and the fields of a set or, with `delta`, of an adjustment.
    #[schema(value_type = Vec<Object>, required = false)]
    stock: (),
    /// Carts of a shop that moves in.
    #[schema(required = false)]
    carts: Vec<MovedCart>,
}

#[derive(Default, Serialize, ToSchema)]
struct BatchReport {
    /// With those that an earlier try had applied under the same Idempotency-Key.
    applied: usize,
    problems: Vec<BatchProblem>,
}

#[derive(Serialize, ToSchema)]
struct BatchProblem {
    #[schema(example = "stock[3]")]
    at: String,
    /// The code that the item's own route would answer with.
    code: String,
    detail: String,
}

type Fields = BTreeMap<String, Box<RawValue>>;

/// Reads an item's `sku`, and leaves the body of its own route.
fn split_sku(item: &RawValue) -> Answer<(Sku, Fields)> {
    #[derive(Deserialize)]
    struct Named {
        sku: Sku,
    }
    let (Named { sku }, mut fields) =
        (body::parse(item.get().as_bytes())?, body::parse::<Fields>(item.get().as_bytes())?);
    fields.remove("sku");
    Ok((sku, fields))
}

fn parse_rest<T: DeserializeOwned>(fields: &Fields) -> Answer<T> {
    body::parse(&serde_json::to_vec(fields).expect("the keys are text"))
}

fn to_command(app: App, list: &str, item: &RawValue) -> Answer<Command> {
    if list == "carts" {
        return Ok(Command::MoveIn(
            body::parse(item.get().as_bytes())?,
            app.engine.config.cart_ttl,
        ));
    }
    let (sku, fields) = split_sku(item)?;
    Ok(match list {
        "products" => Command::PutProduct(sku, parse_rest(&fields)?),
        _ if fields.contains_key("delta") => Command::AdjustStock(sku, parse_rest(&fields)?),
        _ => Command::SetStock(sku, parse_rest(&fields)?),
    })
}

/// Change many products and stock levels, or move carts in
///
/// Each item stands or fails alone. After a 503, send it again with the same Idempotency-Key.
#[utoipa::path(post, path = "/admin/batch", request_body = Batch, responses((status = 200, body = BatchReport)))]
async fn apply_batch(State(app): State<App>, _: Admin, request: Request) -> Answer {
    body::check_stated_size(request.body(), MAX_BYTES)?;
    let slot = app.bulk_slots.acquire().await;
    let (parts, body) = request.into_parts();
    let bytes = body::read(body, MAX_BYTES, UPLOAD_TIMEOUT, drop).await?;
    // Counted first, which takes no memory for the items.
    let Lists::<IgnoredAny> { products, stock, carts } = body::parse(bytes.trim_ascii())?;
    if products.len() + stock.len() + carts.len() > MAX_ITEMS {
        return Err(RequestError::BatchTooLarge { limit_items: MAX_ITEMS }.into());
    }
    let lists: Lists<Box<RawValue>> = body::parse(bytes.trim_ascii())?;
    let idempotency = Ticket::new(&parts, || body::canonical(&bytes))?.idempotency(&Caller::Admin);
    respond::to_the_end(async move {
        let (_slot, bulk) = (slot, Bulk::begin(&app.engine, false, idempotency).await?);
        let (mut report, mut first_number) = (BatchReport::default(), 0);
        for (name, items) in
            [("products", lists.products), ("stock", lists.stock), ("carts", lists.carts)]
        {
            report.apply(app, &bulk, name, &items, first_number).await?;
            first_number += items.len();
        }
        Ok(respond::mark_replay(respond::json(StatusCode::OK, &report), bulk.is_repeat))
    })
    .await
}

impl BatchReport {
    async fn apply(
        &mut self,
        app: App,
        bulk: &Bulk<'_>,
        list: &str,
        items: &[Box<RawValue>],
        first_number: usize,
    ) -> Answer<()> {
        let (mut commands, mut problems) = (Vec::new(), BTreeMap::<_, Problem>::new());
        let mut only_deltas = foldhash::HashMap::default();
        // A retry does what was missed after what was not, so the order of the items must not matter.
        let mut unless_repeated = |command: Command| {
            let (Command::PutProduct(sku, _)
            | Command::SetStock(sku, _)
            | Command::AdjustStock(sku, _)) = &command
            else {
                return Ok(command);
            };
            let is_delta = matches!(command, Command::AdjustStock(..));
            match only_deltas.get(sku) {
                Some(were_deltas) if !(*were_deltas && is_delta) => {
                    return Err(Problem::invalid(format!(
                        "an earlier item has the SKU \"{sku}\", and only deltas may repeat one"
                    )));
                }
                _ => only_deltas.insert(sku.clone(), is_delta),
            };
            Ok(command)
        };
        for (place, item) in items.iter().enumerate() {
            match to_command(app, list, item).and_then(&mut unless_repeated) {
                Ok(command) => commands.push(((first_number + place) as u64, place, command)),
                Err(problem) => _ = problems.insert(place, problem),
            }
        }
        let mut chunks = pin!(bulk.run(commands));
        while let Some(chunk) = chunks.try_next().await.map_err(respond::cut_short)? {
            for (place, result) in chunk {
                match result {
                    Ok(_) => self.applied += 1,
                    Err(Error::Refused(refusal)) => _ = problems.insert(place, refusal.into()),
                    Err(error) => return Err(respond::cut_short(error)),
                }
            }
        }
        self.problems.extend(problems.into_iter().map(|(place, problem)| {
            let (code, mut detail) = problem.code_and_detail();
            // serde counts lines and columns within the item, which would mislead.
            detail.truncate(detail.rfind(" at line ").unwrap_or(detail.len()));
            BatchProblem { at: format!("{list}[{place}]"), code, detail }
        }));
        Ok(())
    }
}
