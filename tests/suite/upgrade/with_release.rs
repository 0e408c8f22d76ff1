//! Tests that run the released build, which `scripts/test-upgrade` makes and names in `CARTD_RELEASED`.

use super::*;
use crate::consistency::faults::{FAULTS, cause, until_cache_is_on};
use crate::consistency::random::Run;

async fn released_instance(rig: &Rig, settings: &[(&str, &str)]) -> Instance {
    let program = std::env::var("CARTD_RELEASED").expect("run this with scripts/test-upgrade");
    rig.serve(&program, "serve", settings).await
}

#[tokio::test]
async fn a_rolling_restart_under_faults_leaves_a_linearizable_history() {
    let mut rig = Rig::start().await;
    let mut shops = Vec::new();
    for _ in 0..3 {
        shops.push(released_instance(&rig, &[]).await);
    }
    shops[0].set_price("mug", 1250).await;
    let mut run = Run::new(&shops);
    run.has_rules = false;
    for upgraded in 0..=shops.len() {
        let mut is_first_fault = true;
        run.under_faults(10, async |random| {
            if std::mem::take(&mut is_first_fault) && upgraded > 0 {
                shops[upgraded - 1].upgrade().await;
                return "instance upgraded";
            }
            let is_mixed = (1..shops.len()).contains(&upgraded);
            let victim = rand::RngExt::random_range(random, 0..shops.len());
            // The release refuses to start once the schema is newer than it is.
            let can_restart = !is_mixed || victim < upgraded;
            let faults: Vec<_> = FAULTS
                .into_iter()
                .filter(|fault| can_restart || *fault != "instance killed")
                .collect();
            let fault = faults[rand::RngExt::random_range(random, 0..faults.len())];
            cause(fault, &mut rig, &mut shops[victim], random).await;
            if !is_mixed {
                until_cache_is_on(&rig).await;
            }
            fault
        })
        .await;
    }
    run.assert_clean(&rig).await;
}

