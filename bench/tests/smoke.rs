//! Every design runs, and the checks tell the right ones from the wrong. Nothing here is timed.

use std::process::Command;

fn bench(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cartd-bench"));
    let output =
        command.args(arguments).args(["--seconds", "0.3", "--rounds", "1"]).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}

#[test]
fn the_race_finds_cartd_exact_and_the_unlocked_design_overselling() {
    let chart = format!("{}/chart.svg", env!("CARGO_TARGET_TMPDIR"));
    let printed = bench(&["race", "--chart", &chart]);
    let rows = |name: &str| {
        printed.lines().filter(|line| line.starts_with(&format!("| {name} |"))).collect::<Vec<_>>()
    };
    let cartd = rows("cartd");
    assert!(
        cartd[0].ends_with("| 0 | 0 | 0 |") && cartd[2].matches("exact").count() == 3,
        "{printed}"
    );
    assert_eq!(rows("Conditional UPDATE")[1].matches("exact").count(), 3, "{printed}");
    assert!(rows("No lock, READ COMMITTED")[1].contains("oversold"), "{printed}");
    assert!(std::fs::read_to_string(chart).unwrap().contains("but oversells"));
}

#[test]
fn the_headline_run_fills_its_table() {
    let printed = bench(&[]);
    assert_eq!(printed.lines().filter(|line| line.ends_with("x |")).count(), 13, "{printed}");
}

#[test]
fn the_fleet_run_sends_whole_journeys_through_the_relay() {
    let printed = bench(&["fleet", "--only", "journeys, 1 ms|zipf, loopback"]);
    assert_eq!(printed.lines().filter(|line| line.ends_with("| 0 |")).count(), 2, "{printed}");
}

#[test]
fn every_promised_time_is_measured() {
    let printed = bench(&["promises"]);
    let is_judged = |line: &&str| line.ends_with("| yes |") || line.ends_with("| NO |");
    assert_eq!(printed.lines().filter(is_judged).count(), 4, "{printed}");
}

#[test]
fn the_pricing_run_prices_a_cart_alone_and_over_http() {
    let printed = bench(&["pricing", "--only", "5 lines, 500|site-wide|priced mixed"]);
    assert_eq!(printed.lines().filter(|line| line.ends_with("x |")).count(), 2, "{printed}");
}

#[test]
fn the_live_run_hears_of_each_change() {
    let printed = bench(&["live", "--readers", "40"]);
    assert_eq!(printed.lines().filter(|line| line.starts_with("| A")).count(), 3, "{printed}");
}
