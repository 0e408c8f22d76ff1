//! Starts etcd and ZooKeeper, each as one node that syncs its log.

use std::process::Command;

use anyhow::{Context, Result};
use cartd::local::{Process, free_port};

use crate::stage::Stage;

async fn launch(stage: &Stage, name: &str, command: &mut Command, port: u16) -> Result<Process> {
    let mut process = Process::spawn(command, &stage.path(&format!("{name}.log")))?;
    let listens = || async { tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok() };
    process.wait_until(listens).await.with_context(|| name.to_owned())?;
    Ok(process)
}

pub async fn start(stage: &mut Stage) -> Result<Vec<Process>> {
    let port = free_port()?;
    let (clients, peers) =
        (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{}", free_port()?));
    let mut etcd = Command::new("etcd");
    etcd.arg("--data-dir").arg(stage.path("etcd")).args([
        "--listen-client-urls",
        &clients,
        "--advertise-client-urls",
        &clients,
    ]);
    etcd.args([
        "--listen-peer-urls",
        &peers,
        "--initial-advertise-peer-urls",
        &peers,
        "--initial-cluster",
        &format!("default={peers}"),
    ]);
    let etcd = launch(stage, "etcd", &mut etcd, port).await?;
    stage.settings.push(("RIVAL_ETCD", clients));

    let (port, settings) = (free_port()?, stage.path("zoo.cfg"));
    let data = stage.path("zookeeper").display().to_string();
    std::fs::write(
        &settings,
        format!(
            "dataDir={data}\nclientPortAddress=127.0.0.1\nclientPort={port}\ntickTime=500\nadmin.enableServer=false\n"
        ),
    )?;
    let zookeeper =
        launch(stage, "zookeeper", Command::new("zookeeper-server").arg(settings), port).await?;
    stage.settings.push(("RIVAL_ZOOKEEPER", format!("127.0.0.1:{port}")));
    Ok(vec![etcd, zookeeper])
}
