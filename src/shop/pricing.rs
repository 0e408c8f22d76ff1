//! A cart at today's prices, as the shopper sees it.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::cart::{Cart, Line};
use super::catalog::Product;
use super::discount::{self, Discount, prorate};
use super::ledger::{Access, Ledger, Ruling};
use super::order::Order;
use super::record::{Key, Kind};
use super::refusal::Refusal;
use super::stock::Stock;
use super::values::{
    Attributes, CartId, Code, Currency, LineId, MAX_MONEY, Money, OrderId, Sku, Time, Token,
};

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
    pub now: Time,
    pub supply: Supply,
}

/// What other shoppers, and the cart's own pending order, mean for a cart.
#[derive(Debug, Default)]
pub struct Supply {
    pending_order: Option<PendingOrder>,
    /// The places of the lines whose SKU has too few left for this cart, and how many it has.
    shortages: Vec<(usize, i64)>,
    is_code_used_up: bool,
}

impl Supply {
    pub fn is_short(&self) -> bool {
        !self.shortages.is_empty() || self.is_code_used_up
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct PendingOrder {
    id: OrderId,
    total: i64,
    expires_at: Time,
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
    /// The order that this cart was checked out into, while it waits to be paid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_order: Option<&'a PendingOrder>,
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
    /// The cart has more of this SKU than is left for it.
    InsufficientStock {
        line_id: LineId,
        sku: Sku,
        available: i64,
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
    /// A merge priced the source's lines in the target's currency.
    CurrencyChanged {
        previous_currency: Currency,
        currency: Currency,
    },
    /// A merge kept the target's discount code or attributes over the source's.
    NotCarriedOver {
        field: &'static str,
    },
}

impl Notice {
    /// `PriceChanged`, if `unit_price` is not the price at which the shopper took the line.
    pub fn of_price(line: &Line, unit_price: Money) -> Option<Self> {
        let previous_price = line.price_seen.filter(|seen| *seen != unit_price)?;
        Some(Self::PriceChanged {
            line_id: line.id(),
            sku: line.sku.clone(),
            previous_price,
            unit_price,
        })
    }
}

/// The JSON of a cart, and its entity tag with the quotes.
#[derive(Clone, Debug)]
pub struct Rendered {
    pub json: bytes::Bytes,
    pub etag: Token,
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
        Ok(Self {
            id,
            cart,
            products,
            discount,
            remarks: Vec::new(),
            now: ledger.now,
            supply: Supply::default(),
        })
    }

    pub fn get_whole(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Self> {
        let mut priced = Self::get(ledger, id, access)?;
        priced.check_supply(ledger)?;
        Ok(priced)
    }

    /// Completes the cart from `Cart::related_keys`. A write that does not depend on those leaves
    /// this to the engine, which loads them as it writes and so saves a round trip.
    pub fn check_supply(&mut self, ledger: &Ledger) -> Ruling {
        let cart = &*self.cart;
        let max_uses = self.discount.as_ref().and_then(|discount| discount.max_uses);
        let is_needed = |key: &Key| key.kind != Kind::CodeUses || max_uses.is_some();
        ledger.require(cart.related_keys().filter(is_needed).map(|key| (key, Access::Cached)))?;

        let pending = Order::pending_for(ledger, cart, Access::Cached)?;
        let held = pending.as_ref().map(|(_, order)| order.tracked_units()).unwrap_or_default();
        let mut shortages = Vec::new();
        for (place, (sku, units)) in cart.units_of_each_sku().enumerate() {
            let stock = ledger.get::<Stock>(sku, Access::Cached)?;
            let shortage =
                stock.and_then(|stock| stock.shortage(units, *held.get(sku).unwrap_or(&0)));
            shortages.extend(shortage.map(|available| (place, available)));
        }
        let is_code_used_up = match cart.discount_code.as_ref().zip(max_uses) {
            Some((code, max_uses)) => discount::is_used_up_for(ledger, cart, code, max_uses)?,
            None => false,
        };
        let pending_order = pending.map(|(id, order)| PendingOrder {
            id,
            total: order.terms.total(),
            expires_at: order.expires_at,
        });
        self.supply = Supply { pending_order, shortages, is_code_used_up };
        Ok(())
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
            )
            .and_then(|amount| {
                if self.supply.is_code_used_up { Err(discount::USED_UP) } else { Ok(amount) }
            }),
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
            match (price, cost) {
                (None, _) => {
                    notices.push(Notice::Unavailable { line_id: id.clone(), sku: line.sku.clone() })
                }
                (_, None) => notices
                    .push(Notice::TotalTooLarge { line_id: id.clone(), sku: line.sku.clone() }),
                (Some(unit_price), _) => notices.extend(Notice::of_price(line, unit_price)),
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

        for &(place, available) in &self.supply.shortages {
            let ItemView { id, sku, unavailable: false, .. } = &items[place] else { continue };
            let (line_id, sku) = (id.clone(), Sku::clone(sku));
            notices.push(Notice::InsufficientStock { line_id, sku, available });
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
            pending_order: self.supply.pending_order.as_ref(),
        }
    }

    /// The tag is a hash of the JSON that a read would give, so it covers all that the shopper sees.
    /// The pending order has a part of its own after a dot, which `If-Match` leaves out.
    pub fn render(&self) -> Rendered {
        let to_json = |view: &CartView<'_>| {
            let mut json = Vec::with_capacity(192 + 160 * view.items.len());
            serde_json::to_writer(&mut json, view).expect("a cart has only text keys");
            json
        };
        let push_hash = |etag: &mut Token, json: &[u8]| {
            let hash = xxhash_rust::xxh3::xxh3_64(json).to_be_bytes();
            etag.push_str(const_hex::Buffer::<8>::new().format(&hash));
        };
        let mut view = self.view();
        let pending_order = view.pending_order.take();
        let (mut json, mut etag) = (to_json(&view), Token::const_new("\""));
        push_hash(&mut etag, &json);
        if pending_order.is_some() {
            view.pending_order = pending_order;
            json = to_json(&view);
            etag.push('.');
            push_hash(&mut etag, &json);
        }
        etag.push('"');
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
    pub fn contain(&self, etag: &str) -> bool {
        self.match_up_to(etag, &['"', '-'])
    }

    /// A proxy that compresses marks a tag as weak, or adds a suffix such as `-gzip` to it. It still
    /// names one exact cart, so tags are compared only as far as the first of `ends`.
    fn match_up_to(&self, etag: &str, ends: &[char]) -> bool {
        let start = |tag: &'_ str| Some(tag.strip_prefix('"')?.split_once(ends)?.0.to_owned());
        let mut tags = self.0.split(',').map(|tag| tag.trim().trim_start_matches("W/"));
        tags.any(|tag| tag == "*" || start(tag) == start(etag))
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.contains('*')
    }

    /// Two tabs that saw the same cart get the same order, so a pending order makes no difference.
    pub fn check(&self, ledger: &Ledger, id: &CartId, access: Access) -> Ruling {
        ledger.lock::<Cart>(id)?;
        let etag = PricedCart::get_whole(ledger, id, access)?.render().etag;
        if self.match_up_to(&etag, &['"', '-', '.']) {
            Ok(())
        } else {
            Err(Refusal::PreconditionFailed.into())
        }
    }
}
