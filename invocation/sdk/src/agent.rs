//! Calling the registry's tools, and paying for them.
//!
//! [`Agent`] only joins the parts. A call reads its tool from the `cache` and passes `permit`. A free
//! one then goes to its `endpoint` or `gateway`. A paid one goes to `purchase`, which follows the
//! `plan` to a `payer`, after a deposit into a `chequebook` or a `channel` if that is cheaper.

mod backoff;
mod cache;
pub(crate) mod call;
mod channel;
mod chequebook;
mod context;
mod endpoint;
mod gateway;
pub(crate) mod options;
pub(crate) mod payer;
mod per_tool;
mod permit;
mod plan;
mod purchase;
pub(crate) mod reports;
pub(crate) mod request_id;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Map, Value};
use toolbooth_client::{Chain, Error as ChainError, Registry, Signer};
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChequebookId, Deposit, Hash, SessionKey, ToolDefinition, ToolError,
    ToolId,
};
use toolbooth_transport::Code;

use self::{
    cache::{ToolCache, await_revision},
    call::{Answer, Approved, Call},
    channel::{closing::Closer, deposits::Deposits, status},
    chequebook::deposits::ChequebookDeposits,
    context::Context,
    endpoint::Endpoints,
    gateway::GatewayClient,
    options::{CallOptions, Method, Options},
    payer::direct::Prepaid,
    permit::{could_call, may_repeat, permit_call, permit_payment},
    purchase::Purchases,
    reports::{Balance, ChannelReport, ChequebookReport, Quote},
};
use crate::{
    error::{Error, Result},
    policy::{budget::Spending, limits::Policy},
    wallet::Wallet,
};

/// How often one call starts again because its tool has changed.
const RESTARTS: usize = 3;
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

/// A payer with a policy. Clones share one wallet, and any number of calls may run at once.
#[derive(Clone)]
pub struct Agent {
    cx: Arc<Context>,
    cache: Arc<ToolCache>,
    endpoints: Arc<Endpoints>,
    gateways: Arc<GatewayClient>,
    purchases: Arc<Purchases>,
    deposits: Arc<Deposits>,
    closer: Arc<Closer>,
    chequebooks: Arc<ChequebookDeposits>,
    tidied_at: Arc<Mutex<Option<Instant>>>,
}

impl Agent {
    /// An agent that pays from `signer`'s account or, if `options` name a chequebook, from that.
    pub fn open(registry: Registry, signer: Signer, mut options: Options) -> Result<Self> {
        if options.chequebook.is_some() {
            options.method = Method::NoNewDeposits;
        }
        let (wallet, payer) = (Wallet::open(&options.data_dir)?, signer.address());
        let cx = Arc::new(Context { registry, signer, payer, options, wallet });
        let deposits = Arc::new(Deposits::new(cx.clone()));
        let chequebooks = Arc::new(ChequebookDeposits::new(cx.clone()));
        Ok(Self {
            cache: Arc::default(),
            endpoints: Arc::default(),
            gateways: Arc::default(),
            purchases: Purchases::new(cx.clone(), deposits.clone(), chequebooks.clone()).into(),
            closer: Closer::new(cx.clone(), deposits.clone()).into(),
            deposits,
            chequebooks,
            tidied_at: Arc::default(),
            cx,
        })
    }

    /// As [`open`](Self::open), on the registry at `contract` behind a node's WebSocket URL.
    pub async fn connect(
        node: &str,
        contract: Address,
        signer: Signer,
        options: Options,
    ) -> Result<Self> {
        Self::open(Registry::open(&Chain::connect(node).await?, contract).await?, signer, options)
    }

    /// The registry that it believes.
    pub fn registry(&self) -> &Registry {
        &self.cx.registry
    }

    /// Its data folder's policy, approvals and receipts.
    pub fn wallet(&self) -> &Wallet {
        &self.cx.wallet
    }

    /// The policy in effect. Its own three caps are those for this registry's currency.
    pub fn policy(&self) -> Result<Policy> {
        self.cx.policy()
    }

    /// Reads a tool's whole record from the chain.
    pub async fn describe(&self, tool: ToolId) -> Result<Arc<ToolDefinition>> {
        Ok(self.cache.read(&self.cx, tool).await?.record.clone())
    }

