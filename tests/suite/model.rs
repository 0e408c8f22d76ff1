//! An exhaustive check of the cache protocol for one cart, and of the need for each of its rules.
//!
//! A client may stop for ever between any two steps, which stands for a pause, a crash, a lost
//! reply or giving up. Batches, clock drift and a MySQL that loses commits are not modelled. Nor is
//! liveness, which is the reason to roll back before draining and to probe without waiting.

use stateright::{Checker, HasDiscoveries, Model, Property};
use {Action::*, Entry::*, Phase::*, Role::*, Rule::*, Step::*};

#[rustfmt::skip]
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    IdentityAfterCommands, IdentityOnSameConnection, DemotedMysqlIsNotRead, EpochAfterLocks,
    ClaimBeforeCommit, TokenSentOnce, ClaimIsAcknowledged, WriterChecksIdentity,
    PublishKeepsItsWatch, ReaderChecksIdentity, ReaderChecksLease, FillerProbesLock,
    EpochCompareAndSet, DrainWaitsFromReceipt,
}

/// A read is split in two: the `Reader` hits and the `Filler` misses. Hits change nothing, so one
/// reader stands for all. A `Steward` is any instance that moves the epoch on, for any reason.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Writer,
    Reader,
    Filler,
    Steward,
}

#[rustfmt::skip]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Load, Insert, ReadEpoch, Claim, Identify, Commit, Watch, Exec,
    TakeLease, Get, Answer, ClaimIfAbsent, Probe, StartTimer, Advance,
}

#[rustfmt::skip]
fn program(role: Role, without: Option<Rule>) -> &'static [Step] {
    match (role, without) {
        (Writer, Some(EpochAfterLocks)) =>
            &[Load, ReadEpoch, Insert, Claim, Identify, Commit, Watch, Exec],
        (Writer, Some(ClaimBeforeCommit)) =>
            &[Load, Insert, ReadEpoch, Commit, Claim, Identify, Watch, Exec],
        (Writer, Some(WriterChecksIdentity)) =>
            &[Load, Insert, ReadEpoch, Claim, Commit, Watch, Exec],
        (Writer, _) => &[Load, Insert, ReadEpoch, Claim, Identify, Commit, Watch, Exec],
        (Reader, Some(IdentityAfterCommands)) => &[TakeLease, Identify, Get, Answer],
        (Reader, Some(ReaderChecksIdentity)) => &[TakeLease, Get, Answer],
        (Reader, _) => &[TakeLease, Get, Identify, Answer],
        (Filler, _) => &[ReadEpoch, ClaimIfAbsent, Probe, Watch, Exec],
        (Steward, Some(DrainWaitsFromReceipt)) => &[StartTimer, ReadEpoch, Advance],
        (Steward, _) => &[ReadEpoch, StartTimer, Advance],
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    /// A client, its next step, and the Redis server that it reaches.
    Run(usize, Step, usize),
    /// A server loses the key of an epoch.
    Evict(usize, u8),
    /// The lock holder's transaction dies, with its process or its connection.
    RollBack,
    /// The lock holder's claim is refused by this server, so it sends DEL.
    OutOfMemory(usize),
    /// The lock holder gets no reply to its claim, which may still land on this server.
    TimeOut(usize),
    LandLateClaim,
    /// A lagging replica becomes a master. The old one lives on, and a connection may reach either.
    PromoteReplica,
    /// The first server goes back to older data under a new identity: a restart or a resync.
    RewindRedis,
    DemoteMysql,
}

/// A bit for each writer's line. Zero is "no such row".
type Cart = u8;

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
enum Entry {
    #[default]
    Absent,
    Claimed(u8),
    Value(Cart),
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
enum Phase {
    #[default]
    On,
    Draining,
    Off,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
struct Epoch {
    id: u8,
    phase: Phase,
    redis_id: u8,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
struct Client {
    next: usize,
    epoch: Epoch,
    cart: Cart,
    /// The server that the next Redis command must also reach.
    connection: Option<usize>,
    watching: bool,
    /// A steward's timer started after the reader's lease did, so it ends after it too.
    outlasts_lease: bool,
}

impl Client {
    fn finished() -> Self {
        Self { next: usize::MAX, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq)]
struct World {
    cart: Cart,
    lock: Option<usize>,
    epoch: Epoch,
    demoted_cart: Option<Cart>,
    /// By server and epoch id.
    keys: [[Entry; 5]; 2],
    /// The second server runs once it has an identity other than zero.
    redis_ids: [u8; 2],
    /// The server, the epoch id and the token.
    late_claim: Option<(usize, u8, u8)>,
    timed_out: Option<usize>,
    clients: [Client; 5],
    leased: bool,
    /// A read may begin just before its GET, so only the cart committed at that moment is right.
    got_wrong_cart: bool,
    answered_wrong_cart: bool,
    /// The epoch id and the cart.
    hit: Option<(u8, Cart)>,
}

impl World {
    fn set(&mut self, server: usize, epoch_id: u8, entry: Entry) {
        self.keys[server][epoch_id as usize] = entry;
        for client in &mut self.clients {
            client.watching &= client.connection != Some(server) || client.epoch.id != epoch_id;
        }
    }
}

#[derive(Clone, Copy)]
struct Scenario {
    roles: &'static [Role],
    epoch_steps: u8,
    /// Evictions, rollbacks and a full Redis happen in every scenario, these only where named.
    faults: &'static [Action],
    without: Option<Rule>,
}

impl Scenario {
    fn keeps(&self, rule: Rule) -> bool {
        self.without != Some(rule)
    }

