//! Every test here starts its own MySQL, Redis and cartd processes, except those of the model.

mod background;
mod carts;
mod catalog;
mod concurrency;
mod connections;
mod consistency;
mod events;
mod flash_sale;
mod harness;
mod identities;
mod invariants;
mod layout;
mod manual;
mod merge;
mod model;
mod money;
mod notices;
mod operations;
mod orders;
mod paid_once;
mod prices;
mod refusals;
mod security;
mod shoppers;
mod topologies;
mod upgrade;
