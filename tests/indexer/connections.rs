//! What open connections cost the process.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Database, Indexer};
use crate::support::World;

fn resident_kib(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// A connection that has had one answer, and is kept open.
async fn idle_connection(indexer: &Indexer) -> TcpStream {
    let mut stream = TcpStream::connect(indexer.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: indexer\r\n\r\n").await.unwrap();
    assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
    stream
}

#[tokio::test]
async fn an_idle_connection_takes_little_memory() {
    const CONNECTIONS: u64 = 400;
    let (world, database) = (World::new().await, Database::sqlite().unwrap());
    let indexer = Indexer::start(&world, &database, &[]).await;
    indexer.listed(&world).await;

    let mut connections = vec![idle_connection(&indexer).await];
    let before = resident_kib(indexer.process.pid());
    for _ in 0..CONNECTIONS {
        connections.push(idle_connection(&indexer).await);
    }
    let each = resident_kib(indexer.process.pid()).saturating_sub(before) / CONNECTIONS;
    println!("an idle connection takes {each} KiB");
    assert!(each <= 64, "an idle connection takes {each} KiB");
}
