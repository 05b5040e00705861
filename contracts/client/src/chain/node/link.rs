//! One WebSocket connection to a node.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, future::RemoteHandle};
use serde_json::json;
use subxt::{
    ext::jsonrpsee::{client_transport::ws::WsTransportClientBuilder, core::client::Client},
    rpcs::{self, RpcClient, client::RpcParams},
};
use tokio::{
    io::{AsyncRead, ReadBuf},
    net::{TcpStream, tcp::OwnedReadHalf},
    sync::watch,
};
use toolbooth_protocol::Hash;
use url::Url;

use super::{
    Header, positional,
    retry::{Retrying, within_rate_limit},
    unreachable,
};
use crate::error::Result;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Far above the events of a full block, which hex doubles.
const MESSAGE_BYTES: u32 = 256 << 20;

pub(super) struct Link {
    pub(super) rpc: RpcClient,
    /// The last finalized height announced. Its sender drops when the connection is lost.
    pub(super) heads: watch::Receiver<u32>,
    /// Cancels the subscription when dropped.
    _listener: RemoteHandle<()>,
}

impl Link {
    /// Connects, and learns which chain answers.
    pub(super) async fn open(url: &Url) -> Result<(Self, Hash)> {
        let handshake = || async {
            let rpc = match connect_directly(url).await {
                Some(rpc) => rpc,
                // This one also speaks TLS, follows redirects, and says what went wrong.
                None => {
                    let connected = transport().build(url.clone()).await;
                    let (sender, receiver) =
                        connected.map_err(|error| rpcs::Error::Client(error.into()))?;
                    RpcClient::new(Client::builder().build_with_tokio(sender, receiver))
                }
            };
            let (subscribe, unsubscribe) =
                ("chain_subscribeFinalizedHeads", "chain_unsubscribeFinalizedHeads");
            let (genesis, headers) = tokio::try_join!(
                rpc.request("chain_getBlockHash", positional(json!([0]))),
                rpc.subscribe::<Header>(subscribe, RpcParams::new(), unsubscribe),
            )?;
            Ok::<_, rpcs::Error>((rpc, genesis, headers))
        };
        let opened = within_rate_limit(CONNECT_TIMEOUT, handshake).await;
        let (rpc, genesis, mut headers) = opened.map_err(|error| unreachable(url, error))?;
        let rpc = RpcClient::new(Retrying(rpc));

        let (sender, heads) = watch::channel(0);
        let listen = async move {
            while let Some(Ok(header)) = headers.next().await {
                sender.send_replace(header.number.to());
            }
        };
        let (task, _listener) = listen.remote_handle();
        tokio::spawn(task);
        Ok((Self { rpc, heads, _listener }, genesis))
    }
}

fn transport() -> WsTransportClientBuilder {
    WsTransportClientBuilder::default().max_response_size(MESSAGE_BYTES)
}

/// A plain connection that acknowledges at once. A node has no TLS of its own, so a `wss://` URL
/// leads to a proxy, which does not need that.
async fn connect_directly(url: &Url) -> Option<RpcClient> {
    let host = url.host_str().filter(|_| url.scheme() == "ws")?;
    let port = url.port_or_known_default()?;
    let stream = TcpStream::connect(format!("{host}:{port}")).await.ok()?;
    stream.set_nodelay(true).ok()?;
    let (reader, writer) = stream.into_split();
    let stream = tokio::io::join(Acknowledging(reader), writer);
    let (sender, receiver) = transport().build_with_stream(url.clone(), stream).await.ok()?;
    Some(RpcClient::new(Client::builder().build_with_tokio(sender, receiver)))
}

/// The Polkadot SDK's RPC server leaves Nagle's algorithm on, so it holds each small message until
/// the one before is acknowledged. Linux delays that by 40 ms, unless told after every read.
struct Acknowledging(OwnedReadHalf);

impl AsyncRead for Acknowledging {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.0).poll_read(context, buffer));
        #[cfg(target_os = "linux")]
        self.0.as_ref().set_quickack(true).ok();
        Poll::Ready(read)
    }
}
