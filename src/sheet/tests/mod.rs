mod columns;
mod exports;
mod traits;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::shop::catalog::listing::ListedStock;

fn read_in(currency: &str, file: impl AsRef<[u8]>) -> Result<Sheet, Unreadable> {
    read(file.as_ref(), &Currency::parse(currency).unwrap(), &[])
}

/// What a listing sells for today and what it states about selling, on one line.
fn describe(listing: &Listing) -> String {
    let mut parts = vec![listing.sku.to_string()];
    parts.extend(listing.name.as_ref().map(ToString::to_string));
    parts.extend(listing.name_if_new.as_ref().map(|name| format!("{name} if new")));
    let now = crate::values::Time(jiff::Timestamp::now().as_millisecond());
    let sales = listing.sales.iter().filter_map(|(code, sale)| Some((code.clone(), (*sale)?)));
    let running = sales.filter(|(_, sale)| {
        sale.starts_at <= Some(now) && sale.ends_at.is_none_or(|end| now < end)
    });
    let mut prices = std::collections::BTreeMap::from_iter(listing.prices.clone());
    prices.extend(running.map(|(code, sale)| (code, sale.amount)));
    parts.extend(prices.iter().map(|(code, amount)| format!("{code} {}", amount.get())));
    match listing.stock {
        ListedStock::NotStated => {}
        ListedStock::Blank => parts.push("blank".into()),
        ListedStock::InStock => parts.push("in stock".into()),
        ListedStock::Tracked => parts.push("tracked".into()),
        ListedStock::Untracked => parts.push("untracked".into()),
        ListedStock::OnHand(units) => parts.push(format!("{} left", units.get())),
    }
    parts.extend(listing.on_sale.map(|on| if on { "on sale" } else { "draft" }.into()));
    parts.extend(listing.backorder.map(|on| if on { "backorder" } else { "no backorder" }.into()));
    parts.extend(
        listing
            .limit_per_customer
            .map(|limit| limit.map_or("no limit".into(), |limit| format!("limit {}", limit.get()))),
    );
    parts.join("|")
}

/// Each problem is given as its row and a part of its message.
#[track_caller]
fn check_in(currency: &str, file: impl AsRef<[u8]>, listings: &[&str], problems: &[(u64, &str)]) {
    let sheet = read_in(currency, file).unwrap();
    let found: Vec<_> = sheet.listings.iter().map(|(_, listing)| describe(listing)).collect();
    assert_eq!(found, listings, "{:#?}", sheet.problems);
    assert_eq!(sheet.problems.len(), problems.len(), "{:#?}", sheet.problems);
    for (found, (row, part)) in sheet.problems.iter().zip(problems) {
        assert!(found.row == *row && found.message.contains(part), "{found:?}: not {row}, {part}");
    }
}

#[track_caller]
fn check(file: impl AsRef<[u8]>, listings: &[&str], problems: &[(u64, &str)]) {
    check_in("USD", file, listings, problems);
}

#[test]
fn untracked_zero_and_unstated_stock_stay_distinct() {
    check(
        "sku,stock\na,Untracked\nb,0\nc,-2\nd,3.0\ne,\n",
        &["a|untracked", "b|0 left", "c|-2 left", "d|3 left", "e|blank"],
        &[],
    );
    check("sku,price\na,1\n", &["a|USD 100"], &[]);
    check("sku,price,stock\na,1\n", &["a|USD 100|blank"], &[]);
}

#[test]
fn prices_are_exact_in_the_currencys_own_decimals() {
    check(
        "sku,price\na,19.99\nb,.5\nc,1.2500\nd,1.5E+1\n",
        &["a|USD 1999", "b|USD 50", "c|USD 125", "d|USD 1500"],
        &[],
    );
    check_in(
        "JPY",
        "sku,price\na,\"¥1,200\"\nb,\"3,000\"\nc,80\n",
        &["a|JPY 1200", "b|JPY 3000", "c|JPY 80"],
        &[],
    );
    check_in("KWD", "sku,price\na,1.250\n", &["a|KWD 1250"], &[]);
    check_in("KWD", "sku;price\na;1,250\n", &["a|KWD 1250"], &[]);
    check_in("DKK", "sku;price\na;kr.12\nb;12,50 kr.\n", &["a|DKK 1200", "b|DKK 1250"], &[]);
    check_in("INR", "sku,price\na,\"₹1,23,456\"\n", &["a|INR 12345600"], &[]);
}

