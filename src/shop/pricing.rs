//! A cart at today's prices, as the shopper sees it.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::cart::{Cart, Line};
use super::catalog::Product;
use super::discount::{Discount, prorate};
use super::ledger::{Access, Ledger, Ruling};
use super::refusal::Refusal;
use super::values::{Attributes, CartId, Code, Currency, LineId, MAX_MONEY, Money, Sku, Time};

/// A cart with all that is needed to price it.
#[derive(Debug)]
pub struct PricedCart {
    pub id: CartId,
    pub cart: Arc<Cart>,
    /// One for each line.
    pub products: Vec<Option<Arc<Product>>>,
    pub discount: Option<Arc<Discount>>,
    /// What the request that is being answered did, beyond what the cart itself shows.
    pub remarks: Vec<Notice>,
    now: Time,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Cart)]
pub struct CartView<'a> {
    pub id: &'a CartId,
    /// Each request that changes the cart adds 1.
    pub version: i64,
    pub currency: &'a Currency,
    pub attributes: &'a Attributes,
    pub items: Vec<ItemView<'a>>,
    pub subtotal: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discount_code: Option<&'a Code>,
    pub discount: i64,
    pub total: i64,
    pub notices: Vec<Notice>,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Line)]
pub struct ItemView<'a> {
    pub id: LineId,
    pub sku: &'a Sku,
    pub name: &'a str,
    pub attributes: &'a Attributes,
    pub quantity: i64,
    pub unit_price: i64,
    /// This line's share of the discount.
    pub discount: i64,
    /// After the discount.
    pub total: i64,
    /// Present on a line that cannot be bought and is left out of the total.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub unavailable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Notice {
    PriceChanged {
        line_id: LineId,
        sku: Sku,
        previous_price: i64,
        unit_price: i64,
    },
    Unavailable {
        line_id: LineId,
        sku: Sku,
    },
    /// Price rises took this line past the largest total, so it is left out.
    TotalTooLarge {
        line_id: LineId,
        sku: Sku,
    },
    DiscountUnavailable {
        discount_code: Code,
        reason: &'static str,
    },
    /// A merge found this line in both carts.
    LinesCombined {
        line_id: LineId,
        sku: Sku,
        quantity: i64,
    },
    /// A merge cut this line to what is in stock or allowed.
    QuantityReduced {
        line_id: LineId,
        sku: Sku,
        requested: i64,
        quantity: i64,
    },
    /// A merge kept the target's discount code or attributes over the source's.
    NotCarriedOver {
        field: &'static str,
    },
}

/// The JSON of a cart, and its entity tag with the quotes.
#[derive(Clone, Debug)]
pub struct Rendered {
    pub json: bytes::Bytes,
    pub etag: [u8; 18],
}

impl PricedCart {
    /// Prices the stored cart, with products and discount held at `access`.
    pub fn get(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Self> {
        Self::new(ledger, id.clone(), Cart::get(ledger, id, access)?, access)
    }

    pub fn new(ledger: &Ledger, id: CartId, cart: Arc<Cart>, access: Access) -> Ruling<Self> {
        let products = ledger.get_each(cart.skus(), access)?;
        let discount = match &cart.discount_code {
            Some(code) => ledger.get(code, access)?,
            None => None,
        };
        Ok(Self { id, cart, products, discount, remarks: Vec::new(), now: ledger.now })
    }

    /// Each line with its unit price, or with why it is not for sale.
    pub fn prices(&self) -> impl Iterator<Item = (&Line, Result<Money, Refusal>)> {
        self.cart.lines.iter().zip(&self.products).map(|(line, product)| {
            (line, Product::price(product.as_deref(), &line.sku, &self.cart.currency))
        })
    }

    pub fn exceeds_max_total(&self) -> bool {
        let cost = |(line, price): (&Line, Result<Money, _>)| {
            i128::from(line.quantity) * i128::from(price.unwrap_or(0))
        };
        self.prices().map(cost).sum::<i128>() > i128::from(MAX_MONEY)
    }

    /// What the cart's code takes off `subtotal`, or why it does not apply.
    pub fn reduction(&self, subtotal: Money) -> Result<Money, &'static str> {
        match &self.cart.discount_code {
            Some(_) => Discount::reduction(
                self.discount.as_deref(),
                subtotal,
                &self.cart.currency,
                self.now,
            ),
            None => Ok(0),
        }
    }

