//! What a catalog file says about a product, and how that is applied.

use super::{Product, product, revision};
use crate::ledger::Access;
use crate::pricing::PriceRule;
use crate::shop::records::{Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::shop::stock::Stock;
use crate::shop::stock::count::{self, Count};
use crate::shop::stock::history::Cause;
use crate::values::{Amount, Currency, Grams, Limit, Name, Sku, Tag, TaxClass, Time, Units};

/// What a catalog file says about one SKU. What it does not say stays as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub sku: Sku,
    pub name: Option<Name>,
    /// A name that was taken from another row, and so renames nothing.
    pub name_if_new: Option<Name>,
    /// At most one for each currency. Not a map, because a file may have millions of these.
    pub prices: Vec<(Currency, Amount)>,
    /// `Some(false)` for a draft or archived product.
    pub on_sale: Option<bool>,
    pub stock: ListedStock,
    pub backorder: Option<bool>,
    /// `Some(None)` removes the limit.
    pub limit_per_customer: Option<Option<Limit>>,
    /// What the file's column of sale prices says, for each currency that it is about.
    pub sales: Vec<(Currency, Option<Sale>)>,
    /// Boxed, because most files have none.
    pub traits: Option<Box<Traits>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sale {
    pub amount: Amount,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
}

/// What discounts, shipping and tax go by, and the picture.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traits {
    /// Sorted.
    pub tags: Option<Box<[Tag]>>,
    pub grams: Option<Grams>,
    pub digital: Option<bool>,
    pub tax_class: Option<TaxClass>,
    pub image: Option<String>,
}

impl Listing {
    /// A sale price becomes a price rule, which takes the place of the last import's and of no other.
    fn apply_sales(&self, product: &mut Product) {
        for (currency, sale) in &self.sales {
            // With no other price, a sale price is all that there is to sell it for.
            if let Some(sale) = sale.filter(|_| product.prices.get(currency).is_none()) {
                product.prices = product.prices.with([(currency, &sale.amount)]);
            }
            let new = sale.map(|Sale { amount, starts_at, ends_at }| PriceRule {
                currency: currency.clone(),
                position: 0,
                amount: amount.get(),
                starts_at,
                ends_at,
                min_quantity: None,
                customer_group: None,
                imported: true,
            });
            let kept = product
                .price_rules
                .iter()
                .filter(|rule| !rule.imported || rule.currency != *currency);
            product.price_rules = kept.cloned().chain(new).collect();
        }
    }
}

