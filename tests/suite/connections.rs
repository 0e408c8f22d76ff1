//! Clients that send much, stall or sit idle, and a real proxy in front.

use std::process::Command;

use cartd::local::{Process, free_port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;

const MIB: usize = 1 << 20;

async fn start_upload(shop: &Api, key: &str, length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", shop.port())).await.unwrap();
    let head = format!(
        "PATCH /v1/carts/c HTTP/1.1\r\nauthorization: Bearer {key}\r\ncontent-length: {length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

async fn status(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    tokio::time::timeout(TIMEOUT, stream.read_exact(&mut start)).await.unwrap().unwrap();
    String::from_utf8_lossy(&start[9..]).into()
}

#[tokio::test]
async fn a_refusal_reaches_a_client_that_sends_its_whole_body_first() {
    let (_rig, [shop]) = Rig::with_shop().await;
    for (key, length, refusal) in
        [(API_KEY, MIB + 1, "413"), (API_KEY, 20 * MIB, "413"), ("wrong", 8 * MIB, "401")]
    {
        for _ in 0..10 {
            let mut stream = start_upload(&shop, key, length).await;
            stream.write_all(&vec![b' '; length]).await.unwrap();
            assert_eq!(status(&mut stream).await, refusal);
        }
    }
}

#[tokio::test]
async fn uploads_that_have_stalled_give_way_to_one_that_has_not() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let mut stalled = Vec::new();
    for _ in 0..20 {
        let mut stream = start_upload(&shop, API_KEY, MIB).await;
        stream.write_all(&vec![b' '; MIB - 1]).await.unwrap();
        stalled.push(Box::pin(async move { status(&mut stream).await }));
    }
    // Sixteen fit, so the budget is full once four have been turned away.
    for _ in 0..4 {
        let (status, _, rest) = futures_util::future::select_all(stalled).await;
        assert_eq!(status, "503");
        stalled = rest;
    }
    let actions = vec![json!({"action": "add", "sku": "mug", "quantity": 1}); 1000];
    for round in 1..=3 {
        let body = format!("{}{}", json!({"actions": actions}), " ".repeat(100_000));
        assert_eq!(shop.call("PATCH", "/v1/carts/c").body(body).await.units(), 1000 * round);
    }
}

#[tokio::test]
async fn an_idle_connection_does_not_keep_its_largest_answer() {
    const CONNECTIONS: usize = 300;
    let (_rig, [shop]) = Rig::with_shop().await;
    let product = json!({"name": "n".repeat(1024), "prices": {"USD": 1}});
    shop.put("/admin/products/long", product).await.ok();
    let add = |n: usize| json!({"action": "add", "sku": "long", "quantity": 1, "attributes": {"n": n.to_string()}});
    let size = shop.patch("c", (0..500).map(add).collect()).await.ok().to_string().len();
    let resident_bytes = || {
        let ps =
            Command::new("ps").args(["-o", "rss=", "-p", &shop.process.id().to_string()]).output();
        String::from_utf8(ps.unwrap().stdout).unwrap().trim().parse::<usize>().unwrap() * 1024
    };
    shop.until_hit("c", 500).await;
    let before = resident_bytes();
    let mut idle = Vec::new();
    for _ in 0..CONNECTIONS {
        let mut stream = TcpStream::connect(("127.0.0.1", shop.port())).await.unwrap();
        let request =
            format!("GET /v1/carts/c HTTP/1.1\r\nauthorization: Bearer {API_KEY}\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_exact(&mut vec![0; size]).await.unwrap();
        idle.push(stream);
    }
    let each = resident_bytes().saturating_sub(before) / CONNECTIONS;
    assert!(each < size / 4, "each keeps {each} bytes of an answer of {size}");
}

#[tokio::test]
async fn the_etag_that_a_compressing_proxy_gives_still_checks_out() {
    let (rig, [shop]) = Rig::with_shop().await;
    let port = free_port().unwrap();
    let caddyfile = format!(
        "{{\nadmin off\n}}\nhttp://127.0.0.1:{port} {{\nbind 127.0.0.1\nencode zstd gzip\nreverse_proxy {}\n}}\n",
        shop.url
    );
    std::fs::write(rig.path("Caddyfile"), caddyfile).unwrap();
    let mut caddy = Command::new("caddy");
    caddy.arg("run").current_dir(rig.path(""));
    caddy.envs(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, rig.path(""))));
    let mut caddy = Process::spawn(&mut caddy, &rig.path("caddy.log"))
        .expect("run the tests with scripts/test, which installs Caddy");
    let front = Api::new(port);
    caddy.wait_until(|| async { front.get("/healthz").send().await.is_ok() }).await.unwrap();

    let item = json!({"sku": "mug", "quantity": 1, "attributes": {"note": "long ".repeat(200)}});
    for encoding in ["gzip", "zstd"] {
        front.post(&format!("/v1/carts/{encoding}/items"), item.clone()).await.ok();
        let read = || front.cart(encoding).header("accept-encoding", encoding);
        let seen = read().await;
        assert_eq!(seen.header("content-encoding"), encoding);
        let etag = seen.header("etag");
        assert_eq!(read().header("if-none-match", etag).await.status, 304);
        let check_out = |etag| front.check_out(encoding, json!({})).header("if-match", etag);
        check_out(etag).await.is(201);

        // Apache's form, which is Caddy's too from 2.8 on.
        let plain = shop.cart(encoding).await.header("etag").trim_end_matches('"').to_owned();
        let marked = format!("{plain}-{encoding}\"");
        check_out(&marked).await.ok();
        front.add(encoding, "tee", 1).await.ok();
        check_out(&marked).await.refused(412, "precondition_failed");
    }
}
