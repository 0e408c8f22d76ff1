//! Starts the engine for a command that an operator runs beside the serving instances.

use std::sync::Arc;

use crate::engine::{Engine, StartError};
use crate::store::{self, binlog::FOLLOWER, epoch::State};
use crate::{cache, jobs};

/// An instance that reaches another Redis,
/// or none, turns the cache off for everyone, which a slip in a command's settings must not do.
pub async fn start_for_command(engine: &Arc<Engine>) -> Result<(), StartError> {
    if let Some(cause) = why_not_on_the_epochs_redis(engine).await
        && is_any_instance_serving(engine).await?
    {
        let reason = format!(
            "CARTD_REDIS_URL does not reach the Redis that the running instances use: {cause}"
        );
        return Err(cache::Error::Misconfigured(reason).into());
    }
    engine.start().await
}

/// `None` also if the cache is off, or if there is no epoch yet.
async fn why_not_on_the_epochs_redis(engine: &Engine) -> Option<String> {
    let epoch = engine.epoch().await.ok().filter(|epoch| epoch.state == State::On)?;
    match engine.probe().await {
        Ok(layout) => (layout.id != epoch.redis_id)
            .then(|| "it leads to another one, or they run another release".into()),
        Err(error) => Some(error.to_string()),
    }
}

/// One of them has the follower's role, even with no binlog, except while that changes hands.
async fn is_any_instance_serving(engine: &Engine) -> store::Result<bool> {
    let mut session = engine.store.session().await?;
    for _ in 0..5 {
        if session.is_led(FOLLOWER).await? {
            return Ok(true);
        }
        tokio::time::sleep(jobs::TRY_TO_FOLLOW_EVERY).await;
    }
    Ok(false)
}
