//! TLS, and the least privileges that cartd needs.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::harness::*;

/// Writes an authority, and a certificate for `hosts` that it signed. Returns the three paths.
fn certificates(directory: &std::path::Path, name: &str, hosts: &[String]) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(hosts).unwrap().signed_by(&key, &authority).unwrap();
    [("ca", authority.pem()), ("cert", certificate.pem()), ("key", key.serialize_pem())].map(
        |(part, pem)| {
            let path = directory.join(format!("{name}-{part}.pem"));
            std::fs::write(&path, pem).unwrap();
            path.to_str().unwrap().into()
        },
    )
}

async fn assert_all_works(rig: &Rig, shop: &Instance) {
    shop.set_price("mug", 100).await;
    shop.set_stock("mug", 5).await;
    shop.add("c", "mug", 1).key("k").await.ok();
    shop.until_hit("c", 1).await;
    rig.sql("UPDATE cart_items SET quantity = 2").await;
    eventually("the binlog is followed", async || {
        shop.cart("c").await.units() == 2 && shop.metric("hand_edits").await > 0.0
    })
    .await;
    let order = shop.check_out("c", json!({})).await.is(201);
    shop.order(&order, "confirm").await.ok();
    assert_eq!(shop.get("/admin/events").await.ok()["next"], 2);
    assert_eq!(shop.run_job("rebuild", json!({})).await["done"], 1);
    shop.assert_audit_is_clean().await;
    shop.delete("/v1/carts/c").await.is(204);
    shop.until_hit("c", 0).await;
    assert!(shop.cache_status().await["hits"].as_i64().unwrap() > 0);
    assert!(!shop.process.log().contains("refused"), "{}", shop.process.log());
}

#[tokio::test]
async fn tls_is_verified_against_a_private_authority() {
    let directory = tempfile::TempDir::new().unwrap();
    let [[ca, cert, key], [other_ca, ..]] =
        ["ours", "other"].map(|name| certificates(directory.path(), name, &["127.0.0.1".into()]));
    let rig = Rig::with_mysql_options(&[
        &format!("--ssl-ca={ca}"),
        &format!("--ssl-cert={cert}"),
        &format!("--ssl-key={key}"),
    ])
    .await;
    rig.sql("CREATE USER 'tls'@'127.0.0.1' IDENTIFIED BY 'p@ss/word' REQUIRE SSL; GRANT ALL ON *.* TO 'tls'@'127.0.0.1'").await;
    let port = cartd::local::free_port().unwrap();
    let tls = format!(
        "tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-auth-clients no\nrequirepass p@ss"
    );
    let _redis = rig.another_redis("tls", &tls).await;
    let mysql_url = format!("mysql://tls:p%40ss%2Fword@127.0.0.1:{}/cartd", rig.mysql.port);
    let (mysql_tls_url, redis_url) =
        (format!("{mysql_url}?require_ssl=true"), format!("rediss://:p%40ss@127.0.0.1:{port}"));

    for (settings, advice) in [
        (&[("CARTD_MYSQL_URL", &*mysql_tls_url)][..], "CARTD_MYSQL_CA"),
        (&[("CARTD_MYSQL_URL", &mysql_url), ("CARTD_MYSQL_CA", &other_ca)], "CARTD_MYSQL_CA"),
        (&[("CARTD_REDIS_URL", &redis_url)], "CARTD_REDIS_CA"),
        (&[("CARTD_REDIS_URL", &redis_url), ("CARTD_REDIS_CA", &other_ca)], "CARTD_REDIS_CA"),
        (&[("CARTD_REDIS_CA", &ca)], "rediss"),
        (&[("CARTD_REDIS_URL", &format!("{redis_url}/#insecure"))], "always verified"),
    ] {
        let (code, said) = rig.cartd(&["serve"], settings).await;
        assert!(code == Some(2) && said.contains(advice), "{settings:?}: {said}");
    }
    let shop = rig
        .instance(&[
            ("CARTD_MYSQL_URL", &mysql_url),
            ("CARTD_MYSQL_CA", &ca),
            ("CARTD_REDIS_URL", &redis_url),
            ("CARTD_REDIS_CA", &ca),
        ])
        .await;
    assert_all_works(&rig, &shop).await;
    drop(shop);

    let far = Proxy::to(port).await;
    far.delay_handshakes(std::time::Duration::from_millis(500));
    let redis_url = format!("rediss://:p%40ss@127.0.0.1:{}", far.port);
    let epoch = rig.epoch_id().await;
    let shop = rig.instance(&[("CARTD_REDIS_URL", &redis_url), ("CARTD_REDIS_CA", &ca)]).await;
    shop.set_stock("mug", 20).await;
    join_all((0..20).map(|_| shop.add("slow", "mug", 1).into_future())).await;
    shop.until_hit("slow", 20).await;
    assert_eq!(rig.epoch_id().await, epoch, "a slow handshake is no outage");
}

