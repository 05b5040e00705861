//! A deployment of the Toolbooth contract.

mod channel;
mod cost;
mod follow;
mod lifecycle;
mod payment;
mod payouts;
mod publish;
mod release;
mod view;

use parity_scale_codec::{Decode, DecodeAll, Encode};
use toolbooth_protocol::{
    Account, Address, Amount, CONTRACT_VERSION, Config, SequencedEvent, ToolError, limits,
};

pub use self::{
    channel::{Claimed, Opened},
    cost::Action,
    follow::{Batch, Cursor, LoggedEvent},
    payment::Paid,
    view::View,
};
use crate::{
    BlockRef, Chain, Error, Pending, Receipt, Signer,
    chain::{ContractCall, Emitted, NO_JOURNAL, Outcome, Reserve},
    error::Result,
};

const BLOB: &[u8] = include_bytes!("../../registry/artifacts/registry.polkavm");

/// The first version with payment channels.
const CHANNELS_SINCE: u32 = 2;

/// Transactions that bulk work sends before it waits for any of them. Hub cannot include more in
/// the time that its finality takes, so they all share one wait.
const UNFINALIZED_TRANSACTIONS: usize = 1024;

/// One registry contract on one chain.
#[derive(Clone, Debug)]
pub struct Registry {
    chain: Chain,
    address: Address,
    version: u32,
    config: Config,
    deployed_at: u32,
}

/// The settings of a new registry. None can be changed later, but the treasury can hand on its role.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// Who receives the commission.
    pub treasury: Account,
    /// Seconds without a heartbeat after which a tool is silent.
    pub liveness_ttl: u32,
    /// Seconds that a payer waits to close a channel alone.
    pub close_delay: u32,
}

impl Deployment {
    /// A deployment with periods of 24 hours.
    pub fn new(treasury: Account) -> Self {
        let period = limits::DEFAULT_PERIOD_SECS;
        Self { treasury, liveness_ttl: period, close_delay: period }
    }
}

impl Registry {
    /// Opens the registry at `address`, after checking its version and that it was deployed for
    /// this chain.
    pub async fn open(chain: &Chain, address: Address) -> Result<Self> {
        // Every version answers the two reads below.
        let view = View::new(chain.clone(), address, 1, chain.finalized().await?);
        let version = view.version().await.map_err(|error| match error {
            Error::TransactionFailed(_) => Error::NotARegistry(address),
            other => other,
        })?;
        if version > CONTRACT_VERSION {
            return Err(Error::UnsupportedVersion(version));
        }
        let info = view.info().await?;
        if info.config.genesis != chain.genesis() {
            return Err(Error::WrongChain {
                expected: info.config.genesis,
                found: chain.genesis(),
            });
        }
        Ok(Self {
            chain: chain.clone(),
            address,
            version,
            config: info.config,
            deployed_at: info.deployed_at,
        })
    }

    /// Deploys the contract that this release holds.
    pub async fn deploy(chain: &Chain, signer: &Signer, deployment: Deployment) -> Result<Self> {
        let Deployment { treasury, liveness_ttl, close_delay } = deployment;
        let treasury = chain.map_payout_address(signer, treasury).await?;
        let config = Config { genesis: chain.genesis(), liveness_ttl, close_delay };
        let input = message("new", (treasury, config));
        Self::open(chain, chain.instantiate(signer, BLOB, &input, refusal).await?).await
    }

    /// The contract's address.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The chain that it is on.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The version of its interface.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Whether it has payment channels. Without them, their calls fail with [`Error::NoChannels`].
    pub fn has_channels(&self) -> bool {
        self.version >= CHANNELS_SINCE
    }

    /// What its deployment fixed.
    pub fn config(&self) -> Config {
        self.config
    }

    /// Its state after `block`.
    pub fn at(&self, block: BlockRef) -> View {
        View::new(self.chain.clone(), self.address, self.version, block)
    }