#[test]
fn senseless_values_are_problems_and_the_rest_load() {
    for (row, part) in [
        ("a,Jug,0.125,1", "column \"price\": \"0.125\" has more than the 2 decimals of USD"),
        ("a,Jug,-4,1", "out of range"),
        ("a,Jug,1e25,1", "out of range"),
        ("a,Jug,n/a,1", "is not a price"),
        ("a,Jug,4.5.2031,1", "is not a price"),
        ("a,Jug,£4,1", "is not a price in USD"),
        ("a,Jug,4,1.5", "is not a quantity"),
        ("a,#REF!,4,1", "repair the formula"),
        ("1.23E+11,Jug,4,1", "format the column as text"),
        (",Jug,4,1", "no SKU"),
        ("a,Jug,4,50,1", "this row has 5"),
        ("a,Jug,4,50,", "this row has 5"),
        ("a,Jug,1,299.00,", "this row has 5"),
        ("a,Jug,$1,299,", "this row has 5"),
        ("a,4.50,1", "this row has 3"),
        ("Total,,4,1", "row of totals"),
    ] {
        check(
            format!("sku,name,price,stock\n{row}\nb,Cup,2,1\n"),
            &["b|Cup|USD 200|1 left"],
            &[(2, part)],
        );
    }
}

#[test]
fn an_ambiguous_number_is_settled_by_the_file_or_refused() {
    check("sku;price\na;1.200\nb;2,50\n", &["a|USD 120000", "b|USD 250"], &[]);
    check("sku;price\na;1.200\nb;2.50\n", &["a|USD 120", "b|USD 250"], &[]);
    check("sku;price;stock\na;2.50;1,200\n", &["a|USD 250|1200 left"], &[]);
    check("sku;price\na;1.200\nb;2\n", &["b|USD 200"], &[(2, "could be 1200 or 1.2")]);
    check("sku;price\na;1,200\nb;2.5\nc;2,5\n", &["b|USD 250", "c|USD 250"], &[(2, "could be")]);
}

#[test]
fn a_column_a_row_or_a_cell_names_the_currency() {
    check("sku,Price (EUR),price_jpy,GBP price\na,2,300,\n", &["a|EUR 200|JPY 300"], &[]);
    check(
        "sku,price,currency\na,2,eur\na,300,JPY\nb,1,\n",
        &["a|EUR 200|JPY 300", "b|USD 100"],
        &[],
    );
    check(
        "sku;price\na;2,50 €\nb;CHF 1'000.00\nc;$3\n",
        &["a|EUR 250", "b|CHF 100000", "c|USD 300"],
        &[],
    );
    check("sku,price EUR\na,2 USD\n", &[], &[(2, "is not a price in EUR")]);
}

#[test]
fn a_comma_that_splits_any_figure_is_a_problem() {
    for column in ["price EUR", "sale price", "stock"] {
        check(format!("sku,{column},note\na,1,299,\n"), &[], &[(2, "this row has 4")]);
    }
}

#[test]
fn a_sign_in_a_header_is_never_passed_over() {
    for header in [&b"Price (\x80)"[..], b"Price \xa3", "Price€".as_bytes(), "Price (₸)".as_bytes()]
    {
        let message =
            read_in("USD", [b"sku,name,", header, b"\na,A,1\n"].concat()).unwrap_err().to_string();
        assert!(message.contains("=ignore"), "{message}");
    }
}

