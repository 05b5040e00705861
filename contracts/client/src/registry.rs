//! A deployment of the Toolbooth contract.

mod block_log;
mod channel;
mod chequebook;
mod closes;
mod cost;
mod deploy;
mod follow;
mod history;
mod lifecycle;
mod payment;
mod payouts;
mod publish;
mod rating;
mod release;
mod shortfall;
mod view;

use parity_scale_codec::{Decode, DecodeAll, Encode};
use toolbooth_protocol::{
    Account, Address, Amount, CONTRACT_VERSION, ChannelStatus, Config, SequencedEvent, Settings,
    ToolError,
};

pub use self::{
    channel::{Claimed, Opened},
    chequebook::{ChequesClaimed, OpenedChequebook},
    closes::{Closes, Finished},
    cost::Action,
    deploy::Deployment,
    follow::{Batch, Cursor, LoggedEvent},
    history::Ending,
    payment::Paid,
    shortfall::ShortfallsPaid,
    view::View,
};
use crate::{
    BlockRef, Chain, Erc20, Error, Pending, Receipt, Signer,
    chain::{ContractCall, Emitted, NO_JOURNAL, Outcome, Reserve},
    error::Result,
};

/// The first version with payment channels.
const CHANNELS_SINCE: u32 = 2;
/// The first version with chequebooks, assets and a block floor of its own.
const CHEQUEBOOKS_SINCE: u32 = 3;
/// The first version with shortfalls, ratings, and closes that anyone may finish.
const SHORTFALLS_SINCE: u32 = 4;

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
    settings: Settings,
    asset: Option<Erc20>,
    deployed_at: u32,
    /// Where its log ended when it was opened.
    opened: Cursor,
    most_asset_costs: Option<Amount>,
}

impl Registry {
    /// Opens the registry at `address`, after checking its version and that it was deployed for
    /// this chain. Any such contract can be read, but see [`check_code`](Self::check_code).
    pub async fn open(chain: &Chain, address: Address) -> Result<Self> {
        // All three are asked at once, though an early version has no settings to answer with.
        let view = View::new(chain.clone(), address, CONTRACT_VERSION, chain.finalized().await?);
        let (version, info, settings) = tokio::join!(view.version(), view.info(), view.settings());
        let version = version.map_err(|error| match error {
            Error::TransactionFailed(_) => Error::NotARegistry(address),
            other => other,
        })?;
        if version > CONTRACT_VERSION {
            return Err(Error::UnsupportedVersion(version));
        }
        let info = info?;
        let settings = if version < CHEQUEBOOKS_SINCE { Settings::default() } else { settings? };
        if info.config.genesis != chain.genesis() {
            return Err(Error::WrongChain {
                expected: info.config.genesis,
                found: chain.genesis(),
            });
        }
        let asset = match settings.asset {
            // The unit is the one that the contract has kept, whatever the token says by now.
            Some(it) => Some(Erc20 {
                decimals: 18 - it.unit.0.clamp(1, Amount::TOKEN.0).ilog10() as u8,
                ..chain.erc20(it.address).await?
            }),
            None => None,
        };
        Ok(Self {
            chain: chain.paying_fees_in(asset.as_ref()),
            address,
            version,
            config: info.config,
            settings,
            asset,
            deployed_at: info.deployed_at,
            opened: Cursor { block: view.block().number, sequence: info.log.sequence },
            most_asset_costs: None,
        })
    }

