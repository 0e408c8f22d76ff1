//! Path and query parameters that are valid before a handler runs.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::App;
use super::problem::{Answer, Problem};

/// The last parameter in the path.
pub struct Param<T>(pub T);

/// The first of two.
pub struct FirstParam<T>(pub T);

pub struct Query<T>(pub T);

async fn path_param<T: DeserializeOwned>(
    parts: &mut Parts,
    pick: fn(&RawPathParams) -> Option<&str>,
) -> Answer<T> {
    let params = RawPathParams::from_request_parts(parts, &())
        .await
        .map_err(|_| Problem::invalid("the path is not UTF-8"))?;
    let text = pick(&params).unwrap_or_default();
    T::deserialize(text.into_deserializer())
        .map_err(|error: value::Error| Problem::invalid(error.to_string()))
}

impl<T: DeserializeOwned> FromRequestParts<App> for Param<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Answer<Self> {
        path_param(parts, |params| params.iter().last().map(|(_, value)| value)).await.map(Self)
    }
}

impl<T: DeserializeOwned> FromRequestParts<App> for FirstParam<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Answer<Self> {
        path_param(parts, |params| params.iter().next().map(|(_, value)| value)).await.map(Self)
    }
}

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Answer<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri)
            .map_err(|error| Problem::invalid(error.body_text()))?;
        Ok(Self(query.0))
    }
}

pub fn page_size(given: Option<usize>, default: usize, most: usize) -> Answer<usize> {
    Some(given.unwrap_or(default))
        .filter(|size| (1..=most).contains(size))
        .ok_or_else(|| Problem::invalid(format!("limit is from 1 to {most}")))
}

/// The query of a list that has its newest row first.
#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Before {
    /// The `next` of the page before.
    after: Option<String>,
    /// 50 if left out.
    #[param(minimum = 1, maximum = 200)]
    limit: Option<usize>,
}

impl Before {
    /// The number that the rows come before, and how many are wanted.
    pub fn check(self) -> Answer<(i64, usize)> {
        let before = self
            .after
            .filter(|after| !after.is_empty())
            .map_or(Ok(i64::MAX), |after| after.parse());
        let before =
            before.map_err(|_| Problem::invalid("after is the next of the page before"))?;
        Ok((before, page_size(self.limit, 50, 200)?))
    }
}