    /// Calls `function` with `arguments`, an object or null, and pays if the policy allows.
    ///
    /// It commits at most one price. If it is cancelled or killed, the same call made again takes
    /// up the same payment.
    pub async fn call(&self, tool: ToolId, function: &str, arguments: Value) -> Result<Answer> {
        self.call_with(tool, function, arguments, &CallOptions::default()).await
    }

    /// As [`call`](Self::call), with limits, a key or an approver of its own.
    pub async fn call_with(
        &self,
        tool: ToolId,
        function: &str,
        arguments: Value,
        options: &CallOptions,
    ) -> Result<Answer> {
        let arguments = &match arguments {
            Value::Object(arguments) => arguments,
            Value::Null => Map::new(),
            _ => return Err(Error::InvalidArguments),
        };
        let (cx, approved, mut since) = (&*self.cx, &Mutex::default(), Instant::now());
        let (mut cached, mut restarts) = (self.cache.recall(cx, tool).await?, 0..RESTARTS);
        let mut price = cx.price_of(&cached.record, function);
        loop {
            let call = Call { tool: &cached, function, price, arguments, options, approved };
            let error = match self.attempt(call).await {
                Err(error) if may_be_stale(&error) && restarts.next().is_some() => error,
                result => return result,
            };
            if shows_other_revision(&error) {
                await_revision(cx, tool).await?;
                since = Instant::now();
            }
            let fresh = self.cache.read_since(cx, tool, since).await?;
            price = match fresh.differs_from(&cached) {
                true => cx.price_of(&fresh.record, function),
                // An older gateway knows only the tool's price, which then has to be permitted.
                false if price < fresh.state.price && is_other_price(&error) => fresh.state.price,
                false => return Err(error),
            };
            cached = fresh;
        }
    }

    /// Whether its policy and keys leave any way to call the tool, as it was last read.
    pub(crate) async fn could_call(
        &self,
        tool: ToolId,
        function: Option<&str>,
        options: &CallOptions,
    ) -> Result<bool> {
        could_call(&self.cx, &*self.cache.recall(&self.cx, tool).await?, function, options)
    }

    async fn attempt(&self, call: Call<'_>) -> Result<Answer> {
        let (cx, record, nothing) =
            (&*self.cx, &call.tool.record, async { Ok(Approved::default()) });
        let Some(gateway) = &record.gateway else {
            let policy = permit_call(cx, call, nothing).await?;
            return self.endpoints.call(cx, call, &policy).await.map(Answer::free);
        };
        let request = &self.gateways.request(cx, call, gateway).await?;
        request.await_turn().await?;
        if call.price.is_zero() {
            permit_call(cx, call, nothing).await?;
            return request.send_free().await.map(Answer::free);
        }
        if may_repeat(cx, call)?
            && let Some(answer) = self.purchases.repeat(call, request).await?
        {
            return Ok(answer);
        }
        permit_call(cx, call, self.purchases.expected_outlay(call, request)).await?;
        let answer = self.purchases.buy(call, request).await;
        self.tidy_in_background();
        answer
    }

    /// Pays for one later call of `tool`, or finishes such a payment that was interrupted.
    /// The caps and the tool's pin hold, but nobody is asked.
    pub async fn pay(&self, tool: ToolId, max_price: Option<Amount>) -> Result<Prepaid> {
        let permit = permit_payment(&self.cx, &self.cache, &self.gateways, tool, max_price);
        self.purchases.direct.prepay(tool, permit).await
    }

    /// Opens a channel for `tool`, or finishes an opening that was interrupted. It stays open until
    /// it is asked to close. The caps and the tool's pin hold, but nobody is asked.
    pub async fn open_channel(&self, tool: ToolId, deposit: Amount) -> Result<ChannelReport> {
        self.open_channel_within(tool, deposit, None).await
    }

    /// As [`open_channel`](Self::open_channel), unless the tool's price is above `max_price`.
    pub async fn open_channel_within(
        &self,
        tool: ToolId,
        deposit: Amount,
        max_price: Option<Amount>,
    ) -> Result<ChannelReport> {
        self.deposit(tool, None, deposit, max_price).await
    }

    /// Adds to an open channel, or finishes a top-up that was interrupted.
    pub async fn top_up(&self, id: ChannelId, amount: Amount) -> Result<ChannelReport> {
        self.deposit(status::own_channel(&self.cx, id).await?.tool, Some(id), amount, None).await
    }

