//! Finds the primaries: one server, the one that Sentinel names, or each shard of a cluster.
//!
//! From here on all three are a list of plain servers. In a cluster cartd uses one slot of each
//! shard, so a batch is one pipeline a shard, and a server that has lost the slot refuses it.

use core::fmt::NumBuffer;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redis::io::tcp::TcpSettings;
use redis::{Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, TlsCertificates, Value};

use super::entry::FORMAT;
use super::node::{Node, is_error};
use super::{Error, Result};
use crate::values::{Token, digest};

const URL_FORMS: &str = "CARTD_REDIS_URL must look like redis://host:6379, \
    redis+sentinel://host:port,host:port/name or redis+cluster://host:port,host:port, with rediss for TLS";

/// The primaries as one probe found them.
pub struct Layout {
    /// Changes when any shard is restarted, replaced or given another slot.
    pub id: Token,
    pub(super) shards: Vec<Shard>,
}

pub(super) struct Shard {
    pub node: Arc<Node>,
    /// The start of each key, with a hash tag that leads to this shard.
    pub prefix: String,
    pub replid: String,
}

enum Topology {
    Single,
    Sentinel { name: String },
    Cluster,
}

pub struct Cache {
    topology: Topology,
    seeds: Vec<Arc<Node>>,
    /// Staying with one seed keeps seeds that disagree from turning the epoch over and over.
    favourite_seed: AtomicUsize,
    /// How to log in to a server that a seed names.
    template: ConnectionInfo,
    tls_ca: Option<Vec<u8>>,
    discovered: Mutex<HashMap<(String, u16), Arc<Node>>>,
}

fn node(info: ConnectionInfo, tls_ca: Option<&Vec<u8>>) -> Result<Arc<Node>> {
    let settings = info.redis_settings().clone().set_skip_set_lib_name();
    let info = info
        .set_tcp_settings(TcpSettings::default().set_nodelay(true))
        .set_redis_settings(settings);
    let client = match tls_ca {
        Some(ca) => Client::build_with_tls(
            info,
            TlsCertificates { client_tls: None, root_cert: Some(ca.clone()) },
        )
        .map_err(|error| {
            Error::Misconfigured(format!(
                "CARTD_REDIS_CA needs a rediss URL and a PEM file: {error}"
            ))
        })?,
        None => Client::open(info)?,
    };
    Ok(Arc::new(Node::new(client)))
}

/// A hash tag that Redis Cluster maps to `slot`.
fn tag_for(slot: u16) -> u32 {
    let slot_of = |tag: u32| {
        crc16::State::<crc16::XMODEM>::calculate(tag.format_into(&mut NumBuffer::new()).as_bytes())
            % 16384
    };
    (0..u32::MAX).find(|tag| slot_of(*tag) == slot % 16384).unwrap_or_default()
}

impl Cache {
    pub fn new(url: &str, tls_ca: Option<Vec<u8>>) -> Result<Self> {
        // The parser's own message may quote the URL, and so the password.
        let unusable = || Error::Misconfigured(URL_FORMS.into());
        let parse = |url: &str| url.into_connection_info().map_err(|_| unusable());
        if url.ends_with("#insecure") {
            let reason =
                "Redis's certificate is always verified: name its authority in CARTD_REDIS_CA";
            return Err(Error::Misconfigured(reason.into()));
        }
        let (scheme, rest) = url.split_once("://").ok_or_else(unusable)?;
        let (topology, template, seeds) = match scheme.split_once('+') {
            Some((scheme, mode @ ("sentinel" | "cluster"))) => {
                let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
                let (login, rest) = rest.split_at(rest.rfind('@').map_or(0, |at| at + 1));
                let (hosts, name) = rest.split_once('/').unwrap_or((rest, ""));
                let (topology, seed_login) =
                    match (mode, name, query.strip_prefix("sentinel_password=")) {
                        ("cluster", "", None) => (Topology::Cluster, login.to_owned()),
                        ("cluster", ..) | (_, "", _) => return Err(unusable()),
                        (.., password) => {
                            let login = password
                                .map(|password| format!(":{password}@"))
                                .unwrap_or_default();
                            (Topology::Sentinel { name: name.into() }, login)
                        }
                    };
                let seeds =
                    hosts.split(',').map(|host| parse(&format!("{scheme}://{seed_login}{host}")));
                (
                    topology,
                    parse(&format!("{scheme}://{login}primary"))?,
                    seeds.collect::<Result<_>>()?,
                )
            }
            _ => (Topology::Single, parse(url)?, vec![parse(url)?]),
        };
        let seeds =
            seeds.into_iter().map(|seed| node(seed, tls_ca.as_ref())).collect::<Result<_>>()?;
        Ok(Self {
            topology,
            seeds,
            favourite_seed: AtomicUsize::new(0),
            template,
            tls_ca,
            discovered: Mutex::default(),
        })
    }

