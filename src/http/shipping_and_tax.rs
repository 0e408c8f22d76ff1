//! `/admin/shipping-methods` and `/admin/tax-zones`.

use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use super::auth::Admin;
use super::body::{Ticket, Write};
use super::lists::list;
use super::params::Param;
use super::problem::Answer;
use super::views::{ShippingMethodView, TaxZoneView};
use crate::shop::catalog::{shipping::ShippingMethodInput, tax::TaxZoneInput};
use crate::shop::{command::Command, subject::Subject};
use crate::values::RuleId;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_shipping_methods))
        .routes(routes!(put_shipping_method, get_shipping_method, delete_shipping_method))
        .routes(routes!(list_tax_zones))
        .routes(routes!(put_tax_zone, get_tax_zone, delete_tax_zone))
}

list! {
    /// List shipping methods, by id
    list_shipping_methods at "/admin/shipping-methods" gives ShippingMethodPage { shipping_methods: ShippingMethodView },
    ShippingMethodQuery as ShippingMethods {}
}

/// Create or replace a shipping method
#[utoipa::path(put, path = "/admin/shipping-methods/{id}", request_body = ShippingMethodInput, responses((status = 200, body = ShippingMethodView)))]
async fn put_shipping_method(
    admin: Admin,
    Param(id): Param<RuleId>,
    Write(input, ticket): Write<Box<ShippingMethodInput>>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::PutShippingMethod(id, input)).await
}

/// Read a shipping method
#[utoipa::path(get, path = "/admin/shipping-methods/{id}", responses((status = 200, body = ShippingMethodView)))]
async fn get_shipping_method(admin: Admin, Param(id): Param<RuleId>) -> Answer {
    admin.read(Subject::ShippingMethod(id)).await
}

/// Delete a shipping method
///
/// A cart that had chosen it gets the cheapest one, and a notice.
#[utoipa::path(delete, path = "/admin/shipping-methods/{id}", responses((status = 204)))]
async fn delete_shipping_method(admin: Admin, Param(id): Param<RuleId>, ticket: Ticket) -> Answer {
    admin.write(ticket, StatusCode::NO_CONTENT, Command::WithdrawShippingMethod(id)).await
}

list! {
    /// List tax zones, by id
    list_tax_zones at "/admin/tax-zones" gives TaxZonePage { tax_zones: TaxZoneView },
    TaxZoneQuery as TaxZones {}
}

/// Create or replace a tax zone
#[utoipa::path(put, path = "/admin/tax-zones/{id}", request_body = TaxZoneInput, responses((status = 200, body = TaxZoneView)))]
async fn put_tax_zone(
    admin: Admin,
    Param(id): Param<RuleId>,
    Write(input, ticket): Write<Box<TaxZoneInput>>,
) -> Answer {
    admin.write(ticket, StatusCode::OK, Command::PutTaxZone(id, input)).await
}

/// Read a tax zone
#[utoipa::path(get, path = "/admin/tax-zones/{id}", responses((status = 200, body = TaxZoneView)))]
async fn get_tax_zone(admin: Admin, Param(id): Param<RuleId>) -> Answer {
    admin.read(Subject::TaxZone(id)).await
}

/// Delete a tax zone
#[utoipa::path(delete, path = "/admin/tax-zones/{id}", responses((status = 204)))]
async fn delete_tax_zone(admin: Admin, Param(id): Param<RuleId>, ticket: Ticket) -> Answer {
    admin.write(ticket, StatusCode::NO_CONTENT, Command::WithdrawTaxZone(id)).await
}