    async fn deposit(
        &self,
        tool: ToolId,
        channel: Option<ChannelId>,
        amount: Amount,
        max_price: Option<Amount>,
    ) -> Result<ChannelReport> {
        let permit = permit_payment(&self.cx, &self.cache, &self.gateways, tool, max_price);
        let id = self.deposits.for_owner(tool, channel, amount, permit).await?;
        status::report(&self.cx, &status::own_channel(&self.cx, id).await?)
    }

    /// Asks to close a channel, and waits a while for its gateway to claim and refund. If the
    /// report says that it is still closing, call again: from `reclaim_at` on, that takes the rest
    /// without the gateway. No cap stops it.
    pub async fn close_channel(&self, id: ChannelId) -> Result<ChannelReport> {
        self.closer.close_channel(id).await
    }

    /// Opens a chequebook, or finishes an opening that was interrupted. It stays open until it is
    /// asked to close. The caps hold, but nobody is asked.
    ///
    /// With no `key`, this wallet pays from it. With one, whoever has that key does, by naming it in
    /// [`Options::chequebook`]. They can take the whole balance, and forfeit the bond.
    pub async fn open_chequebook(
        &self,
        deposit: Deposit,
        key: Option<SessionKey>,
    ) -> Result<ChequebookReport> {
        self.chequebook_report(self.chequebooks.open_for_owner(deposit, key).await?)
    }

    /// Adds to a chequebook's balance and bond, or finishes a top-up that was interrupted.
    pub async fn top_up_chequebook(
        &self,
        id: ChequebookId,
        deposit: Deposit,
    ) -> Result<ChequebookReport> {
        self.chequebook_report(self.chequebooks.top_up_for_owner(id, deposit).await?)
    }

    fn chequebook_report(&self, handle: Hash) -> Result<ChequebookReport> {
        let report = chequebook::status::local_report(&self.cx, handle)?;
        Ok(report.ok_or(ChainError::NotARegistry(self.registry().address()))?)
    }

    /// Asks to close a chequebook, which stops its cheques. Call it again from the report's
    /// `reclaim_at` on, and it takes back the balance and the bond. No cap stops it.
    pub async fn close_chequebook(&self, id: ChequebookId) -> Result<ChequebookReport> {
        chequebook::closing::close(&self.cx, &self.chequebooks, id).await
    }

    /// The agent's chequebooks that this wallet knows, after finishing interrupted deposits.
    pub async fn chequebooks(&self) -> Result<Vec<ChequebookReport>> {
        self.chequebooks.has_active().await?;
        self.chequebooks.catch_up(&self.chequebooks.lock().await?).await?;
        self.chequebooks_as_last_read()
    }

    /// Reads its chequebooks from the chain into the wallet. Unlike the above, it finishes no deposit.
    #[doc(hidden)]
    pub async fn read_chequebooks(&self) -> Result<()> {
        for handle in chequebook::status::handles(&self.cx)? {
            chequebook::status::refresh(&self.cx, handle).await?;
        }
        Ok(())
    }

    /// Its chequebooks, without finishing a deposit, which a command that is run again would then repeat.
    #[doc(hidden)]
    pub fn chequebooks_as_last_read(&self) -> Result<Vec<ChequebookReport>> {
        let mut reports = Vec::new();
        for handle in chequebook::status::handles(&self.cx)? {
            reports.extend(chequebook::status::local_report(&self.cx, handle)?);
        }
        reports.sort_by_key(|report| report.chequebook_id);
        Ok(reports)
    }

    /// All of the signer's chequebooks, those of a lost wallet too. It reads every one on chain.
    pub async fn chequebooks_on_chain(&self) -> Result<Vec<ChequebookReport>> {
        let all = self.registry().finalized().await?.chequebooks().await?;
        let own = all.iter().filter(|chain| chain.payer == self.cx.payer);
        own.map(|chain| chequebook::status::report(&self.cx, chain)).collect()
    }

    /// Finishes interrupted deposits and closes, and closes the channels and chequebooks that it
    /// opened by itself and that lie unused. With [`Cheapest`](crate::Method::Cheapest), paid calls
    /// start this once an hour.
    pub async fn tidy(&self) -> Result<()> {
        let channels = self.closer.tidy().await;
        channels.and(chequebook::closing::tidy(&self.cx, &self.chequebooks).await)
    }

