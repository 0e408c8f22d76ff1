//! Starting, stopping, overload and what an operator sees.

use std::cell::Cell;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::harness::*;

#[tokio::test]
async fn a_start_that_fails_says_what_to_fix_and_shows_no_secret() {
    let (rig, [running]) = Rig::with_shop().await;
    let locked = rig.another_redis("locked", "requirepass right").await;
    let mysql = |rest: &str| format!("mysql://cartd:hunter2hunter2@127.0.0.1:{rest}");
    let fails = async |setting: &str, value: &str, advice: &str| {
        let (code, said) = rig.cartd(&["serve"], &[(setting, value)]).await;
        assert!(
            code == Some(2) && said.contains(advice) && !said.to_lowercase().contains("hunter"),
            "{setting}={value}: {said}"
        );
    };
    fails("CARTD_API_KEY", "", "CARTD_API_KEY is not set").await;
    fails("CARTD_ADMIN_KEY", "hunter2", "CARTD_ADMIN_KEY is shorter").await;
    fails("CARTD_ADMIN_KEY", API_KEY, "must differ").await;
    for line in include_str!("../../.env.example")
        .lines()
        .filter(|line| line.starts_with("CARTD_") && line.contains("_KEY="))
    {
        let (setting, example) = line.split_once('=').unwrap();
        fails(setting, example, "still the example").await;
    }
    fails("CARTD_CURRENCY", "dollars", "ISO 4217").await;
    fails("CARTD_JWT_SECRET", &"hunter2".repeat(5), "CARTD_JWT_ISSUER").await;
    fails("CARTD_WEBHOOK_URL", "http://127.0.0.1:1/hunter2", "CARTD_WEBHOOK_SECRET").await;
    fails("CARTD_LISTEN", &format!("127.0.0.1:{}", running.port()), "CARTD_LISTEN").await;
    fails("CARTD_MYSQL_URL", &mysql("x"), "must look like").await;
    fails("CARTD_MYSQL_URL", &mysql(&format!("{}/cartd", rig.mysql.port)), "user and password")
        .await;
    fails(
        "CARTD_MYSQL_URL",
        &mysql(&format!("{}/cartd", cartd::local::free_port().unwrap())),
        "host and port",
    )
    .await;
    fails("CARTD_MYSQL_URL", &format!("{}_typo", rig.mysql.url()), "Create that database").await;
    fails("CARTD_REDIS_URL", "hunter2@127.0.0.1", "must look like").await;
    for login in [":hunter2@", ""] {
        fails(
            "CARTD_REDIS_URL",
            &format!("redis://{login}127.0.0.1:{}", locked.port),
            "user or password",
        )
        .await;
    }
    rig.sql("INSERT INTO schema_migrations VALUES (999, 'future', '2999-01-01T00:00:00Z', '1')")
        .await;
    fails("CARTD_LOG", "debug", "newer than this cartd").await;
    for secret in ["hunter2 'hunter2", "HUNTER_TWO hunter2", "hunter2, hunter2"] {
        std::fs::write(rig.path(".env"), format!("A=1\n\nCARTD_GUEST_SECRET={secret}\n")).unwrap();
        fails("CARTD_LOG", "debug", "line 3 of .env").await;
    }
}

#[tokio::test]
async fn sigterm_answers_what_is_in_hand_and_exits_0() {
    let (rig, [mut shop]) = Rig::with_shop().await;
    let mut commit = shop.mysql.trap(Side::Request, "\x03COMMIT");
    let add = shop.add("c", "mug", 1).start();
    commit.sprung().await;
    let port = shop.port();
    let release = async {
        eventually("it takes no more connections", async || {
            TcpStream::connect(("127.0.0.1", port)).await.is_err()
        })
        .await;
        commit.release().await;
    };
    let (status, ()) = tokio::join!(shop.process.stop(), release);
    assert_eq!(status.unwrap().code(), Some(0));
    assert_eq!((add.await.unwrap().unwrap().units(), rig.stored_units("c").await), (1, 1));
}

