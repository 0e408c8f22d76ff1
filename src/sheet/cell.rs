//! Reads one cell as one of the shop's values.

use std::fmt::Display;

use compact_str::CompactString;
use rust_decimal::Decimal;
use unicode_normalization::UnicodeNormalization;

use super::Reading;
use super::number::{Mark, Number, currency_marked, split_price};
use super::table::Table;
use crate::values::{Amount, Currency, Limit, Name, Sku, Units};

// Spreadsheets translate TRUE and FALSE when they save a file.
const YES: &str = "1|true|yes|y|wahr|vrai|verdadero|vero|waar|verdadeiro|sant|prawda";
const NO: &str = "0|false|no|n|falsch|faux|falso|onwaar|falskt|fałsz";
const FORMULA_ERRORS: &str = "#n/a|#ref!|#value!|#name?|#div/0!|#num!|#null!|#error!";

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub table: &'a Table<'a>,
    pub column: &'a str,
    pub text: &'a str,
}

impl<'a> Cell<'a> {
    pub fn is_filled(&self) -> bool {
        !self.text.is_empty()
    }

    pub fn refuse(self, reason: impl Display) -> String {
        format!("column \"{}\": \"{}\" {reason}", shorten(self.column), shorten(self.text))
    }

    /// Without the `'007` or `="007"` by which exports keep a spreadsheet's hands off a value.
    pub fn unescaped(self) -> &'a str {
        let formula = self.text.strip_circumfix("=\"", '"');
        formula.or(self.text.strip_prefix('\'')).unwrap_or(self.text).trim()
    }

    /// Whether the cell is one of `words`, which are in lower case and separated by bars.
    pub fn is(self, words: &str) -> bool {
        let text = self.unescaped();
        let text = text.strip_suffix(".0").or(text.strip_suffix(",0")).unwrap_or(text);
        let text = CompactString::from(text).to_lowercase();
        let text = if text.is_ascii() { text } else { text.replace('\u{a0}', " ").into() };
        words.split('|').any(|word| word == text)
    }

    pub fn is_no(self) -> bool {
        self.is(NO)
    }

    pub fn is_zero(self) -> bool {
        let number = Number::parse(split_price(self.unescaped()).0);
        matches!(number, Some(Number::Certain(value, _)) if value.is_zero())
    }

    /// Yes or no, in the usual words or in those that are particular to the column.
    pub fn flag(self, yes: &str, no: &str) -> Reading<bool> {
        if self.is(yes) || self.is(YES) {
            Ok(true)
        } else if self.is(no) || self.is_no() {
            Ok(false)
        } else {
            let words = format!("yes|no|{yes}|{no}").replace('|', ", ");
            Err(self.refuse(format_args!("is not understood: write one of {words}")))
        }
    }

    pub fn on_sale(self) -> Reading<bool> {
        self.flag(
            "active|unlisted|published|publish|enabled",
            "draft|archived|inactive|discontinued|private|disabled",
        )
    }

    /// WooCommerce and Magento also have numbers for a product that is not public.
    pub fn published(self) -> Reading<bool> {
        if self.is("-1|2") { Ok(false) } else { self.on_sale() }
    }

    /// Magento's 2 also tells the shopper.
    pub fn backorder(self) -> Reading<bool> {
        self.flag("continue|notify|2", "deny")
    }

    pub fn in_stock(self) -> Reading<bool> {
        self.flag(
            "in stock|instock|in_stock|backorder|onbackorder|on backorder",
            "out of stock|outofstock|out_of_stock|sold out",
        )
    }

    pub fn tracked(self) -> Reading<bool> {
        self.flag("product|by product|variant|by option", "none")
    }

    /// `None` is no limit.
    pub fn limit(self) -> Reading<Option<Limit>> {
        if self.is("none|unlimited") || self.is_no() || self.is_zero() {
            return Ok(None);
        }
        let limit = Limit::new(self.units()?.get());
        limit.map(Some).map_err(|rule| self.refuse(format_args!("is out of range: {rule}")))
    }

    /// Refuses text that was lost before the file got here.
    pub fn intact(self) -> Reading<Self> {
        if self.text.contains(char::REPLACEMENT_CHARACTER) {
            Err(self.refuse("is not UTF-8: save the file as CSV UTF-8"))
        } else if self.text.starts_with('#') && self.is(FORMULA_ERRORS) {
            Err(self.refuse("is a spreadsheet's error: repair the formula"))
        } else {
            Ok(self)
        }
    }

    pub fn sku(self) -> Reading<Sku> {
        let text = self.intact()?.unescaped();
        if (text.contains("E+") || text.contains("e+")) && Number::parse(text).is_some() {
            return Err(self.refuse(
                "is a long number that a spreadsheet has rounded: format the column as text and \
                 enter it again",
            ));
        }
        Sku::parse(text).map_err(|rule| self.refuse(format_args!("cannot be used: {rule}")))
    }

    /// The text on one line, with single spaces and composed accents.
    pub fn words(self) -> Reading<String> {
        // An apostrophe is an escape only before a formula's sign: '90s keeps its own.
        let escaped = self.text.strip_prefix('\'').filter(|s| s.starts_with(['=', '+', '-', '@']));
        let words: Vec<_> = escaped.unwrap_or(self.intact()?.text).split_whitespace().collect();
        let text = words.join(" ");
        Ok(if text.is_ascii() { text } else { text.nfc().collect() })
    }

    pub fn name(self) -> Reading<Name> {
        Name::parse(&self.words()?)
            .map_err(|rule| self.refuse(format_args!("cannot be used: {rule}")))
    }

    pub fn currency(self) -> Reading<Currency> {
        currency_marked(self.text, self.table.currency)
            .ok_or_else(|| self.refuse("is not a currency: write a code such as USD"))
    }

    /// `stated` is the currency that the column or the row names.
    pub fn price(self, stated: Option<&Currency>) -> Reading<(Currency, Amount)> {
        let (digits, mark) = split_price(self.unescaped());
        let number = Number::parse(digits)
            .ok_or_else(|| self.refuse("is not a price: write a number such as 12.50"))?;
        let expected = stated.unwrap_or(self.table.currency);
        let marked = match mark {
            "" => Some(expected.clone()),
            _ => currency_marked(mark, expected),
        };
        let Some(currency) = marked.filter(|marked| stated.is_none_or(|stated| stated == marked))
        else {
            return Err(self.refuse(format_args!(
                "is not a price in {expected}: write the number alone, or give the right currency"
            )));
        };
        let decimals = currency.exponent();
        let price = self.settle(number, decimals)?.normalize();
        let Some(padding) = decimals.checked_sub(price.scale()) else {
            let reason = format!("has more than the {decimals} decimals of {currency}: round it");
            return Err(self.refuse(reason));
        };
        let minor_units = i64::try_from(price.mantissa() * 10_i128.pow(padding)).ok();
        let amount = minor_units.and_then(|units| Amount::new(units).ok()).ok_or_else(|| {
            let max = Decimal::new(Amount::MAX, decimals);
            self.refuse(format_args!("is out of range: write a price from 0 to {max}"))
        })?;
        Ok((currency, amount))
    }

    pub fn is_quantity(self) -> bool {
        self.is("not stocked") || Number::parse(self.unescaped()).is_some()
    }

    pub fn units(self) -> Reading<Units> {
        let number = match Number::parse(self.unescaped()) {
            Some(number) => Some(self.settle(number, 0)?),
            None => self.is("not stocked|out of stock|sold out").then_some(Decimal::ZERO),
        };
        let whole = number.filter(Decimal::is_integer).and_then(|whole| whole.try_into().ok());
        let whole = whole
            .ok_or_else(|| self.refuse("is not a quantity: write a whole number such as 12"))?;
        Units::new(whole).map_err(|rule| self.refuse(format_args!("is out of range: {rule}")))
    }

    /// Chooses between the readings of a number whose unit has so many `decimals`.
    pub fn settle(self, number: Number, decimals: u32) -> Reading<Decimal> {
        let (mark, fraction) = match number {
            Number::Certain(value, _) => return Ok(value),
            Number::Ambiguous { mark, fraction } => (mark, fraction),
        };
        let grouped = (fraction * Decimal::ONE_THOUSAND).normalize();
        // For dinars, 1.250 is the normal way to write a price.
        let usual_mark = if self.table.separator == ';' { Mark::Comma } else { Mark::Point };
        let customary = (decimals == 3 && mark == usual_mark).then_some(mark);
        match self.table.decimal_mark().or(customary) {
            Some(decimal_mark) => Ok(if decimal_mark == mark { fraction } else { grouped }),
            None => Err(self.refuse(format_args!(
                "could be {grouped} or {}, and the other numbers do not settle it: write {grouped} \
                 or {fraction}0",
                fraction.normalize()
            ))),
        }
    }
}

/// Makes a value fit for a message: short, and with nothing that a terminal would act on.
pub fn shorten(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { '␣' } else { c });
    let short: String = chars.by_ref().take(40).collect();
    if chars.next().is_some() { short + "…" } else { short }
}
