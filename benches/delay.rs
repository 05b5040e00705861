//! A relay that makes a node seem far away.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep_until},
};

/// What it adds to each round trip. It does not limit bandwidth.
pub(crate) const ROUND_TRIP: Duration = Duration::from_millis(50);

pub(crate) struct Relay {
    pub(crate) url: String,
    _task: JoinSet<Result<()>>,
}

impl Relay {
    pub(crate) async fn to(node: &str) -> Result<Self> {
        let node = node.strip_prefix("ws://").context("a local node has no TLS")?.to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, mut task) = (format!("ws://{}", listener.local_addr()?), JoinSet::new());
        task.spawn(async move {
            loop {
                let (near, far) = (listener.accept().await?.0, TcpStream::connect(&node).await?);
                near.set_nodelay(true).and(far.set_nodelay(true))?;
                let (near, far) = (near.into_split(), far.into_split());
                tokio::spawn(carry(near.0, far.1));
                tokio::spawn(carry(far.0, near.1));
            }
        });
        Ok(Self { url, _task: task })
    }
}

async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    let (sender, mut under_way) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            sender.send((Instant::now() + ROUND_TRIP / 2, buffer[..length].to_vec())).ok();
        }
    };
    let write = async move {
        while let Some((due, bytes)) = under_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await.ok();
        }
    };
    tokio::join!(read, write);
}
