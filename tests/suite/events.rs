//! The event feed, webhooks and housekeeping.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use crate::harness::*;

async fn feed(shop: &Api) -> Vec<Value> {
    serde_json::from_value(shop.get("/admin/events?after=").await.ok()["events"].take()).unwrap()
}

fn types(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["type"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_change_of_an_order_is_one_event() {
    let (_rig, [shop]) = Rig::with_shop().await;
    shop.set_stock("mug", 1).await;
    let order = shop
        .post(
            "/v1/orders",
            json!({"customer": "u42", "items": [{"sku": "mug", "quantity": 1}], "hold_seconds": 1}),
        )
        .await
        .is(201);
    shop.buy("mug", 1).await.refused(409, "out_of_stock");
    eventually("it has expired", async || shop.order_status(&order).await == "expired").await;
    for action in ["confirm", "confirm", "cancel", "cancel"] {
        shop.order(&order, action).await.ok();
    }
    let events = feed(&shop).await;
    assert_eq!(
        types(&events),
        [
            "order.created",
            "stock.depleted",
            "order.expired",
            "stock.depleted",
            "order.confirmed",
            "order.cancelled"
        ]
    );
    let data =
        json!({"order_id": order["id"], "customer": "u42", "total": 1250, "currency": "USD"});
    assert_eq!(
        events[0],
        json!({"id": 1, "type": "order.created", "timestamp": order["created_at"], "data": data})
    );

    let page = shop.get("/admin/events?after=1&limit=2").await.ok();
    assert_eq!(page, json!({"events": events[1..3], "next": 3}));
    assert_eq!(shop.get("/admin/events?after=6").await.ok(), json!({"events": [], "next": 6}));
    shop.get("/admin/events?after=x").await.refused(422, "invalid");
}

#[tokio::test]
async fn a_commit_that_is_overtaken_is_not_skipped() {
    let (_rig, [slow, fast]) = Rig::with_shop().await;
    let mut commit = slow.mysql.trap(Side::Request, "\x03COMMIT");
    let first = slow.buy("mug", 1).start();
    commit.sprung().await;
    fast.buy("tee", 1).await.is(201);
    let next = fast.get("/admin/events").await.ok()["next"].take();
    commit.release().await;
    let order = first.await.unwrap().unwrap().is(201);
    assert_eq!(
        fast.get(&format!("/admin/events?after={next}")).await.ok()["events"][0]["data"]["order_id"],
        order["id"]
    );
}

#[tokio::test]
async fn a_feed_reader_beside_two_busy_instances_sees_every_order_once() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    let done = Cell::new(false);
    let buyers = async {
        join_all((0..32).map(async |buyer| {
            for _ in 0..40 {
                shops[buyer % 2].buy(["mug", "tee"][buyer / 2 % 2], 1).await.is(201);
            }
        }))
        .await;
        done.set(true);
    };
    let reader = async |shop: &Instance| {
        let (mut seen, mut after) = (Vec::new(), json!(0));
        loop {
            let was_done = done.get();
            let page = shop.get(&format!("/admin/events?after={after}&limit=37")).await.ok();
            seen.extend(
                page["events"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|event| event["data"]["order_id"].as_str().unwrap().to_owned()),
            );
            if was_done && page["next"] == after {
                return seen;
            }
            after = page["next"].clone();
        }
    };
    let ((), mut seen, seen_elsewhere) = tokio::join!(buyers, reader(&shops[0]), reader(&shops[1]));
    assert_eq!(seen, seen_elsewhere);
    seen.sort_unstable();
    assert_eq!(seen, rig.column::<String>("SELECT id FROM orders ORDER BY id").await);
}

#[tokio::test]
async fn a_webhook_receiver_that_is_down_for_a_while_gets_every_event_in_order() {
    const SECRETS: [&str; 2] = [
        "whsec_bmV3LXNlY3JldC1mb3ItdGhlLXRlc3RzLTAx",
        "whsec_b2xkLXNlY3JldC1mb3ItdGhlLXRlc3RzLTAx",
    ];
    #[derive(Default)]
    struct Receiver {
        is_up: bool,
        refusals: usize,
        ids: Vec<i64>,
    }
    let receiver = Arc::new(Mutex::new(Receiver::default()));
    let shared = receiver.clone();
    let url = mock_server(move |headers, body| {
        assert!(headers["user-agent"].to_str().unwrap().starts_with("cartd/"));
        for secret in SECRETS {
            standardwebhooks::Webhook::new(secret)
                .unwrap()
                .verify(body.as_bytes(), &headers)
                .unwrap();
        }
        let mut receiver = shared.lock().unwrap();
        if !receiver.is_up {
            receiver.refusals += 1;
            return (503, String::new());
        }
        receiver.ids.push(serde_json::from_str::<Value>(&body).unwrap()["id"].as_i64().unwrap());
        // It goes down again part way, which is when the sender is killed.
        receiver.is_up = receiver.ids.len() != 25;
        (204, String::new())
    })
    .await;
    let rig = Rig::start().await;
    let settings = [
        ("CARTD_WEBHOOK_URL", &*url),
        ("CARTD_WEBHOOK_SECRET", &SECRETS.join(",")),
        ("CARTD_EVENT_TTL", "1s"),
    ];
    let [mut sender] = rig.shop(&settings).await;
    join_all((0..50).map(|_| sender.buy("mug", 1).into_future())).await;
    eventually("it has tried for longer than events are kept", async || {
        receiver.lock().unwrap().refusals >= 5
    })
    .await;
    receiver.lock().unwrap().is_up = true;
    eventually("half have come", async || receiver.lock().unwrap().ids.len() == 25).await;
    let _successor = rig.instance(&settings).await;
    sender.kill();
    receiver.lock().unwrap().is_up = true;

    eventually("the last has come", async || receiver.lock().unwrap().ids.contains(&50)).await;
    let ids = receiver.lock().unwrap().ids.clone();
    assert!(
        ids[0] == 1 && ids.windows(2).all(|pair| pair[1] <= pair[0] + 1),
        "at least once, and none skipped: {ids:?}"
    );
}

#[tokio::test]
async fn a_call_to_the_shop_that_fails_is_logged_with_its_cause_and_without_its_url() {
    let url = format!("http://127.0.0.1:{}/hunter2", cartd::local::free_port().unwrap());
    let rig = Rig::start().await;
    let settings = [
        ("CARTD_WEBHOOK_URL", &*url),
        ("CARTD_WEBHOOK_SECRET", "whsec_bmV3LXNlY3JldC1mb3ItdGhlLXRlc3RzLTAx"),
        ("CARTD_JWKS_URL", &url),
        ("CARTD_JWT_ISSUER", "issuer"),
        ("CARTD_JWT_AUDIENCE", "audience"),
    ];
    let [shop] = rig.shop(&settings).await;
    shop.buy("mug", 1).await.is(201);
    // Its header is {"alg":"ES256"}.
    shop.cart("c").token(Some("eyJhbGciOiJFUzI1NiJ9.e30.AA")).await.is(503);
    for what in ["a webhook failed", "CARTD_JWKS_URL"] {
        let has_cause = |line: &str| line.contains(what) && line.contains("Connection refused");
        eventually(what, async || shop.process.log().lines().any(has_cause)).await;
    }
    assert!(!shop.process.log().contains("hunter2"));
}

#[tokio::test]
async fn idle_carts_old_keys_and_old_events_go() {
    let (rig, shops) = Rig::with_shop::<2>().await;
    let [a, b] = &shops;
    for cart in ["busy", "idle", "ancient", "emptied"] {
        a.add(cart, "mug", 1).key(cart).await.ok();
        b.until_hit(cart, 1).await;
    }
    a.delete("/v1/carts/emptied/items").await.ok();
    let age = |carts: &str, by: &str| {
        format!("UPDATE carts SET updated_at = updated_at - INTERVAL {by} WHERE id IN ({carts})")
    };
    rig.sql(&age("'ancient'", "31 DAY")).await;
    eventually("the ancient cart is erased", async || b.cart("ancient").await.ok()["version"] == 0)
        .await;
    assert_eq!(rig.stored_units("ancient").await, 0);

    rig.sql(&age("'idle', 'emptied'", "29 DAY")).await;
    rig.sql("UPDATE idempotency_keys SET used_at = used_at - INTERVAL 23 HOUR").await;
    rig.sql("UPDATE idempotency_keys SET used_at = used_at - INTERVAL 2 HOUR LIMIT 3").await;
    eventually("the old keys are gone", async || {
        rig.number("SELECT COUNT(*) FROM idempotency_keys").await == 1
    })
    .await;
    eventually("the idle cart is reported", async || feed(a).await.len() == 2).await;
    assert_eq!(b.cart("idle").await.ok()["version"], 1);
    let events = feed(b).await;
    assert_eq!(
        (types(&events), &events[1]["data"]),
        (vec!["cart.abandoned"; 2], &json!({"cart_id": "idle", "version": 1}))
    );
    assert_eq!(a.get("/admin/carts?abandoned=true").await.ok()["carts"][0]["id"], "idle");

    rig.sql(
        "UPDATE event_batches SET created_at = created_at - INTERVAL 31 DAY WHERE last_event = 1",
    )
    .await;
    eventually("the old event is gone", async || {
        rig.number("SELECT COUNT(*) FROM event_batches").await == 1
    })
    .await;
    assert_eq!(feed(a).await, events[1..], "a cart is reported once");
    assert_eq!(a.get("/admin/events?after=0").await.refused(410, "cursor_expired")["deleted"], 1);
}
