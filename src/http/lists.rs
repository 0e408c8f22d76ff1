//! The admin lists. A page may be short or even empty: the list ends only when `next` is null.

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::App;
use super::problem::Answer;
use super::views::{CartView, OrderView, ProductView};
use crate::engine::{Engine, Error, Result};
use crate::shop::order::Status;
use crate::shop::subject::{Resource, Subject};
use crate::store::lists::Filter;
use crate::values::{CartId, Code, CustomerId, OrderId, RuleId, Sku, Time, Token};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_products))
        .routes(routes!(list_orders))
        .routes(routes!(list_carts))
}

/// Declares a page of a list, with the function `answer` that reads one.
macro_rules! page {
    ($page:ident { $items:ident: $item:ident }) => {
        #[derive(serde::Serialize, utoipa::ToSchema)]
        struct $page {
            #[schema(value_type = Vec<$item>)]
            $items: Vec<super::views::Shown>,
            /// Null at the end of the list. A page before the end may be short, or empty.
            #[schema(required)]
            next: Option<String>,
        }

        impl $page {
            async fn answer(
                app: App,
                filter: $crate::store::lists::Filter,
                after: Option<String>,
                limit: Option<usize>,
            ) -> Answer {
                let (after, limit) = (
                    after.filter(|after| !after.is_empty()),
                    super::params::page_size(limit, 50, 200)?,
                );
                let (found, next) =
                    super::lists::read_page(&app.engine, &filter, after.as_deref(), limit).await?;
                let page = Self {
                    $items: found.into_iter().map(super::views::Shown).collect(),
                    next: next.map(Into::into),
                };
                Ok(super::respond::json(axum::http::StatusCode::OK, &page))
            }
        }
    };
}

/// Declares a list's query, its page and its handler. The query's own fields are those of the filter.
macro_rules! list {
    (
        $(#[$summary:meta])* $handler:ident at $path:literal gives $page:ident { $items:ident: $item:ident },
        $query:ident as $filter:ident { $($(#[$doc:meta])* $field:ident: $type:ident,)* }
    ) => {
        #[derive(serde::Deserialize, utoipa::IntoParams)]
        #[serde(deny_unknown_fields)]
        #[into_params(parameter_in = Query)]
        struct $query {
            $($(#[$doc])* $field: Option<$type>,)*
            /// The `next` of the page before.
            after: Option<String>,
            /// 50 if left out.
            #[param(minimum = 1, maximum = 200)]
            limit: Option<usize>,
        }

        super::lists::page!($page { $items: $item });

        $(#[$summary])*
        #[utoipa::path(get, path = $path, params($query), responses((status = 200, body = $page)))]
        async fn $handler(app: axum::extract::State<App>, _: super::auth::Admin, query: super::params::Query<$query>) -> Answer {
            let query = query.0;
            let filter = $crate::store::lists::Filter::$filter { $($field: query.$field),* };
            $page::answer(app.0, filter, query.after, query.limit).await
        }
    };
}
pub(super) use {list, page};

list! {
    /// List products, by SKU
    list_products at "/admin/products" gives ProductPage { products: ProductView },
    ProductQuery as Products {
        /// Words that are each part of the name or the SKU, in any letter case and with any accents. The first 16 count.
        search: String,
        sold_out: bool,
    }
}

list! {
    /// List orders, newest first
    list_orders at "/admin/orders" gives OrderPage { orders: OrderView },
    OrderQuery as Orders {
        status: Status,
        customer: CustomerId,
        sku: Sku,
    }
}

list! {
    /// List carts, by id
    list_carts at "/admin/carts" gives CartPage { carts: CartView },
    CartQuery as Carts {
        sku: Sku,
        updated_since: Time,
        abandoned: bool,
    }
}

/// One page, and the cursor of the next unless it is the last.
pub async fn read_page(
    engine: &std::sync::Arc<Engine>,
    filter: &Filter,
    after: Option<&str>,
    limit: usize,
) -> Result<(Vec<Resource>, Option<Token>)> {
    let page = engine.store.session().await?.page(filter, after, limit).await?;
    let subject = |id| match filter {
        Filter::Products { .. } => Subject::Product(Sku::stored(id)),
        Filter::Orders { .. } => Subject::Order(OrderId::stored(id)),
        Filter::Carts { .. } => Subject::Cart(CartId::stored(id)),
        Filter::Discounts { .. } => Subject::Discount(Code::stored(id)),
        Filter::IssuedCodes { .. } => Subject::IssuedCode(Code::stored(id)),
        Filter::ShippingMethods {} => Subject::ShippingMethod(RuleId::stored(id)),
        Filter::TaxZones {} => Subject::TaxZone(RuleId::stored(id)),
    };
    let reads = page.ids.into_iter().map(|id| engine.read_stored(subject(id)));
    let results = futures_util::future::join_all(reads).await.into_iter().map(|(result, _)| result);
    // A refusal means that the record has gone since the page was found.
    let found = results.filter(|result| !matches!(result, Err(Error::Refused(_))));
    Ok((found.collect::<Result<_>>()?, page.next))
}
