//! Ids, numbers and times that are valid once parsed.

macro_rules! schema {
    ($name:ident, $object:expr) => {
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                $object.into()
            }
        }
        impl utoipa::ToSchema for $name {}
    };
}

mod attributes;
#[macro_use]
mod ids;
mod numbers;
mod percent;
mod place;
mod time;

use aws_lc_rs::digest::{Context, Digest, SHA256};
use base64::Engine as _;
use serde::{Deserialize, Deserializer};

pub use self::{attributes::*, ids::*, numbers::*, percent::*, place::*, time::*};

/// The id of a row that is named by a hash, or of the only row of its table.
pub type Token = compact_str::CompactString;

fn sha256(parts: &[&[u8]]) -> Digest {
    let mut hasher = Context::new(&SHA256);
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finish()
}

/// A 128-bit hash of `parts` that nobody can steer, as 22 characters.
pub fn digest(parts: &[&[u8]]) -> Token {
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&sha256(parts).as_ref()[..16]).into()
}

/// A field of a `PUT` that stays as it is if it is left out, and is cleared by null.
#[derive(Clone, Copy, Debug)]
pub struct Update<T>(Option<Option<T>>);

impl<T> Default for Update<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Update<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Option::deserialize(input).map(|given| Self(Some(given)))
    }
}

impl<T> Update<T> {
    pub fn given(&self) -> Option<&T> {
        self.0.as_ref()?.as_ref()
    }

    /// For a field that is empty or false when it is not set.
    pub fn or_keep<U: Clone + Default>(&self, stored: &U, convert: impl FnOnce(&T) -> U) -> U {
        match &self.0 {
            Some(given) => given.as_ref().map(convert).unwrap_or_default(),
            None => stored.clone(),
        }
    }

    pub fn apply<U>(self, stored: Option<U>, convert: impl FnOnce(T) -> U) -> Option<U> {
        self.0.map_or(stored, |given| given.map(convert))
    }
}
