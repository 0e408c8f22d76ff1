//! The bytes under a key: a checksum, a token, and for a value the record.
//!
//! The checksum covers the key's name and the format, so garbage, another key's value and another
//! release's value are all told from ours.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::shop::record::Record;

/// Raise this when a cached record changes its shape.
const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Absent,
    /// A writer or a filler is at work.
    Claimed,
    Garbage,
    /// `record` is `None` for "there is no such record". No two publishes share a `token`.
    Value {
        token: u64,
        record: Option<Record>,
    },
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

pub fn decode(name: &str, bytes: &[u8]) -> Found {
    let intact = bytes.split_first_chunk().filter(|(sum, body)| **sum == checksum(name, body));
    match intact.and_then(|(_, body)| body.split_first_chunk()) {
        None => Found::Garbage,
        Some((_, [])) => Found::Claimed,
        Some((token, record)) => postcard::from_bytes(record).map_or(Found::Garbage, |record| {
            Found::Value { token: u64::from_le_bytes(*token), record }
        }),
    }
}
