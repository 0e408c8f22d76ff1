//! The shop's automatic discounts, indexed so that a cart never meets those that select none of its products.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::{Discount, Product};
use crate::values::{Code, Sku, Tag};

#[derive(Debug, Default, PartialEq)]
pub struct AutomaticDiscounts {
    /// By id. The other fields hold places in this list.
    pub all: Vec<(Code, Arc<Discount>)>,
    for_any_product: FixedBitSet,
    by_sku: HashMap<Sku, Vec<u32>>,
    by_tag: HashMap<Tag, FixedBitSet>,
}

impl AutomaticDiscounts {
    pub fn new(all: Vec<(Code, Arc<Discount>)>) -> Self {
        let mut index =
            Self { for_any_product: FixedBitSet::with_capacity(all.len()), ..Self::default() };
        for (place, (_, discount)) in all.iter().enumerate() {
            for selector in discount.selectors() {
                if selector.is_for_all() {
                    index.for_any_product.insert(place);
                }
                for sku in selector.skus.iter().flatten() {
                    index.by_sku.entry(sku.clone()).or_default().push(place as u32);
                }
                for tag in selector.tags.iter().flatten() {
                    index.by_tag.entry(tag.clone()).or_default().grow_and_insert(place);
                }
            }
        }
        Self { all, ..index }
    }

    /// Those that may select one of the products, by id.
    pub fn selecting<'a>(
        &self,
        products: impl Iterator<Item = (&'a Sku, &'a Product)>,
    ) -> impl Iterator<Item = &(Code, Arc<Discount>)> {
        let mut found = self.for_any_product.clone();
        for (sku, product) in products {
            found.extend(self.by_sku.get(sku).into_iter().flatten().map(|place| *place as usize));
            let tagged = product.tags.iter().filter_map(|tag| self.by_tag.get(tag));
            tagged.for_each(|places| found.union_with(places));
        }
        found.into_ones().map(|place| &self.all[place])
    }
}
