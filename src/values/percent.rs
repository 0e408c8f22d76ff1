//! A percentage with up to four decimal places, which never passes through a float.

use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
use utoipa::openapi::schema::{ObjectBuilder, Type};

use super::Money;

/// In millionths of the whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Percent(i64);

const PLACES: u32 = 4;
const ONE: i64 = 10_i64.pow(PLACES);

impl Percent {
    pub const ALL: Self = Self(100 * ONE);

    pub fn parse(text: &str) -> Result<Self, String> {
        let number = Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text));
        let fits = |number: &Decimal| {
            number.scale() <= PLACES && (Decimal::ZERO..=Decimal::ONE_HUNDRED).contains(number)
        };
        let number =
            number.ok().map(|number| number.normalize()).filter(fits).ok_or_else(|| {
                format!(
                    "a percentage is a number from 0 to 100 with up to 4 decimals, not {text:.40}"
                )
            })?;
        Ok(Self(number.mantissa() as i64 * 10_i64.pow(PLACES - number.scale())))
    }

    pub fn from_whole(percent: i64) -> Self {
        Self(percent.clamp(0, 100) * ONE)
    }

    pub fn to_whole(self) -> Option<i64> {
        (self.0 % ONE == 0).then_some(self.0 / ONE)
    }

    pub fn millionths(self) -> i64 {
        self.0
    }

    /// This share of `amount`, rounded half up.
    pub fn of(self, amount: Money) -> Money {
        self.share(amount, Self::ALL.0)
    }

    /// The tax at this rate that `gross` holds, rounded half up.
    pub fn within(self, gross: Money) -> Money {
        self.share(gross, Self::ALL.0 + self.0)
    }

    fn share(self, amount: Money, whole: i64) -> Money {
        // Dividing 128 bits is slow, and only amounts in the trillions need it.
        match amount.checked_mul(2 * self.0).and_then(|twice| twice.checked_add(whole)) {
            Some(scaled) => scaled / (2 * whole),
            None => {
                let (twice, whole) =
                    (i128::from(amount) * i128::from(2 * self.0), i128::from(whole));
                ((twice + whole) / (2 * whole)) as Money
            }
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Decimal::new(self.0, PLACES).normalize().fmt(formatter)
    }
}

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.to_whole() {
            _ if !output.is_human_readable() => self.0.serialize(output),
            Some(whole) => whole.serialize(output),
            None => RawValue::from_string(self.to_string())
                .map_err(ser::Error::custom)?
                .serialize(output),
        }
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if !input.is_human_readable() {
            return i64::deserialize(input).map(Self);
        }
        Self::parse(Box::<RawValue>::deserialize(input)?.get()).map_err(de::Error::custom)
    }
}

schema!(
    Percent,
    ObjectBuilder::new()
        .schema_type(Type::Number)
        .description(Some("A percentage with up to four decimals"))
        .minimum(Some(0))
        .maximum(Some(100))
        .examples([19])
);
