//! The requests in the README and the guides, run as they are written against `cartd dev`.

use std::path::Path;
use std::process::Command;

use cartd::local::{Process, free_port};

use crate::harness::*;

/// The fenced blocks of a page that are in `language`.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into()))
        .collect()
}

/// Runs a script that must succeed at every line, and returns what it printed.
pub async fn shell(directory: &Path, settings: &[(&str, &str)], script: &str) -> String {
    let mut bash = tokio::process::Command::new("bash");
    let output = bash
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(directory)
        .envs(settings.iter().copied())
        .output()
        .await
        .unwrap();
    let (printed, complaints) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{script}\n{printed}\n{complaints}");
    printed.into()
}

pub struct Dev {
    pub api: Api,
    pub directory: tempfile::TempDir,
    process: Process,
}

impl Dev {
    pub async fn start(settings: &[(&str, &str)]) -> Self {
        let directory = tempfile::TempDir::with_prefix("Zoë's shop: ").unwrap();
        let (api, process) = Self::launch(directory.path(), settings).await;
        Self { api, directory, process }
    }

    async fn launch(directory: &Path, settings: &[(&str, &str)]) -> (Api, Process) {
        let (port, mut command) = (free_port().unwrap(), Command::new(CARTD));
        command
            .current_dir(directory)
            .args(["dev", "--listen", &format!("127.0.0.1:{port}")])
            .envs(settings.iter().copied());
        let (api, mut process) =
            (Api::new(port), Process::spawn(&mut command, &directory.join("dev.log")).unwrap());
        process.wait_until(|| async { api.get("/healthz").send().await.is_ok() }).await.unwrap();
        (api, process)
    }

