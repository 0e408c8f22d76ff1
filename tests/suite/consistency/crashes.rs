//! An instance that is killed or paused at each step of a write and of a fill.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Killed,
    Paused,
}

fn trap(shop: &Instance, side: Side, step: &'static str) -> Trap {
    if [LOCK, PROBE, WRITE, COMMIT].contains(&step) { &shop.mysql } else { &shop.redis }
        .trap(side, step)
}

fn each_side(steps: &[&'static str]) -> Vec<(&'static str, Side)> {
    steps.iter().flat_map(|step| [(*step, Side::Request), (*step, Side::Reply)]).collect()
}

/// Stops the instance while the trap holds. What it had sent still arrives.
async fn strike(victim: &mut Instance, fate: Fate, mut trap: Trap) {
    trap.sprung().await;
    match fate {
        Fate::Killed => victim.kill(),
        Fate::Paused => victim.pause(),
    }
    trap.release().await;
}

async fn revive(victim: &mut Instance, fate: Fate) {
    match fate {
        Fate::Killed => victim.restart().await,
        Fate::Paused => victim.resume(),
    }
}

async fn interrupt_writes(fate: Fate, steps: &[&'static str]) {
    let (rig, mut shops) = warm_shop().await;
    let apis = [shops[1].api.clone()];
    for (round, (step, side)) in each_side(steps).into_iter().enumerate() {
        println!("{fate:?} at the {side:?} of {step:?}");
        let (cart, key) = (format!("c{round}"), format!("k{round}"));
        shops[1].add(&cart, "mug", 1).await.ok();
        assert_all_see(&shops, &cart, 1).await;
        let [victim, survivor] = &mut shops;
        let trap = trap(victim, side, step);
        let interrupted = victim.add(&cart, "mug", 1).key(&key).start();
        strike(victim, fate, trap).await;

        let committed = i64::from([COMMIT, WATCH, EXEC].contains(&step));
        assert_eq!(rig.stored_units(&cart).await, 1 + committed);
        for _ in 0..3 {
            assert_eq!(survivor.cart(&cart).await.units(), 1 + committed);
        }
        let retry = Api::insist(&apis, 0, &key, |api| api.add(&cart, "mug", 1)).await;
        assert_eq!(
            (retry.units(), retry.header("idempotent-replayed") == "true"),
            (2, committed == 1)
        );
        survivor.add(&cart, "mug", 1).await.ok();

        revive(victim, fate).await;
        let _ = interrupted.await;
        assert_all_see(&shops, &cart, 3).await;
        assert_eq!(rig.stored_units(&cart).await, 3);
    }
    shops[0].assert_audit_is_clean().await;
}

async fn interrupt_fills(fate: Fate) {
    let (rig, mut shops) = warm_shop().await;
    for (units, (step, side)) in (2..).zip(each_side(&[GET, FILL_CLAIM, PROBE, WATCH, EXEC])) {
        println!("{fate:?} at the {side:?} of {step:?}");
        let [victim, survivor] = &mut shops;
        rig.evict("c").await;
        let trap = trap(victim, side, step);
        let interrupted = victim.cart("c").start();
        strike(victim, fate, trap).await;

        survivor.add("c", "mug", 1).await.ok();
        survivor.until_hit("c", units).await;
        rig.evict("c").await;
        revive(victim, fate).await;
        let _ = interrupted.await;
        assert_all_see(&shops, "c", units).await;
    }
    shops[0].assert_audit_is_clean().await;
}

#[tokio::test]
async fn crash_before_commit_leaves_no_trace() {
    interrupt_writes(Fate::Killed, &[LOCK, WRITE, CLAIM]).await;
}

#[tokio::test]
async fn crash_after_commit_leaves_no_stale_cart() {
    interrupt_writes(Fate::Killed, &[COMMIT, WATCH, EXEC]).await;
}

#[tokio::test]
async fn a_writer_paused_before_commit_loses_its_locks_and_writes_nothing() {
    interrupt_writes(Fate::Paused, &[LOCK, WRITE, CLAIM]).await;
}

#[tokio::test]
async fn a_writer_paused_after_commit_publishes_nothing_old() {
    interrupt_writes(Fate::Paused, &[COMMIT, WATCH, EXEC]).await;
}

#[tokio::test]
async fn a_filler_killed_at_any_step_leaves_no_stale_cart() {
    interrupt_fills(Fate::Killed).await;
}

#[tokio::test]
async fn a_filler_paused_at_any_step_publishes_nothing_old() {
    interrupt_fills(Fate::Paused).await;
}
