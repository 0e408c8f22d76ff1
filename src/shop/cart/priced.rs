//! A cart with all that is needed to price it and to show it.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock, atomic::AtomicU64};

use super::supply::{self, Supply};
use super::{Cart, access, code, line_id};
use crate::ledger::{Access, Entity};
use crate::pricing::{
    self, AutomaticDiscounts, Candidate, Context, Item, OwnTax, Product, Quote, QuotedLine, Rules,
    ShippingMethods, TaxZones,
};
use crate::shop::cart::notice::Notice;
use crate::shop::catalog::WHOLE_LIST;
use crate::shop::records::{Key, Ledger, Need, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{
    Attributes, CartId, CustomerId, Destination, LineId, MAX_MONEY, Money, Sku, Time, Token, digest,
};

#[derive(Debug)]
pub struct PricedCart {
    /// Empty for the items of a quote or a buy now.
    pub id: CartId,
    pub cart: Arc<Cart>,
    pub now: Time,
    /// The cart's, or else the shop's default.
    pub destination: Option<Destination>,
    /// Whose limits count.
    pub buyer: Option<CustomerId>,
    /// One for each line.
    pub products: Vec<Option<Arc<Product>>>,
    /// The cart's codes in their order, and then the automatic discounts that may select a line.
    pub candidates: Vec<Candidate>,
    /// The places of the valid candidates that other orders can take away.
    scarce: Vec<usize>,
    shipping: Option<Arc<ShippingMethods>>,
    tax: Option<Arc<TaxZones>>,
    pub supply: Supply,
    /// What the request that is being answered did, beyond what the cart itself shows.
    pub remarks: Vec<Notice>,
    quote: OnceLock<Quote>,
    /// Room for the answer and its ETag, so that many reads of one cart share them.
    pub rendered: OnceLock<(bytes::Bytes, Token)>,
    /// Room for the id of the last copy of the stock that had enough for it.
    pub had_stock_in: AtomicU64,
}

/// One of the cart's lines or a gift, with its amounts.
pub struct PricedLine<'a> {
    pub sku: &'a Sku,
    pub variant: Token,
    pub attributes: &'a Attributes,
    pub quantity: i64,
    pub product: Option<&'a Product>,
    pub quoted: &'a QuotedLine,
    /// For a line that is not for sale, the last that the shopper saw.
    pub unit_price: Money,
    pub is_gift: bool,
}

static NONE: Attributes = Attributes(std::collections::BTreeMap::new());

impl<'a> PricedLine<'a> {
    pub fn id(&self) -> LineId {
        line_id(self.sku, &self.variant)
    }

    /// The product's name, or the SKU if there is no such product.
    pub fn name(&self) -> &'a str {
        self.product.map_or(self.sku, |product| &product.name)
    }

    pub fn details(&self) -> &'a Attributes {
        self.product.map_or(&NONE, |product| &product.details)
    }
}

/// The cart that a caller says the shopper saw, as in `If-Match`.
pub trait SeenCart: Debug + Send + Sync {
    fn matches(&self, cart: &PricedCart) -> bool;
}

/// The lists of rules that every cart is priced under. They come from the catalog's copy even for an
/// order, whose transaction has read the catalog's revision from MySQL.
pub fn rule_needs() -> [Need; 3] {
    [
        AutomaticDiscounts::key(&WHOLE_LIST),
        ShippingMethods::key(&WHOLE_LIST),
        TaxZones::key(&WHOLE_LIST),
    ]
    .map(|key| (key, Access::Cached))
}

