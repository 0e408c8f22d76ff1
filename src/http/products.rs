//! `/v1/products`, which shows each shopper the prices that are open to them.

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Caller, Storefront};
use super::params::Param;
use super::problem::{Answer, Problem};
use super::shopper::check_may_price;
use super::views::{Audience, ProductView};
use super::{App, respond};
use crate::engine::{Error, Source};
use crate::shop::subject::{Resource, Subject};
use crate::values::{Group, Sku};

const MAX_SKUS: usize = 100;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_product)).routes(routes!(get_products))
}

fn pairs(query: &Option<String>) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes())
}

/// The backend names the group. A shopper's is looked up, but only if it makes a difference.
async fn group_for(
    app: App,
    caller: &Caller,
    query: &Option<String>,
    products: &[Resource],
) -> Answer<Option<Group>> {
    let named = pairs(query).find(|(name, _)| name == "group");
    check_may_price(caller, named.is_some())?;
    let has_group_price = |found: &Resource| matches!(found, Resource::Product(_, product, ..) if product.price_rules.iter().any(|rule| rule.customer_group.is_some()));
    match caller {
        Caller::Shopper(shopper) if products.iter().any(has_group_price) => {
            Ok(Box::pin(shopper.standing(app)).await?.0)
        }
        _ => named.map(|(_, group)| Group::parse(&group).map_err(Problem::invalid)).transpose(),
    }
}

pub fn views<'a>(
    products: &'a [Resource],
    group: Option<&'a Group>,
) -> impl Iterator<Item = ProductView<'a>> {
    products.iter().filter_map(move |found| {
        let Resource::Product(sku, product, stock, now) = found else { return None };
        Some(ProductView::new(sku, product, stock.as_deref(), *now, Audience::Shopper(group)))
    })
}

/// Read a product and its availability
#[utoipa::path(
    get, path = "/v1/products/{sku}",
    params(("group" = Option<Group>, Query, description = "For the backend: whose prices to show")),
    responses((status = 200, body = ProductView))
)]
async fn get_product(
    State(app): State<App>,
    Storefront(caller): Storefront,
    Param(sku): Param<Sku>,
    RawQuery(query): RawQuery,
) -> Answer {
    let (result, source) = app.engine.read(Subject::Product(sku)).await;
    let show = async {
        let product = [result?];
        let group = group_for(app, &caller, &query, &product).await?;
        Answer::Ok(respond::json(StatusCode::OK, &views(&product, group.as_ref()).next()))
    };
    Ok(respond::mark_source(show.await.into_response(), source))
}

#[derive(Serialize, ToSchema)]
struct Products<'a> {
    products: Vec<ProductView<'a>>,
}

/// Read up to 100 products
///
/// They come in the order asked for. SKUs that are unknown or withdrawn are left out.
#[utoipa::path(
    get, path = "/v1/products",
    params(
        ("sku" = Vec<Sku>, Query, min_items = 1, max_items = 100),
        ("group" = Option<Group>, Query, description = "For the backend: whose prices to show")
    ),
    responses((status = 200, body = Products))
)]
async fn get_products(
    State(app): State<App>,
    Storefront(caller): Storefront,
    RawQuery(query): RawQuery,
) -> Answer {
    let skus = pairs(&query).filter(|(name, _)| name != "group").map(|(name, sku)| match &*name {
        "sku" => Sku::parse(&sku).map_err(Problem::invalid),
        _ => Err(Problem::invalid(format!("unknown parameter {name:.40}: give each SKU as sku="))),
    });
    let skus: Vec<_> = skus.collect::<Answer<_>>()?;
    if !(1..=MAX_SKUS).contains(&skus.len()) {
        return Err(Problem::invalid(format!("give 1 to {MAX_SKUS} SKUs, each as sku=")));
    }
    let reads: Vec<_> =
        skus.into_iter().map(|sku| app.engine.read(Subject::Product(sku))).collect();
    let (mut found, mut furthest) = (Vec::new(), Source::Hit);
    for read in reads {
        let (result, source) = read.await;
        furthest = furthest.max(source);
        match result {
            Ok(product) => found.push(product),
            Err(Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let group = group_for(app, &caller, &query, &found).await?;
    let products = views(&found, group.as_ref()).collect();
    Ok(respond::mark_source(respond::json(StatusCode::OK, &Products { products }), furthest))
}
