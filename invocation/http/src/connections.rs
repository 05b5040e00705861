//! Accepting connections, within limits on their number, their buffers and their idle time.

use std::time::Duration;

use axum::{Router, extract::ConnectInfo, http::Request, serve::Listener};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::stream::WriteTimeout;

/// Bytes in a request's line and headers, and so in a connection's read buffer.
const HEAD_BYTES: usize = 64 * 1024;
/// How long a connection may go without a whole request head when it is owed no answer, or without
/// taking any of an answer. A proxy usually drops an idle connection after 60 seconds, and must be
/// the one to drop it, or it may send a request into one that is closing.
const IDLE: Duration = Duration::from_secs(75);

/// Serves at most this many `connections` at once, until `stopping` is cancelled and the requests
/// under way are answered. Each request has its peer's address as a [`ConnectInfo`].
pub async fn serve(
    listener: TcpListener,
    router: Router,
    connections: usize,
    stopping: CancellationToken,
) {
    // Many systems start a process with 1,024 files, and each request may need one more upstream.
    rlimit::increase_nofile_limit((connections as u64).saturating_mul(4)).ok();
    serve_within(listener, router, connections, IDLE, stopping).await;
}

async fn serve_within(
    mut listener: TcpListener,
    router: Router,
    connections: usize,
    idle: Duration,
    stopping: CancellationToken,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle);
    // One read can overshoot the buffer's limit, so that alone does not limit a head.
    http.max_buf_size(HEAD_BYTES).max_header_size(HEAD_BYTES);
    // Every connection shares this one router. `axum::serve` would rebuild it for each.
    let router = TowerToHyperService::new(router);

    let mut open = JoinSet::new();
    // This `accept` waits out errors, such as a lack of file descriptors.
    while let Some((stream, peer)) =
        stopping.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        while open.try_join_next().is_some() {}
        if open.len() >= connections {
            continue;
        }
        // Small writes, such as one event, must not wait for the last one's acknowledgement.
        stream.set_nodelay(true).unwrap_or_default();
        let (router, stopping) = (router.clone(), stopping.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            router.call(request)
        });
        let stream = TokioIo::new(WriteTimeout::new(stream, idle));
        let connection = http.serve_connection(stream, service);
        open.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                connection.await.ok();
            }
        });
    }
    drop(listener);
    while open.join_next().await.is_some() {}
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, net::SocketAddr};

    use axum::{
        body::{Body, Bytes},
        routing::get,
    };
    use futures::stream;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
        time::timeout,
    };

    use super::*;

    const DEADLINE: Duration = Duration::from_secs(60);
    const REQUEST: &str = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";

    async fn start(connections: usize, idle: Duration) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let slow = async move || tokio::time::sleep(3 * idle).await;
        let chunks = || stream::repeat(Ok::<_, Infallible>(Bytes::from_static(&[0; 4096])));
        let router = Router::new()
            .route("/", get(async || ()))
            .route("/slow", get(slow))
            .route("/endless", get(async move || Body::from_stream(chunks())));
        tokio::spawn(serve_within(listener, router, connections, idle, CancellationToken::new()));
        address
    }

    /// Sends `text`, and reads what comes next: nothing, if the server closes the connection.
    async fn exchange(stream: &mut TcpStream, text: &str) -> String {
        stream.write_all(text.as_bytes()).await.ok();
        let mut reply = [0; 1024];
        let length = timeout(DEADLINE, stream.read(&mut reply)).await.unwrap().unwrap_or(0);
        String::from_utf8_lossy(&reply[..length]).into()
    }

    async fn open(address: SocketAddr, text: &str) -> (TcpStream, String) {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let reply = exchange(&mut stream, text).await;
        (stream, reply)
    }

    #[tokio::test]
    async fn a_connection_past_the_limit_is_closed_until_another_ends() {
        let address = start(2, DEADLINE).await;
        let (mut first, _) = open(address, REQUEST).await;
        let (second, _) = open(address, REQUEST).await;
        assert_eq!(open(address, REQUEST).await.1, "");
        assert!(exchange(&mut first, REQUEST).await.starts_with("HTTP/1.1 200"));

        drop(second);
        let served = async { while open(address, REQUEST).await.1.is_empty() {} };
        timeout(DEADLINE, served).await.unwrap();
    }

    #[tokio::test]
    async fn an_idle_connection_is_closed_and_one_that_waits_for_an_answer_is_not() {
        let address = start(8, Duration::from_millis(500)).await;
        let (mut answered, reply) = open(address, &REQUEST.replace("/ ", "/slow ")).await;
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
        assert_eq!(exchange(&mut answered, "").await, "");
        for unfinished in ["", "GET / HTTP/1.1\r\nHost:"] {
            assert_eq!(open(address, unfinished).await.1, "");
        }
    }

    #[tokio::test]
    async fn a_connection_that_takes_none_of_its_answer_is_closed() {
        let address = start(1, Duration::from_millis(500)).await;
        let (_stalled, reply) = open(address, &REQUEST.replace("/ ", "/endless ")).await;
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");

        let served = async {
            while open(address, REQUEST).await.1.is_empty() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(DEADLINE, served).await.unwrap();
    }

    #[tokio::test]
    async fn a_request_s_head_has_an_exact_size_limit() {
        let address = start(8, DEADLINE).await;
        let (start, end) = ("GET / HTTP/1.1\r\nPadding: ", "\r\n\r\n");
        for (bytes, status) in [(HEAD_BYTES, 200), (HEAD_BYTES + 1, 431), (100_000, 431)] {
            let padding = "a".repeat(bytes - start.len() - end.len());
            let (_, reply) = open(address, &format!("{start}{padding}{end}")).await;
            assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{bytes}: {reply}");
        }
    }
}