#[tokio::test]
async fn what_the_release_changes_and_does_not_invalidate_is_never_shown_stale() {
    let rig = Rig::start().await;
    let old = released_instance(&rig, &[]).await;
    old.set_price("mug", 1250).await;
    old.add("c", "mug", 1).await.ok();
    old.until_hit("c", 1).await;
    let new = rig.instance(&[]).await;
    // The release caches no orders, so it tells Redis nothing when one changes.
    for seconds in 1000..1100 {
        let order = old.check_out("c", json!({})).await.json;
        let held = old
            .order(&order, "extend")
            .body(json!({"hold_seconds": seconds}).to_string())
            .await
            .ok();
        for _ in 0..2 {
            assert_eq!(new.cart("c").await.ok()["pending_order"]["expires_at"], held["expires_at"]);
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    drop(old);
    new.until_hit("c", 1).await;
}

/// Has the release write every kind of record. The files in `tests/released` are made if they are
/// missing, and otherwise checked to be about the same shop.
#[tokio::test]
async fn the_recorded_database_is_what_the_release_writes() {
    let rig = Rig::start().await;
    let shop = released_instance(&rig, &KEEP_EVERYTHING).await;
    let orders = fill(&shop).await;
    rig.sql("UPDATE orders SET expires_at = '2999-01-01' WHERE status = 'pending'").await;
    shop.assert_audit_is_clean().await;

    let mut paths: Vec<String> = ["/admin/products", "/admin/balances/gift", "/admin/events"]
        .into_iter()
        .chain(["/admin/stock/mug", "/admin/stock/tee", "/admin/cache/audit"])
        .chain(["/admin/discounts/İNDİRİM", "/admin/discounts/five"])
        .map(Into::into)
        .collect();
    let carts = rig.column::<String>("SELECT id FROM carts").await;
    paths.extend(carts.iter().map(|id| format!("/v1/carts/{id}")));
    let order_ids = rig.column::<String>("SELECT id FROM orders").await;
    paths.extend(order_ids.iter().map(|id| format!("/v1/orders/{id}")));
    let mut reads = serde_json::Map::new();
    for path in paths {
        let answer = shop.get(&path).await.ok();
        reads.insert(path, answer);
    }
    if !recorded("rows.sql").exists() {
        std::fs::create_dir_all(recorded("")).unwrap();
        let url = reqwest::Url::parse(&rig.mysql.url()).unwrap();
        let dump = format!(
            "mysqldump --no-defaults -h127.0.0.1 -P{} -ucartd --compact --no-create-info --replace \
             --complete-insert --skip-extended-insert --hex-blob cartd",
            rig.mysql.port
        );
        let rows =
            crate::manual::shell(&rig.path(""), &[("MYSQL_PWD", url.password().unwrap())], &dump)
                .await;
        let host = gethostname::gethostname().into_string().unwrap();
        std::fs::write(recorded("rows.sql"), rows.replace(&format!("'{host}:"), "'host:")).unwrap();
        let answers = json!({"orders": orders, "reads": reads});
        std::fs::write(recorded("answers.json"), format!("{answers}\n")).unwrap();
    }
    let recorded = recorded_answers()["reads"].take();
    assert_eq!(recorded.as_object().unwrap().len(), reads.len());
    for path in ["/admin/products", "/admin/stock/mug", "/v1/carts/euros", "/v1/carts/paying"] {
        assert_eq!(recorded[path], reads[path]);
    }
}

/// Returns the id of an order in each state.
async fn fill(shop: &Api) -> Value {
    let put = async |path: &str, body| shop.put(&format!("/admin/{path}"), body).await.ok();
    put("products/mug", json!({"name": "Mug 'é' \\", "prices": {"USD": 1250, "EUR": 1100}})).await;
    put("products/limited", json!({"name": "Rare", "prices": {"USD": 9}, "limit_per_customer": 1}))
        .await;
    shop.set_price("tee", 2400).await;
    shop.set_price("gone", 1).await;
    shop.set_stock("mug", 50).await;
    put("stock/tee", json!({"on_hand": 0, "backorder": true})).await;
    put("discounts/İNDİRİM", json!({"percent_off": 10, "max_uses": 9, "max_uses_per_customer": 2}))
        .await;
    let (start, end) = ("2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z");
    put(
        "discounts/five",
        json!({"amount_off": {"USD": 500, "EUR": 400}, "starts_at": start, "ends_at": end}),
    )
    .await;
    shop.post("/admin/balances/gift/adjustments", json!({"delta": 900, "currency": "USD"}))
        .await
        .ok();

    shop.add("keyed", "mug", 1).key("recorded").await.ok();
    let euros = json!([
        {"action": "set_currency", "currency": "EUR"},
        {"action": "set_attributes", "attributes": {"gift": "Für Zoë"}},
        {"action": "add", "sku": "mug", "quantity": 2, "attributes": {"engraving": "\"A\""}},
        {"action": "add", "sku": "mug", "quantity": 1}
    ]);
    shop.patch("euros", euros).await.ok();
    shop.put("/v1/carts/euros/discount", json!({"code": "five"})).await.ok();
    for (cart, sku) in [
        ("noticed", "gone"),
        ("noticed", "tee"),
        ("paying", "mug"),
        ("late", "mug"),
        ("twice", "mug"),
    ] {
        shop.add(cart, sku, 3).await.ok();
    }
    shop.delete("/admin/products/gone").await.is(204);
    shop.set_price("tee", 2500).await;

    shop.put("/v1/carts/paying/discount", json!({"code": "İndİrİm"})).await.ok();
    let pending = shop
        .check_out("paying", json!({"tax": 7, "shipping": 495, "balance": "gift"}))
        .await
        .is(201);
    let brief = async |cart| shop.check_out(cart, json!({"hold_seconds": 1})).await.is(201);
    let (expired, replaced) = (brief("late").await, brief("twice").await);
    eventually("they expire", async || shop.order_status(&replaced).await == "expired").await;
    let second = shop.check_out("twice", json!({})).await.is(201);
    let items = json!([{"sku": "limited", "quantity": 1}, {"sku": "tee", "quantity": 2}]);
    let order = json!({"customer": "Ann@Example.com", "items": items, "discount_code": "five"});
    let confirmed = shop.post("/v1/orders", order).key("order").await.is(201);
    let cancelled = shop.buy("mug", 1).await.is(201);
    for (order, action) in [(&second, "confirm"), (&confirmed, "confirm"), (&cancelled, "cancel")] {
        shop.order(order, action).await.ok();
    }
    let id = |order: &Value| json!({"id": order["id"]});
    json!({"pending": id(&pending), "expired": id(&expired), "replaced": id(&replaced), "confirmed": id(&confirmed)})
}
