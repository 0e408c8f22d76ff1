//! The rules of the shop: plain data and functions, with no I/O.

pub mod balance;
pub mod cart;
pub mod catalog;
pub mod catalog_copy;
pub mod checkout;
pub mod command;
pub mod customer;
pub mod discount;
pub mod edit;
pub mod event;
pub mod job;
pub mod ledger;
pub mod listing;
pub mod merge;
pub mod order;
pub mod pricing;
pub mod record;
pub mod refusal;
pub mod stock;
pub mod values;
pub mod view;

#[cfg(test)]
mod tests;
