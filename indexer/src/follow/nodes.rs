//! The nodes that a writer may follow, and whose turn it is.

use toolbooth_client::{Chain, Registry, node_url};
use toolbooth_protocol::Address;
use url::Url;

use crate::{
    error::{Error, Result},
    store::Head,
    telemetry::{NodeInfo, Telemetry},
};

pub(super) struct Nodes {
    nodes: Vec<Node>,
    current: usize,
    contract: Address,
}

struct Node {
    url: Url,
    /// It failed in a way that trying again cannot cure, and nothing has been indexed since.
    unfit: bool,
}

impl Nodes {
    /// Checks every URL now, so that a mistyped spare does not wait for an outage to show.
    pub(super) fn new(urls: Vec<String>, contract: Address) -> Result<Self> {
        let node = |url: String| node_url(&url).map(|url| Node { url, unfit: false });
        let nodes = urls.into_iter().map(node).collect::<Result<_, _>>()?;
        Ok(Self { nodes, current: 0, contract })
    }

    /// The current node's origin. The rest of its URL may hold an API key.
    pub(super) fn name(&self) -> String {
        self.nodes[self.current].url.origin().ascii_serialization()
    }

    /// Gives each node one try. The error is transient if any node's was.
    pub(super) async fn connect(
        &mut self,
        head: Option<&Head>,
        telemetry: &Telemetry,
    ) -> Result<Registry> {
        let mut failure: Option<Error> = None;
        for _ in 0..self.nodes.iter().filter(|node| !node.unfit).count() {
            match self.open(head, telemetry).await {
                Ok(registry) => return Ok(registry),
                Err(error) => {
                    let error = self.blame(error);
                    failure = failure.filter(Error::is_transient).or(Some(error));
                }
            }
        }
        Err(failure.unwrap_or(Error::NodeStalled))
    }

    /// Connects to the current node, and checks that its chain continues from `head`.
    async fn open(&self, head: Option<&Head>, telemetry: &Telemetry) -> Result<Registry> {
        let chain = Chain::connect(self.nodes[self.current].url.as_str()).await?;
        let (finalized, registry) =
            tokio::join!(chain.finalized(), Registry::open(&chain, self.contract));
        let finalized = finalized?.number;
        if let Some(Head { deployment, progress }) = head {
            deployment.check_chain(chain.genesis())?;
            if finalized < progress.block {
                return Err(Error::NodeBehind { node: finalized, indexed: progress.block });
            }
            if chain.block(progress.block).await?.hash != progress.block_hash {
                return Err(Error::DivergedChain(progress.block));
            }
        }
        let registry = registry?;
        telemetry.saw_finalized(finalized);
        let local_url = (chain.is_dev() && chain.is_loopback()).then(|| self.name());
        telemetry.set_node(NodeInfo { is_dev: chain.is_dev(), local_url });
        Ok(registry)
    }

    /// Holds `error` against the current node, and passes the turn on.
    pub(super) fn blame(&mut self, error: Error) -> Error {
        tracing::warn!(node = self.name(), name = error.name(), "{error}");
        self.nodes[self.current].unfit = !error.is_transient();

        let count = self.nodes.len();
        let mut turns = (1..=count).map(|step| (self.current + step) % count);
        self.current = turns.find(|index| !self.nodes[*index].unfit).unwrap_or(self.current);
        error
    }

    /// After progress, a node that had pruned what was needed may have all that is needed next.
    pub(super) fn forgive(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.unfit = false);
    }

    pub(super) fn none_left(&self) -> bool {
        self.nodes.iter().all(|node| node.unfit)
    }

    pub(super) fn has_another(&self) -> bool {
        self.nodes.iter().filter(|node| !node.unfit).count() > 1
    }
}