impl PricedCart {
    /// The stored cart, with its products and its codes at `access`. `check_supply` completes it.
    pub fn get(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Self> {
        Self::new(ledger, id.clone(), access::get(ledger, id, access)?, access, ledger.now)
    }

    pub fn get_whole(ledger: &Ledger, id: &CartId, access: Access) -> Ruling<Self> {
        let mut priced = Self::get(ledger, id, access)?;
        priced.check_supply(ledger)?;
        Ok(priced)
    }

    pub fn new(
        ledger: &Ledger,
        id: CartId,
        cart: Arc<Cart>,
        access: Access,
        now: Time,
    ) -> Ruling<Self> {
        Self::gather(ledger, id, cart.clone(), access, now).or_else(|stop| {
            // All that is missing in one round trip, where `gather` stops at the first.
            let products = cart.skus().map(Product::key);
            let codes = cart.codes().into_iter().map(|code| pricing::Discount::key(&code.discount));
            ledger.require(products.chain(codes).map(|key| (key, access)).chain(rule_needs()))?;
            Err(stop)
        })
    }

    fn gather(
        ledger: &Ledger,
        id: CartId,
        cart: Arc<Cart>,
        access: Access,
        now: Time,
    ) -> Ruling<Self> {
        let products = ledger.get_each::<Product>(cart.skus(), access)?;
        let codes = cart.codes().into_iter().map(|code| code::to_candidate(ledger, code, access));
        let mut candidates = codes.collect::<Ruling<Vec<_>>>()?;
        if let Some(automatic) = ledger.get::<AutomaticDiscounts>(&WHOLE_LIST, Access::Cached)? {
            let known = cart
                .skus()
                .zip(&products)
                .filter_map(|(sku, product)| Some((sku, product.as_deref()?)));
            let found = automatic.selecting(known);
            candidates.extend(
                found.map(|(id, discount)| Candidate::new(id.clone(), discount.clone(), None)),
            );
        }
        let is_scarce = |place: &usize| {
            let candidate = &candidates[*place];
            supply::is_scarce(candidate)
                && candidate.discount.check_valid(&cart.currency, now).is_ok()
        };
        let scarce: Vec<_> = (0..candidates.len()).filter(is_scarce).collect();
        let gifts = scarce.iter().filter_map(|place| candidates[*place].discount.gift.as_ref());
        ledger.require(gifts.map(|gift| (Product::key(&gift.sku), Access::Cached)))?;
        for place in &scarce {
            let Candidate { discount, gift_product, .. } = &mut candidates[*place];
            if let Some(gift) = &discount.gift {
                *gift_product = ledger.get(&gift.sku, Access::Cached)?;
            }
        }
        let default =
            || ledger.country.clone().map(|country| Destination { country, region: None });
        let names_someone = !id.is_empty() && !id.is_guests();
        Ok(Self {
            destination: cart.destination.clone().or_else(default),
            buyer: cart
                .customer
                .clone()
                .or_else(|| names_someone.then(|| CustomerId::stored(&*id))),
            shipping: ledger.get(&WHOLE_LIST, Access::Cached)?,
            tax: ledger.get(&WHOLE_LIST, Access::Cached)?,
            id,
            cart,
            now,
            products,
            candidates,
            scarce,
            supply: Supply::default(),
            remarks: Vec::new(),
            quote: OnceLock::new(),
            rendered: OnceLock::new(),
            had_stock_in: AtomicU64::new(0),
        })
    }

    pub fn scarce(&self) -> impl Iterator<Item = (usize, &Candidate)> {
        self.scarce.iter().map(|place| (*place, &self.candidates[*place]))
    }

    pub fn shipping_method_count(&self) -> usize {
        self.shipping.as_ref().map_or(0, |methods| methods.0.len())
    }

    /// With this many units available, no SKU is short for this cart.
    pub fn plenty(&self) -> i64 {
        let gifts =
            self.scarce().filter_map(|(_, one)| Some(one.discount.gift.as_ref()?.quantity.get()));
        self.cart.lines.iter().map(|line| line.quantity).chain(gifts).sum()
    }

    /// The records beside the catalog that its supply depends on.
    pub fn related_keys(&self) -> impl Iterator<Item = Key> {
        let of_discounts =
            self.scarce().flat_map(|(_, one)| supply::keys_of(one, self.buyer.as_ref()));
        access::related_keys(&self.cart).chain(of_discounts)
    }

    /// Whether its supply is right for as long as there is stock for its lines.
    pub fn needs_only_stock(&self) -> bool {
        self.scarce.is_empty() && self.cart.last_order.is_none() && self.supply.shortages.is_empty()
    }

    /// Completes the cart from `related_keys`. A write that does not depend on those leaves this to
    /// the engine, which loads them as it writes and so saves a round trip.
    pub fn check_supply(&mut self, ledger: &Ledger) -> Ruling {
        self.supply = Supply::find(ledger, self)?;
        for place in &self.scarce {
            let candidate = &mut self.candidates[*place];
            (candidate.obstacle, candidate.gift_stock) = (None, None);
        }
        for (place, reason) in &self.supply.obstacles {
            self.candidates[*place].obstacle = Some(*reason);
        }
        for (place, left) in &self.supply.gift_shortages {
            self.candidates[*place].gift_stock = Some(*left);
        }
        (self.quote, self.rendered) = Default::default();
        Ok(())
    }

    fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let lines = self.cart.lines.iter().zip(&self.products).zip(self.cart.units_of_each_sku());
        lines.map(|((line, product), (_, units))| line.to_item(product.as_deref(), units))
    }

