//! The lines that can be bought, in an order that does not depend on the cart's, and the sets of
//! them that discounts select.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};

use super::selection::Selection;
use super::{Item, Product, QuotedLine, Selector};
use crate::values::{Money, Sku, Tag};

pub struct Line<'a> {
    /// Its place in the cart.
    pub place: usize,
    pub sku: &'a Sku,
    pub product: &'a Product,
    pub unit_price: Money,
    pub quantity: i64,
    is_on_sale: bool,
}

/// The cheapest first. Every tie is broken by this order.
pub struct Lines<'a> {
    lines: Vec<Line<'a>>,
    pub costs: Vec<Money>,
    pub quantities: Vec<i64>,
    pub all: Selection,
    by_sku: OnceCell<HashMap<&'a Sku, Selection>>,
    by_tag: OnceCell<HashMap<&'a Tag, Selection>>,
    on_sale: OnceCell<Selection>,
}

impl<'a> std::ops::Deref for Lines<'a> {
    type Target = [Line<'a>];

    fn deref(&self) -> &Self::Target {
        &self.lines
    }
}

impl<'a> Lines<'a> {
    pub fn new(items: &[Item<'a>], quoted: &[QuotedLine]) -> Self {
        let line = |(place, (item, quoted)): (usize, (&Item<'a>, &QuotedLine))| {
            Some(Line {
                place,
                sku: item.sku,
                product: item.product?,
                unit_price: quoted.cost.and(quoted.unit_price)?,
                quantity: item.quantity,
                is_on_sale: quoted.regular_price.is_some(),
            })
        };
        let mut lines: Vec<_> = items.iter().zip(quoted).enumerate().filter_map(line).collect();
        lines.sort_unstable_by_key(|line| (line.unit_price, line.sku, items[line.place].variant));
        Self {
            costs: lines.iter().map(|line| line.unit_price * line.quantity).collect(),
            quantities: lines.iter().map(|line| line.quantity).collect(),
            all: Selection::matching(lines.len(), |_| true),
            lines,
            by_sku: OnceCell::new(),
            by_tag: OnceCell::new(),
            on_sale: OnceCell::new(),
        }
    }

    pub fn select(&self, selector: &Selector) -> Selection {
        if selector.is_for_all() && selector.size() == 0 && !selector.except_on_sale {
            return self.all.clone();
        }
        let skus = |names| self.having(&self.by_sku, |line| std::slice::from_ref(line.sku), names);
        let tags = |names| self.having(&self.by_tag, |line| &line.product.tags, names);
        let mut selected =
            if selector.is_for_all() { self.all.clone() } else { Selection::none(self.len()) };
        let named = selector.skus.iter().flat_map(skus).chain(selector.tags.iter().flat_map(tags));
        named.for_each(|lines| selected |= lines);
        let on_sale = selector.except_on_sale.then(|| {
            self.on_sale
                .get_or_init(|| Selection::matching(self.len(), |line| self[line].is_on_sale))
        });
        let excepted =
            skus(&selector.except_skus).chain(tags(&selector.except_tags)).chain(on_sale);
        excepted.for_each(|lines| selected -= lines);
        selected
    }

    /// The lines under each of `names`. It walks through whichever has fewer, the names or the cart.
    fn having<'s, Name: Ord + Hash>(
        &'s self,
        index: &'s OnceCell<HashMap<&'a Name, Selection>>,
        names_of: fn(&Line<'a>) -> &'a [Name],
        names: &'s BTreeSet<Name>,
    ) -> impl Iterator<Item = &'s Selection> {
        let build = || {
            let mut index = HashMap::<_, Selection>::with_capacity(2 * self.len());
            for (place, line) in self.iter().enumerate() {
                for name in names_of(line) {
                    index.entry(name).or_insert_with(|| Selection::none(self.len())).insert(place);
                }
            }
            index
        };
        let index = (!names.is_empty()).then(|| index.get_or_init(build));
        let by_name = index.filter(|index| names.len() <= index.len());
        let by_cart = index.filter(|_| by_name.is_none()).into_iter().flatten();
        (by_name.into_iter().flat_map(|index| names.iter().filter_map(|name| index.get(name))))
            .chain(by_cart.filter(|(name, _)| names.contains(name)).map(|(_, lines)| lines))
    }
}
