//! Calls an instance as its users do.

use std::pin::Pin;
use std::time::{Duration, Instant};

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{TIMEOUT, eventually};

pub const API_KEY: &str = "api-key-for-the-tests-0123456789";
pub const ADMIN_KEY: &str = "admin-key-for-the-tests-0123456789";

#[derive(Clone)]
pub struct Api {
    pub url: String,
    client: reqwest::Client,
}

/// Awaiting it sends it, with the key that its path needs unless it was given another.
pub struct Call {
    request: RequestBuilder,
    token: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    /// A body that is not JSON is one string.
    pub json: Value,
}

impl Call {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    pub fn key(self, key: &str) -> Self {
        self.header("idempotency-key", key)
    }

    pub fn token(self, token: Option<&str>) -> Self {
        Self { token: token.map(Into::into), ..self }
    }

    pub fn body(self, body: impl Into<reqwest::Body>) -> Self {
        Self { request: self.request.body(body), ..self }
    }

    pub async fn send(self) -> reqwest::Result<Reply> {
        let response =
            self.token.into_iter().fold(self.request, RequestBuilder::bearer_auth).send().await?;
        let (status, headers, text) =
            (response.status().as_u16(), response.headers().clone(), response.text().await?);
        Ok(Reply {
            status,
            headers,
            json: serde_json::from_str(&text).unwrap_or(Value::String(text)),
        })
    }

