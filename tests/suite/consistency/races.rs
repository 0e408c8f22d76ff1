//! Races that need no fault at all.

use std::cell::Cell;

use super::*;

#[tokio::test]
async fn no_read_goes_back_in_time_while_redis_is_flushed_over_and_over() {
    let (rig, shops) = warm_shop().await;
    let (newest_seen, done, hits) = (Cell::new(1), Cell::new(false), Cell::new(0));
    let write = async {
        for n in 0..300 {
            let units = shops[n % 2].add("c", "mug", 1).await.units();
            newest_seen.set(units.max(newest_seen.get()));
            // Writes and flushes alone would leave the readers hardly a hit to go wrong on.
            if n % 30 == 0 {
                let so_far = hits.get();
                eventually("a read is a hit", async || hits.get() > so_far).await;
            }
        }
        done.set(true);
    };
    let flush = async {
        while !done.get() {
            rig.redis::<()>(&["FLUSHALL"]).await;
            tokio::time::sleep(std::time::Duration::from_millis(rand::random_range(0..20))).await;
        }
    };
    let read = async |shop: &Instance| {
        while !done.get() {
            let at_least = newest_seen.get();
            let reply = shop.cart("c").await;
            assert!(reply.units() >= at_least, "{} after {at_least}", reply.units());
            newest_seen.set(reply.units().max(newest_seen.get()));
            hits.set(hits.get() + i32::from(reply.is_hit()));
        }
    };
    tokio::join!(write, flush, join_all(shops.iter().chain(&shops).map(read)));
    assert_all_see(&shops, "c", 301).await;
}

#[tokio::test]
async fn a_fill_that_is_held_up_across_a_write_does_not_overwrite_it() {
    let (rig, shops) = warm_shop().await;
    let [filler, writer] = &shops;
    let mut units = 1;
    for evict_the_write in [false, true] {
        for (proxy, side, step) in [
            (&filler.mysql, Side::Reply, PROBE),
            (&filler.redis, Side::Request, WATCH),
            (&filler.redis, Side::Request, EXEC),
        ] {
            rig.evict("c").await;
            let mut fill = proxy.trap(side, step);
            let slow_read = filler.cart("c").start();
            fill.sprung().await;
            units += 1;
            writer.add("c", "mug", 1).await.ok();
            writer.until_hit("c", units).await;
            if evict_the_write {
                rig.evict("c").await;
            }
            fill.release().await;
            assert_eq!(slow_read.await.unwrap().unwrap().units(), units - 1);
            assert_all_see(&shops, "c", units).await;
        }
    }
}

#[tokio::test]
async fn a_fill_between_a_lost_claim_and_its_commit_is_not_published() {
    let (rig, shops) = warm_shop().await;
    let [writer, filler] = &shops;
    // The second cart does not exist until the commit.
    for (cart, before) in [("c", 1), ("new", 0)] {
        let mut commit = writer.mysql.trap(Side::Request, COMMIT);
        let add = writer.add(cart, "mug", 1).start();
        commit.sprung().await;
        rig.evict(cart).await;
        for _ in 0..5 {
            let reply = filler.cart(cart).await;
            assert_eq!((reply.units(), reply.is_hit()), (before, false));
        }
        commit.release().await;
        add.await.unwrap().unwrap().ok();
        assert_all_see(&shops, cart, before + 1).await;
    }
}

#[tokio::test]
async fn a_watch_conflict_is_retried() {
    let (rig, [shop, _]) = warm_shop().await;
    // EXEC is held for less than the deadline on Redis, unless the machine stalls.
    let mut units = 1;
    eventually("a conflict was provoked", async || {
        let key = rig.cart_key("c").await;
        let mut exec = shop.redis.trap(Side::Request, EXEC);
        units = shop.add("c", "mug", 1).await.units();
        exec.sprung().await;
        // This touches the key, and leaves the claim in it for a minute: only a retry can publish it.
        rig.redis::<()>(&["PEXPIRE", &key, "60000"]).await;
        let mut retry = shop.redis.trap(Side::Reply, EXEC);
        exec.release().await;
        let was_retried = tokio::time::timeout(TIMEOUT / 20, retry.sprung()).await.is_ok();
        retry.release().await;
        was_retried
    })
    .await;
    shop.until_hit("c", units).await;
    eventually("it is counted", async || shop.metric("watch_conflicts_total").await >= 1.0).await;
}

#[tokio::test]
async fn a_read_does_not_join_one_that_was_sent_before_a_write() {
    let (_rig, [reader, writer]) = warm_shop().await;
    let mut get = reader.redis.trap(Side::Reply, GET);
    let early = reader.cart("c").start();
    get.sprung().await;
    writer.add("c", "mug", 1).await.ok();
    assert_eq!(reader.cart("c").await.units(), 2);
    get.release().await;
    early.await.unwrap().unwrap().ok();
}

#[tokio::test]
async fn a_stampede_on_one_cart_costs_a_handful_of_queries() {
    let (rig, [shop, _]) = warm_shop().await;
    rig.evict("c").await;
    let misses_before = shop.metric("cache_misses_total").await;
    let queries = shop.mysql.count("FROM carts p");
    // With the first queries held, every one of the reads is a miss.
    let traps = [0, 1].map(|_| shop.mysql.trap(Side::Request, "FROM carts p"));
    let reads: Vec<_> = (0..1000).map(|_| shop.cart("c").start()).collect();
    eventually("all have missed", async || {
        shop.metric("cache_misses_total").await >= misses_before + 1000.0
    })
    .await;
    join_all(traps.map(Trap::release)).await;
    for read in reads {
        assert_eq!(read.await.unwrap().unwrap().units(), 1);
    }
    println!("1,000 misses cost {} queries", queries());
    assert!(queries() <= 6);
}
