//! The dashboard and the alerts in `deploy/`, against a real Prometheus.

use std::process::Command;

use cartd::local::{Process, free_port};

use crate::harness::*;

#[tokio::test]
async fn each_query_of_the_dashboard_finds_data_and_the_alerts_load() {
    let rig = Rig::start().await;
    let refuses = mock_server(|_, _| (503, String::new())).await;
    let webhook = [
        ("CARTD_WEBHOOK_URL", &*refuses),
        ("CARTD_WEBHOOK_SECRET", "whsec_bmV3LXNlY3JldC1mb3ItdGhlLXRlc3RzLTAx"),
    ];
    let [a, b] = rig.shop(&webhook).await;
    a.set_stock("mug", 10).await;
    a.buy("mug", 3).await.is(201);
    let order = b.buy("mug", 2).await.is(201);
    a.order(&order, "confirm").await.ok();
    b.refund(
        &order,
        json!({"items": [{"line_id": order["items"][0]["id"], "quantity": 1, "restock": true}]}),
    )
    .await
    .is(201);

    let (alerts, port) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/alerts.yml"), free_port().unwrap());
    let targets = [&a, &b].map(|shop| format!("127.0.0.1:{}", shop.port()));
    let job = json!({"job_name": "cartd", "authorization": {"credentials": ADMIN_KEY}, "static_configs": [{"targets": targets}]});
    let config = json!({"global": {"scrape_interval": "500ms", "evaluation_interval": "1s"}, "rule_files": [alerts], "scrape_configs": [job]});
    std::fs::write(rig.path("prometheus.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    command
        .current_dir(rig.path(""))
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=samples"]);
    let _server = Process::spawn(
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")),
        &rig.path("prometheus.log"),
    )
    .unwrap();
    let prometheus = Api::new(port);
    let values = async |query: &str| {
        let mut url = reqwest::Url::parse("http://localhost/").unwrap();
        url.query_pairs_mut().append_pair("query", &query.replace("$__rate_interval", "1m"));
        let reply = prometheus.get(&format!("/api/v1/query?{}", url.query().unwrap())).send().await;
        let series = reply
            .ok()
            .and_then(|reply| reply.json["data"]["result"].as_array().cloned())
            .unwrap_or_default();
        let numbers = series
            .iter()
            .map(|series| series["value"][1].as_str().unwrap().parse::<f64>().unwrap());
        Vec::from_iter(numbers.filter(|number| number.is_finite()))
    };

    let dashboard: Value =
        serde_json::from_str(include_str!("../../deploy/dashboard.json")).unwrap();
    for target in dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap();
        eventually(query, async || {
            a.add("c", "tee", 1).await.ok();
            b.cart("c").await.ok();
            !values(query).await.is_empty()
        })
        .await;
    }
    for (query, expected) in [
        ("sum(cartd_orders_total{status='pending'})", 2.0),
        ("sum(cartd_orders_total{status='confirmed'})", 1.0),
        ("max(cartd_orders_pending)", 1.0),
        ("max(cartd_units_held)", 3.0),
        ("sum(cartd_refunded_minor_units_total{currency='USD'})", 1250.0),
        ("max(cartd_webhook_backlog)", 4.0),
    ] {
        eventually(query, async || values(query).await == [expected]).await;
    }
    eventually("every alert has been evaluated", async || {
        let rules = prometheus.get("/api/v1/rules").await.ok()["data"]["groups"][0]["rules"].take();
        rules.as_array().unwrap().iter().all(|rule| rule["health"] == "ok")
    })
    .await;
}