    /// Sends it now, to be awaited later.
    pub fn start(self) -> tokio::task::JoinHandle<reqwest::Result<Reply>> {
        tokio::spawn(self.send())
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = Pin<Box<dyn Future<Output = Reply> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.send().await.expect("the request got no answer") })
    }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.json);
        self.json
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        self.is(200)
    }

    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!(
            (self.status, self.json["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.json
        );
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(self.json["status"], status);
        self.json
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn is_hit(&self) -> bool {
        self.header("cache-status") == "cartd; hit"
    }

    /// The units in a cart, over all its lines.
    #[track_caller]
    pub fn units(&self) -> i64 {
        let items = self.json["items"].as_array().unwrap_or_else(|| panic!("not a cart: {self:?}"));
        items.iter().map(|item| item["quantity"].as_i64().unwrap()).sum()
    }
}

impl Api {
    pub fn new(port: u16) -> Self {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(TIMEOUT)
            .pool_idle_timeout(Duration::from_secs(5));
        Self { url: format!("http://127.0.0.1:{port}"), client: client.build().unwrap() }
    }

    pub fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// Sends bytes that a client library would not, and returns all that comes back.
    pub async fn raw(&self, request: &str) -> String {
        let mut stream = tokio::net::TcpStream::connect(("127.0.0.1", self.port())).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        let _ = tokio::time::timeout(TIMEOUT, stream.read_to_string(&mut answer))
            .await
            .expect("the connection stayed open");
        answer
    }

    pub fn call(&self, method: &str, path: &str) -> Call {
        let request = self
            .client
            .request(Method::from_bytes(method.as_bytes()).unwrap(), format!("{}{path}", self.url));
        Call {
            request,
            token: Some(if path.starts_with("/v1") { API_KEY } else { ADMIN_KEY }.into()),
        }
    }

    pub fn get(&self, path: &str) -> Call {
        self.call("GET", path)
    }

    pub fn delete(&self, path: &str) -> Call {
        self.call("DELETE", path)
    }

    pub fn post(&self, path: &str, body: Value) -> Call {
        self.call("POST", path).body(body.to_string())
    }

    pub fn put(&self, path: &str, body: Value) -> Call {
        self.call("PUT", path).body(body.to_string())
    }

    pub fn patch(&self, cart: &str, actions: Value) -> Call {
        self.call("PATCH", &format!("/v1/carts/{cart}"))
            .body(json!({"actions": actions}).to_string())
    }

    pub fn cart(&self, cart: &str) -> Call {
        self.get(&format!("/v1/carts/{cart}"))
    }

    pub fn add(&self, cart: &str, sku: &str, quantity: i64) -> Call {
        self.post(&format!("/v1/carts/{cart}/items"), json!({"sku": sku, "quantity": quantity}))
    }

    pub fn check_out(&self, cart: &str, body: Value) -> Call {
        self.post(&format!("/v1/carts/{cart}/checkout"), body)
    }

    pub fn buy(&self, sku: &str, quantity: i64) -> Call {
        self.post("/v1/orders", json!({"items": [{"sku": sku, "quantity": quantity}]}))
    }

    /// Confirms, cancels or extends.
    pub fn order(&self, order: &Value, action: &str) -> Call {
        self.call("POST", &format!("/v1/orders/{}/{action}", order["id"].as_str().unwrap()))
    }

    pub fn refund(&self, order: &Value, body: Value) -> Call {
        self.post(&format!("/v1/orders/{}/refunds", order["id"].as_str().unwrap()), body)
    }

    pub async fn order_status(&self, order: &Value) -> Value {
        self.get(&format!("/v1/orders/{}", order["id"].as_str().unwrap())).await.ok()["status"]
            .take()
    }

    pub async fn set_price(&self, sku: &str, price: i64) {
        self.put(
            &format!("/admin/products/{sku}"),
            json!({"name": sku.to_uppercase(), "prices": {"USD": price}}),
        )
        .await
        .ok();
    }

    pub async fn set_stock(&self, sku: &str, on_hand: i64) {
        self.put(&format!("/admin/stock/{sku}"), json!({"on_hand": on_hand})).await.ok();
    }

    /// On hand, and reserved.
    pub async fn stock(&self, sku: &str) -> (i64, i64) {
        let stock = self.get(&format!("/admin/stock/{sku}")).await.ok();
        (stock["on_hand"].as_i64().unwrap(), stock["reserved"].as_i64().unwrap())
    }

    /// Reads the cart until Redis answers, and checks every answer on the way.
    pub async fn until_hit(&self, cart: &str, units: i64) -> Duration {
        eventually("the cart is a hit", async || {
            let reply = self.cart(cart).await;
            assert_eq!(reply.units(), units, "{reply:?}");
            reply.is_hit()
        })
        .await
    }

    pub async fn until_ready(&self) {
        eventually("it is ready", async || {
            self.get("/readyz").send().await.is_ok_and(|reply| reply.status == 200)
        })
        .await;
    }

    pub async fn cache_status(&self) -> Value {
        self.get("/admin/cache").await.ok()
    }

    /// The sum of the series whose names start with `cartd_` and then `name`.
    pub async fn metric(&self, name: &str) -> f64 {
        let text = self.get("/metrics").await.ok();
        let series = text
            .as_str()
            .unwrap()
            .lines()
            .filter(|line| line.starts_with(&format!("cartd_{name}")));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Starts a rebuild or an audit, and waits for it to be done.
    pub async fn run_job(&self, kind: &str, body: Value) -> Value {
        self.post(&format!("/admin/cache/{kind}"), body).await.is(202);
        self.finished_job(kind).await
    }

    pub async fn finished_job(&self, kind: &str) -> Value {
        let mut job = Value::Null;
        eventually("the job has ended", async || {
            job = self.get(&format!("/admin/cache/{kind}")).await.ok();
            job["state"] != "running"
        })
        .await;
        assert_eq!(job["state"], "done", "{job}");
        job
    }

    pub async fn assert_audit_is_clean(&self) {
        let audit = self.run_job("audit", json!({})).await;
        assert_eq!(audit["diverged"], 0, "{audit}");
    }

    /// Does what a careful client does: repeats a write, with its key, on one instance after
    /// another until one gives a final answer.
    pub async fn insist(
        instances: &[Api],
        first: usize,
        key: &str,
        call: impl Fn(&Api) -> Call,
    ) -> Reply {
        let began = Instant::now();
        for api in instances.iter().cycle().skip(first) {
            match call(api).key(key).send().await {
                Ok(reply) if reply.status != 503 => return reply,
                last => assert!(began.elapsed() < 3 * TIMEOUT, "no instance answers: {last:?}"),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        unreachable!("there are no instances")
    }
}
