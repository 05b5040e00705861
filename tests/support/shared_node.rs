//! One node for all the running tests that only send it transactions.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, Weak},
};

use tokio::sync::Mutex;
use toolbooth_client::{Chain, Signer};
use toolbooth_protocol::Account;

use super::{Node, tokens};

/// Weak, so that the node ends with the last test that holds it.
static SHARED: Mutex<Weak<Node>> = Mutex::const_new(Weak::new());

/// The node that a test runs on.
pub(crate) enum TestNode {
    Own(Box<Node>),
    Shared(Arc<Node>),
}

impl TestNode {
    /// Joins the shared node, or starts it, and gives each of `accounts` money there.
    pub(super) async fn shared(accounts: [Account; 4]) -> (Self, Chain) {
        // Held to the end, since all transfers come from one account.
        let mut shared = SHARED.lock().await;
        let node = match shared.upgrade() {
            Some(node) => node,
            None => Arc::new(Node::start_shared().await),
        };
        *shared = Arc::downgrade(&node);

        let chain = Chain::connect(&node.url).await.unwrap();
        let rich = Signer::from_uri("//Alice").unwrap();
        let transfers = accounts.map(|to| chain.transfer(&rich, to, tokens("1000000")));
        futures::future::try_join_all(transfers).await.unwrap();
        (Self::Shared(node), chain)
    }
}

impl Deref for TestNode {
    type Target = Node;

    fn deref(&self) -> &Node {
        match self {
            Self::Own(node) => node,
            Self::Shared(node) => node,
        }
    }
}

impl DerefMut for TestNode {
    fn deref_mut(&mut self) -> &mut Node {
        match self {
            Self::Own(node) => node,
            Self::Shared(_) => panic!("a test that stops its node needs one of its own"),
        }
    }
}