    pub async fn probe(&self) -> Result<Layout> {
        let mut tries_left = self.seeds.len();
        loop {
            let seed = self.favourite_seed.load(Ordering::Relaxed);
            let layout = self.probe_through(&self.seeds[seed]).await;
            tries_left -= 1;
            if layout.is_ok() || tries_left == 0 {
                return layout;
            }
            self.favourite_seed.store((seed + 1) % self.seeds.len(), Ordering::Relaxed);
        }
    }

    async fn probe_through(&self, seed: &Arc<Node>) -> Result<Layout> {
        let primaries = match &self.topology {
            Topology::Single => vec![(seed.clone(), "cartd:".to_owned())],
            Topology::Sentinel { name } => {
                let reply = seed
                    .ask(redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name))
                    .await?;
                let unknown =
                    || Error::Misconfigured(format!("Sentinel knows no primary named {name}"));
                vec![(self.node_at(address(&reply).ok_or_else(unknown)?)?, "cartd:".to_owned())]
            }
            Topology::Cluster => self.cluster_primaries(seed).await?,
        };
        let shards = try_join_all(primaries.into_iter().map(|(node, prefix)| async move {
            let replid = try_protocol(&node, &prefix).await?;
            Result::Ok(Shard { node, prefix, replid })
        }))
        .await?;
        self.discovered.lock().retain(|_, node| Arc::strong_count(node) > 1);
        // Each numbered database of a server has its own keys, so it is another cache.
        let database = self.template.redis_settings().db().to_string();
        // So is each format. Instances of two formats then keep the cache off for as long as both
        // run, and neither can serve a kind of record that the other does not invalidate.
        let format = FORMAT.to_le_bytes();
        let identity: Vec<_> = shards
            .iter()
            .flat_map(|shard| [shard.prefix.as_bytes(), shard.replid.as_bytes()])
            .chain([database.as_bytes(), &format])
            .collect();
        Ok(Layout { id: digest(&identity), shards })
    }

    async fn cluster_primaries(&self, seed: &Node) -> Result<Vec<(Arc<Node>, String)>> {
        let reply = seed.ask(redis::cmd("CLUSTER").arg("SLOTS")).await?;
        // Resharding takes a shard's lowest slots first, so its highest is the one that stays.
        let mut highest_slots = BTreeMap::new();
        for range in reply.as_sequence().unwrap_or_default() {
            if let Some([_, Value::Int(last), primary, ..]) = range.as_sequence()
                && let Some((host, port)) = address(primary)
            {
                // No host means the one that was asked, as in a cluster of one node.
                let host = if host.is_empty() { seed.host().to_owned() } else { host };
                let highest: &mut u16 = highest_slots.entry((host, port)).or_default();
                *highest = (*last as u16).max(*highest);
            }
        }
        let by_slot: BTreeMap<_, _> =
            highest_slots.into_iter().map(|(primary, slot)| (slot, primary)).collect();
        if by_slot.is_empty() {
            return Err(Error::Failed("the cluster has no slots assigned".into()));
        }
        by_slot
            .into_iter()
            .map(|(slot, primary)| {
                Ok((self.node_at(primary)?, format!("cartd:{{{}}}:", tag_for(slot))))
            })
            .collect()
    }

    fn node_at(&self, (host, port): (String, u16)) -> Result<Arc<Node>> {
        let mut discovered = self.discovered.lock();
        if let Some(node) = discovered.get(&(host.clone(), port)) {
            return Ok(node.clone());
        }
        let address = match self.template.addr().clone() {
            ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                ConnectionAddr::TcpTls { host: host.clone(), port, insecure, tls_params }
            }
            _ => ConnectionAddr::Tcp(host.clone(), port),
        };
        let node = node(self.template.clone().set_addr(address), self.tls_ca.as_ref())?;
        discovered.insert((host, port), node.clone());
        Ok(node)
    }
}

/// Sends each command that the protocol needs, and returns the server's replication id.
/// The keys never exist, so a shard refuses them while their slot is moving or has moved.
async fn try_protocol(node: &Node, prefix: &str) -> Result<String> {
    // Without a hash tag these are in two slots, which shows up a cluster that is taken for one server.
    let keys = [format!("{prefix}probe"), format!("{prefix}second-probe")];
    let mut commands = redis::pipe();
    commands.cmd("MGET").arg(&keys).cmd("SET").arg(&keys[0]).arg(("", "XX")).cmd("DEL").arg(&keys);
    commands.cmd("WATCH").arg(&keys).cmd("MULTI").cmd("EXEC");
    let (replies, replid) = node.identify_after(commands).await?;
    // A Redis that is full still serves: writers delete where they cannot claim.
    for reply in replies.into_iter().filter(|reply| !is_error(reply, "OOM")) {
        reply.extract_error()?;
    }
    Ok(replid)
}

/// Reads a reply that starts with a host and a port.
fn address(reply: &Value) -> Option<(String, u16)> {
    let [host, port, ..] = reply.as_sequence()? else { return None };
    let host: Option<String> = redis::from_redis_value_ref(host).ok()?;
    Some((host.unwrap_or_default(), redis::from_redis_value_ref(port).ok()?))
}
