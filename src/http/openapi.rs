//! Completes the OpenAPI document with what all routes have in common.

use std::sync::LazyLock;

use axum::http::{Method, StatusCode};
use serde_json::Value;
use utoipa::openapi::header::HeaderBuilder;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::{ObjectBuilder, Schema, Type};
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, Required, ResponseBuilder};

use super::problem::Document;
use crate::shop::event::Event;
use crate::shop::order::Status;
use crate::values::{BalanceId, CartId, Code, CustomerId, LineId, OrderId, RuleId, Sku, Time};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "cartd",
        description = "Carts, stock and orders on MySQL and Redis. A read reflects every write that was \
            committed before it began. Money is an integer in the currency's minor unit. Every error \
            is a problem document, and the `Problem` schema lists each `code`."
    ),
    components(schemas(
        Document, Event, Status, Time, CartId, CustomerId, LineId, OrderId, BalanceId, Sku, Code,
        RuleId
    ))
)]
struct Base;

/// Each with its schema, and an example that the demo shop has.
const PATH_PARAMETERS: [(&str, &str, &str); 9] = [
    ("cart", "CartId", "u42"),
    ("line", "LineId", "78efdcb06caed5b0"),
    ("order", "OrderId", "1b97cfe86fa5d7a40c96e2f8"),
    ("balance", "BalanceId", "card-1001"),
    ("customer", "CustomerId", "u42"),
    ("sku", "Sku", "mug"),
    ("code", "Code", "WELCOME10"),
    ("issued", "Code", "MAIL-0001"),
    ("id", "RuleId", "post"),
];

/// Answers, by the name of their schema or by the status of their error.
static EXAMPLES: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("reference/examples.json")).expect("it is JSON")
});

const SCHEMES: [(&str, &str); 3] = [
    ("apiKey", "CARTD_API_KEY, for the shop's backend"),
    ("adminKey", "CARTD_ADMIN_KEY, for operators"),
    (
        "shopperToken",
        "A guest's token or the shop's own JWT, which opens one cart and the products",
    ),
];

pub fn complete(paths: OpenApi) -> OpenApi {
    let mut api = <Base as utoipa::OpenApi>::openapi().merge_from(paths);
    api.info.contact = None;
    for (name, description) in SCHEMES {
        let scheme = HttpBuilder::new()
            .scheme(HttpAuthScheme::Bearer)
            .description(Some(description))
            .build();
        api.components
            .get_or_insert_default()
            .add_security_scheme(name, SecurityScheme::Http(scheme));
    }
    for (path, item) in &mut api.paths.paths {
        let operations = [
            (Method::GET, &mut item.get),
            (Method::POST, &mut item.post),
            (Method::PUT, &mut item.put),
            (Method::PATCH, &mut item.patch),
            (Method::DELETE, &mut item.delete),
        ];
        for (method, operation) in operations {
            operation.iter_mut().for_each(|operation| complete_operation(path, &method, operation));
        }
    }
    api
}