#[tokio::test]
async fn a_rolling_restart_under_load_loses_and_doubles_nothing() {
    let (rig, mut shops) = Rig::with_shop::<2>().await;
    let (apis, done, adds) =
        (shops.each_ref().map(|shop| shop.api.clone()), Cell::new(false), Cell::new(0));
    let client = async |client: usize| {
        let cart = format!("c{client}");
        for units in (1..).take_while(|_| !done.get()) {
            assert_eq!(
                Api::insist(&apis, client, &format!("{cart}-{units}"), |api| api
                    .add(&cart, "mug", 1))
                .await
                .units(),
                units
            );
            adds.set(adds.get() + 1);
        }
    };
    let operator = async {
        for round in 0..4 {
            let so_far = adds.get();
            eventually("there is load", async || adds.get() > so_far + 200).await;
            assert_eq!(shops[round % 2].process.stop().await.unwrap().code(), Some(0));
            shops[round % 2].restart().await;
        }
        done.set(true);
    };
    tokio::join!(join_all((0..16).map(client)), operator);
    assert_eq!(rig.number("SELECT SUM(quantity) FROM cart_items").await, adds.get());
}

#[tokio::test]
async fn slow_clients_are_timed_out() {
    let rig = Rig::start().await;
    let shop = rig.instance(&[("CARTD_READ_TIMEOUT", "1s")]).await;
    let half_a_body = format!(
        "POST /v1/carts/c/items HTTP/1.1\r\nauthorization: Bearer {API_KEY}\r\ncontent-length: 50\r\n\r\n{{"
    );
    let long_head = format!("GET /healthz HTTP/1.1\r\ncookie: {}", "x".repeat(16_384 - 31));
    let (idle, head, body, long) = tokio::join!(
        shop.raw(""),
        shop.raw("GET /healthz HT"),
        shop.raw(&half_a_body),
        shop.raw(&long_head)
    );
    assert_eq!((&*idle, &*head), ("", ""));
    assert!(body.contains("request_timeout") && long.starts_with("HTTP/1.1 431"), "{body} {long}");
}

#[tokio::test]
async fn past_the_connection_cap_only_operators_and_health_checks_are_served() {
    let rig = Rig::start().await;
    let shop = rig.instance(&[("CARTD_MAX_CONNECTIONS", "20")]).await;
    let crowd = join_all((0..30).map(|_| TcpStream::connect(("127.0.0.1", shop.port())))).await;
    let newcomer = Api::new(shop.port());
    let shed = newcomer.cart("c").await;
    assert_eq!(shed.header("retry-after"), "1");
    shed.refused(503, "overloaded");
    newcomer.get("/readyz").await.ok();
    newcomer.set_price("mug", 1).await;
    drop(crowd);
    eventually("there is room again", async || newcomer.cart("c").await.status == 200).await;
}

#[tokio::test]
async fn a_full_queue_sheds_writes_and_still_lets_operators_in() {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let enough = rustix::process::Rlimit { current: files.current.max(Some(8192)), ..files };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, enough)
        .expect("this test needs 8,192 open files");
    let (rig, [shop]) = Rig::with_shop().await;
    shop.add("c", "mug", 1).await.ok();
    let mut crowd = Vec::new();
    for _ in 0..4096 {
        crowd.push(TcpStream::connect(("127.0.0.1", shop.port())).await.unwrap());
    }
    let person = rig.sql("BEGIN; SELECT * FROM carts WHERE id = 'c' FOR UPDATE").await;
    let request =
        format!("DELETE /v1/carts/c/discount HTTP/1.1\r\nauthorization: Bearer {API_KEY}\r\n\r\n");
    for stream in &mut crowd {
        stream.write_all(request.as_bytes()).await.unwrap();
    }
    eventually("the queue is full", async || shop.metric("writes_waiting").await == 4096.0).await;
    shop.add("c", "mug", 1).await.refused(503, "overloaded");
    shop.set_price("mug", 1).await;
    assert_eq!(shop.cart("c").await.ok()["total"], 1);
    drop(person);
    eventually("there is room again", async || shop.add("other", "mug", 1).await.status == 200)
        .await;
}

#[tokio::test]
async fn logs_are_json_with_request_and_trace_ids_and_no_secrets() {
    let rig = Rig::start().await;
    let [shop] = rig.shop(&[("CARTD_LOG", "cartd=debug")]).await;
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let traced = shop
        .cart("c")
        .header("traceparent", &format!("00-{trace}-00f067aa0ba902b7-01"))
        .header("x-request-id", "mine-1")
        .await;
    assert_eq!(traced.header("x-request-id"), "mine-1");
    let unnamed = shop.get("/v1/products/a%0A%22b").header("x-request-id", "\"quoted\"").await;

    let log = shop.process.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = |id: &str| lines.iter().find(|line| line["request_id"] == id).unwrap();
    assert_eq!(json!([line("mine-1")["trace_id"], line("mine-1")["status"]]), json!([trace, 200]));
    assert_eq!(line(unnamed.header("x-request-id"))["path"], "/v1/products/a%0A%22b");
    assert!(
        ![API_KEY, ADMIN_KEY, GUEST_SECRET, &rig.mysql.url()[14..40]]
            .iter()
            .any(|secret| log.contains(secret))
    );
}

