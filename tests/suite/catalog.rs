//! Importing catalog files, and the admin lists.

use crate::harness::*;

fn import(shop: &Api, query: &str, file: &str) -> Call {
    shop.call("POST", &format!("/admin/catalog/import{query}")).body(file.to_owned())
}

fn counts(report: &Value) -> Value {
    json!([report["created"], report["updated"], report["unchanged"], report["problem_count"]])
}

#[tokio::test]
async fn an_import_loads_what_makes_sense_and_twice_changes_nothing() {
    let (rig, [a, b]) = Rig::with_shop().await;
    b.add("c", "mug", 1).await.ok();
    let file = "SKU;Name;Price;Stock\nmug;Mug;13,50;5\ncap;Cap;1.018,00;0\npdf;Guide;9;untracked\nbad;Bad;cheap;1\ntee;TEE;24,00;\n";

    let rehearsal = import(&a, "?dry_run=true", file).await.ok();
    assert_eq!(counts(&rehearsal), json!([2, 1, 1, 1]));
    assert_eq!(rehearsal["changes"][0], json!({"row": 2, "sku": "mug", "change": "updated"}));
    assert_eq!(rig.number("SELECT COUNT(*) FROM products").await, 2);

    let report = import(&a, "", file).await.ok();
    assert_eq!((counts(&report), &report["problems"][0]["row"]), (counts(&rehearsal), &json!(5)));
    assert_eq!(b.cart("c").await.ok()["total"], 1350);
    let products = b.get("/v1/products?sku=cap&sku=pdf&sku=bad").await.ok();
    let found: Value = products["products"]
        .as_array()
        .unwrap()
        .iter()
        .map(|product| json!([product["prices"]["USD"], product["available"]]))
        .collect();
    assert_eq!(found, json!([[101_800, 0], [900, null]]));

    let revision = rig.number("SELECT revision FROM catalog").await;
    assert_eq!(counts(&import(&b, "", file).await.ok()), json!([0, 0, 4, 1]));
    assert_eq!(rig.number("SELECT revision FROM catalog").await, revision);

    import(&a, "?currency=JPY", "sku,price\nmug,1800\n").await.ok();
    let mug = b.get("/v1/products/mug").await.ok();
    assert_eq!(
        json!([mug["name"], mug["prices"], mug["available"]]),
        json!(["Mug", {"USD": 1350, "JPY": 1800}, 5])
    );
    import(&a, "", "colour,size\nred,L\n").await.refused(422, "unreadable_file");
    import(&a, "?dryrun=true", file).await.refused(422, "invalid");
}

#[tokio::test]
async fn an_import_never_disturbs_reserved_stock() {
    let (_rig, [shop]) = Rig::with_shop().await;
    import(&shop, "", "sku,stock\nmug,10\ntee,10\n").key("k").await.ok();
    for sku in ["mug", "tee"] {
        shop.buy(sku, 4).await.is(201);
    }
    let file = "sku,price,stock\nmug,1.00,3\ntee,1.00,untracked\nnew,1.00,1\n";
    let report = import(&shop, "", file).await.ok();
    assert_eq!(
        json!([report["updated"], report["problems"][0]["row"], report["problems"][1]["row"]]),
        json!([1, 3, 4])
    );
    assert_eq!(
        shop.get("/v1/products/tee").await.ok()["prices"]["USD"],
        2400,
        "a row is left out whole"
    );

    let repeat = import(&shop, "", "sku,stock\nmug,10\ntee,10\n").key("k").await;
    assert_eq!(repeat.header("idempotent-replayed"), "true");
    import(&shop, "", "sku,stock\nmug,99\n").key("k").await.refused(422, "idempotency_key_reused");
    assert_eq!((shop.stock("mug").await, shop.stock("tee").await), ((3, 4), (10, 4)));
}

#[tokio::test]
async fn a_tracked_shopify_product_sells_only_backorders_until_the_inventory_export_comes() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let products = "Handle,Title,Variant Inventory Tracker,Variant Inventory Policy,Variant Price\n\
                    pin,Pin,shopify,continue,2\ncap,Cap,shopify,deny,2\npdf,PDF,,continue,2\n";
    assert_eq!(counts(&import(&shop, "", products).await.ok()), json!([3, 0, 0, 0]));
    shop.buy("cap", 1).await.refused(409, "out_of_stock");
    import(&shop, "", "Handle,On hand\npin,-3\n").await.ok();
    assert_eq!(counts(&import(&shop, "", products).await.ok()), json!([0, 0, 3, 0]));
    shop.buy("pin", 1).await.is(201);
    assert_eq!(shop.stock("pin").await, (-3, 1));
    shop.get("/admin/stock/pdf").await.refused(404, "not_found");
}