fn text() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn complete_operation(path: &str, method: &Method, operation: &mut Operation) {
    let (tag, schemes): (_, &[&str]) = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["v1", "guest-carts"] => ("carts", &[]),
        ["v1", "orders" | "balances", ..] | [.., "checkout"] => ("orders", &["apiKey"]),
        ["v1", resource, ..] => (resource, &["apiKey", "shopperToken"]),
        ["admin", ..] | ["metrics"] => ("admin", &["adminKey"]),
        _ => ("health", &[]),
    };
    operation.tags = Some(vec![tag.into()]);
    operation.security =
        Some(schemes.iter().map(|scheme| SecurityRequirement::new(*scheme, [""; 0])).collect());
    let has_body = method != Method::GET && !schemes.is_empty();
    let (is_write, is_cart) =
        (has_body && !path.ends_with("/quotes"), path.starts_with("/v1/carts"));

    let mut add_parameter =
        |name: &str, place: ParameterIn, schema: RefOr<Schema>, description: Option<&str>| {
            let required =
                if place == ParameterIn::Path { Required::True } else { Required::False };
            let example = PATH_PARAMETERS
                .iter()
                .find(|(own, ..)| *own == name)
                .map(|(.., example)| Value::from(*example));
            let parameter = ParameterBuilder::new()
                .name(name)
                .parameter_in(place)
                .required(required)
                .example(example);
            operation
                .parameters
                .get_or_insert_default()
                .push(parameter.schema(Some(schema)).description(description).build().into());
        };
    for (name, schema, _) in
        PATH_PARAMETERS.iter().filter(|(name, ..)| path.contains(&format!("{{{name}}}")))
    {
        add_parameter(name, ParameterIn::Path, Ref::from_schema_name(*schema).into(), None);
    }
    if is_write {
        let schema = text().min_length(Some(1)).max_length(Some(255));
        add_parameter(
            "Idempotency-Key",
            ParameterIn::Header,
            schema.into(),
            Some("A repeat within 24 hours changes nothing"),
        );
    }
    match (is_cart, is_write) {
        (true, true) => add_parameter(
            "If-Match",
            ParameterIn::Header,
            text().into(),
            Some("412 unless the cart has this ETag"),
        ),
        (true, false) => {
            for (name, description) in [
                ("If-None-Match", "304 if the cart has this ETag"),
                ("Prefer", "With `wait=25`, wait up to that many seconds for the ETag to change"),
            ] {
                add_parameter(name, ParameterIn::Header, text().into(), Some(description));
            }
        }
        _ => {}
    }

    let headers = [
        ("ETag", "Covers all that the shopper sees", is_cart && tag == "carts"),
        (
            "Cache-Status",
            "`cartd; hit`, or `cartd; fwd=…` from MySQL",
            !is_write && !schemes.is_empty() && tag != "admin",
        ),
        ("Idempotent-Replayed", "`true` if this was a repeat", is_write),
    ];
    let responses = &mut operation.responses.responses;
    for (status, response) in responses.iter_mut() {
        let RefOr::T(response) = response else { continue };
        response.description = reason(status);
        for content in response.content.values_mut() {
            if let RefOr::T(content) = content
                && let Some(RefOr::Ref(schema)) = &content.schema
            {
                content.example = schema
                    .ref_location
                    .rsplit('/')
                    .next()
                    .and_then(|name| EXAMPLES.get(name))
                    .cloned();
            }
        }
        for (name, description, _) in headers.iter().filter(|(.., is_sent)| *is_sent) {
            response.headers.insert(
                (*name).into(),
                HeaderBuilder::new()
                    .schema(Some(text()))
                    .description(Some(*description))
                    .build()
                    .into(),
            );
        }
    }
    let problems = [
        (&["401", "403", "422"][..], !schemes.is_empty()),
        (&["404", "429"], tag != "health"),
        (&["400", "408", "409", "413"], has_body),
        (&["412"], is_write && is_cart),
        (&["410"], path == "/admin/events"),
        (&["500", "503"], true),
    ];
    for status in
        problems.iter().filter(|(_, can_happen)| *can_happen).flat_map(|(statuses, _)| *statuses)
    {
        let (mut content, mut example) =
            (Content::new(Some(Ref::from_schema_name("Problem"))), EXAMPLES[status].clone());
        (example["title"], example["status"]) =
            (reason(status).into(), status.parse::<u16>().ok().into());
        content.example = Some(example);
        let response = ResponseBuilder::new()
            .description(reason(status))
            .content("application/problem+json", content);
        responses.insert((*status).into(), response.build().into());
    }
}

fn reason(status: &str) -> String {
    status
        .parse()
        .ok()
        .and_then(|status: StatusCode| status.canonical_reason())
        .unwrap_or_default()
        .into()
}
