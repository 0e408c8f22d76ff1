//! Numbers and currencies, in the ways that different countries write them.

use compact_str::CompactString;
use rust_decimal::Decimal;

use crate::values::Currency;

/// The sign before the decimals. The other one of the two may group thousands.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

pub enum Number {
    /// With the decimal mark that it proves, if any.
    Certain(Decimal, Option<Mark>),
    /// Such as `1,234`: `fraction` if `mark` is the decimal mark, and 1,000 times that if not.
    Ambiguous { mark: Mark, fraction: Decimal },
}

impl Mark {
    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }

    fn read(self, text: &str) -> Option<Decimal> {
        let (decimal, group) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (text, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        let is_group = |c: char| c == group || c.is_whitespace() || c == '\'' || c == '’';
        if let Some((head, tail)) = whole.split_once(is_group) {
            // Groups of two are Indian: 1,23,456.
            let mut sizes = tail.rsplit(is_group).map(str::len);
            let is_grouped = sizes.next() == Some(3) && sizes.all(|size| size == 2 || size == 3);
            if !is_grouped || !(1..=3).contains(&head.len()) || head.starts_with('0') {
                return None;
            }
        }
        let digits: CompactString = whole.split(is_group).chain([fraction]).collect();
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i8>().ok()?);
        let zeros = 10_i128.checked_pow(u32::try_from(-scale).unwrap_or(0))?;
        let digits = digits.parse::<i128>().ok()?.checked_mul(zeros)?;
        Decimal::try_from_i128_with_scale(digits, u32::try_from(scale).unwrap_or(0)).ok()
    }
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '−']);
        let digits = unsigned.unwrap_or(text.strip_prefix('+').unwrap_or(text));
        let read = |mark: Mark| mark.read(digits).map(|n| if unsigned.is_some() { -n } else { n });
        if !digits.contains(['.', ',']) {
            return read(Mark::Point).map(|number| Self::Certain(number, None));
        }
        Some(match (read(Mark::Point), read(Mark::Comma)) {
            (Some(fraction), Some(_)) if digits.contains('.') => {
                Self::Ambiguous { mark: Mark::Point, fraction }
            }
            (Some(_), Some(fraction)) => Self::Ambiguous { mark: Mark::Comma, fraction },
            (Some(number), None) => Self::Certain(number, Some(Mark::Point)),
            (None, number) => Self::Certain(number?, Some(Mark::Comma)),
        })
    }
}

/// Splits `$12.50` or `12,50 EUR` into the number and what stands beside it.
pub fn split_price(text: &str) -> (&str, &str) {
    let starts_number = |c: char| c.is_ascii_digit() || "-−+.,".contains(c);
    let (before, number) = text.split_at(text.find(starts_number).unwrap_or(0));
    if !before.is_empty() {
        // The point of `kr.12` belongs to the sign, and that of `$.12` to the number.
        let after_point =
            number.strip_prefix('.').filter(|_| before.ends_with(char::is_alphabetic));
        return (after_point.unwrap_or(number).trim(), before.trim());
    }
    let digits = number.trim_end_matches(|c: char| !c.is_ascii_digit());
    (digits, number[digits.len()..].trim())
}

/// The currency that a code or a sign stands for. Most signs are shared, so they can only confirm
/// the `expected` one.
pub fn currency_marked(mark: &str, expected: &Currency) -> Option<Currency> {
    let code = if mark == "€" { "EUR".into() } else { CompactString::from(mark).to_uppercase() };
    Currency::parse(&code).ok().or_else(|| {
        let sign = iso_currency::Currency::from_code(expected)?.symbol().symbol;
        let mark = mark.trim_end_matches('.');
        let is_its_sign = sign.trim_end_matches('.') == mark || mark == "$" && sign.contains('$');
        is_its_sign.then(|| expected.clone())
    })
}