    /// The same registry, where a message is not signed if its fee and swap are by then quoted at
    /// more than `most` of the asset. It fails with [`Error::BadRate`], unless tokens can pay.
    pub fn with_asset_costs_up_to(&self, most: Amount) -> Self {
        Self { most_asset_costs: Some(most), ..self.clone() }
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

    /// Whether it has chequebooks. Without them, their calls fail with [`Error::NoChequebooks`].
    pub fn has_chequebooks(&self) -> bool {
        self.version >= CHEQUEBOOKS_SINCE
    }

    /// Whether a bounce records a shortfall, and holds the bond until that is paid. In version 3 it
    /// forfeits the bond, and ends all claims.
    pub fn has_shortfalls(&self) -> bool {
        self.version >= SHORTFALLS_SINCE
    }

    /// Whether its tools can be [rated](Self::rate).
    pub fn has_ratings(&self) -> bool {
        self.version >= SHORTFALLS_SINCE
    }

    /// What else its deployment fixed: the block floor of the close delay, and the asset.
    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// The ERC-20 that all its prices and payments are in, unless they are in the chain's token.
    /// A signer with too few tokens pays fees and deposits in it too.
    pub fn asset(&self) -> Option<&Erc20> {
        self.asset.as_ref()
    }

    /// The amount of which every price, deposit and claim is a whole number.
    pub fn unit(&self) -> Amount {
        self.settings.unit()
    }

    /// The word that follows its amounts in a sentence: its asset's symbol, or `tokens`.
    pub fn currency(&self) -> &str {
        self.asset().map_or("tokens", |asset| &asset.symbol)
    }

    /// One of its amounts for people, such as `0.25 USDC`.
    pub fn money(&self, amount: Amount) -> String {
        format!("{} {}", amount.tokens(), self.currency())
    }

    /// How much of its currency an account can spend, at the latest finalized block.
    pub async fn spendable(&self, account: Account) -> Result<Amount> {
        match self.asset() {
            Some(asset) => Ok(self.chain.asset_balance(asset, account).await?.spendable),
            None => Ok(self.chain.balance(account).await?.spendable),
        }
    }

    /// While a channel or a chequebook is closing, the first second and the first block at which its
    /// payer may take the rest.
    pub fn reclaim_at(&self, status: ChannelStatus) -> Option<(u64, u32)> {
        status.reclaimable_at(self.config.close_delay, self.settings.close_delay_blocks)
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

    fn check_version_4(&self, feature: &'static str) -> Result<()> {
        let Self { address: contract, version, .. } = *self;
        match version >= SHORTFALLS_SINCE {
            true => Ok(()),
            false => Err(Error::NeedsVersion4 { contract, version, feature }),
        }
    }

    /// The call of the message `label`, with no value.
    fn call(&self, label: &str, arguments: impl Encode) -> ContractCall {
        ContractCall {
            purpose: purpose(label),
            contract: self.address,
            known_code: Some(&release::RELEASED),
            value: Amount::ZERO,
            input: message(label, arguments),
            explain: refusal,
            reserve: Reserve::default(),
            pull: None,
            is_deposit: false,
            most_costs: self.most_asset_costs,
        }
    }

    /// The call of the message `label`, which takes `amount` of the registry's currency.
    fn paying_call(&self, label: &str, arguments: impl Encode, amount: Amount) -> ContractCall {
        let call = self.call(label, arguments);
        match self.asset.clone() {
            // The dry run ends before a new record's deposit is taken, or an excess is credited.
            Some(asset) => ContractCall {
                pull: Some((asset, amount)),
                reserve: payouts::CREDIT.and(Reserve { items: 1, ..Reserve::default() }),
                ..call
            },
            None => ContractCall { value: amount, ..call },
        }
    }

    /// The same for a message that opens a channel or a chequebook, or tops one up.
    fn depositing_call(&self, label: &str, arguments: impl Encode, amount: Amount) -> ContractCall {
        ContractCall { is_deposit: true, ..self.paying_call(label, arguments, amount) }
    }

    /// What a dry run of `call` returns, for a message whose result is a `T`.
    async fn would_return<T: Decode + Default>(
        &self,
        signer: &Signer,
        call: &ContractCall,
    ) -> Result<T> {
        type Returned<T> = std::result::Result<std::result::Result<T, ToolError>, u8>;
        let run = self.chain.prepare_call(signer, call).await?;
        if run.lacks_tokens() {
            // It stores something, so not all of it is skipped. The transaction will swap for that.
            return Ok(T::default());
        }
        match Returned::decode_all(&mut &run.output[..]) {
            Ok(Ok(Ok(value))) => Ok(value),
            _ => Err(Error::NotARegistry(self.address)),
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
        "open_channel" | "open_channel_with_amount" => "the channel's deposit",
        "open_chequebook" => "the chequebook's deposit",
        "top_up" | "top_up_with_amount" | "top_up_chequebook" => "the top-up",
        "reclaim_chequebook" => "the chequebook's refund",
        "claim" | "claim_cheques" => "the claim",
        "request_close" | "request_chequebook_close" => "the request to close",
        "close_channel" => "the channel's close",
        "reclaim" => "the channel's deletion",
        "pay_shortfalls" => "the payment of shortfalls",
        "finish_closes" => "the refund of closed deposits",
        "rate" => "the rating",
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