    pub fn view(&self) -> CartView<'_> {
        let mut notices = Vec::new();
        let mut items = Vec::with_capacity(self.products.len());
        let mut subtotal: Money = 0;
        for ((line, price), product) in self.prices().zip(&self.products) {
            let id = line.id();
            let price = price.ok();
            let cost = price
                .and_then(|price| price.checked_mul(line.quantity))
                .filter(|cost| *cost <= MAX_MONEY - subtotal);
            match (price, cost, line.price_seen) {
                (None, ..) => {
                    notices.push(Notice::Unavailable { line_id: id.clone(), sku: line.sku.clone() })
                }
                (_, None, _) => notices
                    .push(Notice::TotalTooLarge { line_id: id.clone(), sku: line.sku.clone() }),
                (Some(unit_price), _, Some(previous_price)) if unit_price != previous_price => {
                    let (line_id, sku) = (id.clone(), line.sku.clone());
                    notices.push(Notice::PriceChanged { line_id, sku, previous_price, unit_price });
                }
                _ => {}
            }
            subtotal += cost.unwrap_or(0);
            items.push(ItemView {
                id,
                sku: &line.sku,
                name: product.as_ref().map_or(&line.sku, |product| &product.name),
                attributes: &line.attributes,
                quantity: line.quantity,
                unit_price: price.or(line.price_seen).unwrap_or(0),
                discount: 0,
                total: cost.unwrap_or(0),
                unavailable: cost.is_none(),
            });
        }

        let reduction = self.reduction(subtotal);
        if let (Err(reason), Some(code)) = (reduction, &self.cart.discount_code) {
            notices.push(Notice::DiscountUnavailable { discount_code: code.clone(), reason });
        }
        let discount = reduction.unwrap_or(0);
        if discount > 0 {
            let costs: Vec<Money> = items.iter().map(|item| item.total).collect();
            for (item, share) in items.iter_mut().zip(prorate(discount, &costs)) {
                item.discount = share;
                item.total -= share;
            }
        }
        CartView {
            id: &self.id,
            version: self.cart.version,
            currency: &self.cart.currency,
            attributes: &self.cart.attributes,
            items,
            subtotal,
            discount_code: self.cart.discount_code.as_ref(),
            discount,
            total: subtotal - discount,
            notices,
        }
    }

    /// The tag is a hash of the JSON that a read would give, so it covers all that the shopper sees.
    pub fn render(&self) -> Rendered {
        let to_json = |view: &CartView<'_>| {
            let mut json = Vec::with_capacity(192 + 160 * view.items.len());
            serde_json::to_writer(&mut json, view).expect("a cart has only text keys");
            json
        };
        let mut view = self.view();
        let mut json = to_json(&view);
        let mut etag = [b'"'; 18];
        let hash = xxhash_rust::xxh3::xxh3_64(&json).to_be_bytes();
        etag[1..17].copy_from_slice(const_hex::Buffer::<8>::new().format(&hash).as_bytes());
        if !self.remarks.is_empty() {
            view.notices.extend_from_slice(&self.remarks);
            json = to_json(&view);
        }
        Rendered { json: json.into(), etag }
    }
}

/// The value of an `If-Match` or `If-None-Match` header.
#[derive(Clone, Debug)]
pub struct Tags(pub String);

impl Tags {
    /// A proxy that compresses marks a tag as weak, or adds a suffix such as `-gzip` to it. It still
    /// names one exact cart, so it matches.
    pub fn contain(&self, etag: &[u8]) -> bool {
        let unclosed = etag.strip_suffix(b"\"").unwrap_or(etag);
        self.0.split(',').map(|tag| tag.trim().trim_start_matches("W/")).any(|tag| {
            tag == "*" || matches!(tag.as_bytes().strip_prefix(unclosed), Some([b'"' | b'-', ..]))
        })
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.contains('*')
    }

    pub fn check(&self, ledger: &Ledger, id: &CartId, access: Access) -> Ruling {
        ledger.lock::<Cart>(id)?;
        if self.contain(&PricedCart::get(ledger, id, access)?.render().etag) {
            Ok(())
        } else {
            Err(Refusal::PreconditionFailed.into())
        }
    }
}
