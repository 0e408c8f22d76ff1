//! `/admin/catalog/import`.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Admin, Caller};
use super::body::{self, Ticket};
use super::params::Query;
use super::problem::{Answer, Problem, RequestError};
use super::{App, respond};
use crate::engine::Error;
use crate::jobs::{self, bulk::Bulk, import::ImportReport};
use crate::sheet::{self, ColumnChoice};
use crate::shop::refusal::Refusal;
use crate::values::{Currency, Time};

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(import_catalog))
}

#[derive(Default, IntoParams)]
#[into_params(parameter_in = Query)]
struct Options {
    /// Show what would change, and change nothing.
    #[param(required = false)]
    dry_run: bool,
    /// The currency of prices that name none. The shop's default if left out.
    currency: Option<Currency>,
    /// When the file's stock was counted. What orders have sold since then is taken off it.
    counted_at: Option<Time>,
    /// What a column is, as `Precio=price`, or `Notes=ignore`. Repeat it for each such column.
    #[param(value_type = Option<Vec<String>>)]
    column: Vec<ColumnChoice>,
}

impl Options {
    /// By hand, because the query extractor takes no repeated parameter.
    fn parse(pairs: Vec<(String, String)>) -> Answer<Self> {
        let mut options = Self::default();
        for (name, value) in pairs {
            let invalid = |reason: &str| Problem::invalid(format!("{name:.40}: {reason}"));
            match name.as_str() {
                "dry_run" => {
                    options.dry_run = value.parse().map_err(|_| invalid("write true or false"))?
                }
                "currency" => options.currency = Some(Currency::parse(&value).map_err(invalid)?),
                "counted_at" => options.counted_at = Some(Time::parse(&value).map_err(invalid)?),
                "column" => {
                    options.column.push(value.parse().map_err(|reason: String| invalid(&reason))?)
                }
                _ => {
                    return Err(invalid(
                        "the parameters are dry_run, currency, counted_at and column",
                    ));
                }
            }
        }
        Ok(options)
    }
}

/// Import a catalog or stock file
///
/// Rows that make no sense are listed and left out, and the rest load. One import runs at a time.
#[utoipa::path(
    post, path = "/admin/catalog/import", params(Options),
    request_body(content = String, content_type = "text/csv", example = "sku,name,price,stock\nmug,Mug,12.50,100\n"),
    responses((status = 200, body = ImportReport))
)]
async fn import_catalog(
    State(app): State<App>,
    _: Admin,
    Query(pairs): Query<Vec<(String, String)>>,
    request: Request,
) -> Answer {
    let Options { dry_run, currency, counted_at, column } = Options::parse(pairs)?;
    let slot = app.import_slot.try_acquire().map_err(|_| Refusal::JobRunning)?;
    let (parts, body) = request.into_parts();
    let bytes = body::read(body, sheet::MAX_BYTES, UPLOAD_TIMEOUT, drop).await?;
    let currency = currency.unwrap_or_else(|| app.engine.config.currency.clone());
    let panicked = |error| Problem::because(RequestError::Internal, error);

    let import = async move {
        let _slot = slot;
        let read =
            move || (Ticket::new(&parts, || &bytes), sheet::read(&bytes, &currency, &column));
        let (ticket, sheet) = tokio::task::spawn_blocking(read).await.map_err(panicked)?;
        let sheet =
            sheet.map_err(|error| RequestError::UnreadableFile { reason: error.to_string() })?;
        let bulk = Bulk::begin(&app.engine, dry_run, ticket?.idempotency(&Caller::Admin)).await?;
        match jobs::import::import(bulk, sheet, counted_at, drop).await {
            Ok(report) => {
                Ok(respond::mark_replay(respond::json(StatusCode::OK, &report), report.replayed))
            }
            Err(error) if dry_run || matches!(error, Error::Refused(_)) => Err(error.into()),
            Err(error) => Err(respond::cut_short(error)),
        }
    };
    respond::to_the_end(import).await
}