    pub fn quote(&self) -> &Quote {
        self.quote.get_or_init(|| self.quote_with(None, None))
    }

    /// With the backend's own amounts in the place of the computed ones.
    pub fn quote_with(&self, own_shipping: Option<Money>, own_tax: Option<&OwnTax>) -> Quote {
        let destination = self.destination.as_ref();
        let context = Context { destination, own_shipping, own_tax, ..self.cart.context(self.now) };
        let (shipping, tax) = (self.shipping.as_deref(), self.tax.as_deref());
        let rules = Rules { discounts: &self.candidates, shipping, tax };
        pricing::quote(&Vec::from_iter(self.items()), &context, &rules)
    }

    /// It is quicker than a quote, which an edit leaves until its transaction is over.
    pub fn exceeds_max_subtotal(&self) -> bool {
        let context = self.cart.context(self.now);
        let cost = |item: Item<'_>| Some(item.unit_price(&context)?.saturating_mul(item.quantity));
        self.items().filter_map(cost).fold(0, Money::saturating_add) > MAX_MONEY
    }

    /// The cart's own lines, and then the gifts.
    pub fn lines<'a>(&'a self, quote: &'a Quote) -> impl Iterator<Item = PricedLine<'a>> {
        let own = self.cart.lines.iter().zip(&self.products).zip(&quote.lines);
        let own = own.map(|((line, product), quoted)| PricedLine {
            sku: &line.sku,
            variant: line.variant.clone(),
            attributes: &line.attributes,
            quantity: line.quantity,
            product: product.as_deref(),
            quoted,
            unit_price: quoted.unit_price.or(line.price_seen).unwrap_or(0),
            is_gift: false,
        });
        own.chain(quote.gifts.iter().filter_map(|(place, quoted)| {
            let Candidate { id, discount, gift_product, .. } = &self.candidates[*place];
            discount.gift.as_ref().map(|gift| PricedLine {
                sku: &gift.sku,
                variant: digest(&[b"gift", b"of", id.as_bytes()]),
                attributes: &NONE,
                quantity: gift.quantity.get(),
                product: gift_product.as_deref(),
                quoted,
                unit_price: quoted.unit_price.unwrap_or(0),
                is_gift: true,
            })
        }))
    }

    /// Refuses a write unless this is the cart as the shopper saw it.
    pub fn check_seen(&self, seen: &dyn SeenCart) -> Result<(), Refusal> {
        if seen.matches(self) { Ok(()) } else { Err(Refusal::PreconditionFailed) }
    }
}