#[test]
fn a_sale_price_is_in_the_currency_of_the_price_that_it_reduces() {
    for file in [
        "sku,Price (€),Sale price (€)\na,10,8\n",
        "sku,price EUR,sale price\na,10,8\n",
        "sku,price EUR,sale price\na,,8\n",
        "sku;price;sale price\na;10,00 €;8,00\n",
    ] {
        check(file, &["a|EUR 800"], &[]);
    }
    check("sku,price,price EUR,sale price EUR\na,12,10,8\n", &["a|EUR 800|USD 1200"], &[]);
    check("sku,price,sale price\na,10,8 €\n", &[], &[(2, "is not a price in USD")]);
    check("sku,price EUR,price GBP,sale price\na,10,9,8\n", &[], &[(2, "no price in USD")]);
}

#[test]
fn a_unit_price_gives_way_to_a_selling_price() {
    check("sku,Unit price,Selling price\na,4,12\n", &["a|USD 1200"], &[]);
}

#[test]
fn a_cell_of_several_lines_may_have_as_many_commas_as_rows_would() {
    let file = "sku,name,note,price\nmug,Mug,\"Big, round\nRed, blue, green\",12.50\n";
    check(file, &["mug|Mug|USD 1250"], &[]);
}

#[test]
fn out_of_stock_sells_nothing_whatever_else_the_row_says() {
    check(
        "sku,stock status\na,outofstock\nb,In stock\nc,\nd,soon\n",
        &["a|0 left|no backorder", "b|in stock", "c|blank"],
        &[(5, "not understood")],
    );
    check(
        "sku,qty,is_in_stock,backorder\na,7,0,yes\nb,7,1,yes\n",
        &["a|0 left|no backorder", "b|7 left|backorder"],
        &[],
    );
    check("sku,stock,in stock\na,7,no\n", &["a|0 left|no backorder"], &[]);
    check("sku,stock,manage stock\na,7,no\nb,,yes\n", &["a|untracked", "b|tracked"], &[]);
}

#[test]
fn a_regular_price_stands_in_for_a_blank_price() {
    check(
        "sku,qty,price,regular_price\na,11,,325\nb,1,300,325\n",
        &["a|USD 32500|11 left", "b|USD 30000|1 left"],
        &[],
    );
    check("sku,price,unit price\na,,4\n", &[], &[(2, "beside a blank price")]);
}

#[test]
fn a_limit_is_a_number_or_none() {
    check(
        "sku,limit_per_customer\na,2\nb,\nc,none\nd,0\ne,-1\n",
        &["a|limit 2", "b", "c|no limit", "d|no limit"],
        &[(6, "out of range")],
    );
}

#[test]
fn a_variant_takes_the_name_of_its_first_row() {
    check(
        "sku,name,size,status\nt-s,Tee,S,\nt-m,,M,\nmug,,,\ncap,Cap,L,\nh-s,Hat,S,draft\nh-m,,M,\n",
        &["t-s|Tee - S", "t-m|Tee - M if new", "mug", "cap|Cap", "h-s|Hat - S|draft", "h-m"],
        &[],
    );
    check(
        "handle,sku,name,price\ntee,t-m,,2\ntee,t-s,Tee,1\ncap,c,,3\n",
        &["t-m|Tee if new|USD 200", "t-s|Tee|USD 100", "c|USD 300"],
        &[],
    );
}

#[test]
fn skus_keep_their_zeros_spaces_and_commas() {
    check(
        "sku,name\n 007 ,'90s cap\n'008,Cafe\u{301}\n\"a, b\",\"Two\nlines\"\n=\"09\",'+1\n1E5,Nut\n",
        &["007|'90s cap", "008|Café", "a, b|Two lines", "09|+1", "1E5|Nut"],
        &[],
    );
}

#[test]
fn repeats_agree_or_all_rows_of_the_sku_are_left_out() {
    check(
        "sku,price,stock\na,1,5\nb,1,5\na,1.00,5\nb,1,5\nb,2,5\n",
        &["a|USD 100|5 left"],
        &[(3, "row 6"), (5, "row 6"), (6, "also in row 3, and the price differs")],
    );
}

#[test]
fn locations_add_up_unless_one_is_in_doubt() {
    check(
        "sku,location,qty\na,North,2\na,South,2\na,north,2\nb,North,1\nb,South,few\nc,North,1\nc,North,2\n",
        &["a|4 left"],
        &[(5, "row 6"), (6, "not a quantity"), (7, "row 8"), (8, "another quantity")],
    );
}

