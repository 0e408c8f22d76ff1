//! Who may do what, and how often.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header, crypto};

use crate::harness::*;

const JWT_SECRET: &str = "jwt-secret-for-the-tests-0123456789";
const ISSUER: (&str, &str) = ("CARTD_JWT_ISSUER", "https://shop.example");
const AUDIENCE: (&str, &str) = ("CARTD_JWT_AUDIENCE", "cartd");

fn claims(subject: &str, changes: Value) -> Value {
    let mut claims = json!({"sub": subject, "iss": ISSUER.1, "aud": AUDIENCE.1, "exp": jsonwebtoken::get_current_timestamp() + 600});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

fn signed(secret: &[u8], claims: &Value) -> String {
    jsonwebtoken::encode(&Header::default(), claims, &EncodingKey::from_secret(secret).unwrap())
        .unwrap()
}

async fn guest(shop: &Api) -> (String, String) {
    let guest = shop.call("POST", "/v1/guest-carts").token(None).await.is(201);
    (guest["id"].as_str().unwrap().into(), guest["token"].as_str().unwrap().into())
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Backend,
    Admin,
    Owner,
    OtherShopper,
    Nobody,
}

#[tokio::test]
async fn every_route_is_tried_with_every_kind_of_credential() {
    let rig = Rig::start().await;
    let [shop] = rig.shop(&[ISSUER, AUDIENCE, ("CARTD_JWT_SECRET", JWT_SECRET)]).await;
    let ((cart, token), (other_cart, other_token)) = (guest(&shop).await, guest(&shop).await);
    let jwt = |changes| Some(signed(JWT_SECRET.as_bytes(), &claims(&cart, changes)));
    let unsigned = format!(
        "{}.{}.",
        URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#),
        URL_SAFE_NO_PAD.encode(claims(&cart, json!({})).to_string())
    );
    let credentials = [
        ("the API key", Some(API_KEY.into()), Holder::Backend),
        ("the admin key", Some(ADMIN_KEY.into()), Holder::Admin),
        ("the guest's token", Some(token.clone()), Holder::Owner),
        ("the shopper's JWT", jwt(json!({})), Holder::Owner),
        ("another guest's token", Some(other_token.clone()), Holder::OtherShopper),
        ("another shopper's JWT", jwt(json!({"sub": "someone-else"})), Holder::OtherShopper),
        ("nothing", None, Holder::Nobody),
        ("most of the API key", Some(API_KEY[1..].into()), Holder::Nobody),
        (
            "another guest's signature",
            Some(other_token.replace(&other_cart, &cart)),
            Holder::Nobody,
        ),
        (
            "an expired JWT",
            jwt(json!({"exp": jsonwebtoken::get_current_timestamp() - 30})),
            Holder::Nobody,
        ),
        ("a JWT that never expires", jwt(json!({"exp": null})), Holder::Nobody),
        ("a JWT from another issuer", jwt(json!({"iss": "https://other.example"})), Holder::Nobody),
        ("a JWT for another audience", jwt(json!({"aud": "billing"})), Holder::Nobody),
        ("a JWT for no audience", jwt(json!({"aud": null})), Holder::Nobody),
        ("a JWT with no subject", jwt(json!({"sub": null})), Holder::Nobody),
        (
            "a wrongly signed JWT",
            Some(signed(GUEST_SECRET.as_bytes(), &claims(&cart, json!({})))),
            Holder::Nobody,
        ),
        ("an unsigned JWT", Some(unsigned), Holder::Nobody),
    ];

    // The routes come from the running service, so that a new one cannot be forgotten here.
    let spec = shop.get("/openapi.json").token(None).await.ok();
    let mut routes = 0;
    for (template, operations) in spec["paths"].as_object().unwrap() {
        let allowed: Option<&[Holder]> = match template.as_str() {
            "/healthz" | "/readyz" | "/v1/guest-carts" => None,
            path if path.starts_with("/v1/orders")
                || path.starts_with("/v1/balances")
                || path.ends_with("/checkout") =>
            {
                Some(&[Holder::Backend])
            }
            path if path.starts_with("/v1/carts") => Some(&[Holder::Backend, Holder::Owner]),
            path if path.starts_with("/v1/products") || path == "/v1/quotes" => {
                Some(&[Holder::Backend, Holder::Owner, Holder::OtherShopper])
            }
            _ => Some(&[Holder::Admin]),
        };
        let path = template.replace("{cart}", &cart).replace(['{', '}'], "");
        for method in operations.as_object().unwrap().keys() {
            routes += 1;
            for (name, token, holder) in &credentials {
                let status =
                    shop.call(&method.to_uppercase(), &path).token(token.as_deref()).await.status;
                let expected = match allowed {
                    Some(_) if *holder == Holder::Nobody => Some(401),
                    Some(allowed) if !allowed.contains(holder) => Some(403),
                    _ => None,
                };
                assert!(status < 500, "{method} {template} with {name}");
                assert_eq!(
                    Some(status).filter(|status| [401, 403].contains(status)),
                    expected,
                    "{method} {template} with {name}"
                );
            }
        }
    }
    assert!(routes >= 40, "only {routes} routes");
}

#[tokio::test]
async fn a_guest_shops_and_then_logs_in() {
    let rig = Rig::start().await;
    let [a, b] = rig.shop(&[ISSUER, AUDIENCE, ("CARTD_JWT_SECRET", JWT_SECRET)]).await;
    let ((cart, token), (_, other_token)) = (guest(&a).await, guest(&a).await);
    b.cart(&cart).token(Some(&token)).await.ok();
    assert_eq!(rig.number("SELECT COUNT(*) FROM carts").await, 0);

    // Each caller's idempotency keys are their own.
    a.add("victim", "tee", 1).key("1").await.ok();
    assert_eq!(b.add(&cart, "mug", 2).key("1").token(Some(&token)).await.units(), 2);

    let user = signed(JWT_SECRET.as_bytes(), &claims("u42", json!({})));
    let merge = |body| a.post("/v1/carts/u42/merge", body).token(Some(&user));
    for theft in [
        json!({"from": cart}),
        json!({"from": cart, "from_token": other_token}),
        json!({"from": "victim", "from_token": token}),
    ] {
        merge(theft).await.refused(403, "forbidden");
    }
    assert_eq!(merge(json!({"from": cart, "from_token": token})).await.units(), 2);

    let brief = signed(
        JWT_SECRET.as_bytes(),
        &claims("u42", json!({"exp": jsonwebtoken::get_current_timestamp() + 1})),
    );
    a.cart("u42").token(Some(&brief)).await.ok();
    eventually("a token that was once good expires", async || {
        a.cart("u42").token(Some(&brief)).await.status == 401
    })
    .await;
}

#[tokio::test]
async fn published_keys_are_fetched_and_can_be_rotated() {
    let key_pair = |id: &str| {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let (x, y) = pair.public_key_raw()[1..].split_at(32);
        let public = json!({"kty": "EC", "crv": "P-256", "kid": id, "x": URL_SAFE_NO_PAD.encode(x), "y": URL_SAFE_NO_PAD.encode(y)});
        let header = Header { kid: Some(id.into()), ..Header::new(Algorithm::ES256) };
        let token = jsonwebtoken::encode(
            &header,
            &claims("auth|1", json!({"cart": 42})),
            &EncodingKey::from_ec_der(&pair.serialize_der()),
        );
        (public, token.unwrap(), pair.public_key_raw().to_vec())
    };
    let (old, new, forged) = (key_pair("old"), key_pair("new"), key_pair("old"));
    let published = Arc::new(Mutex::new((json!({"keys": [{"kty": "unheard-of"}, old.0]}), 0)));
    let keys = published.clone();
    let url = mock_server(move |headers, _| {
        assert!(headers["user-agent"].to_str().unwrap().starts_with("cartd/"));
        let mut keys = keys.lock().unwrap();
        keys.1 += 1;
        (200, keys.0.to_string())
    })
    .await;
    let rig = Rig::start().await;
    let shop = rig
        .instance(&[ISSUER, AUDIENCE, ("CARTD_JWKS_URL", &url), ("CARTD_JWT_CART_CLAIM", "cart")])
        .await;

    let read = |token: &str| shop.cart("42").token(Some(token));
    read(&old.1).await.ok();
    read(&forged.1).await.refused(401, "unauthorized");
    read(&signed(&old.2, &claims("42", json!({"cart": 42})))).await.refused(401, "unauthorized");
    for _ in 0..30 {
        read(&new.1).await.refused(401, "unauthorized");
    }
    assert!(published.lock().unwrap().1 < 10, "unknown keys do not flood the shop with fetches");
    published.lock().unwrap().0 = json!({"keys": [new.0]});
    eventually("the new key is known", async || read(&new.1).await.status == 200).await;
}

#[tokio::test]
async fn keys_and_secrets_are_rotated_with_no_downtime() {
    let (rig, [old]) = Rig::with_shop().await;
    let (cart, old_token) = guest(&old).await;
    let (new_key, new_secret) = ("a-new-api-key-0123456789", "a-new-guest-secret-0123456789");
    let both = rig
        .instance(&[
            ("CARTD_API_KEY", &format!("{new_key}, {API_KEY}")),
            ("CARTD_GUEST_SECRET", &format!("{new_secret},{GUEST_SECRET}")),
        ])
        .await;
    let new = rig.instance(&[("CARTD_API_KEY", new_key), ("CARTD_GUEST_SECRET", new_secret)]).await;
    for (token, on_new) in [(API_KEY, 401), (&old_token, 401), (new_key, 200)] {
        both.cart(&cart).token(Some(token)).await.ok();
        assert_eq!(new.cart(&cart).token(Some(token)).await.status, on_new);
    }
    let (cart, new_token) = guest(&both).await;
    new.cart(&cart).token(Some(&new_token)).await.ok();

    let without = rig.instance(&[("CARTD_GUEST_SECRET", "")]).await;
    without.call("POST", "/v1/guest-carts").token(None).await.refused(404, "guest_carts_off");
    without.cart(&cart).token(Some(&new_token)).await.refused(401, "unauthorized");
}

#[tokio::test]
async fn cors_is_closed_unless_an_origin_is_listed() {
    let (rig, [closed]) = Rig::with_shop().await;
    let open = rig
        .instance(&[("CARTD_CORS_ORIGINS", "https://Shop.example/, http://localhost:3000")])
        .await;
    for (shop, origin, path, allowed) in [
        (&open, "https://shop.example", "/v1/carts/c/items", true),
        (&open, "https://evil.example", "/v1/carts/c/items", false),
        (&open, "https://shop.example", "/admin/cache/audit", false),
        (&closed, "https://shop.example", "/v1/carts/c/items", false),
    ] {
        let preflight = shop
            .call("OPTIONS", path)
            .token(None)
            .header("origin", origin)
            .header("access-control-request-method", "POST")
            .await;
        assert_eq!(
            preflight.header("access-control-allow-origin") == origin,
            allowed,
            "{origin} {path}"
        );
        assert!(
            !allowed
                || (preflight.status == 200
                    && preflight
                        .header("access-control-allow-headers")
                        .contains("idempotency-key"))
        );
    }
    let refusal = open.cart("c").token(None).header("origin", "http://localhost:3000").await;
    assert!(
        refusal.status == 401 && refusal.header("access-control-expose-headers").contains("etag")
    );
    open.call("PUT", "/v1/carts/c").await.refused(405, "method_not_allowed");
}

#[tokio::test]
async fn shoppers_guests_and_wrong_codes_are_rate_limited_behind_a_proxy() {
    let rig = Rig::start().await;
    let [shop] = rig
        .shop(&[
            ("CARTD_SHOPPER_RATE", "5"),
            ("CARTD_GUEST_RATE", "3"),
            ("CARTD_WRONG_CODE_RATE", "2"),
        ])
        .await;
    shop.put("/admin/discounts/right", json!({"percent_off": 1})).await.ok();
    let statuses = |replies: Vec<Reply>| {
        let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
        statuses.sort_unstable();
        statuses
    };
    let new_guest = |forwarded: String| {
        shop.call("POST", "/v1/guest-carts")
            .token(None)
            .header("x-forwarded-for", &forwarded)
            .into_future()
    };
    let made_up_first_hops = (0..5).map(|n| new_guest(format!("198.51.100.{n}, 203.0.113.9")));
    assert_eq!(statuses(join_all(made_up_first_hops).await), [201, 201, 201, 429, 429]);
    new_guest("203.0.113.10".into()).await.is(201);

    let guests = [guest(&shop).await, guest(&shop).await, guest(&shop).await];
    let reads = (0..7).map(|_| shop.cart(&guests[0].0).token(Some(&guests[0].1)).into_future());
    assert_eq!(statuses(join_all(reads).await), [200, 200, 200, 200, 200, 429, 429]);
    let limited = shop.cart(&guests[0].0).token(Some(&guests[0].1)).await;
    assert!((1..=12).contains(&limited.header("retry-after").parse().unwrap()));
    limited.refused(429, "rate_limited");
    shop.cart(&guests[0].0).await.ok();

    let try_code = |cart: &str, code: &str| {
        shop.put(&format!("/v1/carts/{cart}/discount"), json!({"code": code}))
    };
    for _ in 0..5 {
        try_code("c", "right").await.ok();
    }
    assert_eq!(
        statuses(join_all((0..4).map(|_| try_code("c", "wrong").into_future())).await),
        [422, 422, 429, 429]
    );
    try_code("c", "right").await.refused(429, "rate_limited");
    // A try that the cart's limit refuses costs the shopper's address nothing.
    let another = shop.call("POST", "/v1/guest-carts").await.is(201);
    let (spent, token) = (another["id"].as_str().unwrap(), another["token"].as_str());
    join_all((0..2).map(|_| try_code(spent, "wrong").into_future())).await;
    try_code(spent, "wrong").token(token).await.refused(429, "rate_limited");
    // A new cart does not give a shopper new guesses.
    for (guest, status) in [(1, 422), (1, 422), (2, 429)] {
        assert_eq!(
            try_code(&guests[guest].0, "wrong").token(Some(&guests[guest].1)).await.status,
            status
        );
    }
}

#[tokio::test]
async fn no_part_of_a_jwt_has_json_read_out_of_a_string() {
    let rig = Rig::start().await;
    let [shop] = rig.shop(&[ISSUER, AUDIENCE, ("CARTD_JWT_SECRET", JWT_SECRET)]).await;
    let hiding = |json: &str| json!({"$serde_json::private::RawValue": json});
    let token = signed(JWT_SECRET.as_bytes(), &claims("c", json!({"profile": hiding("[")})));
    shop.cart("c").token(Some(&token)).await.ok();

    // Some issuers escape ordinary signs, such as the `=` at the end of a key's id.
    for (more, status) in [
        (r#""kid": "a\u003d""#, 200),
        (r#""other": {"$serde_json::private::RawValue": "[]"}"#, 401),
        (r#""other": {"\u0024serde_json::private::RawValue": "[]"}, "other": 1"#, 401),
    ] {
        let parts = [format!(r#"{{"alg": "HS256", {more}}}"#), claims("c", json!({})).to_string()];
        let message = parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
        let key = EncodingKey::from_secret(JWT_SECRET.as_bytes()).unwrap();
        let signature = crypto::sign(message.as_bytes(), &key, Algorithm::HS256).unwrap();
        let reply = shop.cart("c").token(Some(&format!("{message}.{signature}"))).await;
        assert_eq!(reply.status, status, "{more}");
    }
}

#[tokio::test]
async fn the_tokens_of_real_providers_open_their_carts() {
    let rig = Rig::start().await;
    let secret = ("CARTD_JWT_SECRET", JWT_SECRET);
    let [shop] = rig.shop(&[ISSUER, AUDIENCE, secret, ("CARTD_JWT_AUDIENCE_CLAIM", "azp")]).await;
    let token = |subject, changes| signed(JWT_SECRET.as_bytes(), &claims(subject, changes));
    for subject in
        ["auth0|123", "samlp|Shop|ann+x@example.com", "CiQw/a+b=", "gid://shop/Customer/1"]
    {
        let cart: String = form_urlencoded::byte_serialize(subject.as_bytes()).collect();
        let token = token(subject, json!({"aud": null, "azp": AUDIENCE.1}));
        assert_eq!(shop.add(&cart, "mug", 1).token(Some(&token)).await.ok()["id"], subject);
    }
    for wrong in [json!({}), json!({"azp": "another"}), json!({"azp": ["another"]})] {
        shop.cart("u1").token(Some(&token("u1", wrong))).await.refused(401, "unauthorized");
    }
}