impl Traits {
    fn apply(self, product: &mut Product) -> Result<(), Refusal> {
        product.tags = self.tags.unwrap_or(std::mem::take(&mut product.tags));
        product.grams = self.grams.map_or(product.grams, Grams::get);
        product.digital = self.digital.unwrap_or(product.digital);
        product.tax_class = self.tax_class.or(product.tax_class.take());
        product.details.0.extend(self.image.map(|image| ("image".into(), image)));
        Refusal::unless(
            product.details.is_within_limits(),
            "the image's address is too long for the product's details",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ListedStock {
    /// The file says nothing at all about stock.
    NotStated,
    /// The file is about stock, but gives none for this product.
    Blank,
    /// There is some, but the file does not say how much.
    InStock,
    Untracked,
    /// With the quantity left to another file. Until then there is none.
    Tracked,
    OnHand(Units),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Imported {
    Created,
    Updated,
    Unchanged,
    /// A draft of a product that the shop does not have.
    Skipped,
}

/// Also says whether the file's stock figure was left alone.
pub fn import(
    ledger: &mut Ledger,
    listing: &Listing,
    counted_at: Option<Time>,
) -> Ruling<(Imported, bool)> {
    let sku = &listing.sku;
    let locked = ledger.lock::<Product>(sku)?;
    let stored = &locked.record;
    let has_price =
        !listing.prices.is_empty() || listing.sales.iter().any(|(_, sale)| sale.is_some());
    let mut product = match (stored, listing.name.as_ref().or(listing.name_if_new.as_ref())) {
        (Some(stored), _) => Product::clone(stored),
        (None, _) if listing.on_sale == Some(false) => return Ok((Imported::Skipped, false)),
        (None, Some(name)) if has_price => Product::named(name.clone()),
        (None, _) => {
            let reason = format!(
                "\"{sku}\" is not in the catalog, and a new product needs a name and a price"
            );
            return Err(Refusal::invalid(reason).into());
        }
    };
    product.name = listing.name.clone().unwrap_or(product.name);
    product.prices =
        product.prices.with(listing.prices.iter().map(|(currency, amount)| (currency, amount)));
    product.withdrawn = listing.on_sale.map_or(product.withdrawn, |on_sale| !on_sale);
    if let Some(limit) = listing.limit_per_customer {
        product.limit_per_customer = limit.map(Limit::get);
    }
    listing.apply_sales(&mut product);
    let traits = listing.traits.as_deref();
    traits.cloned().map_or(Ok(()), |traits| traits.apply(&mut product))?;
    product::settle(ledger, &mut product, traits.and_then(|traits| traits.tax_class.as_ref()))?;
    let product_changed = revision::save(ledger, &locked, product)?;
    let (stock_changed, is_left_alone) =
        import_stock(ledger, listing, stored.is_none(), counted_at)?;
    let imported = match stored {
        None => Imported::Created,
        Some(_) if product_changed || stock_changed => Imported::Updated,
        Some(_) => Imported::Unchanged,
    };
    Ok((imported, is_left_alone))
}

/// Says whether the stock has changed, and whether the file's figure was left alone.
fn import_stock(
    ledger: &mut Ledger,
    listing: &Listing,
    is_new: bool,
    counted_at: Option<Time>,
) -> Ruling<(bool, bool)> {
    let sku = &listing.sku;
    let stock_before = ledger.get::<Stock>(sku, Access::Fresh)?;
    let on_hand_before = stock_before.as_ref().map(|stock| stock.on_hand);
    let backorder =
        listing.backorder.or(stock_before.as_ref().map(|stock| stock.backorder)) == Some(true);
    let is_sold_out = !backorder && on_hand_before.is_some_and(|on_hand| on_hand <= 0);
    let on_hand = match listing.stock {
        // A guess would either sell without limit or sell nothing.
        ListedStock::Blank | ListedStock::InStock if is_new => {
            return Err(no_quantity(sku, "is new").into());
        }
        ListedStock::InStock if is_sold_out => {
            return Err(no_quantity(sku, "is back in stock").into());
        }
        ListedStock::NotStated | ListedStock::Blank | ListedStock::InStock => on_hand_before,
        ListedStock::Tracked => on_hand_before.or(Some(0)),
        ListedStock::Untracked => None,
        ListedStock::OnHand(units) => Some(units.get()),
    };
    // Exports show oversold stock as negative, which without backorders means that there is none.
    let on_hand = on_hand.map(|on_hand| if backorder { on_hand } else { on_hand.max(0) });
    let level = |stock: Option<&Stock>| stock.map(|stock| (stock.on_hand, stock.backorder));
    let (before, cause) = (stock_before.as_deref(), Cause::given(None, "import"));
    let is_figure = matches!(listing.stock, ListedStock::OnHand(_));
    let is_repeat =
        before.is_some_and(|stock| stock.imported_on_hand == on_hand) && counted_at.is_none();
    // The file's source has not heard of the sales, or of a later count.
    let is_out_of_date = |stock: &Stock| match counted_at {
        Some(_) => counted_at < stock.counted_at,
        None => is_repeat && stock.sold_since_import && Some(stock.on_hand) != on_hand,
    };
    let is_left_alone = is_figure && before.is_some_and(is_out_of_date);
    let on_hand = if is_left_alone { on_hand_before } else { on_hand };
    match on_hand {
        Some(on_hand)
            if is_figure && !is_left_alone && !(is_repeat && Some(on_hand) == on_hand_before) =>
        {
            let count = Count { on_hand, counted_at, backorder: Some(backorder), cause };
            count::take(ledger, sku, count, |stock| {
                // Sales since a late count are still sales that this figure does not know of.
                (stock.imported_on_hand, stock.sold_since_import) =
                    (Some(on_hand), stock.on_hand < on_hand);
            })?
        }
        _ if on_hand.map(|on_hand| (on_hand, backorder)) == level(before) => {
            return Ok((false, is_left_alone));
        }
        Some(on_hand) => count::replace(ledger, sku, on_hand, Some(backorder), cause, |_| {})?,
        None => count::untrack(ledger, sku)?,
    }
    Ok((level(ledger.lock::<Stock>(sku)?.record.as_deref()) != level(before), is_left_alone))
}

fn no_quantity(sku: &Sku, state: &str) -> Refusal {
    Refusal::invalid(format!(
        "\"{sku}\" {state} and has no quantity: give its stock as a number, or as untracked to \
         sell it without limit"
    ))
}