#[test]
fn rows_are_numbered_as_a_spreadsheet_shows_them() {
    let file =
        "Spring list\n\nsku,name,price\na,\"Tall\njug\",1\n\n  \n,,\nb,Cup,x\nsku,name,price\n";
    for line_end in ["\n", "\r\n", "\r"] {
        check(file.replace('\n', line_end), &["a|Tall jug|USD 100"], &[(8, "not a price")]);
    }
}

#[test]
fn a_stray_quote_costs_only_its_own_row() {
    for (last, read) in [("c,Pot,3", "Pot"), ("c,\"Pot\",3", "Pot"), ("c,Pot 9\",3", "Pot 9\"")] {
        check(
            format!("sku,name,price\na,\"Jug,1\nb,Cup,2\n{last}"),
            &["b|Cup|USD 200", &format!("c|{read}|USD 300")],
            &[(2, "quote")],
        );
    }
}

#[test]
fn a_file_that_is_cut_short_does_not_lower_its_last_price() {
    check("sku,price,name,note\na,12,Jug,\nb,1", &["a|Jug|USD 1200"], &[(3, "ends in the middle")]);
    check("sku,name,price,stock\nmug,Mug,1", &[], &[(2, "ends in the middle")]);
    check("sku,price,name,note\nmug,12,Mug", &["mug|Mug|USD 1200"], &[]);
}

#[test]
fn rows_that_lost_their_outer_quotes_are_each_a_problem() {
    let rows = 50_000;
    let file = format!("sku,name,price\n{}", "a\",\"Jug\",\"1\n".repeat(rows));
    let sheet = read_in("USD", file).unwrap();
    assert_eq!((sheet.listings.len(), sheet.problems.len()), (0, rows));
}

#[test]
fn a_status_that_is_not_understood_is_a_problem() {
    check(
        "sku,status,published\na,on hold,\nb,disabled,\nc,active,no\nd,active,\n",
        &["b|draft", "c|draft", "d|on sale"],
        &[(2, "not understood")],
    );
}

#[test]
fn text_is_utf_8_or_marked_utf_16() {
    let utf_16 = "\u{feff}sku\tname\r\na\tCafé\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    check(utf_16.collect::<Vec<_>>(), &["a|Café"], &[]);
    check(
        b"sku,name,note\na,Caf\xe9,\nb,Cup,\xe9\n",
        &["b|Cup"],
        &[(2, "save the file as CSV UTF-8")],
    );
}

