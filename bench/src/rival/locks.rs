//! Distributed locks around the unlocked sale.

use std::time::Duration;

use anyhow::Result;

use super::{Design, Sale};

/// How long a dead holder's lock lasts.
const LEASE: Duration = Duration::from_secs(2);

pub struct Lock {
    service: Service,
    /// One buyer of each instance at a time asks for the lock, which spares it a stampede.
    local: tokio::sync::Mutex<()>,
}

enum Service {
    Redis(rslock::LockManager),
    #[cfg(feature = "coordinators")]
    Etcd(Box<etcd_client::Client>, i64),
    #[cfg(feature = "coordinators")]
    Zookeeper(zookeeper_client::Client),
}

impl Lock {
    pub async fn connect(design: Design, redis: &redis::Client) -> Result<Self> {
        let service = match design {
            #[cfg(feature = "coordinators")]
            Design::EtcdLock => {
                let mut client =
                    etcd_client::Client::connect([std::env::var("RIVAL_ETCD")?], None).await?;
                let lease = client.lease_grant(LEASE.as_secs() as i64, None).await?.id();
                let (mut keeper, mut replies) = client.lease_keep_alive(lease).await?;
                tokio::spawn(async move {
                    while keeper.keep_alive().await.is_ok() && replies.message().await.is_ok() {
                        tokio::time::sleep(LEASE / 4).await;
                    }
                });
                Service::Etcd(Box::new(client), lease)
            }
            #[cfg(feature = "coordinators")]
            Design::ZookeeperLock => {
                let connector = zookeeper_client::Client::connector().with_session_timeout(LEASE);
                Service::Zookeeper(connector.connect(&std::env::var("RIVAL_ZOOKEEPER")?).await?)
            }
            _ => {
                anyhow::ensure!(
                    !design.needs_coordinator(),
                    "this design needs scripts/bench --coordinators"
                );
                let mut manager = rslock::LockManager::from_clients(vec![redis.clone()]);
                manager.set_retry(10_000, Duration::from_millis(2));
                Service::Redis(manager)
            }
        };
        Ok(Self { service, local: Default::default() })
    }

    pub async fn around(&self, sku: &str, sale: impl Future<Output = Sale>) -> Sale {
        let _turn = self.local.lock().await;
        match &self.service {
            Service::Redis(manager) => {
                let lock = manager.lock(format!("rival:lock:{sku}").as_bytes(), LEASE).await?;
                let sale = sale.await;
                manager.unlock(&lock).await;
                sale
            }
            #[cfg(feature = "coordinators")]
            Service::Etcd(client, lease) => {
                let mut client = client.lock_client();
                let lock = client
                    .lock(sku, Some(etcd_client::LockOptions::new().with_lease(*lease)))
                    .await?;
                let sale = sale.await;
                client.unlock(lock.key()).await?;
                sale
            }
            #[cfg(feature = "coordinators")]
            Service::Zookeeper(client) => {
                use zookeeper_client::{Acls, CreateMode, LockOptions, LockPrefix};
                let directory = format!("/{sku}");
                let options = LockOptions::new(Acls::anyone_all())
                    .with_ancestor_options(CreateMode::Persistent.with_acls(Acls::anyone_all()))?;
                let _lock = client
                    .lock(LockPrefix::new_curator(&directory, "lock-")?, b"", options)
                    .await?;
                sale.await
            }
        }
    }
}
