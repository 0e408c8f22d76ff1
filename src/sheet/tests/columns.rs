//! No column is passed over in silence.

use super::*;

fn read_with(file: &str, choices: &[&str]) -> Result<Sheet, Unreadable> {
    let choices: Vec<_> = choices.iter().map(|choice| choice.parse().unwrap()).collect();
    read(file.as_bytes(), &Currency::stored("USD"), &choices)
}

fn refusal(file: &str, choices: &[&str]) -> String {
    read_with(file, choices).unwrap_err().to_string()
}

#[test]
fn every_column_is_listed_as_used_or_unused() {
    let file = "SKU,Notes,Price,Cost,Price with tax,Sold individually?,Expiry date,,\na,x,2,1,,0,2030-01-01,y,\n";
    let columns = read_with(file, &[]).unwrap().columns;
    assert_eq!(columns.used, ["SKU", "Price"]);
    let unnamed = "(column 8, with no name)";
    assert_eq!(
        columns.unused,
        ["Notes", "Cost", "Price with tax", "Sold individually?", "Expiry date", unnamed]
    );

    let columns = read_with("Handle,Title,HS Code,Stockholm\na,A,61,4\n", &[]).unwrap().columns;
    assert_eq!([columns.used, columns.unused], [["Handle", "Stockholm"], ["Title", "HS Code"]]);
}

#[test]
fn an_unread_column_that_may_matter_refuses_the_file_until_it_is_ignored() {
    for (column, subject) in [
        ("Price with tax", "the price"),
        ("Verkaufspreis", "the price"),
        ("Selling price", "the price"),
        ("Discount %", "the price"),
        ("Valid until", "the sale price"),
        ("Stock in Leeds", "the stock"),
        ("qty", "the stock"),
        ("Reserved", "the stock"),
        ("Enabled", "the status"),
        ("Purchase limit", "a limit"),
        ("Sold individually?", "a limit"),
        ("max_cart_qty", "a limit"),
    ] {
        let file = format!("sku,price,sale price,stock,{column}\na,2,,3,\nb,2,,3,1\n");
        let message = refusal(&file, &[]);
        let cause =
            format!("\"{column}\" is not read, and may bear on {subject} (row 3 has \"1\")");
        let choice = format!("{column}=ignore");
        assert!(message.contains(&cause) && message.contains(&choice), "{message}");
        assert_eq!(read_with(&file, &[&choice]).unwrap().columns.unused, [column]);
    }
}

#[test]
fn one_refusal_names_every_such_column_in_any_format() {
    for file in [
        "Handle,Title,Variant Price,Member price,Hidden\na,A,2,1,yes\n",
        "Type,SKU,Member price,Hidden\nsimple,a,1,yes\n",
        "sku,product_online,Member price,Hidden\na,1,1,yes\n",
        "Product Code/SKU,Price,Member price,Hidden\na,2,1,yes\n",
    ] {
        let message = refusal(file, &[]);
        assert!(
            message.contains("Member price=price") && message.contains("Hidden=status"),
            "{message}"
        );
    }
}

#[test]
fn a_name_in_another_encoding_is_not_passed_over() {
    let message = read_in("USD", b"sku,name,Ver\xf6ffentlicht\na,A,0\n").unwrap_err().to_string();
    assert!(message.contains("save the file as CSV UTF-8"), "{message}");
}

#[test]
fn a_file_in_which_only_the_sku_is_understood_is_refused() {
    for file in ["SKU;Nimi;Hinta\na;A;2\n", "ID,Type,SKU,Nimi\n1,simple,a,A\n", "sku\na\n"] {
        assert!(refusal(file, &[]).contains("nothing but the SKU"), "{file}");
    }
}

#[test]
fn the_user_says_what_a_column_is() {
    let sheet = read_with(
        "Koodi;Название;Hinta (€);Price;Turku;Oulu;Raja\na;A;2,50;9;1;2;4\n",
        &[
            "koodi=sku",
            "НАЗВАНИЕ = name",
            "Hinta (€)=price_EUR",
            "Price=ignore",
            "Turku=location_stock",
            "Oulu=location stock",
            "Raja=limit_per_customer",
            "Absent=ignore",
        ],
    );
    assert_eq!(describe(&sheet.unwrap().listings[0].1), "a|A|EUR 250|3 left|limit 4");
    assert!(refusal("sku,name\n", &["Hinta=price"]).contains("no column \"Hinta\""));
    assert!(refusal("sku,price,Hinta\n", &["Hinta=price"]).contains("two columns"));
    for (choice, part) in [("Hinta", "as in"), ("=price", "as in"), ("Hinta=cost", "\"cost\"")] {
        assert!(choice.parse::<ColumnChoice>().unwrap_err().contains(part), "{choice}");
    }
}

#[test]
fn every_meaning_that_the_error_offers_is_accepted() {
    let message = "x=y".parse::<ColumnChoice>().unwrap_err().replace(" or ", ", ");
    for meaning in message.split_once("write ").unwrap().1.split(", ") {
        assert!(format!("x={meaning}").parse::<ColumnChoice>().is_ok(), "{meaning}");
    }
}