    fn token(&self, world: &World, who: usize) -> u8 {
        let renewed = world.timed_out == Some(who) && self.keeps(TokenSentOnce);
        2 * who as u8 + renewed as u8
    }

    /// `None` if the client must wait, or would give up leaving nothing behind.
    fn run(&self, mut world: World, who: usize, step: Step, server: usize) -> Option<World> {
        let mut me = world.clients[who];
        let (role, epoch_id) = (self.roles[who], me.epoch.id);
        let entry = world.keys[server][epoch_id as usize];
        let my_claim = Claimed(self.token(&world, who));
        me.next += 1;
        match step {
            Load if world.cart == 0 => {} // No row, so nothing to lock yet.
            Load => {
                require(world.lock.is_none())?;
                (world.lock, me.cart) = (Some(who), world.cart);
            }
            Insert if me.cart != 0 => {}
            Insert if world.cart != 0 => me = Client::default(), // Duplicate key.
            Insert => {
                require(world.lock.is_none())?;
                world.lock = Some(who);
            }
            ReadEpoch => {
                me.epoch = world.epoch;
                require(role != Writer || me.epoch.phase != Draining)?;
                require(role != Filler || me.epoch.phase == On)?;
            }
            Claim | Identify if me.epoch.phase == Off => {}
            Claim => {
                world.set(server, epoch_id, my_claim);
                me.connection = Some(server);
            }
            Identify => {
                require(world.redis_ids[server] == me.epoch.redis_id)?;
                me.connection = Some(server);
            }
            Commit => {
                me.cart |= 1 << who;
                (world.cart, world.lock, me.connection) = (me.cart, None, None);
            }
            Watch => {
                require(entry == my_claim)?;
                (me.connection, me.watching) = (Some(server), true);
            }
            Exec => {
                // A silent reconnect forgets the WATCH, and EXEC then always succeeds.
                require(me.watching || !self.keeps(PublishKeepsItsWatch))?;
                world.set(server, epoch_id, Value(me.cart));
                me = Client::finished();
            }
            TakeLease => {
                require(world.epoch.phase == On)?;
                (me.epoch, world.leased) = (world.epoch, true);
            }
            Get => {
                let Value(cart) = entry else { return None };
                (me.cart, me.connection) = (cart, Some(server));
                world.got_wrong_cart = cart != world.cart;
            }
            Answer => {
                require(world.leased || !self.keeps(ReaderChecksLease))?;
                world.answered_wrong_cart |= world.got_wrong_cart;
                world.hit = Some((epoch_id, me.cart));
            }
            ClaimIfAbsent => {
                require(entry == Absent)?;
                world.set(server, epoch_id, my_claim);
            }
            Probe => {
                me.cart = match world.demoted_cart {
                    Some(cart) if !self.keeps(DemotedMysqlIsNotRead) => cart,
                    _ => world.cart,
                };
                world.answered_wrong_cart |= me.cart != world.cart;
                if world.lock.is_some() && self.keeps(FillerProbesLock) {
                    me = Client::finished();
                }
            }
            StartTimer => me.outlasts_lease = world.leased,
            Advance => {
                require(world.epoch.id < self.epoch_steps)?;
                if epoch_id == world.epoch.id || !self.keeps(EpochCompareAndSet) {
                    world.epoch.id += 1;
                    world.epoch.phase = match me.epoch.phase {
                        On => Draining,
                        Draining => {
                            world.leased &= !me.outlasts_lease;
                            Off
                        }
                        Off => {
                            world.epoch.redis_id = world.redis_ids[server];
                            On
                        }
                    };
                }
                me = Client::default();
            }
        }
        world.clients[who] = me;
        Some(world)
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Model for Scenario {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        vec![World::default()]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        if world.hit.is_some() {
            return;
        }
        let servers = if world.redis_ids[1] == 0 { 1 } else { 2 };
        for server in 0..servers {
            for (who, &role) in self.roles.iter().enumerate() {
                let me = &world.clients[who];
                let Some(&step) = program(role, self.without).get(me.next) else {
                    continue;
                };
                let strays = step == Identify && !self.keeps(IdentityOnSameConnection);
                if me.connection.is_none_or(|open| open == server) || strays {
                    actions.push(Run(who, step, server));
                }
                if step == Claim && me.epoch.phase == On && world.lock == Some(who) {
                    actions.push(OutOfMemory(server));
                    if self.faults.contains(&LandLateClaim) {
                        actions.push(TimeOut(server));
                    }
                }
            }
            for id in 0..=world.epoch.id {
                if world.keys[server][id as usize] != Absent {
                    actions.push(Evict(server, id));
                }
            }
        }
        actions.push(RollBack);
        actions.extend(self.faults);
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        let mut world = *world;
        match action {
            Run(who, step, server) => return self.run(world, who, step, server),
            Evict(server, epoch_id) => world.set(server, epoch_id, Absent),
            RollBack => world.clients[world.lock.take()?] = Client::finished(),
            OutOfMemory(server) => {
                let who = world.lock?;
                world = self.run(world, who, Claim, server)?;
                world.set(server, world.clients[who].epoch.id, Absent);
            }
            TimeOut(server) => {
                let who = world.lock.filter(|_| world.timed_out.is_none())?;
                let token = self.token(&world, who);
                world.late_claim = Some((server, world.clients[who].epoch.id, token));
                world.timed_out = Some(who);
                if self.keeps(ClaimIsAcknowledged) {
                    (world.lock, world.clients[who]) = (None, Client::default());
                } else {
                    world.clients[who].next += 1;
                }
            }
            LandLateClaim => {
                let (server, epoch_id, token) = world.late_claim.take()?;
                world.set(server, epoch_id, Claimed(token));
            }
            PromoteReplica => {
                require(world.redis_ids == [0, 0])?;
                (world.keys[1], world.redis_ids[1]) = (world.keys[0], 1);
            }
            RewindRedis => {
                require(world.redis_ids == [0, 1])?;
                for id in 0..=world.epoch.id {
                    world.set(0, id, world.keys[1][id as usize]);
                }
                world.redis_ids[0] = 2;
            }
            DemoteMysql => {
                require(world.demoted_cart.is_none() && world.lock.is_none())?;
                world.demoted_cart = Some(world.cart);
            }
        }
        Some(world)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(FRESH, |_, world: &World| !world.answered_wrong_cart),
            Property::sometimes("a fill is hit", |_, world: &World| world.hit == Some((0, 0))),
            Property::<Self>::sometimes(
                "a write is hit in the last ON epoch",
                |this, world| matches!(world.hit, Some((id, 1..)) if id + 3 > this.epoch_steps),
            ),
        ]
    }
}

const FRESH: &str = "every read returns the last committed cart";

const fn scenario(roles: &'static [Role], epoch_steps: u8, faults: &'static [Action]) -> Scenario {
    Scenario { roles, epoch_steps, faults, without: None }
}

// One scenario with everything in it has too many states for a test.
const RACES: Scenario = scenario(&[Writer, Writer, Filler, Reader], 0, &[LandLateClaim]);
const DRAIN: Scenario = scenario(&[Writer, Writer, Filler, Reader, Steward], 3, &[]);
const RIVAL_STEWARDS: Scenario = scenario(&[Writer, Filler, Reader, Steward, Steward], 4, &[]);
const MYSQL_FAILOVER: Scenario = scenario(&[Writer, Filler, Filler, Reader], 0, &[DemoteMysql]);
const REDIS_FAILOVER: Scenario =
    scenario(&[Writer, Filler, Reader, Steward], 3, &[PromoteReplica, RewindRedis]);

fn check(scenario: Scenario) -> impl Checker<Scenario> {
    let checker = scenario.checker().finish_when(HasDiscoveries::AnyFailures);
    checker.spawn_bfs().join()
}

#[test]
fn the_whole_protocol_never_serves_a_wrong_cart() {
    for scenario in [RACES, DRAIN, RIVAL_STEWARDS, MYSQL_FAILOVER, REDIS_FAILOVER] {
        check(scenario).assert_properties();
    }
}

macro_rules! wrong_cart_is_served {
    ($($test:ident: $scenario:ident without $rule:ident,)*) => {$(
        #[test]
        fn $test() {
            check(Scenario { without: Some($rule), ..$scenario }).assert_any_discovery(FRESH);
        }
    )*};
}

wrong_cart_is_served! {
    identity_must_follow_the_commands: REDIS_FAILOVER without IdentityAfterCommands,
    identity_must_use_the_same_connection: REDIS_FAILOVER without IdentityOnSameConnection,
    demoted_mysql_must_not_be_read: MYSQL_FAILOVER without DemotedMysqlIsNotRead,
    epoch_must_be_read_after_the_locks: DRAIN without EpochAfterLocks,
    claim_must_precede_the_commit: RACES without ClaimBeforeCommit,
    token_must_be_sent_only_once: RACES without TokenSentOnce,
    commit_must_wait_for_an_acknowledged_claim: RACES without ClaimIsAcknowledged,
    writer_must_check_the_redis_identity: REDIS_FAILOVER without WriterChecksIdentity,
    publish_must_not_lose_its_watch: RACES without PublishKeepsItsWatch,
    reader_must_check_the_redis_identity: REDIS_FAILOVER without ReaderChecksIdentity,
    reader_must_check_its_lease: DRAIN without ReaderChecksLease,
    filler_must_probe_the_row_lock: RACES without FillerProbesLock,
    epoch_step_must_compare_and_set: RIVAL_STEWARDS without EpochCompareAndSet,
    drain_must_wait_out_the_lease_from_receipt: RIVAL_STEWARDS without DrainWaitsFromReceipt,
}