    fn tidy_in_background(&self) {
        let mut last = self.tidied_at.lock();
        if self.cx.options.method != Method::Cheapest
            || last.is_some_and(|at| at.elapsed() < TIDY_INTERVAL)
        {
            return;
        }
        *last = Some(Instant::now());
        let agent = self.clone();
        tokio::spawn(async move {
            if let Err(error) = agent.tidy().await {
                tracing::warn!("cannot tidy the wallet's deposits: {error}");
            }
        });
    }

    /// Reads a tool's price from the chain. It pays nothing, and promises nothing.
    pub async fn quote(&self, tool: ToolId) -> Result<Quote> {
        let tool = self.cache.read(&self.cx, tool).await?;
        self.purchases.quote(&tool, tool.state.price).await
    }

    /// As [`quote`](Self::quote), for one function, whose price may be lower than its tool's.
    pub async fn quote_function(&self, tool: ToolId, function: &str) -> Result<Quote> {
        let tool = self.cache.read(&self.cx, tool).await?;
        self.purchases.quote(&tool, self.cx.price_of(&tool.record, function)).await
    }

    /// What the signer has, and what the policy leaves of today.
    pub async fn balance(&self) -> Result<Balance> {
        let (address, asset) = (self.cx.payer, self.registry().asset().cloned());
        let spendable = self.registry().spendable(self.cx.signer.account()).await?;
        let Spending { in_channels, mut in_chequebooks, spent_today, left_today, .. } =
            self.wallet().read(|state| self.cx.budget(state).spending())?;
        let kept_payments = self.wallet().kept_in(self.registry(), address).await?;
        if self.cx.options.chequebook.is_some() {
            in_chequebooks =
                self.chequebooks().await?.pop().map_or(Amount::ZERO, |given| given.available);
        }
        Ok(Balance {
            address,
            spendable,
            in_channels,
            in_chequebooks,
            kept_payments,
            spent_today,
            left_today,
            asset,
        })
    }

    /// The signer's channels that this wallet knows, after finishing interrupted deposits.
    pub async fn channels(&self) -> Result<Vec<ChannelReport>> {
        let (cx, mut reports) = (&*self.cx, Vec::new());
        for tool in status::tools_with_channels(cx)? {
            self.deposits.catch_up(tool, &self.deposits.lock(tool).await?).await?;
            let view = self.registry().finalized().await?;
            for id in status::local_channels(cx, tool)?.iter().filter_map(|local| local.id) {
                reports
                    .extend(view.channel(id).await?.map(|it| status::report(cx, &it)).transpose()?);
            }
        }
        reports.sort_by_key(|report| report.channel_id);
        Ok(reports)
    }

    /// All of the signer's channels, those of a lost wallet too. It reads every channel on chain.
    pub async fn channels_on_chain(&self) -> Result<Vec<ChannelReport>> {
        let channels = self.registry().finalized().await?.channels().await?;
        let own = channels.iter().filter(|channel| channel.payer == self.cx.payer);
        own.map(|channel| status::report(&self.cx, channel)).collect()
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("signer", &self.cx.signer).finish_non_exhaustive()
    }
}

/// Whether a newer record could cure `error`. The tool has not run, and nothing is spent.
fn may_be_stale(error: &Error) -> bool {
    match error {
        Error::Chain(ChainError::Refused(refusal)) => *refusal != ToolError::Overflow,
        Error::Chain(
            ChainError::InsufficientFunds { .. } | ChainError::InsufficientAsset { .. },
        )
        | Error::ApprovalNeeded { .. }
        | Error::WrongRevision { .. }
        | Error::UnknownFunction { .. }
        | Error::NoGateway(_)
        | Error::NoBudget
        | Error::PriceTooHigh { .. }
        | Error::DirectPriceTooHigh { .. }
        | Error::OverBudget { .. }
        | Error::DepositsElsewhere { .. } => true,
        _ => shows_other_revision(error),
    }
}

/// Whether the gateway or the contract may know of a revision that is not final here yet.
fn shows_other_revision(error: &Error) -> bool {
    is_other_price(error)
        || matches!(
            error,
            Error::Gateway { code: Code::StaleRevision, .. }
                | Error::Chain(ChainError::Refused(ToolError::StaleRevision(_)))
        )
}

/// Whether the gateway asks for another price than the record's.
fn is_other_price(error: &Error) -> bool {
    matches!(error, Error::WrongTerms(_) | Error::Gateway { code: Code::PaymentRequired, .. })
}
