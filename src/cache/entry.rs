//! The bytes under a key: a checksum, a token, and for a value the record.
//!
//! The checksum covers the key's name and the format, so garbage, another key's value and another
//! release's value are all told from ours.

use std::cmp::Ordering;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::shop::records::Record;

/// Raise this when a cached record changes its shape, or another kind of record is cached.
pub const FORMAT: u64 = 4;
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
    pub fn token(&self) -> u64 {
        self.0[8..].first_chunk().copied().map_or(0, u64::from_le_bytes)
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
    postcard::to_extend(record, &mut bytes).expect("only the cached kinds are published");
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::Entity;
    use crate::pricing::{Share, Target, TaxTotal};
    use crate::shop::cart::{Cart, CartCode, Line};
    use crate::shop::catalog::Catalog;
    use crate::shop::discount::{CodeUses, CustomerUses, IssuedCode};
    use crate::shop::order::{Order, OrderDiscount, OrderLine, Status};
    use crate::shop::records::Kind;
    use crate::shop::stock::Stock;
    use crate::values::*;

    /// No two fields are equal, so that swapping two changes the bytes too.
    fn sample(kind: Kind) -> Record {
        let attributes = Attributes([("key".into(), "value".into())].into());
        let (sku, currency) = (Sku::stored("sku"), Currency::stored("USD"));
        let (variant, discount_code) = (Token::from("variant"), Some(Code::stored("CODE")));
        let (id, customer_group) = (Code::stored("ID"), Some(Group::stored("group")));
        let (destination, shipping_method) =
            (Some(Destination::stored("US-CA")), Some(RuleId::stored("post")));
        match kind {
            Kind::Cart => Cart {
                version: 1,
                currency,
                attributes: attributes.clone(),
                discount_code,
                codes: vec![CartCode { code: Code::stored("ISSUED"), discount: id }],
                destination,
                shipping_method,
                customer: Some(CustomerId::stored("customer")),
                customer_group,
                token_group: Some(Group::stored("claimed")),
                last_order: Some(OrderId::stored("order")),
                updated_at: Time(2),
                abandoned: true,
                lines: vec![Line {
                    sku,
                    variant,
                    attributes,
                    quantity: 3,
                    own_price: Some(6),
                    price_seen: Some(4),
                    position: 5,
                }],
            }
            .into_record(),
            Kind::Stock => Stock {
                on_hand: 1,
                reserved: 2,
                backorder: true,
                last_movement: 3,
                recorded_on_hand: Some(4),
                counted_at: Some(Time(5)),
                imported_on_hand: Some(6),
                sold_since_import: false,
            }
            .into_record(),
            Kind::Catalog => Catalog { revision: 1, reset_revision: 2 }.into_record(),
            Kind::CodeUses => CodeUses { uses: 1 }.into_record(),
            Kind::IssuedCode => {
                IssuedCode { discount: id, order_id: Some(OrderId::stored("order")) }.into_record()
            }
            Kind::CustomerUses => CustomerUses { uses: 1 }.into_record(),
            Kind::Order => Order {
                status: Status::Expired,
                cart_id: Some(CartId::stored("cart")),
                cart_version: Some(6),
                customer: Some(CustomerId::stored("customer")),
                currency,
                attributes: attributes.clone(),
                lines: vec![OrderLine {
                    position: 10,
                    sku,
                    variant,
                    name: Name::stored("name"),
                    attributes,
                    quantity: 1,
                    unit_price: 2,
                    regular_price: Some(12),
                    details: Attributes([("image".into(), "url".into())].into()),
                    discount: 3,
                    discounts: vec![Share { id: id.clone(), amount: 13 }],
                    tax: 14,
                    tax_rate: Some(Percent::from_whole(15)),
                    gift: false,
                    tracked: true,
                    refunded_quantity: 20,
                }],
                discount_code,
                tax: 4,
                shipping: 5,
                customer_group,
                destination,
                discounts: vec![OrderDiscount {
                    id,
                    code: Some(Code::stored("ISSUED")),
                    title: Some(Name::stored("title")),
                    target: Target::Items,
                    amount: 16,
                    counted_for_customer: true,
                }],
                shipping_method,
                shipping_tax: 11,
                tax_included: true,
                taxes: vec![TaxTotal { rate: Percent::from_whole(17), net: 18, amount: 19 }],
                balance_id: Some(BalanceId::stored("balance")),
                balance_used: 7,
                refund_count: 21,
                refunded: 22,
                refunded_shipping: 23,
                refunded_to_balance: 24,
                created_at: Time(8),
                expires_at: Time(9),
            }
            .into_record(),
            other => panic!("{other:?} is cached now: give it a sample, and raise FORMAT"),
        }
    }

    #[test]
    fn a_cached_record_changes_its_shape_only_with_the_format() {
        /// A hash of the samples in each format from 2 on. Add to it, and never change an entry.
        const SHAPES: &[u64] = &[6425857610802322237, 16947532949393089051, 3396811886676235383];
        let cached = <Kind as strum::VariantArray>::VARIANTS.iter().filter(|kind| kind.is_cached());
        let samples: Vec<_> = cached.map(|kind| sample(*kind)).collect();
        let shape = xxh3_64_with_seed(&postcard::to_vec(&samples).unwrap(), 0);
        assert_eq!(
            SHAPES.get(FORMAT as usize - 2),
            Some(&shape),
            "raise FORMAT, and add its shape"
        );
    }

    #[test]
    fn a_value_of_another_format_is_not_read() {
        let mut bytes = value("key", 7, &Some(sample(Kind::Stock)));
        std::assert_matches!(decode("key", bytes.clone()), Found::Value(_));
        let older = xxh3_64_with_seed(&bytes[8..], xxh3_64_with_seed(b"key", FORMAT - 1));
        bytes[..8].copy_from_slice(&older.to_le_bytes());
        assert_eq!(decode("key", bytes), Found::Garbage);
    }
}
