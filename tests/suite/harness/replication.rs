//! A MySQL primary and its replica.

use cartd::local::Mysql;
use mysql_async::prelude::Queryable;

use super::{Rig, eventually, is_mariadb, start_mysql};

/// Makes `replica` read-only, and has it follow `primary` from where that is now.
pub async fn replicate(replica: &Mysql, primary: &Mysql) {
    let (status, change) =
        if is_mariadb() { ("MASTER", "MASTER") } else { ("BINARY LOG", "REPLICATION SOURCE") };
    let end: mysql_async::Row = primary
        .connect()
        .await
        .unwrap()
        .query_first(format!("SHOW {status} STATUS"))
        .await
        .unwrap()
        .unwrap();
    let (file, position): (String, u64) = (end.get(0).unwrap(), end.get(1).unwrap());
    let source = format!(
        "_HOST = '127.0.0.1', _PORT = {}, _USER = 'copier', _PASSWORD = 'copier', _LOG_FILE = '{file}', _LOG_POS = {position}",
        primary.port
    );
    let source =
        format!(" {source}").replace(" _", if is_mariadb() { " MASTER_" } else { " SOURCE_" });
    let key = if is_mariadb() { "" } else { ", GET_SOURCE_PUBLIC_KEY = 1" };
    replica
        .connect()
        .await
        .unwrap()
        .query_drop(format!(
            "SET GLOBAL read_only = ON; CHANGE {change} TO {source}{key}; START REPLICA"
        ))
        .await
        .unwrap();
}

/// A primary and its replica, with a user who, unlike the tests' own, is bound by `read_only`.
pub async fn replicated_mysql(replica_options: &[&str]) -> (Rig, Mysql) {
    let rig = Rig::with_mysql_options(&["--relay-log=relay"]).await;
    let replica =
        start_mysql(&rig.path("replica"), &[&["--relay-log=relay"], replica_options].concat())
            .await;
    for server in [&rig.mysql, &replica] {
        let users = "SET sql_log_bin = 0; CREATE USER 'copier'@'127.0.0.1' IDENTIFIED BY 'copier'; \
            GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'copier'@'127.0.0.1'; GRANT ALL ON cartd.* TO 'copier'@'127.0.0.1'";
        server.connect().await.unwrap().query_drop(users).await.unwrap();
    }
    replicate(&replica, &rig.mysql).await;
    (rig, replica)
}

/// Waits until the replica has applied all that the primary has now.
pub async fn until_applied(primary: &Rig, replica: &Mysql) {
    let marker = format!("marker.m{}", rand::random::<u32>());
    let create =
        format!("CREATE DATABASE IF NOT EXISTS marker; CREATE TABLE {marker} (id INT PRIMARY KEY)");
    primary.sql(&create).await;
    let mut replica = replica.connect().await.unwrap();
    eventually("the replica has caught up", async || {
        replica.query_drop(format!("SELECT * FROM {marker}")).await.is_ok()
    })
    .await;
}
