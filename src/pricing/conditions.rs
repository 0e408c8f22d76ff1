//! Which discounts a cart qualifies for, and why not for the others.

use serde::Serialize;
use utoipa::ToSchema;

use super::discount::Reduction;
use super::lines::Lines;
use super::selection::{Selection, Sums};
use super::{Candidate, Context, buy_get};
use crate::values::Money;

/// Why a discount takes nothing off. Its name is the `reason` that callers see.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = DiscountReason)]
pub enum Reason {
    Withdrawn,
    NotStarted,
    Ended,
    WrongCurrency,
    UsedUp,
    /// It is limited for each customer, and the cart names none.
    CustomerRequired,
    WrongGroup,
    WrongCountry,
    NoEligibleItems,
    BelowMinimum,
    BetterDeal,
    /// Another code on the cart stands for the same discount.
    AlreadyApplied,
    GiftUnavailable,
    /// It is for shipping, and there is none to pay.
    NoShippingCost,
    /// It needs a code, and the cart does not have it.
    CodeNotEntered,
    /// `BelowMinimum`, with by how much. Callers see `BelowMinimum`.
    #[serde(skip)]
    Short(Missing),
}

/// What a cart lacks to reach a discount's minimum.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
pub struct Missing {
    /// An amount if `minimum` is `subtotal`, and otherwise a number of units.
    pub missing: i64,
    pub minimum: Minimum,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Minimum {
    Subtotal,
    Quantity,
}

impl Reason {
    /// If no change to the cart's contents can help, the words that follow "the discount code".
    pub fn as_lapse(self) -> Option<&'static str> {
        Some(match self {
            Self::Withdrawn => "has been withdrawn",
            Self::NotStarted => "has not started",
            Self::Ended => "has ended",
            Self::WrongCurrency => "is not valid in this currency",
            Self::UsedUp => "has been used as often as it may be",
            _ => return None,
        })
    }

    /// As callers see it.
    pub fn split(self) -> (Self, Option<Missing>) {
        match self {
            Self::Short(missing) => (Self::BelowMinimum, Some(missing)),
            other => (other, None),
        }
    }
}

/// A candidate whose conditions are met. It may still lose to a better one.
pub struct Eligible<'a> {
    /// Its place among the candidates.
    pub place: usize,
    pub candidate: &'a Candidate,
    pub reduction: Reduction,
    pub selected: Selection,
    /// The lines that earn a buy-get, if they are not the selected ones.
    pub earning: Option<Selection>,
}

/// The eligible ones come automatic before code, so that a tie uses no code up, and then by id.
/// The verdict of each is `BetterDeal` until it has won.
pub fn sift<'a>(
    candidates: &'a [Candidate],
    lines: &Lines<'_>,
    context: &Context<'_>,
) -> (Vec<Eligible<'a>>, Vec<Result<Money, Reason>>) {
    if candidates.is_empty() {
        return Default::default();
    }
    let (costs, units) = (Sums::new(&lines.costs), Sums::new(&lines.quantities));
    let check = |place, candidate: &'a Candidate| {
        let discount = &candidate.discount;
        let reduction = discount.reduction(context.currency, context.now)?;
        check_shopper(candidate, context)?;
        let selected = lines.select(&discount.products);
        let earning = discount.selectors().nth(1).map(|selector| lines.select(selector));
        if selected.is_empty() && earning.as_ref().is_none_or(Selection::is_empty) {
            return Err(Reason::NoEligibleItems);
        }
        let eligible = Eligible { place, candidate, reduction, selected, earning };
        let of_subtotal = discount.min_subtotal.get(context.currency);
        let of_subtotal = of_subtotal.map(|least| least.get() - costs.over(&eligible.selected));
        let of_quantity = discount.min_quantity.map(|least| least - units.over(&eligible.selected));
        let of_quantity = of_quantity.max(buy_get::missing_units(&eligible, &units));
        for (missing, minimum) in
            [(of_subtotal, Minimum::Subtotal), (of_quantity, Minimum::Quantity)]
        {
            if let Some(missing @ 1..) = missing {
                return Err(Reason::Short(Missing { missing, minimum }));
            }
        }
        Ok(eligible)
    };
    let mut verdicts = vec![Err(Reason::BetterDeal); candidates.len()];
    let mut eligible = Vec::with_capacity(candidates.len());
    for (place, candidate) in candidates.iter().enumerate() {
        match check(place, candidate) {
            Ok(one) => eligible.push(one),
            Err(reason) => verdicts[place] = Err(reason),
        }
    }
    eligible.sort_by_key(|Eligible { candidate, .. }| {
        (candidate.code.is_some(), &candidate.id, &candidate.code)
    });
    eligible.dedup_by(|later, first| {
        let is_repeat = later.candidate.id == first.candidate.id;
        if is_repeat {
            verdicts[later.place] = Err(Reason::AlreadyApplied);
        }
        is_repeat
    });
    (eligible, verdicts)
}

fn check_shopper(candidate: &Candidate, context: &Context<'_>) -> Result<(), Reason> {
    let (groups, countries) = (&candidate.discount.customer_groups, &candidate.discount.countries);
    if !groups.is_empty() && !context.group.is_some_and(|group| groups.contains(group)) {
        Err(Reason::WrongGroup)
    } else if !countries.is_empty()
        && !context.destination.is_some_and(|to| countries.contains(&to.country))
    {
        Err(Reason::WrongCountry)
    } else {
        candidate.obstacle.map_or(Ok(()), Err)
    }
}
