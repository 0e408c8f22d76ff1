//! Every error, as an RFC 9457 problem document with a stable `code`.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::engine;
use crate::shop::refusal::Refusal;

/// What can go wrong with a request, apart from the shop's rules.
#[derive(Debug, thiserror::Error, Serialize, ToSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
#[schema(as = Trouble)]
pub enum RequestError {
    #[error("the body is not JSON: {reason}")]
    InvalidJson {
        #[serde(skip)]
        reason: String,
    },
    #[error("{reason}")]
    Unauthorized {
        #[serde(skip)]
        reason: String,
    },
    #[error("{reason}")]
    Forbidden {
        #[serde(skip)]
        reason: &'static str,
    },
    #[error("there is no such route")]
    NoSuchRoute,
    #[error("this route does not take this method")]
    MethodNotAllowed,
    #[error("guest carts are off, because CARTD_GUEST_SECRET is not set")]
    GuestCartsOff,
    #[error("the body did not arrive in time")]
    RequestTimeout,
    #[error(
        "the events after this cursor have been deleted, and the feed now starts after {deleted}"
    )]
    CursorExpired { deleted: i64 },
    #[error("the body is over the limit of {limit_bytes} bytes")]
    BodyTooLarge { limit_bytes: usize },
    #[error("the batch has more than {limit_items} items")]
    BatchTooLarge { limit_items: usize },
    #[error("{reason}")]
    UnreadableFile {
        #[serde(skip)]
        reason: String,
    },
    #[error("too many {what}: wait {retry_after} seconds")]
    RateLimited {
        #[serde(skip)]
        what: &'static str,
        retry_after: u64,
    },
    #[error("something went wrong in cartd, and the log has the cause under this request's id")]
    Internal,
    #[error("too many requests are waiting, and nothing was changed")]
    Overloaded,
    #[error("a row that this needs stayed locked by someone else, and nothing was changed")]
    Busy,
    #[error("a server that cartd needs is unavailable, and nothing was changed")]
    ServiceUnavailable,
    #[error(
        "the change may or may not have been made: repeat the request with the same Idempotency-Key"
    )]
    OutcomeUnknown,
}

#[derive(Debug, thiserror::Error, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Cause {
    #[error(transparent)]
    Refusal(Refusal),
    #[error(transparent)]
    RequestError(RequestError),
}

#[derive(Serialize, ToSchema)]
#[schema(as = Problem, example = json!({
    "title": "Conflict", "status": 409, "detail": "\"mug\" has 1 left",
    "code": "out_of_stock", "sku": "mug", "available": 1
}))]
pub struct Document {
    title: &'static str,
    status: u16,
    /// For people. Programs go by `code`.
    detail: String,
    #[serde(flatten)]
    cause: Cause,
}

#[derive(Debug)]
pub struct Problem {
    cause: Box<Cause>,
    for_log: Option<ForLog>,
}

/// What went wrong inside, which may name hosts and tables and so is not for callers.
#[derive(Clone, Debug)]
pub struct ForLog(pub String);

pub type Answer<T = Response> = Result<T, Problem>;

impl Problem {
    pub fn invalid(reason: impl Into<String>) -> Self {
        Refusal::invalid(reason).into()
    }

    pub fn code_and_detail(&self) -> (String, String) {
        let code = serde_json::json!(self.cause)["code"].as_str().unwrap_or_default().to_owned();
        (code, self.cause.to_string())
    }

    pub fn because(error: RequestError, for_log: impl ToString) -> Self {
        Self { for_log: Some(ForLog(for_log.to_string())), ..error.into() }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self { cause: Box::new(Cause::Refusal(refusal)), for_log: None }
    }
}

impl From<RequestError> for Problem {
    fn from(error: RequestError) -> Self {
        Self { cause: Box::new(Cause::RequestError(error)), for_log: None }
    }
}

impl From<engine::Error> for Problem {
    fn from(error: engine::Error) -> Self {
        use engine::Error;
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Overloaded => RequestError::Overloaded.into(),
            Error::CursorExpired { deleted, .. } => RequestError::CursorExpired { deleted }.into(),
            Error::Busy | Error::NeedsOutside(_) => Self::because(RequestError::Busy, error),
            Error::Unavailable(_) => Self::because(RequestError::ServiceUnavailable, error),
            Error::OutcomeUnknown => Self::because(RequestError::OutcomeUnknown, error),
            Error::Internal(_) => Self::because(RequestError::Internal, error),
        }
    }
}

impl Cause {
    fn status(&self) -> StatusCode {
        use {Refusal as R, RequestError as T};
        match self {
            Self::Refusal(refusal) => match refusal {
                R::NotFound { .. } | R::LineNotFound { .. } => StatusCode::NOT_FOUND,
                R::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
                R::Invalid { .. }
                | R::UnknownSku { .. }
                | R::UnknownDiscount { .. }
                | R::UnknownShippingMethod { .. }
                | R::UnknownBalance { .. }
                | R::CustomerRequired
                | R::IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
                _ => StatusCode::CONFLICT,
            },
            Self::RequestError(error) => match error {
                T::InvalidJson { .. } => StatusCode::BAD_REQUEST,
                T::Unauthorized { .. } => StatusCode::UNAUTHORIZED,
                T::Forbidden { .. } => StatusCode::FORBIDDEN,
                T::NoSuchRoute | T::GuestCartsOff => StatusCode::NOT_FOUND,
                T::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
                T::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
                T::CursorExpired { .. } => StatusCode::GONE,
                T::BodyTooLarge { .. } | T::BatchTooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
                T::UnreadableFile { .. } => StatusCode::UNPROCESSABLE_ENTITY,
                T::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
                T::Internal => StatusCode::INTERNAL_SERVER_ERROR,
                T::Overloaded | T::Busy | T::ServiceUnavailable | T::OutcomeUnknown => {
                    StatusCode::SERVICE_UNAVAILABLE
                }
            },
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.cause.status();
        let (detail, advice) = match &*self.cause {
            Cause::Refusal(refusal) => (refusal.to_string(), None),
            Cause::RequestError(error) => {
                let advice = match error {
                    RequestError::Unauthorized { .. } => {
                        Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
                    }
                    RequestError::RateLimited { retry_after, .. } => {
                        Some((header::RETRY_AFTER, (*retry_after).into()))
                    }
                    _ if status == StatusCode::SERVICE_UNAVAILABLE => {
                        Some((header::RETRY_AFTER, 1.into()))
                    }
                    _ => None,
                };
                (error.to_string(), advice)
            }
        };
        let title = status.canonical_reason().unwrap_or_default();
        let mut response = super::respond::json(
            status,
            &Document { title, status: status.as_u16(), detail, cause: *self.cause },
        );
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        response.headers_mut().extend(advice);
        if let Some(for_log) = self.for_log {
            response.extensions_mut().insert(for_log);
        }
        response
    }
}