#[tokio::test]
async fn ssl_mode_means_what_it_does_to_the_mysql_client() {
    let directory = tempfile::TempDir::new().unwrap();
    let [other_ca, ..] = certificates(directory.path(), "other", &[]);
    // MySQL makes a certificate for itself, which names no host. MariaDB 10 needs to be given one.
    let [mut ca, cert, key] = certificates(directory.path(), "ours", &[]);
    let given = [format!("--ssl-cert={cert}"), format!("--ssl-key={key}")];
    let given: Vec<_> = given.iter().map(String::as_str).filter(|_| is_mariadb()).collect();
    let rig = Rig::with_mysql_options(&given).await;
    if !is_mariadb() {
        ca = rig.path("mysql/data/ca.pem").to_str().unwrap().into();
    }
    rig.sql("CREATE USER 'tls'@'127.0.0.1' IDENTIFIED BY 'p' REQUIRE SSL; GRANT ALL ON *.* TO 'tls'@'127.0.0.1'").await;
    std::fs::write(rig.path("sheet.csv"), "sku,name,price\npin,Pin,2.00\n").unwrap();

    for (query, authority, problem) in [
        ("ssl-mode=REQUIRED", None, None),
        ("sslmode=required", Some(&ca), None),
        ("ssl-mode=VERIFY_CA", Some(&ca), None),
        ("require_ssl=true&verify_identity=false", Some(&ca), None),
        ("ssl-mode=REQUIRED", Some(&other_ca), Some("CARTD_MYSQL_CA")),
        ("ssl-mode=VERIFY_CA", Some(&other_ca), Some("CARTD_MYSQL_CA")),
        ("ssl-mode=VERIFY_CA", None, Some("CARTD_MYSQL_CA")),
        ("ssl-mode=VERIFY_IDENTITY", Some(&ca), Some("ssl-mode=VERIFY_CA")),
        ("", Some(&ca), Some("ssl-mode=VERIFY_CA")),
        ("ssl-mode=DISABLED", None, Some("Access denied")),
        ("ssl-mode=SOMETIMES", None, Some("VERIFY_IDENTITY")),
    ] {
        let url = format!("mysql://tls:p@127.0.0.1:{}/cartd?{query}", rig.mysql.port);
        let mut settings = vec![("CARTD_MYSQL_URL", &*url)];
        settings.extend(authority.map(|path| ("CARTD_MYSQL_CA", &**path)));
        let (code, said) = rig.cartd(&["import", "--dry-run", "sheet.csv"], &settings).await;
        let as_expected = problem.map_or(code == Some(0), |advice| said.contains(advice));
        assert!(as_expected, "{query} with {authority:?}: {said}");
    }
}

#[tokio::test]
async fn each_servers_stronger_kind_of_password_works() {
    let rig = Rig::start().await;
    let account = if is_mariadb() {
        "INSTALL SONAME 'auth_ed25519'; CREATE USER strong@'127.0.0.1' IDENTIFIED VIA ed25519 USING PASSWORD('p')"
    } else {
        "CREATE USER strong@'127.0.0.1' IDENTIFIED WITH caching_sha2_password BY 'p'"
    };
    rig.sql(&format!("{account}; GRANT ALL ON *.* TO strong@'127.0.0.1'")).await;
    let url = format!("mysql://strong:p@127.0.0.1:{}/cartd", rig.mysql.port);
    assert_all_works(&rig, &rig.instance(&[("CARTD_MYSQL_URL", &url)]).await).await;
}

#[tokio::test]
async fn the_grants_in_the_manual_are_enough() {
    let rig = Rig::start().await;
    let grants =
        crate::manual::blocks("docs/operations.md", "sql").remove(0).replace("'%'", "'127.0.0.1'");
    let (needed, for_the_binlog) = grants.split_at(grants.find("GRANT REPLICATION").unwrap());
    rig.sql(needed).await;
    let acl = crate::manual::blocks("docs/operations.md", "redis").remove(0);
    rig.redis::<()>(&acl.split_whitespace().collect::<Vec<_>>()).await;
    let mysql_url = format!("mysql://cartd_app:secret@127.0.0.1:{}/cartd", rig.mysql.port);
    let redis_url = format!("redis://cartd:secret@127.0.0.1:{}", rig.redis.port);
    let shop =
        rig.instance(&[("CARTD_MYSQL_URL", &mysql_url), ("CARTD_REDIS_URL", &redis_url)]).await;

    let binlog = shop.cache_status().await["binlog"].take();
    assert!(
        binlog["following"] == false
            && binlog["fix"].as_str().unwrap().contains("REPLICATION SLAVE"),
        "{binlog}"
    );
    // Traffic keeps the pool full of connections from before the grant, which never get it.
    let is_followed_under_traffic = async || {
        let statuses = join_all((0..16).map(|_| shop.cache_status())).await;
        statuses.iter().all(|status| status["binlog"]["following"] == true)
    };
    assert!(!is_followed_under_traffic().await);
    rig.sql(for_the_binlog).await;
    eventually("the binlog is followed", is_followed_under_traffic).await;
    assert_all_works(&rig, &shop).await;
    let log = shop.process.log();
    assert_eq!(log.matches("cannot follow the binlog").count(), 1, "{log}");
    assert_eq!(rig.redis::<Vec<redis::Value>>(&["ACL", "LOG"]).await, []);
}
