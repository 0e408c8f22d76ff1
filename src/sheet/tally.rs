//! Joins the rows of each SKU into one listing, or leaves them all out.

use std::collections::hash_map::Entry;

use compact_str::CompactString;
use foldhash::HashMap;

use super::cell::shorten;
use super::names::Field;
use super::table::Row;
use super::{Problem, Reading, Sheet, traits};
use crate::shop::catalog::listing::{ListedStock, Listing};
use crate::values::{Sku, Units};

#[derive(Default)]
struct Tally {
    sheet: Sheet,
    /// Where each SKU is in `sheet.listings`.
    indexes: HashMap<Sku, usize>,
    /// The further rows that went into a listing, with its index.
    joined: Vec<(u64, usize)>,
    /// What was counted for a listing at a location.
    counted: HashMap<(usize, CompactString), Units>,
    /// The first bad row of a SKU. Its other rows go too, or a sum would be short.
    spoiled: HashMap<Sku, u64>,
}

/// Reads every row with a format's own `sku_of` and `listing_of`.
pub fn collect<'a>(
    rows: impl Iterator<Item = Row<'a>>,
    sku_of: impl Fn(&Row) -> Reading<Sku>,
    listing_of: impl Fn(&Row, Sku) -> Reading<Listing>,
) -> Sheet {
    let mut tally = Tally::default();
    for row in rows {
        let (number, sku) = (row.record.number, sku_of(&row));
        let listing = row.check_shape().and_then(|()| listing_of(&row, sku.clone()?));
        if let Err(message) = listing.and_then(|listing| tally.add(&row, listing)) {
            tally.sheet.problems.push(Problem { row: number, message });
            if let Ok(sku) = sku {
                tally.spoiled.entry(sku).or_insert(number);
            }
        }
    }
    tally.finish()
}

impl Tally {
    fn add(&mut self, row: &Row, listing: Listing) -> Reading<()> {
        let next = self.sheet.listings.len();
        let index = *self.indexes.entry(listing.sku.clone()).or_insert(next);
        let mut adds_up = false;
        let mut stock = listing.stock;
        if let (Some(location), ListedStock::OnHand(units)) = (row.cell(Field::Location), stock) {
            match self.counted.entry((index, CompactString::from(location.text).to_lowercase())) {
                Entry::Vacant(entry) => {
                    entry.insert(units);
                    adds_up = true;
                }
                Entry::Occupied(entry) if *entry.get() == units => stock = ListedStock::NotStated,
                Entry::Occupied(_) => {
                    let sku = shorten(&listing.sku);
                    let reason = format!("has another quantity of \"{sku}\" above: keep one row");
                    return Err(location.refuse(reason));
                }
            }
        }
        let Some((first_row, first)) = self.sheet.listings.get_mut(index) else {
            self.sheet.listings.push((row.record.number, listing));
            return Ok(());
        };
        join(first, Listing { stock, ..listing }, adds_up).map_err(|what| {
            format!(
                "SKU \"{}\" is also in row {first_row}, and the {what} differs: make the rows \
                 agree, or give each its own SKU",
                shorten(&first.sku)
            )
        })?;
        self.joined.push((row.record.number, index));
        Ok(())
    }

    fn finish(self) -> Sheet {
        let Sheet { mut listings, mut problems, columns } = self.sheet;
        let mut leave_out = |row: u64, sku: &Sku| {
            let bad_row = self.spoiled.get(sku)?;
            let sku = shorten(sku);
            let message = format!("SKU \"{sku}\" is also in row {bad_row}: see the problem there");
            problems.push(Problem { row, message });
            Some(())
        };
        for (row, index) in self.joined {
            leave_out(row, &listings[index].1.sku);
        }
        listings.retain(|(row, listing)| leave_out(*row, &listing.sku).is_none());
        problems.sort_by_key(|problem| problem.row);
        Sheet { listings, problems, columns }
    }
}

/// Adds what `other` states to `listing`, or names what they disagree on.
fn join(listing: &mut Listing, other: Listing, adds_up: bool) -> Result<(), &'static str> {
    for (currency, amount) in other.prices {
        match listing.prices.iter().find(|(listed, _)| *listed == currency) {
            Some((_, listed)) if *listed != amount => return Err("price"),
            Some(_) => {}
            None => listing.prices.push((currency, amount)),
        }
    }
    for (currency, sale) in other.sales {
        match listing.sales.iter().find(|(listed, _)| *listed == currency) {
            Some((_, listed)) if *listed != sale => return Err("sale price"),
            Some(_) => {}
            None => listing.sales.push((currency, sale)),
        }
    }
    if let Some(other) = other.traits {
        let traits = listing.traits.get_or_insert_default();
        agree(&mut traits.grams, other.grams, "weight")?;
        agree(&mut traits.digital, other.digital, "need for shipping")?;
        agree(&mut traits.tax_class, other.tax_class.clone(), "tax class")?;
        listing.traits =
            traits::inherit(listing.traits.take(), &Ok(Some(other))).or(Err("tags"))?;
    }
    agree(&mut listing.name, other.name, "name")?;
    listing.name_if_new = listing.name_if_new.take().or(other.name_if_new);
    agree(&mut listing.limit_per_customer, other.limit_per_customer, "limit")?;
    agree(&mut listing.on_sale, other.on_sale, "status")?;
    agree(&mut listing.backorder, other.backorder, "backorder setting")?;
    listing.stock = match (listing.stock, other.stock) {
        (stock, ListedStock::NotStated) | (ListedStock::NotStated, stock) => stock,
        (stock, ListedStock::Blank) | (ListedStock::Blank, stock) => stock,
        (stock, ListedStock::InStock) | (ListedStock::InStock, stock) if !is_sold_out(stock) => {
            stock
        }
        (counted @ ListedStock::OnHand(_), ListedStock::Tracked)
        | (ListedStock::Tracked, counted @ ListedStock::OnHand(_)) => counted,
        (ListedStock::OnHand(some), ListedStock::OnHand(more)) if adds_up => {
            ListedStock::OnHand(Units::new(some.get() + more.get()).or(Err("stock"))?)
        }
        (stock, repeated) if stock == repeated => stock,
        _ => return Err("stock"),
    };
    Ok(())
}

fn is_sold_out(stock: ListedStock) -> bool {
    matches!(stock, ListedStock::OnHand(units) if units.get() <= 0)
}

fn agree<T: PartialEq>(
    kept: &mut Option<T>,
    other: Option<T>,
    what: &'static str,
) -> Result<(), &'static str> {
    match (&kept, other) {
        (None, other) => *kept = other,
        (Some(kept), Some(other)) if *kept != other => return Err(what),
        _ => {}
    }
    Ok(())
}
