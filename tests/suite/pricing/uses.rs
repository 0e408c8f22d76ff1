//! Limits on the uses of discounts, on two instances.

use std::collections::BTreeSet;

use super::*;

async fn uses(shop: &Api, id: &str) -> Value {
    shop.get(&format!("/admin/discounts/{id}")).await.ok()["uses"].take()
}

/// The orders of 40 buyers at once, over both instances.
async fn rush(shops: &[Instance; 2], context: Value) -> Vec<Reply> {
    let buy = |n: usize| {
        shops[n % 2].post("/v1/orders", with_items(&[("mug", 1)], context.clone())).into_future()
    };
    join_all((0..40).map(buy)).await
}

fn discounted(replies: &[Reply]) -> Vec<&Value> {
    replies
        .iter()
        .filter(|reply| reply.status == 201 && reply.json["discount"] != 0)
        .map(|reply| &reply.json)
        .collect()
}

#[tokio::test]
async fn an_automatic_discount_runs_out_exactly_and_the_later_buyers_pay_in_full() {
    let (_rig, shops) = Rig::with_shop().await;
    shops[0].automatic("EARLY", json!({"percent_off": 10, "max_uses": 7})).await;
    shops[0].add("c", "mug", 1).await.ok();
    shops[1].until_hit("c", 1).await;
    let replies = rush(&shops, json!({})).await;
    assert!(replies.iter().all(|reply| reply.status == 201), "{replies:?}");
    assert_eq!(discounted(&replies).len(), 7);
    assert_eq!(shops[1].cart("c").await.ok()["total"], 1250);
    shops[0].order(discounted(&replies)[0], "cancel").await.ok();
    assert_eq!(shops[1].check_out_as_seen("c").await["total"], 1125);
    assert_eq!(
        shops[0].check_out("c", json!({})).await.ok()["total"],
        1125,
        "it holds the last use itself"
    );
    shops[0].assert_audit_is_clean().await;
}