#[tokio::test]
async fn a_row_with_no_quantity_neither_lifts_a_limit_nor_makes_a_product() {
    let (_rig, [shop]) = Rig::with_shop().await;
    import(&shop, "", "sku,stock\nmug,5\ntee,0\n").await.ok();
    let file = "sku,name,price,stock,stock status\nmug,,,,\ntee,,,,instock\na,A,20,,\n\
                b,B,20,,instock\nc,C,20,,outofstock\n";
    let report = import(&shop, "", file).await.ok();
    assert_eq!(counts(&report), json!([1, 0, 1, 3]));
    for problem in report["problems"].as_array().unwrap() {
        assert!(problem["message"].as_str().unwrap().contains("has no quantity"), "{problem}");
    }
    assert_eq!((shop.stock("mug").await, shop.stock("c").await), ((5, 0), (0, 0)));
}

#[tokio::test]
async fn a_name_from_a_first_row_makes_a_variant_but_renames_nothing() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let name = async |sku| shop.get(&format!("/v1/products/{sku}")).await.ok()["name"].clone();
    let before = name("mug").await;
    import(&shop, "", "sku,name,size,price\nh-s,Hat,S,5\nh-m,,M,5\nmug,,L,5\n").await.ok();
    assert_eq!((name("h-m").await, name("mug").await), (json!("Hat - M"), before));
}

#[tokio::test]
async fn the_caller_says_what_an_unread_column_is() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let file = "sku,Precio final,Stock Madrid,Max,Notas\nmug,3.00,4,1,x\n";
    import(&shop, "", file).await.refused(422, "unreadable_file");
    import(&shop, "?column=Max%3Dmost", file).await.refused(422, "invalid");
    let query =
        "?column=Precio+final%3Dprice&column=Stock+Madrid=ignore&column=Max=limit_per_customer";
    assert_eq!(
        import(&shop, query, file).await.ok()["columns"],
        json!({"used": ["sku", "Precio final", "Max"], "unused": ["Stock Madrid", "Notas"]})
    );
    import(&shop, "", "sku,stock\nmug,9\n").await.ok();
    let mug = shop.get("/v1/products/mug").await.ok();
    assert_eq!(json!([mug["prices"]["USD"], mug["limit_per_customer"]]), json!([300, 1]));

    let spec = shop.get("/openapi.json").await.ok();
    let column = &spec["paths"]["/admin/catalog/import"]["post"]["parameters"][3];
    assert_eq!(
        json!([column["name"], column["required"], column["schema"]["type"]]),
        json!(["column", false, "array"])
    );
}

#[tokio::test]
async fn the_import_command_exits_1_if_it_leaves_rows_out() {
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    let rows: String = (0..6000).map(|n| format!("sku-{n},Product {n},1.00,{n}\n")).collect();
    std::fs::write(rig.path("good.csv"), format!("sku,name,price,stock\nmug,Mug,2.00,9\n{rows}"))
        .unwrap();
    std::fs::write(rig.path("bad.csv"), "sku,name,price\na,A,1.00\nb,B,1.005\n").unwrap();
    std::fs::write(rig.path("odd.csv"), "sku,PVP,Max\na,2.00,1\n").unwrap();
    for (arguments, code, said) in [
        (&["import", "good.csv", "--dry-run"][..], 0, "row 2: mug would be updated"),
        (&["import", "good.csv"], 0, "6000 created, 1 updated, 0 unchanged, 0 left out"),
        (&["import", "bad.csv"], 1, "row 3: "),
        (&["import", "odd.csv"], 2, "--column \"PVP=price\""),
        (
            &["import", "odd.csv", "--column", "PVP=price", "--column", "Max=ignore"],
            0,
            "columns used: \"sku\", \"PVP\"\ncolumns not used: \"Max\"",
        ),
        (&["import", "missing.csv"], 2, "cannot import missing.csv"),
    ] {
        let outcome = rig.cartd(arguments, &[]).await;
        assert!(outcome.0 == Some(code) && outcome.1.contains(said), "{outcome:?}");
    }
    assert_eq!(shop.cart("c").await.ok()["total"], 200);
    assert_eq!(shop.stock("sku-5999").await, (5999, 0));
}