    /// In a shell that has `cartd` on its PATH, and in which any HTTP error stops the script.
    pub async fn run(&self, script: &str) -> String {
        let path = format!(
            "{}:{}",
            Path::new(CARTD).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let strict_curl = r#"curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@" && echo; }"#;
        shell(
            self.directory.path(),
            &[("PATH", &path), ("PROJECT", env!("CARGO_MANIFEST_DIR"))],
            &format!("{strict_curl}\n{script}"),
        )
        .await
    }

    /// The port that MySQL listens on.
    async fn mysql_port(&self) -> u16 {
        self.run(r#". .cartd/env; port=${CARTD_MYSQL_URL##*:}; printf %s "${port%/*}""#)
            .await
            .parse()
            .unwrap()
    }
}

fn requests(page: &str) -> String {
    let requests: Vec<_> =
        blocks(page, "sh").into_iter().filter(|block| block.contains("curl ")).collect();
    assert!(!requests.is_empty(), "{page} has no requests");
    requests.concat()
}

async fn is_listening(port: u16) -> bool {
    tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
}

#[tokio::test]
async fn the_readme_works_as_typed_and_the_cart_outlasts_a_restart() {
    let mut dev = Dev::start(&[]).await;
    let printed = dev.run(&requests("README.md")).await;
    let shown: Value = serde_json::from_str(&blocks("README.md", "json")[0]).unwrap();
    assert_eq!(serde_json::from_str::<Value>(printed.lines().next().unwrap()).unwrap(), shown);
    let examples: Value =
        serde_json::from_str(include_str!("../../src/http/reference/examples.json")).unwrap();
    assert_eq!(examples["Cart"], shown);
    let old_keys = dev.run(". .cartd/env; echo $CARTD_API_KEY").await;
    dev.run(r#". .cartd/env; curl -X DELETE "$CARTD_URL/admin/products/cap" -H "Authorization: Bearer $CARTD_ADMIN_KEY""#).await;

    let port = dev.mysql_port().await;
    assert_eq!(dev.process.stop().await.unwrap().code(), Some(0));
    assert!(!is_listening(port).await, "it stops its servers");
    (dev.api, dev.process) = Dev::launch(dev.directory.path(), &[]).await;
    let key = Some(old_keys.trim());
    assert_eq!(dev.api.cart("u42").token(key).await.ok(), shown);
    dev.api.get("/v1/products/cap").token(key).await.refused(404, "not_found");

    let log = dev.process.log();
    let to_paste: Vec<_> = log.lines().filter(|line| line.starts_with("  ")).take(2).collect();
    assert!(dev.run(&to_paste.join("\n")).await.contains(r#""quantity":4"#));
    assert!(!log.contains(old_keys.trim()));

    let port = dev.mysql_port().await;
    dev.process.kill();
    eventually("its servers stop even after kill -9", async || !is_listening(port).await).await;
}

#[tokio::test]
async fn the_requests_in_the_guides_work() {
    let dev = Dev::start(&[]).await;
    std::fs::write(dev.directory.path().join("products.csv"), "sku,name,price\npin,Pin,2.00\n")
        .unwrap();
    for (page, outcome) in [
        ("docs/api.md", "Idempotent-Replayed: true"),
        ("docs/checkout.md", r#""status":"confirmed""#),
        ("docs/refunds.md", r#""refunded":1250"#),
        ("docs/stock.md", r#""reason":"delivery""#),
        ("docs/moving-in.md", r#""applied":1,"problems":[]"#),
        ("docs/catalog.md", r#""dry_run":true"#),
        ("docs/events.md", "order.confirmed"),
        ("docs/operations.md", r#""state":"on""#),
    ] {
        let printed = dev.run(&format!(". .cartd/env\n{}", requests(page))).await;
        assert!(printed.to_lowercase().contains(&outcome.to_lowercase()), "{page}: {printed}");
    }
}

#[tokio::test]
async fn each_pricing_recipe_gives_the_answer_that_it_shows() {
    let dev = Dev::start(&[]).await;
    let mut recipes = blocks("docs/pricing.md", "sh");
    let functions = recipes.remove(0);
    assert_eq!(recipes.len(), 10);
    for recipe in recipes {
        let printed = dev.run(&format!(". .cartd/env\n{functions}{recipe}")).await;
        let shown = recipe.lines().last().unwrap().strip_prefix("# ").unwrap();
        assert!(printed.lines().last().unwrap().contains(shown), "{recipe}\n{printed}");
    }
}

#[tokio::test]
async fn the_manual_names_every_setting_route_and_error_code() {
    let (rig, [shop]) = Rig::with_shop().await;
    let help =
        rig.cartd(&["serve", "--help"], &[]).await.1 + &rig.cartd(&["dev", "--help"], &[]).await.1;
    for setting in help.split("[env: ").skip(1).map(|rest| rest.split(['=', ']']).next().unwrap()) {
        assert!(
            include_str!("../../docs/settings.md").contains(&format!("`{}`", setting.trim())),
            "{setting}"
        );
    }
    let (api, spec) = (include_str!("../../docs/api.md"), shop.get("/openapi.json").await.ok());
    for path in spec["paths"].as_object().unwrap().keys() {
        assert!(api.contains(&format!("{path}`")), "{path}");
    }
    for schema in ["Refusal", "Trouble", "Notice"] {
        for variant in spec["components"]["schemas"][schema]["oneOf"].as_array().unwrap() {
            let code = variant["properties"]["code"]["enum"][0].as_str().unwrap();
            assert!(api.contains(&format!("`{code}`")), "{code}");
        }
    }
}

#[tokio::test]
async fn dev_leaves_the_temporary_tables_of_other_servers_alone() {
    let shared = tempfile::TempDir::new().unwrap();
    let table = shared.path().join("#sql-temptable-1-1-1.MAD");
    std::fs::write(&table, "").unwrap();
    let _dev = Dev::start(&[("TMPDIR", shared.path().to_str().unwrap())]).await;
    assert!(table.exists());
}

#[tokio::test]
async fn dev_finds_its_servers_through_a_relative_path() {
    // From the directory that it starts in, and from no other, this leads to the root.
    let up = "../".repeat(std::env::temp_dir().canonicalize().unwrap().components().count());
    let path = std::env::var("PATH").unwrap();
    let relative: Vec<_> = path.split(':').map(|directory| format!("{up}{directory}")).collect();
    let dev = Dev::start(&[("PATH", &format!("{}:{path}", relative.join(":")))]).await;
    dev.api.until_ready().await;
}

/// After a change that is meant, run this with `CARTD_UPDATE_SNAPSHOT=1`, and read the diff.
#[tokio::test]
async fn the_openapi_document_changes_only_on_purpose() {
    let (_rig, [shop]) = Rig::with_shop().await;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/openapi.json");
    let served = shop.get("/openapi.json").await.ok();
    if std::env::var_os("CARTD_UPDATE_SNAPSHOT").is_some() {
        std::fs::write(path, format!("{served:#}\n")).unwrap();
    }
    let snapshot: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for (served, snapshot) in format!("{served:#}").lines().zip(format!("{snapshot:#}").lines()) {
        assert_eq!(served, snapshot);
    }
    assert!(served == snapshot);
}