    /// Its state after the latest finalized block.
    pub async fn finalized(&self) -> Result<View> {
        Ok(self.at(self.chain.finalized().await?))
    }

    /// Its state after the best block. That block is not final and may be replaced, so this serves
    /// for early warnings, and is never proof of anything.
    pub async fn best(&self) -> Result<View> {
        Ok(self.at(self.chain.node().best().await?))
    }

    /// Waits for the outcome of any transaction that was signed earlier, and sends those same bytes
    /// again if the node has lost them. It is safe to call any number of times.
    pub async fn confirm(&self, pending: &Pending) -> Result<Receipt> {
        Ok(self.chain.confirm(pending, "an earlier transaction").await?.receipt)
    }

    /// The call of the message `label`, with no value.
    fn call(&self, label: &str, arguments: impl Encode) -> ContractCall {
        ContractCall {
            purpose: purpose(label),
            contract: self.address,
            value: Amount::ZERO,
            input: message(label, arguments),
            explain: refusal,
            reserve: Reserve::default(),
        }
    }

    async fn send(&self, signer: &Signer, call: ContractCall) -> Result<Receipt> {
        Ok(self.send_logged(signer, call).await?.receipt)
    }

    async fn send_logged(&self, signer: &Signer, call: ContractCall) -> Result<Outcome> {
        self.chain.call(signer, &call, NO_JOURNAL).await
    }

    /// This contract's events among `emitted`, each with the index of its transaction.
    fn decode_log(
        &self,
        block: u32,
        emitted: &[Emitted],
    ) -> Result<Vec<(Option<u32>, SequencedEvent)>> {
        let decode = |event: &Emitted| match SequencedEvent::decode_all(&mut &event.data[..]) {
            Ok(entry) => Ok((event.transaction, entry)),
            Err(error) => Err(Error::UndecodableEvent { block, reason: error.to_string() }),
        };
        emitted.iter().filter(|event| event.contract == self.address).map(decode).collect()
    }

    /// The events that one of this client's transactions made the contract emit.
    fn log_of(&self, outcome: &Outcome) -> Result<impl Iterator<Item = SequencedEvent> + use<>> {
        let log = self.decode_log(outcome.receipt.block, &outcome.emitted)?;
        Ok(log.into_iter().map(|(_, entry)| entry))
    }
}

/// The input that calls the message or constructor `label`: ink!'s selector, then the arguments.
pub fn message(label: &str, arguments: impl Encode) -> Vec<u8> {
    let mut input = sp_crypto_hashing::blake2_256(label.as_bytes())[..4].to_vec();
    arguments.encode_to(&mut input);
    input
}

/// What people call the transaction that sends the message `label`.
fn purpose(label: &str) -> &'static str {
    match label {
        "upload" => "the upload of functions",
        "register" => "the registration",
        "update" => "the update",
        "pause" | "resume" | "deprecate" => "the change of status",
        "set_operator" => "the change of operator",
        "offer_ownership" | "offer_treasury" => "the offer",
        "accept_ownership" | "accept_treasury" => "the handover",
        "heartbeat" => "the heartbeat",
        "sweep" => "the sweep",
        "pay" => "the payment",
        "withdraw" => "the withdrawal",
        "open_channel" => "the channel's deposit",
        "top_up" => "the top-up",
        "claim" => "the claim",
        "request_close" => "the request to close",
        "close_channel" => "the channel's close",
        "reclaim" => "the channel's deletion",
        _ => "the transaction",
    }
}

/// Reads what a reverted message returned: its own result, inside that of ink!'s dispatcher.
fn refusal(mut output: &[u8]) -> Error {
    type Returned = std::result::Result<std::result::Result<(), ToolError>, u8>;
    match Returned::decode(&mut output) {
        Ok(Ok(Err(error))) => Error::Refused(error),
        _ => Error::TransactionFailed("the contract could not read the message".into()),
    }
}