#[tokio::test]
async fn orders_do_not_lock_the_count_of_a_discount_that_has_no_limit_and_are_all_counted() {
    let (rig, shops) = Rig::with_shop().await;
    shops[0].set("discounts/SITE", json!({"percent_off": 10})).await;
    rig.sql("INSERT INTO discount_uses VALUES ('SITE', 0)").await;
    let person = rig.sql("BEGIN; SELECT * FROM discount_uses FOR UPDATE").await;
    let replies = rush(&shops, json!({"codes": ["SITE"]})).await;
    assert_eq!(discounted(&replies).len(), 40);
    shops[1].order(&replies[0].json, "cancel").await.ok();
    assert_eq!(uses(&shops[0], "SITE").await, 39);
    person.disconnect().await.unwrap();

    shops[0].set("discounts/SITE", json!({"percent_off": 10, "max_uses": 42})).await;
    assert_eq!(discounted(&rush(&shops, json!({"codes": ["SITE"]})).await).len(), 3);
    eventually("the appended rows are gone", async || {
        rig.number("SELECT COUNT(*) FROM discount_use_changes").await == 0
    })
    .await;
    assert_eq!(rig.number("SELECT uses FROM discount_uses").await, 42);
    shops[0].assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_order_that_is_under_way_cannot_slip_past_a_new_or_lowered_limit() {
    for (limit_before, held_at) in [(None, "INSERT INTO orders"), (Some(9), "FROM discount_uses p")]
    {
        let (_rig, [slow, other]) = Rig::with_shop().await;
        other.automatic("SITE", json!({"percent_off": 10, "max_uses": limit_before})).await;
        slow.order(&slow.buy("mug", 1).await.is(201), "cancel").await.ok();
        let mut trap = slow.mysql.trap(Side::Request, held_at);
        let late = slow.buy("mug", 1).start();
        trap.sprung().await;
        other.automatic("SITE", json!({"percent_off": 10, "max_uses": 1})).await;
        assert_eq!(other.buy("tee", 1).await.is(201)["discount"], 240);
        trap.release().await;
        assert_eq!(late.await.unwrap().unwrap().is(201)["discount"], 0);
        assert_eq!(uses(&other, "SITE").await, 1);
    }
}

#[tokio::test]
async fn an_automatic_discount_for_each_customers_first_order_shows_only_while_they_have_it() {
    let (_rig, shops) = Rig::with_shop().await;
    let [a, b] = &shops;
    a.automatic("FIRST", json!({"percent_off": 10, "max_uses_per_customer": 1})).await;
    let replies = rush(&shops, json!({"customer": "Ann@example.com"})).await;
    assert!(replies.iter().all(|reply| reply.status == 201), "{replies:?}");
    assert_eq!(discounted(&replies).len(), 1);
    assert_eq!(
        a.add("guest-1", "mug", 1).await.ok()["discount"],
        0,
        "nobody's limit can be checked"
    );
    let seen = a.add("c", "mug", 1).await;
    assert_eq!(seen.json["discount"], 125);
    let as_ann = a
        .check_out("c", json!({"customer": "ann@example.com"}))
        .header("if-match", seen.header("etag"));
    assert!(
        as_ann.await.refused(409, "discount_unavailable")["detail"]
            .to_string()
            .contains("set_customer")
    );
    assert_eq!(
        a.act("c", "set_customer", json!({"customer": "ann@example.com"})).await.ok()["discount"],
        0
    );
    b.until_hit("c", 1).await;
    a.order(discounted(&replies)[0], "cancel").await.ok();
    let order = b.check_out_as_seen("c").await;
    assert_eq!(fields(&order, ["discount", "customer"]), json!([125, "ann@example.com"]));
    assert_eq!(a.cart("c").await.ok()["discount"], 125);
    a.order(&order, "confirm").await.ok();
    assert_eq!(b.add("c", "mug", 1).await.ok()["discount"], 0);
    a.assert_audit_is_clean().await;
}

#[tokio::test]
async fn an_issued_code_is_good_once_and_a_retry_issues_no_more() {
    let (rig, shops) = Rig::with_shop().await;
    let [a, b] = &shops;
    a.set("discounts/MAIL", json!({"trigger": "issued", "percent_off": 10})).await;
    let issue = |shop: &Api, body: Value| shop.post("/admin/discounts/mail/codes", body);
    let issued = issue(a, json!({"count": 10_000})).key("k").await.is(201);
    assert_eq!(issue(b, json!({"count": 10_000})).key("k").await.is(201), issued);
    let codes: BTreeSet<_> =
        issued["codes"].as_array().unwrap().iter().map(|code| code.as_str().unwrap()).collect();
    assert_eq!(
        (codes.len(), rig.number("SELECT COUNT(*) FROM issued_codes").await),
        (10_000, 10_000)
    );
    let (code, second) = (*codes.first().unwrap(), *codes.last().unwrap());
    a.set("discounts/OPEN", json!({"percent_off": 1})).await;
    for refused in [
        json!({"count": 10_001}),
        json!({}),
        json!({"codes": ["A", "a"]}),
        json!({"codes": ["NEW", code]}),
        json!({"codes": ["open"]}),
    ] {
        issue(a, refused).await.refused(422, "invalid");
    }
    a.post("/admin/discounts/OPEN/codes", json!({"count": 1})).await.refused(422, "invalid");
    a.put(&format!("/admin/discounts/{code}"), json!({"percent_off": 1}))
        .await
        .refused(422, "invalid");

    a.add("c", "mug", 1).await.ok();
    a.add_code("c", "MAIL").await.refused(422, "unknown_discount");
    a.add_code("c", &code.to_lowercase()).await.ok();
    let both = a.add_code("c", second).await.ok();
    assert_eq!(
        json!([both["discount"], both["codes"][1]["reason"]]),
        json!([125, "already_applied"])
    );
    a.delete(&format!("/admin/discounts/MAIL/codes/{second}")).await.is(204);
    assert_eq!(b.cart("c").await.ok()["codes"][1]["reason"], "withdrawn");
    a.act("c", "remove_code", json!({"code": second})).await.ok();

    let replies = rush(&shops, json!({"codes": [code]})).await;
    assert_eq!(replies.iter().filter(|reply| reply.json["code"] == "discount_used_up").count(), 39);
    let winner = discounted(&replies)[0];
    let listed = b.get("/admin/discounts/MAIL/codes?limit=2").await.ok();
    assert_eq!(listed["codes"][0], json!({"code": code, "uses": 1, "order_id": winner["id"]}));
    a.delete(&format!("/admin/discounts/MAIL/codes/{code}")).await.refused(409, "discount_used_up");
    b.check_out("c", json!({})).await.refused(409, "discount_used_up");
    assert_eq!(b.check_out_as_seen("c").await["discount"], 0);
    a.order(winner, "cancel").await.ok();
    assert_eq!(b.check_out_as_seen("c").await["discount"], 125);
    a.assert_audit_is_clean().await;
}
