//! Looks one column's name up in the table of names, or takes the user's word for it.

use std::str::FromStr;
use std::sync::LazyLock;

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::names::{Field, Format, Meaning, NAMES};
use super::number::currency_marked;
use crate::values::Currency;

/// The places of each name in the table: its row, and its rank in that row.
static PLACES: LazyLock<HashMap<&str, Vec<Place>>> = LazyLock::new(|| {
    let mut places = HashMap::<_, Vec<_>>::default();
    for (row, (.., names)) in NAMES.iter().enumerate() {
        for (rank, name) in names.split(' ').enumerate() {
            places.entry(name).or_default().push((row, rank));
        }
    }
    places
});

type Place = (usize, usize);

/// What the user says a column is: `Precio=price`, or `Notes=ignore`.
#[derive(Clone, Debug)]
pub struct ColumnChoice {
    pub(super) column: String,
    /// A name that is read, or `None` to ignore the column.
    pub(super) read_as: Option<String>,
}

impl FromStr for ColumnChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (column, meaning) = text.rsplit_once('=').unwrap_or_default();
        let (column, meaning) = (tidy(column), tidy(meaning));
        if column.is_empty() {
            return Err("write the column's name, = and what it is, as in Precio=price".into());
        }
        if meaning.eq_ignore_ascii_case("ignore") {
            return Ok(Self { column, read_as: None });
        }
        let heading = Heading::new(&meaning, &[], &Currency::stored("XXX"));
        let is_read = |&(row, _): &Place| matches!(NAMES[row].1, Meaning::Read(_));
        if !heading.places.iter().any(is_read) {
            return Err(format!(
                "a column cannot be read as \"{meaning:.40}\": write ignore, sku, name, price, \
                 price_EUR, sale_price, sale_start, sale_end, currency, stock, location_stock, \
                 stock_status, tracked, backorder, location, status, limit_per_customer, option, tags, \
                 categories, grams, weight_kg, weight_lb, weight_oz, digital, tax_class or image"
            ));
        }
        Ok(Self { column, read_as: Some(meaning) })
    }
}

impl ColumnChoice {
    pub(super) fn is_for(&self, name: &str) -> bool {
        self.column.to_lowercase() == name.to_lowercase()
    }
}

pub struct Heading {
    /// As the file has it.
    pub name: String,
    /// The currency in a name such as `Price (€)`.
    pub currency: Option<Currency>,
    /// What it is looked up as, in lower case and with no accents. Empty if it is ignored.
    words: String,
    places: &'static [Place],
}

impl Heading {
    pub fn new(name: &str, choices: &[ColumnChoice], default: &Currency) -> Self {
        let name = tidy(name);
        let read_as = match choices.iter().rfind(|choice| choice.is_for(&name)) {
            Some(choice) => choice.read_as.as_deref().unwrap_or(""),
            None => &name,
        };
        let (places, currency) = match marked_with_currency(read_as, default) {
            Some((places, currency)) => (places, Some(currency)),
            None => (places(read_as), None),
        };
        Self { words: fold(read_as), name, currency, places }
    }

    pub fn is_ignored(&self) -> bool {
        self.words.is_empty()
    }

    pub fn is_signature_of(&self, format: Format) -> bool {
        self.meanings(format).any(|(_, meaning)| meaning == Meaning::Signature)
    }

    /// The fields that it may be read as, the best first.
    pub fn fields(&self, format: Format) -> impl Iterator<Item = (Place, Field)> {
        let meanings = self.meanings(format).filter(|(_, meaning)| *meaning != Meaning::Signature);
        meanings.map_while(|(place, meaning)| match meaning {
            Meaning::Read(field) => Some((place, field)),
            _ => None,
        })
    }

    /// The 2 of `Option2 Value`.
    pub fn number(&self) -> u64 {
        self.words.matches(char::is_numeric).collect::<String>().parse().unwrap_or(0)
    }

    /// What the table says of it if it is not read. `None` if the table says nothing.
    pub fn verdict(&self, format: Format) -> Option<Meaning> {
        // Shopify's price for one market.
        if self.is_ignored() || format == Format::Shopify && self.words.starts_with("price / ") {
            return Some(Meaning::Harmless);
        }
        let key = key(&self.words);
        let fits = |pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
            (Some(_), Some(_)) => key.contains(pattern.trim_matches('*')),
            (Some(end), None) => key.ends_with(end),
            (None, Some(start)) => key.starts_with(start),
            (None, None) if pattern.starts_with('<') => {
                let mut words = self.words.split(|letter: char| !letter.is_alphabetic());
                words.any(|word| word == pattern.trim_matches(['<', '>']))
            }
            (None, None) => key == pattern,
        };
        let mut verdicts = NAMES.iter().filter(|(formats, meaning, _)| {
            applies(formats, format) && !matches!(meaning, Meaning::Read(_) | Meaning::Signature)
        });
        verdicts.find(|(.., patterns)| patterns.split(' ').any(fits)).map(|row| row.1)
    }

    fn meanings(&self, format: Format) -> impl Iterator<Item = (Place, Meaning)> {
        let places = self.places.iter().filter(move |(row, _)| applies(NAMES[*row].0, format));
        places.map(|place| (*place, NAMES[place.0].1))
    }
}

fn applies(formats: &[Format], format: Format) -> bool {
    formats.is_empty() || formats.contains(&format)
}

/// On one line, with nothing that a terminal would act on.
fn tidy(name: &str) -> String {
    let words = name.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").nfc().collect()
}

fn fold(name: &str) -> String {
    name.to_lowercase().nfd().filter(|letter| !is_combining_mark(*letter)).collect()
}

/// As the table writes it. A question mark stays: `In stock?` is no quantity.
fn key(folded: &str) -> String {
    let kept = folded.chars().filter(|letter| letter.is_alphanumeric() || *letter == '?');
    let mut key: Vec<_> = kept.map(|c| if c.is_ascii_digit() { '#' } else { c }).collect();
    key.dedup_by(|next, previous| (*next, *previous) == ('#', '#'));
    key.into_iter().collect()
}

fn is_price(places: &[Place]) -> bool {
    let prices = [Field::Price, Field::SalePrice].map(Meaning::Read);
    places.iter().any(|(row, _)| prices.contains(&NAMES[*row].1))
}

/// Outside UTF-8, a sign is read as the replacement character.
fn may_be_currency_sign(letter: char) -> bool {
    matches!(letter, '$' | '¢'..='¥' | '֏' | '৳' | '฿' | '៛' | '₠'..='\u{20cf}' | '￠'..='￦' | '\u{fffd}')
}

fn places(name: &str) -> &'static [Place] {
    let places = PLACES.get(key(&fold(name)).as_str()).map_or(&[][..], Vec::as_slice);
    // A sign that `marked_with_currency` did not accept may well mean another currency.
    if is_price(places) && name.contains(may_be_currency_sign) { &[] } else { places }
}

/// Reads a name such as `Price (€)`.
fn marked_with_currency(name: &str, default: &Currency) -> Option<(&'static [Place], Currency)> {
    let name = name.trim_matches(|c| "()[] ".contains(c));
    let is_gap = |c: char| c.is_whitespace() || "_-/:.([])".contains(c);
    let mark_first = name.split_once(is_gap).map(|(mark, rest)| (rest, mark));
    [name.rsplit_once(is_gap), mark_first].into_iter().flatten().find_map(|(rest, mark)| {
        let places = places(rest.strip_suffix(" in").unwrap_or(rest));
        Some(places).filter(|places| is_price(places)).zip(currency_marked(mark, default))
    })
}
