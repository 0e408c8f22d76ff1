//! A cart with all that is needed to price it and to show it.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use super::access::{self, CartOrder};
use super::code;
use super::notice::Notice;
use super::{Cart, Line};
use crate::ledger::Access;
use crate::pricing::{self, Discount, EnteredCode, Quote};
use crate::shop::catalog::Product;
use crate::shop::records::{Key, Kind, Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::shop::stock::Stock;
use crate::values::{CartId, Money, Time, Token};

#[derive(Debug)]
pub struct PricedCart {
    pub id: CartId,
    pub cart: Arc<Cart>,
    /// One for each line.
    pub products: Vec<Option<Arc<Product>>>,
    pub discount: Option<Arc<Discount>>,
    pub now: Time,
    pub supply: Supply,
    /// What the request that is being answered did, beyond what the cart itself shows.
    pub remarks: Vec<Notice>,
    /// Room for the answer and its ETag, so that many reads of one cart share them.
    pub rendered: OnceLock<(bytes::Bytes, Token)>,
}

/// What other shoppers, and the cart's own pending order, mean for a cart.
#[derive(Debug, Default)]
pub struct Supply {
    pub pending_order: CartOrder,
    /// The places of the lines whose SKU has too few left for this cart, and how many it has.
    pub shortages: Vec<(usize, i64)>,
    is_code_used_up: bool,
}

impl Supply {
    pub fn is_short(&self) -> bool {
        !self.shortages.is_empty() || self.is_code_used_up
    }
}

/// The cart that a caller says the shopper saw, as in `If-Match`.
pub trait SeenCart: Debug + Send + Sync {
    fn matches(&self, cart: &PricedCart) -> bool;
}

impl PricedCart {
    /// The stored cart, with its products and its discount at `access`. `check_supply` completes it.
    pub fn get(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Self> {
        Self::new(ledger, id.clone(), access::get(ledger, id, access)?, access)
    }

    pub fn new(ledger: &Ledger, id: CartId, cart: Arc<Cart>, access: Access) -> Ruling<Self> {
        let products = ledger.get_each(cart.skus(), access)?;
        let discount = match &cart.discount_code {
            Some(code) => ledger.get(code, access)?,
            None => None,
        };
        let (supply, remarks, rendered) = Default::default();
        Ok(Self { id, cart, products, discount, now: ledger.now, supply, remarks, rendered })
    }

    pub fn get_whole(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Self> {
        let mut priced = Self::get(ledger, id, access)?;
        priced.check_supply(ledger)?;
        Ok(priced)
    }

    /// Completes the cart from `access::related_keys`. A write that does not depend on those leaves
    /// this to the engine, which loads them as it writes and so saves a round trip.
    pub fn check_supply(&mut self, ledger: &Ledger) -> Ruling {
        let cart = &*self.cart;
        let max_uses = self.discount.as_ref().and_then(|discount| discount.max_uses);
        let is_needed = |key: &Key| key.kind != Kind::CodeUses || max_uses.is_some();
        ledger.require(
            access::related_keys(cart).filter(is_needed).map(|key| (key, Access::Cached)),
        )?;

        let pending = access::pending_order(ledger, cart, Access::Cached)?;
        let held = pending.as_ref().map(|(_, order)| order.tracked_units()).unwrap_or_default();
        let mut shortages = Vec::new();
        for (place, (sku, units)) in cart.units_of_each_sku().enumerate() {
            let stock = ledger.get::<Stock>(sku, Access::Cached)?;
            let shortage =
                stock.and_then(|stock| stock.shortage(units, *held.get(sku).unwrap_or(&0)));
            shortages.extend(shortage.map(|available| (place, available)));
        }
        let is_code_used_up = match cart.discount_code.as_ref().zip(max_uses) {
            Some((code, max_uses)) => code::is_used_up_for(ledger, cart, code, max_uses)?,
            None => false,
        };
        self.supply = Supply { pending_order: pending, shortages, is_code_used_up };
        Ok(())
    }

    /// Each line with its unit price, or with why it is not for sale.
    pub fn prices(&self) -> impl Iterator<Item = (&Line, Result<Money, Refusal>)> {
        self.cart.lines.iter().zip(&self.products).map(|(line, product)| {
            (line, Product::price(product.as_deref(), &line.sku, &self.cart.currency))
        })
    }

    pub fn quote(&self) -> Quote {
        let items = self
            .prices()
            .map(|(line, price)| pricing::Item { quantity: line.quantity, unit_price: price.ok() });
        let code = self.cart.discount_code.as_ref().map(|_| EnteredCode {
            discount: self.discount.as_deref(),
            is_used_up: self.supply.is_code_used_up,
        });
        pricing::quote(items, code, &self.cart.currency, self.now)
    }

    /// The product's name, or the SKU if there is no such product.
    pub fn name_of_line(&self, place: usize) -> &str {
        self.products[place].as_ref().map_or(&self.cart.lines[place].sku, |product| &product.name)
    }

    pub fn notices(&self, quote: &Quote) -> Vec<Notice> {
        let lines = &self.cart.lines;
        let of_price = lines.iter().zip(&quote.lines).filter_map(|(line, quoted)| {
            match (quoted.unit_price, quoted.cost) {
                (None, _) => {
                    Some(Notice::Unavailable { line_id: line.id(), sku: line.sku.clone() })
                }
                (_, None) => {
                    Some(Notice::TotalTooLarge { line_id: line.id(), sku: line.sku.clone() })
                }
                (Some(unit_price), _) => Notice::of_price(line, unit_price),
            }
        });
        let for_sale =
            self.supply.shortages.iter().filter(|(place, _)| quote.lines[*place].cost.is_some());
        let of_stock = for_sale.map(|&(place, available)| {
            let (line_id, sku) = (lines[place].id(), lines[place].sku.clone());
            Notice::InsufficientStock { line_id, sku, available }
        });
        let of_code = self.cart.discount_code.clone().zip(quote.code_problem).map(
            |(discount_code, problem)| Notice::DiscountUnavailable {
                discount_code,
                reason: problem.into(),
            },
        );
        of_price.chain(of_stock).chain(of_code).collect()
    }

    /// Refuses a write to a cart that is no longer as the shopper saw it.
    pub fn check_seen(
        ledger: &Ledger,
        id: &CartId,
        seen: Option<&dyn SeenCart>,
        access: Access,
    ) -> Ruling {
        let Some(seen) = seen else { return Ok(()) };
        ledger.lock::<Cart>(id)?;
        if seen.matches(&Self::get_whole(ledger, id, access)?) {
            Ok(())
        } else {
            Err(Refusal::PreconditionFailed.into())
        }
    }
}
