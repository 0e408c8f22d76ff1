//! What other shoppers, and the cart's own pending order, mean for a cart: stock, gifts, and the
//! uses that are left of its discounts.

use super::access::{self, CartOrder};
use super::priced::PricedCart;
use crate::ledger::{Access, Entity};
use crate::pricing::{Candidate, Reason};
use crate::shop::discount::{CodeUses, CustomerUses, IssuedCode};
use crate::shop::records::{Key, Ledger, Ruling};
use crate::shop::stock::Stock;
use crate::values::{CustomerId, Token};

/// It changes only when the cart would show something else, not with every unit that is sold.
#[derive(Debug, Default, PartialEq)]
pub struct Supply {
    pub pending_order: CartOrder,
    /// The places of the lines whose SKU has too few left for this cart, and how many it has.
    pub shortages: Vec<(usize, i64)>,
    /// The places of the candidates that cannot be had, and why.
    pub obstacles: Vec<(usize, Reason)>,
    /// The places of the candidates whose gift may run short, and how many are left.
    pub gift_shortages: Vec<(usize, i64)>,
}

impl Supply {
    /// Whether something has run out, which the shopper's own order may have caused.
    pub fn is_short(&self) -> bool {
        !self.shortages.is_empty()
            || !self.gift_shortages.is_empty()
            || self.obstacles.iter().any(|(_, reason)| *reason == Reason::UsedUp)
    }

    pub fn find(ledger: &Ledger, priced: &PricedCart) -> Ruling<Self> {
        ledger.require(priced.related_keys().map(|key| (key, Access::Cached)))?;
        let cart = &priced.cart;
        let pending = access::pending_order(ledger, cart, Access::Cached)?;
        let held = pending.as_ref().map(|(_, order)| order.tracked_units()).unwrap_or_default();
        let shortage = |sku, units| {
            let stock = ledger.get::<Stock>(sku, Access::Cached)?;
            Ruling::Ok(stock.and_then(|stock| stock.shortage(units, *held.get(sku).unwrap_or(&0))))
        };
        let mut supply = Self::default();
        for (place, (sku, units)) in cart.units_of_each_sku().enumerate() {
            supply.shortages.extend(shortage(sku, units)?.map(|available| (place, available)));
        }
        let mut gift_units = foldhash::HashMap::<_, i64>::default();
        for gift in priced.scarce().filter_map(|(_, candidate)| candidate.discount.gift.as_ref()) {
            *gift_units.entry(&gift.sku).or_default() += gift.quantity.get();
        }
        for (place, candidate) in priced.scarce() {
            let obstacle = obstacle(ledger, candidate, priced.buyer.as_ref(), &pending)?;
            supply.obstacles.extend(obstacle.map(|reason| (place, reason)));
            if let Some(gift) = &candidate.discount.gift {
                let bought = cart.units_of(&gift.sku);
                let available = shortage(&gift.sku, bought + gift_units[&gift.sku])?;
                supply
                    .gift_shortages
                    .extend(available.map(|available| (place, available - bought)));
            }
        }
        Ok(Self { pending_order: pending.clone(), ..supply })
    }
}

/// Whether other orders can take away what the candidate gives.
pub fn is_scarce(candidate: &Candidate) -> bool {
    let discount = &candidate.discount;
    discount.max_uses.is_some()
        || discount.gift.is_some()
        || candidate.issued_code().is_some()
        || limit_for_buyer(candidate).is_some()
}

/// A code's limit for each customer is checked only at checkout, where the customer is known.
fn limit_for_buyer(candidate: &Candidate) -> Option<i64> {
    candidate.discount.max_uses_per_customer.filter(|_| candidate.code.is_none())
}

fn customer_uses_id(candidate: &Candidate, buyer: Option<&CustomerId>) -> Option<Token> {
    limit_for_buyer(candidate).and(buyer).map(|buyer| CustomerUses::id(buyer, &candidate.id))
}

/// The records that tell whether a scarce candidate can be had.
pub fn keys_of(
    candidate: &Candidate,
    buyer: Option<&CustomerId>,
) -> impl Iterator<Item = Key> + use<> {
    let keys = [
        candidate.discount.max_uses.map(|_| CodeUses::key(&candidate.id)),
        candidate.discount.gift.as_ref().map(|gift| Stock::key(&gift.sku)),
        candidate.issued_code().map(IssuedCode::key),
        customer_uses_id(candidate, buyer).map(|id| CustomerUses::key(&id)),
    ];
    keys.into_iter().flatten()
}

/// What the cart's own `pending` order holds does not count against it.
pub fn obstacle(
    ledger: &Ledger,
    candidate: &Candidate,
    buyer: Option<&CustomerId>,
    pending: &CartOrder,
) -> Ruling<Option<Reason>> {
    let (own_id, own) = pending.as_ref().map(|(id, order)| (id, order)).unzip();
    let own_use = own.and_then(|order| order.discounts.iter().find(|used| used.id == candidate.id));
    let mut is_used_up = false;
    if let Some(code) = candidate.issued_code() {
        let issued = ledger.get::<IssuedCode>(code, Access::Cached)?;
        let Some(issued) = issued.filter(|issued| issued.discount == candidate.id) else {
            return Ok(Some(Reason::Withdrawn));
        };
        is_used_up |= issued.order_id.is_some() && issued.order_id.as_ref() != own_id;
    }
    if let Some(most) = candidate.discount.max_uses {
        let uses =
            ledger.get::<CodeUses>(&candidate.id, Access::Cached)?.map_or(0, |count| count.uses);
        is_used_up |= uses - i64::from(own_use.is_some()) >= most;
    }
    if let Some(most) = limit_for_buyer(candidate).filter(|_| !is_used_up) {
        let Some(id) = customer_uses_id(candidate, buyer) else {
            return Ok(Some(Reason::CustomerRequired));
        };
        let uses = ledger.get::<CustomerUses>(&id, Access::Cached)?.map_or(0, |count| count.uses);
        let own_buyer = own.and_then(|order| order.buyer());
        let holds_one = own_use.is_some_and(|used| used.counted_for_customer)
            && customer_uses_id(candidate, own_buyer.as_ref()) == Some(id);
        is_used_up |= uses - i64::from(holds_one) >= most;
    }
    Ok(is_used_up.then_some(Reason::UsedUp))
}
