//! The rules of the shop: plain data and functions, with no I/O.
//!
//! Each folder's `mod.rs` has its records as plain data, `records.rs` lists them all, and the other
//! files in the folders are rules on a ledger of those records.

pub mod balance;
pub mod cart;
pub mod catalog;
pub mod command;
pub mod discount;
pub mod event;
pub mod job;
pub mod order;
pub mod quote;
pub mod receipt;
pub mod records;
pub mod refusal;
pub mod request;
pub mod stock;
pub mod subject;

#[cfg(test)]
mod tests;
