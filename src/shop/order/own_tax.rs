//! A tax that the backend has worked out, as a checkout gives it.

use serde::{Deserialize, Deserializer, de};
use utoipa::ToSchema;

use crate::json::Json;
use crate::pricing::OwnTax;
use crate::shop::cart::Cart;
use crate::shop::refusal::Refusal;
use crate::values::{Amount, LineId};

/// It takes the place of the computed tax, and goes on top of the prices.
#[derive(Clone, Debug, ToSchema)]
#[serde(untagged)]
pub enum TaxInput {
    Total(Amount),
    ByLine(TaxByLine),
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaxByLine {
    /// A line that is left out has no tax.
    pub items: Vec<LineTax>,
    /// The tax on shipping.
    pub shipping: Option<Amount>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LineTax {
    pub line_id: LineId,
    pub amount: Amount,
}

/// By hand, because serde's own error for an untagged enum does not say what is wrong.
impl<'de> Deserialize<'de> for TaxInput {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Json(given) = Json::deserialize(input)?;
        let tax = match given.is_object() {
            true => TaxByLine::deserialize(given).map(Self::ByLine),
            false => Amount::deserialize(given).map(Self::Total),
        };
        tax.map_err(de::Error::custom)
    }
}

impl TaxInput {
    pub fn for_cart(&self, cart: &Cart) -> Result<OwnTax, Refusal> {
        let TaxByLine { items, shipping } = match self {
            Self::Total(amount) => return Ok(OwnTax::Total(amount.get())),
            Self::ByLine(by_line) => by_line,
        };
        let mut given = foldhash::HashMap::default();
        for LineTax { line_id, amount } in items {
            if given.insert(line_id, amount.get()).is_some() {
                return Err(Refusal::invalid(format!(
                    "tax.items: the line {line_id} is there twice"
                )));
            }
        }
        let lines = cart.lines.iter().map(|line| given.remove(&line.id()).unwrap_or(0)).collect();
        // A gift is on the cart as it is shown, and has no tax.
        if let Some(line_id) =
            given.iter().filter(|(_, amount)| **amount > 0).map(|(id, _)| id).min()
        {
            return Err(Refusal::invalid(format!(
                "tax.items: there is no line {line_id} to pay for"
            )));
        }
        Ok(OwnTax::ByLine { lines, shipping: shipping.map_or(0, Amount::get) })
    }
}
