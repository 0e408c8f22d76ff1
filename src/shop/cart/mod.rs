//! A cart as it is stored: lines, and no totals, because prices change while carts do not.

pub mod access;
pub mod code;
pub mod edit;
pub mod erase;
pub mod merge;
pub mod move_in;
pub mod notice;
pub mod price_seen;
pub mod priced;
pub mod supply;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::pricing::{Context, Item, Product};
use crate::shop::catalog::product::check_for_sale;
use crate::shop::refusal::Refusal;
use crate::values::{
    Attributes, Code, Currency, CustomerId, Destination, Group, LineId, Money, OrderId, RuleId,
    Sku, Time, Token, digest,
};

pub const MAX_LINES: usize = 500;
pub const MAX_CODES: usize = 5;
pub const MAX_ATTRIBUTE_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cart {
    pub version: i64,
    pub currency: Currency,
    pub attributes: Attributes,
    /// The first code. See `codes`.
    pub discount_code: Option<Code>,
    pub codes: Vec<CartCode>,
    pub destination: Option<Destination>,
    pub shipping_method: Option<RuleId>,
    pub customer: Option<CustomerId>,
    /// The group that the backend has set. It wins over the next.
    pub customer_group: Option<Group>,
    /// The group in the token that the shopper last showed.
    pub token_group: Option<Group>,
    /// The only order of this cart that may yet be paid. That order itself says whether it is pending.
    pub last_order: Option<OrderId>,
    pub updated_at: Time,
    /// Whether this version has been reported as abandoned.
    pub abandoned: bool,
    /// In the order of their positions.
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub sku: Sku,
    /// Tells apart the lines of one SKU: a digest of the attributes and of `own_price`, or empty.
    pub variant: Token,
    pub attributes: Attributes,
    pub quantity: i64,
    /// The backend's unit price, in the cart's currency.
    pub own_price: Option<Money>,
    /// The unit price when the shopper last changed this line.
    pub price_seen: Option<Money>,
    pub position: i64,
}

/// A code on a cart, and the id of the discount that it stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CartCode {
    pub code: Code,
    pub discount: Code,
}

impl CartCode {
    pub fn plain(code: Code) -> Self {
        Self { discount: code.clone(), code }
    }

    pub fn is_issued(&self) -> bool {
        self.code != self.discount
    }
}

impl Line {
    pub fn variant_of(attributes: &Attributes, own_price: Option<Money>) -> Token {
        match (attributes.to_json(), own_price) {
            (json, Some(price)) => {
                digest(&[json.unwrap_or_default().as_bytes(), &price.to_le_bytes()])
            }
            (json, None) => json.map(|json| digest(&[json.as_bytes()])).unwrap_or_default(),
        }
    }

    pub fn to_item<'a>(&'a self, product: Option<&'a Product>, units_of_sku: i64) -> Item<'a> {
        let Self { sku, variant, quantity, own_price, .. } = self;
        Item { sku, variant, quantity: *quantity, units_of_sku, own_price: *own_price, product }
    }

    /// Why it cannot be bought now, in a cart of this `currency`.
    pub fn check_for_sale(
        &self,
        product: Option<&Product>,
        currency: &Currency,
        now: Time,
    ) -> Result<(), Refusal> {
        check_for_sale(product, &self.sku, self.own_price.is_none().then_some(currency), now)
    }

    pub fn is(&self, sku: &Sku, variant: &str) -> bool {
        self.sku == *sku && self.variant == variant
    }

    pub fn id(&self) -> LineId {
        line_id(&self.sku, &self.variant)
    }
}

pub fn line_id(sku: &Sku, variant: &str) -> LineId {
    let hash = xxh3_64_with_seed(sku.as_bytes(), xxh3_64(variant.as_bytes()));
    LineId::stored(&*const_hex::Buffer::<8>::new().format(&hash.to_be_bytes()))
}

impl Cart {
    pub fn empty(currency: Currency) -> Self {
        Self {
            version: 0,
            currency,
            attributes: Attributes::default(),
            discount_code: None,
            codes: Vec::new(),
            destination: None,
            shipping_method: None,
            customer: None,
            customer_group: None,
            token_group: None,
            last_order: None,
            updated_at: Time::default(),
            abandoned: false,
            lines: Vec::new(),
        }
    }

    /// `discount_code` has the last word, because SQL and carts from release 0.1.0 may have it alone.
    pub fn codes(&self) -> Vec<CartCode> {
        if self.codes.first().map(|first| &first.code) == self.discount_code.as_ref() {
            self.codes.clone()
        } else {
            self.discount_code.clone().map(CartCode::plain).into_iter().collect()
        }
    }

    pub fn set_codes(&mut self, codes: Vec<CartCode>) {
        self.discount_code = codes.first().map(|first| first.code.clone());
        self.codes = codes;
    }

    pub fn group(&self) -> Option<&Group> {
        self.customer_group.as_ref().or(self.token_group.as_ref())
    }

    pub fn context(&self, now: Time) -> Context<'_> {
        Context {
            now,
            currency: &self.currency,
            group: self.group(),
            destination: self.destination.as_ref(),
            shipping_method: self.shipping_method.as_ref(),
            own_shipping: None,
            own_tax: None,
        }
    }

    /// Puts `line` last.
    pub fn push(&mut self, line: Line) {
        let position = self.lines.last().map_or(1, |last| last.position + 1);
        self.lines.push(Line { position, ..line });
    }

    pub fn skus(&self) -> impl Iterator<Item = &Sku> + Clone {
        self.lines.iter().map(|line| &line.sku)
    }

    /// The units of `sku` over all its lines.
    pub fn units_of(&self, sku: &Sku) -> i64 {
        self.lines.iter().filter(|line| line.sku == *sku).map(|line| line.quantity).sum()
    }

    /// For each line, the units of its SKU over all lines.
    pub fn units_of_each_sku(&self) -> impl Iterator<Item = (&Sku, i64)> {
        let mut totals = foldhash::HashMap::<_, i64>::default();
        // Only a line with a variant can share its SKU with another.
        if self.lines.iter().any(|line| !line.variant.is_empty()) {
            self.lines
                .iter()
                .for_each(|line| *totals.entry(&line.sku).or_default() += line.quantity);
        }
        self.lines
            .iter()
            .map(move |line| (&line.sku, *totals.get(&line.sku).unwrap_or(&line.quantity)))
    }

    pub fn attribute_bytes(&self) -> usize {
        self.attributes.bytes()
            + self.lines.iter().map(|line| line.attributes.bytes()).sum::<usize>()
    }

    /// Refuses attributes that are past the limit and have grown from `bytes_before`.
    pub fn check_attribute_bytes(&self, bytes_before: usize) -> Result<(), Refusal> {
        if self.attribute_bytes() > MAX_ATTRIBUTE_BYTES.max(bytes_before) {
            return Err(Refusal::limit(
                "the bytes of attributes in a cart",
                MAX_ATTRIBUTE_BYTES as i64,
            ));
        }
        Ok(())
    }
}
