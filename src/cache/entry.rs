//! The bytes under a key: a checksum, a token, and for a value the record.
//!
//! The checksum covers the key's name and the format, so garbage, another key's value and another
//! release's value are all told from ours.

use std::cmp::Ordering;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::shop::record::Record;

/// Raise this when a cached record changes its shape.
const FORMAT: u64 = 1;
/// The checksum and the token.
const HEAD_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Absent,
    /// A writer or a filler is at work.
    Claimed,
    Garbage,
    Value(Published),
}

/// A value whose checksum has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Published(Bytes);

impl Published {
    /// Stands for the whole value: no two publishes under a key share a token.
    pub fn checksum_and_token(&self) -> u128 {
        self.0.first_chunk().copied().map_or(0, u128::from_le_bytes)
    }

    /// `Some(None)` says that there is no such record.
    pub fn record(&self) -> Option<Option<Record>> {
        postcard::from_bytes(&self.0[HEAD_BYTES..]).ok()
    }
}

fn checksum(name: &str, body: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(body, xxh3_64_with_seed(name.as_bytes(), FORMAT)).to_le_bytes()
}

pub fn claim(name: &str, token: u64) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[8..].copy_from_slice(&token.to_le_bytes());
    let checksum = checksum(name, &bytes[8..]);
    bytes[..8].copy_from_slice(&checksum);
    bytes
}

pub fn value(name: &str, token: u64, record: &Option<Record>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bytes.extend([[0; 8], token.to_le_bytes()].as_flattened());
    let mut bytes =
        postcard::to_extend(record, bytes).expect("only the cached kinds are published");
    let checksum = checksum(name, &bytes[8..]);
    bytes[..8].copy_from_slice(&checksum);
    bytes
}

pub fn decode(name: &str, bytes: Vec<u8>) -> Found {
    let is_intact =
        bytes.split_first_chunk().is_some_and(|(sum, body)| *sum == checksum(name, body));
    match bytes.len().cmp(&HEAD_BYTES) {
        Ordering::Equal if is_intact => Found::Claimed,
        Ordering::Greater if is_intact => Found::Value(Published(bytes.into())),
        _ => Found::Garbage,
    }
}