#[test]
fn an_unusable_file_is_refused_with_the_cause() {
    for (file, part) in [
        ("PK\x03\x04\x14\0\0\0", "save the sheet as CSV"),
        ("\n", "empty"),
        ("a,Jug,4,1\n", "no row names the columns"),
        ("sku,price,Price\n", "two columns"),
        ("Handle,Title\njug,Jug\n", "no prices or quantities"),
    ] {
        let message = read_in("USD", file).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
    assert!(read_in("USD", vec![0; MAX_BYTES + 1]).unwrap_err().to_string().contains("1 GiB"));
}

#[test]
fn the_row_limit_counts_only_rows_with_content() {
    let currency = Currency::parse("USD").unwrap();
    let table = Table::find("sku,stock\na,1\n\n,\nb,2", &currency, &[]).unwrap();
    assert_eq!((table.has_more_rows_than(1), table.has_more_rows_than(2)), (true, false));
}

#[test]
fn a_sale_price_wins_only_within_its_dates() {
    check(
        "SKU,Regular price,Sale price,Date sale price starts,Date sale price ends\n\
         a,2,1,2001-01-01 0:00:00,2999-01-01 23:59:59\nb,2,1,2999-01-01,\nc,2,1,,3/4/01 0:00\n\
         d,2,1,soon,\ne,2,0,,\n",
        &["a|USD 100", "b|USD 200", "c|USD 200"],
        &[(5, "not a clear date"), (6, "free or no sale")],
    );
    check(
        "sku,price,sale price,sale end\na,20,15,2020-01-31\nb,20,15,2999-01-31\n",
        &["a|USD 2000", "b|USD 1500"],
        &[],
    );
    check("sku,sale price\na,0\n", &[], &[(2, "free or no sale")]);
}

#[derive(Debug)]
struct Dialect {
    separator: &'static str,
    line_end: &'static str,
    preamble: &'static str,
    /// The decimal mark, and what stands between thousands.
    marks: (&'static str, &'static str),
    quotes_all: bool,
    shouts: bool,
    reverses: bool,
}

type Item = (String, i64, Option<i64>);

fn dialect() -> impl Strategy<Value = Dialect> {
    use proptest::sample::select;
    let marks = select(vec![(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u{a0}")]);
    let separator = select(vec![",", ";", "\t", "|", ", ", "; "]);
    let preamble = select(vec!["", "\u{feff}", "sep=;\n", "Prices, May; draft\n\n"]);
    (separator, select(vec!["\n", "\r\n", "\r", "\n\n"]), preamble, marks, any::<[bool; 3]>())
        .prop_map(|(separator, line_end, preamble, marks, [quotes_all, shouts, reverses])| {
            Dialect { separator, line_end, preamble, marks, quotes_all, shouts, reverses }
        })
}

impl Dialect {
    fn whole(&self, number: i64) -> String {
        match number {
            ..1000 => number.to_string(),
            _ => format!("{}{}{:03}", self.whole(number / 1000), self.marks.1, number % 1000),
        }
    }

    fn save(&self, header: [&str; 4], items: &[Item]) -> String {
        let header = header.map(|name| if self.shouts { name.to_uppercase() } else { name.into() });
        let rows = items.iter().enumerate().map(|(index, (name, cents, stock))| {
            let price = format!("{}{}{:02}", self.whole(cents / 100), self.marks.0, cents % 100);
            let stock = stock.map_or("untracked".into(), |stock| self.whole(stock));
            [format!("0{index}"), name.clone(), price, stock]
        });
        let lines = [header].into_iter().chain(rows).map(|row| {
            let mut cells = row.map(|cell| {
                let needs_quotes = cell.contains(&self.separator[..1]) || cell.contains('"');
                if self.quotes_all || needs_quotes {
                    format!("\"{}\"", cell.replace('"', "\"\""))
                } else {
                    cell
                }
            });
            if self.reverses {
                cells.reverse();
            }
            cells.join(self.separator)
        });
        format!("{}{}", self.preamble, lines.collect::<Vec<_>>().join(self.line_end))
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_dialect_gives_the_same_listings(
        items in prop::collection::vec(
            ("[A-Zé茶\"][a-z,;|\"]{0,6}( [a-z]{1,4})?", 0..500_000_000_i64, prop::option::of(0..20_000_i64)),
            1..8,
        ),
        header in prop::sample::select(vec![
            ["sku", "name", "price", "stock"],
            ["SKU", "Name", "Regular price", "Stock"],
            ["Handle", "Title", "Variant Price", "Variant Inventory Qty"],
        ]),
        dialect in dialect(),
    ) {
        let expected: Vec<_> = items.iter().enumerate().map(|(index, (name, cents, stock))| {
            let stock = stock.map_or("untracked".into(), |stock| format!("{stock} left"));
            format!("0{index}|{name}|USD {cents}|{stock}")
        }).collect();
        let expected: Vec<_> = expected.iter().map(String::as_str).collect();
        check(dialect.save(header, &items), &expected, &[]);
    }

    #[test]
    fn every_line_of_any_text_is_reported_at_most_once(body in "[a1é\"',.e \r\n-]{0,60}") {
        let sheet = read_in("USD", format!("sku,price,stock\n{body}")).unwrap();
        let listed = sheet.listings.iter().map(|(row, _)| *row);
        let mut rows: Vec<_> = listed.chain(sheet.problems.iter().map(|problem| problem.row)).collect();
        rows.sort_unstable();
        prop_assert!(rows.is_sorted_by(|row, next| row < next), "{rows:?}");
    }
}