/// The values of `field` over every page.
async fn listed(shop: &Api, list: &str, filter: &str, field: &str) -> Value {
    let (mut values, mut after) = (Vec::new(), String::new());
    loop {
        let page = shop.get(&format!("/admin/{list}?limit=2&{filter}{after}")).await.ok();
        values.extend(page[list].as_array().unwrap().iter().map(|item| item[field].clone()));
        let Some(next) = page["next"].as_str() else { return values.into() };
        after = format!(
            "&after={}",
            form_urlencoded::byte_serialize(next.as_bytes()).collect::<String>()
        );
    }
}

#[tokio::test]
async fn the_lists_are_paged_and_filtered() {
    let (_rig, [shop]) = Rig::with_shop().await;
    import(
        &shop,
        "",
        "sku,name,price,stock\na 1,Élan 100%,1,0\na&2,Bag,1,5\nz,élan,1,untracked\nold,Old,1,1\n",
    )
    .await
    .ok();
    shop.delete("/admin/products/old").await.is(204);
    for (filter, skus) in [
        ("", json!(["a 1", "a&2", "mug", "tee", "z"])),
        ("search=%C3%89LAN", json!(["a 1", "z"])),
        ("search=%25", json!(["a 1"])),
        ("sold_out=true", json!(["a 1"])),
    ] {
        assert_eq!(listed(&shop, "products", filter, "sku").await, skus, "{filter}");
    }

    for (cart, sku) in [("c1", "mug"), ("c2", "tee"), ("c3", "mug")] {
        shop.add(cart, sku, 1).await.ok();
        let order = shop.check_out(cart, json!({})).await.is(201);
        shop.order(&order, if cart == "c1" { "cancel" } else { "extend" }).await.ok();
    }
    for (filter, customers) in [
        ("", json!(["c3", "c2", "c1"])),
        ("status=pending&sku=mug", json!(["c3"])),
        ("customer=c2", json!(["c2"])),
    ] {
        assert_eq!(listed(&shop, "orders", filter, "customer").await, customers, "{filter}");
    }
    assert_eq!(
        listed(&shop, "carts", "sku=mug&updated_since=2020-01-01T00:00:00Z", "id").await,
        json!(["c1", "c3"])
    );
    assert_eq!(listed(&shop, "carts", "updated_since=2999-01-01T00:00:00Z", "id").await, json!([]));
    for list in ["products", "orders", "carts"] {
        let page = async |query| shop.get(&format!("/admin/{list}{query}")).await.ok();
        assert_eq!(page("?after=").await, page("").await);
    }
    shop.get("/admin/orders?status=paid").await.refused(422, "invalid");
    shop.get("/admin/orders?limit=201").await.refused(422, "invalid");
}

#[tokio::test]
async fn an_import_that_is_repeated_after_a_crash_does_not_restock_what_has_sold() {
    let (_rig, [mut first, second]) = Rig::with_shop().await;
    let rows: String = (0..1000).map(|n| format!("sku-{n},P,1.00,10\n")).collect();
    let file = format!("sku,name,price,stock\n{rows}");
    let mut second_batch = first.mysql.trap(Side::Request, "'sku-999'");
    import(&first, "", &file).key("k").start();
    second_batch.sprung().await;
    eventually("the first batch is in", async || {
        second.get("/v1/products/sku-0").await.status == 200
    })
    .await;
    first.kill();
    drop(second_batch);
    let order = second.buy("sku-0", 10).await.is(201);
    second.order(&order, "confirm").await.ok();

    import(&second, "", &file).key("k").await.ok();
    assert_eq!((second.stock("sku-0").await, second.stock("sku-999").await), ((0, 0), (10, 0)));
}

#[tokio::test]
async fn a_search_finds_words_in_any_order_case_and_accents_and_counts_no_hits() {
    let (_rig, [shop]) = Rig::with_shop().await;
    for (sku, name) in [("SKU-0001", "Red Wool Scarf"), ("b", "Café 100%"), ("c_", "Red cap!")] {
        shop.set(&format!("products/{sku}"), json!({"name": name, "prices": {"USD": 1}})).await;
    }
    for (search, skus) in [
        ("sku-0001+", json!(["SKU-0001"])),
        ("scarf+RED", json!(["SKU-0001"])),
        ("cafe", json!(["b"])),
        ("%25", json!(["b"])),
        ("_+!", json!(["c_"])),
        ("red+%5C", json!([])),
    ] {
        assert_eq!(
            listed(&shop, "products", &format!("search={search}"), "sku").await,
            skus,
            "{search}"
        );
    }
    eventually("it is a hit", async || shop.get("/admin/products/b").await.is_hit()).await;
    assert_eq!(shop.metric("cache_hits").await, 0.0);
}