#[tokio::test]
async fn metrics_have_bounded_labels_and_cover_the_alert_rules() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let series = async || {
        let text = shop.get("/metrics").await.ok();
        text.as_str()
            .unwrap()
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| line.rsplit_once(' ').unwrap().0.to_owned())
            .collect::<Vec<_>>()
    };
    let before = series().await;
    for n in 0..20 {
        shop.add(&format!("c{n}"), "mug", 1).await.ok();
        shop.get(&format!("/v1/nowhere/{n}")).await.is(404);
    }
    assert_eq!(series().await.len(), before.len());
    assert_eq!(shop.metric(r#"requests_total{area="cart_write",status="2xx"}"#).await, 20.0);
    assert!(before.iter().all(|name| name.starts_with("cartd_")));

    let rules = include_str!("../../deploy/alerts.yml");
    for name in rules
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("cartd_"))
    {
        assert!(
            before.iter().any(|series| series.split('{').next() == Some(name)),
            "{name} is not a metric"
        );
    }
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(
            include_str!("../../docs/operations.md").contains(alert),
            "the manual does not say what to do about {alert}"
        );
    }

    shop.until_hit("c0", 1).await;
    let status = shop.cache_status().await;
    assert!(status["state"] == "on" && status["hit_rate"].as_f64().unwrap() > 0.0, "{status}");
}

#[tokio::test]
async fn a_dump_restored_under_a_warm_redis_serves_the_restored_data() {
    // With no binlog, nothing but the documented steps tells cartd.
    back_up_and_restore(&["--skip-log-bin"]).await;
}

#[tokio::test]
async fn a_dump_of_a_server_with_gtids_is_restored_on_that_server() {
    back_up_and_restore(&["--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON"]).await;
}

/// The dump is made as the manual's least-privileged user, and restored as an administrator.
async fn back_up_and_restore(mysql_options: &[&str]) {
    let rig = Rig::with_mysql_options(mysql_options).await;
    let [mut shop] = rig.shop(&[]).await;
    let grants = crate::manual::blocks("docs/operations.md", "sql").remove(0);
    rig.sql(&grants.replace("'%'", "'127.0.0.1'")).await;
    shop.post(
        "/v1/carts/c/items",
        json!({"sku": "mug", "quantity": 1, "attributes": {"é": "'\\"}}),
    )
    .await
    .ok();
    let then = shop.cart("c").await.ok();
    let password = rig.mysql.url()[14..62].to_owned();
    let options = format!(
        "[client]\nhost=127.0.0.1\nport={}\nuser=cartd\npassword={password}\n",
        rig.mysql.port
    );
    std::fs::write(rig.path("client.cnf"), options).unwrap();
    let run = async |steps: &str| {
        let (client, dump) =
            if is_mariadb() { ("mariadb", "mariadb-dump") } else { ("mysql", "mysqldump") };
        let aliases = format!(
            "mysql() {{ command {client} --defaults-file=client.cnf \"$@\"; }}\nmysqldump() {{ command {dump} --defaults-file=client.cnf -ucartd_app -psecret \"$@\"; }}"
        );
        // mysqldump exits 0 after some of its errors.
        let script = format!("{aliases}\nexec 2>&1\n{steps}");
        let said = crate::manual::shell(&rig.path(""), &[], &script).await;
        assert!(!said.contains("Error"), "{said}");
    };
    let steps = crate::manual::blocks("docs/operations.md", "sh");
    let step = |word: &str| steps.iter().find(|block| block.contains(word)).unwrap();
    run(step("> cartd.sql")).await;

    shop.add("c", "tee", 4).await.ok();
    shop.set_price("mug", 1).await;
    shop.until_hit("c", 5).await;
    shop.process.stop().await;
    run(step("< cartd.sql")).await;
    shop.restart().await;
    shop.until_hit("c", 1).await;
    assert_eq!(shop.cart("c").await.ok(), then);
}
