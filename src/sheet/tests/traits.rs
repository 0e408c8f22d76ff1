//! The dates of sales, and tags, weights, tax classes and images.

use super::*;

#[track_caller]
fn check_traits(file: &str, expected: &[&str]) {
    let sheet = read_in("USD", file).unwrap();
    let describe = |(_, listing): &(u64, Listing)| {
        let traits = listing.traits.clone().unwrap_or_default();
        let tags = traits
            .tags
            .map(|tags| format!("[{}]", Vec::from_iter(tags.iter().map(|tag| &**tag)).join("+")));
        let parts = [
            Some(listing.sku.to_string()),
            tags,
            traits.grams.map(|grams| format!("{} g", grams.get())),
            traits.digital.filter(|digital| *digital).map(|_| "digital".into()),
            traits.tax_class.map(|class| class.to_string()),
            traits.image,
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("|")
    };
    let problems = sheet.problems.iter().map(|problem| problem.message.clone());
    let found: Vec<_> = sheet.listings.iter().map(describe).chain(problems).collect();
    assert_eq!(found, expected);
}

#[test]
fn a_sale_runs_from_the_start_of_its_first_day_to_the_end_of_its_last() {
    for (start, end, expected) in [
        ("2998-05-01", "2998-05-03", Some(["2998-05-01T00:00:00Z", "2998-05-04T00:00:00Z"])),
        (
            "2998-05-01 0:00:00",
            "2998-05-03 23:59:59",
            Some(["2998-05-01T00:00:00Z", "2998-05-04T00:00:00Z"]),
        ),
        (
            "13.05.2998 9:30",
            "5/13/2998 6:00 PM",
            Some(["2998-05-13T09:30:00Z", "2998-05-13T18:00:00Z"]),
        ),
        (
            "2998-05-01T00:00:00+02:00",
            "2998-05-01",
            Some(["2998-04-30T22:00:00Z", "2998-05-02T00:00:00Z"]),
        ),
        ("01/02/2020", "2998-05-01", Some(["2020-01-02T00:00:00Z", "2998-05-02T00:00:00Z"])),
        ("01/02/2998", "2999-01-01", None),
        ("2998-05-03", "2998-05-02", None),
        ("2998-05-01 noon", "2999-01-01", None),
    ] {
        let sheet = read_in(
            "USD",
            format!("sku,price,sale price,sale start,sale end\na,2,1,{start},{end}\n"),
        )
        .unwrap();
        let sale = sheet.listings.first().map(|(_, listing)| listing.sales[0].1.unwrap());
        let found =
            sale.map(|sale| [sale.starts_at, sale.ends_at].map(|time| time.unwrap().to_string()));
        assert_eq!(found, expected.map(|times| times.map(String::from)), "{start} to {end}");
    }
}

#[test]
fn a_weight_is_read_only_with_its_unit() {
    check_traits(
        "sku,weight\na,1.5 kg\nb,2lb\nc,\nd,7\n",
        &[
            "a|1500 g",
            "b|907 g",
            "c",
            "column \"weight\": \"7\" is not a weight: write it as 250 g, 1.2 kg, 2 lb or 8 oz",
        ],
    );
    check_traits("sku;Weight (kg)\na;0,125\nb;2\n", &["a|125 g", "b|2000 g"]);
    assert_eq!(read_in("USD", "sku,price,weight\na,1,7\n").unwrap().columns.unused, ["weight"]);
}

#[test]
fn a_variant_has_its_products_tags_and_image_in_each_export() {
    check_traits(
        "Handle,Title,Type,Tags,Option1 Value,Variant SKU,Variant Grams,Variant Price,Variant Requires Shipping,Variant Taxable,Image Src,Variant Image\n\
         tee,Tee,Shirts,\"Summer, A/B\",S,s,180.0,20,true,true,first.png,own.png\n\
         tee,,,,L,l,200,20,false,false,second.png,\n",
        &[
            "s|[a/b+shirts+summer]|180 g|own.png",
            "l|[a/b+shirts+summer]|200 g|digital|zero|first.png",
        ],
    );
    check_traits(
        "ID,Type,SKU,Name,Tax status,Tax class,Weight (lbs),Regular price,Categories,Tags,Images,Parent\n\
         1,variable,tee,Tee,taxable,reduced-rate,.5,,\"Clothing > Tees, Salt &amp; Sea\",red,\"a.png, b.png\",\n\
         2,variation,s,Tee - S,taxable,parent,,20,,,,tee\n\
         3,\"simple, virtual\",song,Song,taxable,,,1,\"Rock\\, Pop\",,,\n",
        &[
            "s|[clothing+red+salt & sea+tees]|227 g|reduced-rate|a.png",
            "song|[rock, pop]|digital|standard",
        ],
    );
    check_traits(
        "sku,store_view_code,product_type,name,price,categories,weight,tax_class_name,base_image,configurable_variations\n\
         s,,simple,Tee S,20,,1,Taxable Goods,,\n\
         tee,,configurable,Tee,,\"Default/Men,Default/Sale\",,None,/t.png,\"sku=s,size=S\"\n",
        &["s|[default+men+sale]|standard|/t.png"],
    );
}
