//! Items that are priced or ordered without a stored cart.

use std::sync::Arc;

use super::cart::edit::{self, Item};
use super::cart::priced::PricedCart;
use super::cart::{Cart, MAX_CODES, MAX_LINES, access, code};
use super::catalog::{Product, WHOLE_LIST, shipping};
use super::discount::{self, IssuedCode};
use super::records::{Ledger, Ruling};
use super::refusal::Refusal;
use crate::ledger::{Access, Entity};
use crate::pricing::{AutomaticDiscounts, Candidate};
use crate::values::{
    Attributes, CartId, Code, Currency, CustomerId, Destination, Group, RuleId, Time,
};

#[derive(Clone, Debug, Default)]
pub struct Basket {
    pub items: Vec<Item>,
    pub codes: Vec<Code>,
    pub currency: Option<Currency>,
    pub attributes: Attributes,
    pub destination: Option<Destination>,
    pub shipping_method: Option<RuleId>,
    pub customer: Option<CustomerId>,
    pub group: Option<Group>,
}

/// What is to be priced, and for when.
#[derive(Clone, Debug)]
pub struct QuoteRequest {
    /// A stored cart to start from. What the basket states is added to it, or takes the place of its own.
    pub cart: Option<CartId>,
    pub basket: Basket,
    pub at: Option<Time>,
    /// Also weigh the automatic discounts that select nothing, so that each has its reason.
    pub explains: bool,
}

impl Basket {
    pub fn check_size(&self, least_items: usize) -> Result<(), Refusal> {
        let has_items = (least_items..=MAX_LINES).contains(&self.items.len());
        Refusal::unless(has_items, format_args!("items: give {least_items} to {MAX_LINES}"))?;
        Refusal::unless(self.codes.len() <= MAX_CODES, format_args!("codes: at most {MAX_CODES}"))
    }

    pub fn put_into(&self, ledger: &Ledger, cart: &mut Cart, access: Access, now: Time) -> Ruling {
        let products = self.items.iter().map(|item| Product::key(&item.sku));
        ledger.require(
            products.chain(self.codes.iter().map(IssuedCode::key)).map(|key| (key, access)),
        )?;
        shipping::check_exists(ledger, self.shipping_method.as_ref())?;
        for item in &self.items {
            edit::add(ledger, cart, item.clone(), now)?;
        }
        for typed in &self.codes {
            code::push(cart, discount::code::find(ledger, typed, access)?)?;
        }
        cart.attributes.0.extend(self.attributes.0.clone());
        cart.destination = self.destination.clone().or(cart.destination.take());
        cart.shipping_method = self.shipping_method.clone().or(cart.shipping_method.take());
        cart.customer = self.customer.clone().or(cart.customer.take());
        cart.customer_group = self.group.clone().or(cart.customer_group.take());
        Ok(cart.check_attribute_bytes(0)?)
    }

    pub fn empty_cart(&self, ledger: &Ledger) -> Cart {
        Cart::empty(self.currency.as_ref().unwrap_or(&ledger.currency).clone())
    }
}

impl QuoteRequest {
    pub fn price(&self, ledger: &Ledger) -> Ruling<PricedCart> {
        let now = self.at.unwrap_or(ledger.now);
        let (id, mut cart) = match &self.cart {
            Some(id) => {
                (id.clone(), Arc::unwrap_or_clone(access::get(ledger, id, Access::Cached)?))
            }
            None => (CartId::stored(""), self.basket.empty_cart(ledger)),
        };
        self.basket.put_into(ledger, &mut cart, Access::Cached, now)?;
        let mut priced = PricedCart::new(ledger, id, cart.into(), Access::Cached, now)?;
        if self.explains
            && let Some(automatic) =
                ledger.get::<AutomaticDiscounts>(&WHOLE_LIST, Access::Cached)?
        {
            let weighed: foldhash::HashSet<_> = priced
                .candidates
                .iter()
                .filter(|one| one.code.is_none())
                .map(|one| one.id.clone())
                .collect();
            let others = automatic.all.iter().filter(|(id, _)| !weighed.contains(id));
            priced.candidates.extend(
                others.map(|(id, discount)| Candidate::new(id.clone(), discount.clone(), None)),
            );
        }
        priced.check_supply(ledger)?;
        Ok(priced)
    }
}
