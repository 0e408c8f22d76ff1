//! A shopping cart service on MySQL and Redis whose cache never disagrees with the database.
//!
//! The product is the `cartd` binary and its HTTP API. This library exists for that binary, the
//! tests and the benchmarks, and promises no stable interface.

pub mod background;
pub mod cache;
pub mod cli;
pub mod engine;
mod http;
mod idle;
mod jobs;
mod json;
pub mod ledger;
pub mod local;
mod outbound;
pub mod pricing;
mod retry;
pub mod sheet;
pub mod shop;
pub mod store;
pub mod values;
