//! `/admin/discounts`, and the codes that are issued for them.

use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use super::auth::Admin;
use super::body::{Ticket, Write};
use super::lists::{list, page};
use super::params::{FirstParam, Param, Query};
use super::problem::Answer;
use super::views::{DiscountView, IssuedCodeView, IssuedCodes};
use crate::pricing::Trigger;
use crate::shop::discount::{change::DiscountInput, issue::IssueInput};
use crate::shop::{command::Command, subject::Resource, subject::Subject};
use crate::store::lists::Filter;
use crate::values::Code;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_discounts))
        .routes(routes!(put_discount, get_discount, withdraw_discount))
        .routes(routes!(issue_codes, list_issued_codes))
        .routes(routes!(revoke_code))
}

list! {
    /// List discounts, by id
    list_discounts at "/admin/discounts" gives DiscountPage { discounts: DiscountView },
    DiscountQuery as Discounts {
        trigger: Trigger,
    }
}

/// Create or replace a discount
///
/// Its count of uses stays. So does a limit or a time that is left out, and null clears it.
#[utoipa::path(put, path = "/admin/discounts/{code}", request_body = DiscountInput, responses((status = 200, body = DiscountView)))]
async fn put_discount(
    admin: Admin,
    Param(id): Param<Code>,
    Write(input, ticket): Write<Box<DiscountInput>>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::PutDiscount(id, input)).await
}

/// Read a discount
#[utoipa::path(get, path = "/admin/discounts/{code}", responses((status = 200, body = DiscountView)))]
async fn get_discount(admin: Admin, Param(id): Param<Code>) -> Answer {
    admin.read(Subject::Discount(id)).await
}

/// Withdraw a discount
#[utoipa::path(delete, path = "/admin/discounts/{code}", responses((status = 204)))]
async fn withdraw_discount(admin: Admin, Param(id): Param<Code>, ticket: Ticket) -> Answer {
    admin.write(ticket, StatusCode::NO_CONTENT, Command::WithdrawDiscount(id)).await
}

/// Issue codes that are each good once
///
/// The discount's trigger must be `issued`. A repeat with the same Idempotency-Key gives the same codes.
#[utoipa::path(post, path = "/admin/discounts/{code}/codes", request_body = IssueInput, responses((status = 201, body = IssuedCodes)))]
async fn issue_codes(
    admin: Admin,
    Param(id): Param<Code>,
    Write(input, ticket): Write<IssueInput>,
) -> Answer {
    input.check()?;
    admin.write(ticket, StatusCode::CREATED, Command::IssueCodes(id, input)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct IssuedQuery {
    used: Option<bool>,
    /// The `next` of the page before.
    after: Option<String>,
    /// 50 if left out.
    #[param(minimum = 1, maximum = 200)]
    limit: Option<usize>,
}

page!(IssuedCodePage { codes: IssuedCodeView });

/// List a discount's issued codes
#[utoipa::path(get, path = "/admin/discounts/{code}/codes", params(IssuedQuery), responses((status = 200, body = IssuedCodePage)))]
async fn list_issued_codes(
    State(app): State<App>,
    _: Admin,
    Param(typed): Param<Code>,
    Query(query): Query<IssuedQuery>,
) -> Answer {
    let found = app.engine.read(Subject::Discount(typed.clone())).await.0?;
    let discount = if let Resource::Discount(id, ..) = found { id } else { typed };
    IssuedCodePage::answer(
        app,
        Filter::IssuedCodes { discount, used: query.used },
        query.after,
        query.limit,
    )
    .await
}

/// Revoke an issued code
///
/// One that an order has used cannot be revoked.
#[utoipa::path(delete, path = "/admin/discounts/{code}/codes/{issued}", responses((status = 204)))]
async fn revoke_code(
    admin: Admin,
    FirstParam(discount): FirstParam<Code>,
    Param(code): Param<Code>,
    ticket: Ticket,
) -> Answer {
    admin.write(ticket, StatusCode::NO_CONTENT, Command::RevokeCode { discount, code }).await
}
