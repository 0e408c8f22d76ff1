//! Designs that let one buyer in at a time, as far as one process can see.

use std::sync::OnceLock;

use anyhow::Context;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::{Design, Rival, Sale};

#[derive(Default)]
pub struct Turns {
    mutex: Mutex<()>,
    queue: OnceLock<mpsc::Sender<(String, oneshot::Sender<Sale>)>>,
}

impl Rival {
    pub(super) async fn sell_under_mutex(&self, sku: &str) -> Sale {
        let _turn = self.in_process.mutex.lock().await;
        self.sell_unlocked(sku).await
    }

    pub(super) fn start_queue(&'static self) {
        if self.design == Design::Queue {
            let (queue, mut buyers) = mpsc::channel(4096);
            self.in_process.queue.get_or_init(|| queue);
            tokio::spawn(async move {
                while let Some((sku, reply)) = buyers.recv().await {
                    let _ = reply.send(self.sell_unlocked(&sku).await);
                }
            });
        }
    }

    pub(super) async fn sell_through_queue(&self, sku: &str) -> Sale {
        let (reply, sale) = oneshot::channel();
        self.in_process.queue.get().context("no consumer")?.send((sku.into(), reply)).await?;
        sale.await?
    }
}
