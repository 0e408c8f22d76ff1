//! The types that a record's fields can have, and how each is read from a column and written to one.

use std::collections::BTreeSet;

use super::fields::{Fields, Reading};
use super::sql::Literal;
use crate::pricing::{BuyGet, Gift, Selector, Share, Target, TaxTotal, Trigger};
use crate::shop::cart::CartCode;
use crate::shop::job::JobState;
use crate::shop::order::{OrderDiscount, Status};
use crate::values::{
    AmountMap, Attributes, BalanceId, CartId, Code, Country, Currency, CustomerId, Destination,
    Group, Name, OrderId, Percent, Region, Remark, RuleId, Sku, Tag, TaxClass, Time, Token,
};

/// `sql::Literal` is the way back.
pub trait Column: Sized {
    fn read(row: &mut Fields) -> Reading<Self>;
}

macro_rules! columns {
    ($($($type:ty),+ => |$row:ident| $read:expr;)*) => {
        $($(impl Column for $type {
            fn read($row: &mut Fields) -> Reading<Self> {
                $read
            }
        })+)*
    };
}

macro_rules! literals {
    ($($($type:ty),+ => |$value:ident| $literal:expr;)*) => {
        $($(impl Literal for $type {
            fn write(&self, sql: &mut String) {
                let $value = self;
                $literal.write(sql);
            }

            fn is_nullable(&self) -> bool {
                let $value = self;
                $literal.is_nullable()
            }
        })+)*
    };
}

/// Ids and names, with or without NULL.
macro_rules! text_columns {
    ($($type:ty),+) => {
        columns! { $(
            $type => |row| Ok(Self::stored(row.text()));
            Option<$type> => |row| Ok(row.text_or_null().map(<$type>::stored));
        )+ }
        literals! { $($type),+ => |text| **text; }
    };
}

/// Lists and maps, which are NULL when they are empty. One that cannot be read fails its record:
/// taken as empty, the products of a discount would be all products.
macro_rules! json_columns {
    ($($type:ty),+) => {
        columns! { $($type),+ => |row| row.json_or_empty(); }
        literals! { $($type),+ => |value| (*value != Self::default()).then(|| to_json(value)); }
    };
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("a column's JSON has only text keys")
}

text_columns!(
    BalanceId, CartId, Code, Currency, CustomerId, Group, Name, OrderId, Remark, RuleId, Sku,
    TaxClass
);

json_columns!(
    AmountMap,
    BTreeSet<Country>,
    BTreeSet<Group>,
    BTreeSet<Region>,
    Box<[Tag]>,
    Selector,
    Vec<CartCode>,
    Vec<OrderDiscount>,
    Vec<Share>,
    Vec<TaxTotal>
);

columns! {
    i64 => |row| Ok(row.number());
    Option<i64> => |row| Ok(row.number_or_null());
    bool => |row| Ok(row.flag());
    Time => |row| Ok(row.time());
    Option<Time> => |row| Ok(row.time_or_null());
    Percent => |row| Percent::parse(&row.text());
    Option<Percent> => |row| row.text_or_null().map(|text| Percent::parse(&text)).transpose();
    Attributes => |row| Ok(row.attributes());
    Token => |row| Ok(row.text());
    Option<Token> => |row| Ok(row.text_or_null());
    String => |row| Ok(row.text().into());
    Option<String> => |row| Ok(row.text_or_null().map(Into::into));
    Option<Destination> => |row| Ok(row.text_or_null().map(|code| Destination::stored(&code)));
    Option<Gift>, Option<BuyGet> => |row| row.json_or_empty();
    Option<Vec<CartId>> => |row| Ok(row.json());
    Vec<String> => |row| Ok(row.json().unwrap_or_default());
    Status, JobState, Trigger, Target => |row| row.choice();
}

literals! {
    String, Token => |text| **text;
    Percent, Destination => |value| value.to_string();
    Attributes => |attributes| attributes.to_json();
    Gift, BuyGet, Vec<CartId>, Vec<String> => |value| to_json(value);
    Status, JobState, Trigger, Target, super::epoch::State => |variant| <&str>::from(variant);
}
