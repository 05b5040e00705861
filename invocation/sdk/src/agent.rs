//! Calling the registry's tools, and paying for them.
//!
//! [`Agent`] only joins the parts. A call reads its tool from the `cache` and passes `permit`. A free
//! one then goes to its `endpoint` or `gateway`. A paid one goes to `purchase`, which takes each step
//! that the `plan` gives: to a `payer` in the end, and before that into a `deposit` if that is cheaper.
//! A call that its gateway accepts and does not answer yet is followed as a `job`.

mod backoff;
mod cache;
pub(crate) mod call;
mod context;
mod deposit;
mod endpoint;
mod gateway;
mod job;
pub(crate) mod options;
mod payer;
mod per_tool;
mod permit;
mod plan;
mod purchase;
pub(crate) mod rating;
pub(crate) mod receipt;
pub(crate) mod reports;
pub(crate) mod request_id;

use std::{
    fmt,
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::runtime::Handle;
use toolbooth_client::{Chain, Error as ChainError, Paid, Registry, Signer};
use toolbooth_protocol::{
    Address, Amount, ChannelId, ChequebookId, Deposit, SessionKey, ToolDefinition, ToolError,
    ToolId, ToolState,
};
use toolbooth_transport::Code;

use self::{
    cache::{ToolCache, await_revision},
    call::{Answer, Approved, Call},
    context::Context,
    deposit::{
        closing,
        contract::{Found, Target},
        funding,
        shortfall::{self, Consent},
        status,
    },
    endpoint::Endpoints,
    gateway::GatewayClient,
    job::{
        follow,
        start::{self, Waiting},
    },
    options::{CallOptions, Method, Options},
    payer::direct,
    permit::{could_call, permit_call, permit_payment},
    purchase::Purchases,
    rating::Rated,
    reports::{Balance, ChannelReport, ChequebookReport, Quote},
};
use crate::{
    error::{Error, Result},
    policy::{budget::Spending, limits::Policy},
    wallet::{
        Wallet,
        deposit::{DepositId, Kind, LocalDeposit},
        job::LocalJob,
    },
};

/// How often one call starts again because its tool has changed.
const RESTARTS: usize = 3;
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

type Reporter<T> = fn(&Context, &LocalDeposit) -> Option<T>;

/// A payer with a policy. Clones share one wallet, and any number of calls may run at once.
#[derive(Clone)]
pub struct Agent {
    cx: Arc<Context>,
    cache: Arc<ToolCache>,
    endpoints: Arc<Endpoints>,
    gateways: Arc<GatewayClient>,
    purchases: Arc<Purchases>,
    tidying: Arc<Once>,
}

impl Agent {
    /// An agent that pays from `signer`'s account or, if `options` name a chequebook, from that.
    pub fn open(registry: Registry, signer: Signer, mut options: Options) -> Result<Self> {
        if options.chequebook.is_some() {
            options.method = Method::NoNewDeposits;
        }
        let (wallet, payer) = (Wallet::open(&options.data_dir)?, signer.address());
        let cx = Arc::new(Context { registry, signer, payer, options, wallet });
        let (cache, endpoints, gateways, purchases) = Default::default();
        let agent = Self { cx, cache, endpoints, gateways, purchases, tidying: Once::new().into() };
        agent.start_tidying();
        Ok(agent)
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

    /// Its signer's address.
    pub fn address(&self) -> Address {
        self.cx.payer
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
    /// up the same payment. If the tool runs it as a [job](Self::start_job), this waits for its end.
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
        let (cx, since) = (&*self.cx, Instant::now());
        // Boxed, so that a caller who joins many calls does not overflow its stack.
        let answer = Box::pin(self.send(tool, function, arguments, options)).await?;
        if let Some(job) = &answer.job {
            let waiting = Waiting(cx, job.id.clone());
            return match options.detach {
                true => Ok(answer),
                false => {
                    Box::pin(follow::wait(cx, &self.gateways, &waiting.1, options, since)).await
                }
            };
        }
        let is_left = options.is_abandoned() && self.runs_jobs(tool).await;
        if !options.detach && !is_left {
            return Ok(answer);
        }
        let mut job = LocalJob::new(cx.purpose(tool), function)?;
        if is_left {
            job.request = request_id::request_hash(function, arguments);
        }
        start::ended(cx, job, arguments, answer)
    }

    /// Takes a call as far as its answer, or its job.
    async fn send(
        &self,
        tool: ToolId,
        function: &str,
        arguments: &Map<String, Value>,
        options: &CallOptions,
    ) -> Result<Answer> {
        let (cx, approved, mut since) = (&*self.cx, &Mutex::default(), Instant::now());
        let (mut cached, mut restarts) =
            (self.cache.recall(cx, tool, Some(function)).await?, 0..RESTARTS);
        loop {
            let price = cx.price_of(&cached.record, function);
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
            if !fresh.differs_from(&cached) {
                return Err(error);
            }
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
        could_call(
            &self.cx,
            &*self.cache.recall(&self.cx, tool, function).await?,
            function,
            options,
        )
    }

    async fn attempt(&self, call: Call<'_>) -> Result<Answer> {
        let (cx, record, nothing) =
            (&*self.cx, &call.tool.record, async { Ok(Approved::default()) });
        let Some(gateway) = &record.gateway else {
            let policy = permit_call(cx, call, false, nothing).await?;
            return self.endpoints.call(cx, call, &policy).await.map(Answer::free);
        };
        let request = &self.gateways.request(cx, call, gateway).await?;
        if let Some(job) = start::join(cx, call, request)? {
            return Ok(job);
        }
        request.await_turn().await?;
        if call.price.is_zero() {
            permit_call(cx, call, false, nothing).await?;
            return start::free(cx, call, request, request.send_free().await?);
        }
        self.start_tidying();
        self.purchases.buy(&self.cx, call, request).await
    }

    /// Pays for one later call of `tool`, or finishes such a payment that was interrupted.
    /// The caps and the tool's pin hold, but nobody is asked.
    pub async fn pay(&self, tool: ToolId, max_price: Option<Amount>) -> Result<Paid> {
        direct::prepay(&self.cx, tool, self.permit(tool, max_price)).await
    }

    async fn permit(&self, tool: ToolId, max_price: Option<Amount>) -> Result<ToolState> {
        permit_payment(&self.cx, &self.cache, &self.gateways, tool, max_price).await
    }

    /// Opens a channel for `tool` unless its price is above `max_price`, or finishes an opening that
    /// was interrupted. It stays open until it is asked to close. The caps and the tool's pin hold,
    /// but nobody is asked.
    pub async fn open_channel(
        &self,
        tool: ToolId,
        deposit: Amount,
        max_price: Option<Amount>,
    ) -> Result<ChannelReport> {
        let deposit = Deposit { balance: deposit, bond: Amount::ZERO };
        let permit = async { Ok(Target::NewChannel(self.permit(tool, max_price).await?.into())) };
        let local = funding::open(&self.cx, (Kind::Channel(tool), None), deposit, permit).await?;
        self.report(&local, ChannelReport::of)
    }

    /// Adds to an open channel, or finishes a top-up that was interrupted.
    pub async fn top_up(&self, id: ChannelId, amount: Amount) -> Result<ChannelReport> {
        let (cx, id) = (&*self.cx, DepositId::Channel(id));
        let signs =
            |it: &LocalDeposit| it.id() == Some(id) && it.problem(cx.wallet.folder()).is_none();
        let local = status::list(cx, signs)?.pop().ok_or(status::unknown(id))?;
        let tool = local.kind.tool().ok_or(status::unknown(id))?;
        let deposit = Deposit { balance: amount, bond: Amount::ZERO };
        let permit = async { self.permit(tool, None).await.map(drop) };
        self.report(&funding::top_up(cx, (&local, id), deposit, permit).await?, ChannelReport::of)
    }

    /// Asks to close a channel, and waits a while for its gateway to claim and refund. If the
    /// report says that it is still closing, call again: from `reclaim_at` on, that takes the rest
    /// without the gateway. No cap stops it.
    pub async fn close_channel(&self, id: ChannelId) -> Result<ChannelReport> {
        let local = closing::close(&self.cx, DepositId::Channel(id), Consent::Signed).await?;
        self.report(&local, ChannelReport::of)
    }

    /// Opens a chequebook, or finishes an opening that was interrupted. It stays open until it is
    /// asked to close. The caps hold, but nobody is asked.
    ///
    /// With no `key`, this wallet pays from it. With one, whoever has that key does, by naming it in
    /// [`Options::chequebook`]. They can take the whole balance, and lock the bond.
    pub async fn open_chequebook(
        &self,
        deposit: Deposit,
        key: Option<SessionKey>,
    ) -> Result<ChequebookReport> {
        let target = async { Ok(Target::NewChequebook(key)) };
        let local = funding::open(&self.cx, (Kind::Chequebook, key), deposit, target).await?;
        self.report(&local, ChequebookReport::of)
    }

    /// About the least bond with which a gateway's debt grows large enough to claim. It follows the
    /// chain's fees, and a tool needs twice its price more.
    pub async fn least_bond(&self) -> Result<Amount> {
        let least = Deposit { balance: self.registry().unit(), bond: Amount::ZERO };
        let cost = funding::cost(&self.cx, &Target::NewChequebook(None), least).await?;
        Ok(plan::size::usual_least_bond(self.cx.worth_of_fee(cost).await?))
    }

    /// Adds to a chequebook's balance and bond, or finishes a top-up that was interrupted.
    pub async fn top_up_chequebook(
        &self,
        id: ChequebookId,
        deposit: Deposit,
    ) -> Result<ChequebookReport> {
        let (cx, id) = (&*self.cx, DepositId::Chequebook(id));
        let local = status::find(cx, id).await?;
        let local = funding::top_up(cx, (&local, id), deposit, async { Ok(()) }).await?;
        self.report(&local, ChequebookReport::of)
    }

    /// Asks to close a chequebook, which stops its cheques. Call it again from the report's
    /// `reclaim_at` on, and it takes back the balance and the bond, unless someone else has sent
    /// them back already. No cap stops it.
    ///
    /// That last step also pays the bounced cheques that this wallet has signed. If there are
    /// others, it fails with [`Error::UnknownShortfalls`].
    pub async fn close_chequebook(&self, id: ChequebookId) -> Result<ChequebookReport> {
        self.close_with(id, Consent::Signed).await
    }

    /// As [`close_chequebook`](Self::close_chequebook), and it pays those others too. If they come
    /// to more than the bond, it pays no more than the last such error has listed.
    pub async fn close_chequebook_paying_shortfalls(
        &self,
        id: ChequebookId,
    ) -> Result<ChequebookReport> {
        self.close_with(id, Consent::All).await
    }

    async fn close_with(&self, id: ChequebookId, consent: Consent) -> Result<ChequebookReport> {
        self.chequebook_report(&closing::close(&self.cx, DepositId::Chequebook(id), consent).await?)
            .await
    }

    async fn chequebook_report(&self, local: &LocalDeposit) -> Result<ChequebookReport> {
        let mut report = self.report(local, ChequebookReport::of)?;
        if report.bounced {
            report.shortfalls = shortfall::list(&self.cx, local).await?;
        }
        Ok(report)
    }

    async fn chequebook_reports(&self, all: Vec<LocalDeposit>) -> Result<Vec<ChequebookReport>> {
        let mut reports = Vec::new();
        for local in all.iter().filter(|it| it.life.chain.is_some()) {
            reports.push(self.chequebook_report(local).await?);
        }
        reports.sort_by_key(|report| report.chequebook_id);
        Ok(reports)
    }

    fn report<T>(&self, local: &LocalDeposit, of: Reporter<T>) -> Result<T> {
        Ok(of(&self.cx, local).ok_or(ChainError::NotARegistry(self.registry().address()))?)
    }

    fn reports<T>(&self, mut all: Vec<LocalDeposit>, of: Reporter<T>) -> Vec<T> {
        all.sort_by_key(|local| local.life.chain.map(|chain| chain.id));
        all.iter().filter_map(|local| of(&self.cx, local)).collect()
    }

    /// The signer's channels that this wallet knows, after finishing interrupted deposits.
    pub async fn channels(&self) -> Result<Vec<ChannelReport>> {
        let is_channel = |it: &LocalDeposit| it.kind != Kind::Chequebook;
        for LocalDeposit { kind, .. } in status::list(&self.cx, is_channel)? {
            funding::catch_up(&self.cx, &self.wallet().locks().deposit(kind).await?).await?;
        }
        Ok(self.reports(status::list(&self.cx, is_channel)?, ChannelReport::of))
    }

    /// The agent's chequebooks that this wallet knows, after finishing interrupted deposits.
    pub async fn chequebooks(&self) -> Result<Vec<ChequebookReport>> {
        self.purchases.check_chequebook(&self.cx).await?;
        funding::catch_up(&self.cx, &self.wallet().locks().deposit(Kind::Chequebook).await?)
            .await?;
        self.chequebook_reports(status::list(&self.cx, |it| it.kind == Kind::Chequebook)?).await
    }

    /// Its chequebooks, without finishing a deposit, which a command that is run again would then repeat.
    #[doc(hidden)]
    pub fn chequebooks_as_last_read(&self) -> Result<Vec<ChequebookReport>> {
        let all = status::list(&self.cx, |it| it.kind == Kind::Chequebook)?;
        Ok(self.reports(all, ChequebookReport::of))
    }

    /// The deposits that the wallet has today found to be closed by someone else.
    #[doc(hidden)]
    pub fn closed_by_others(&self) -> Result<(Vec<ChannelReport>, Vec<ChequebookReport>)> {
        let all = status::ended_elsewhere(&self.cx)?.into_iter();
        let (chequebooks, channels) = all.partition(|it| it.kind == Kind::Chequebook);
        Ok((
            self.reports(channels, ChannelReport::of),
            self.reports(chequebooks, ChequebookReport::of),
        ))
    }

    /// All of the signer's channels, those of a lost wallet too. It reads every channel on chain.
    pub async fn channels_on_chain(&self) -> Result<Vec<ChannelReport>> {
        let own = self.own_of(self.registry().finalized().await?.channels().await?)?;
        Ok(self.reports(own, ChannelReport::of))
    }

    /// The same for chequebooks.
    pub async fn chequebooks_on_chain(&self) -> Result<Vec<ChequebookReport>> {
        let own = self.own_of(self.registry().finalized().await?.chequebooks().await?)?;
        self.chequebook_reports(own).await
    }

    fn own_of(&self, all: Vec<impl Into<Found>>) -> Result<Vec<LocalDeposit>> {
        let own = all.into_iter().map(Into::<Found>::into).filter(|it| it.payer == self.cx.payer);
        own.map(|it| status::record_of(&self.cx, it)).collect()
    }

    /// Reads its deposits and kept payments from the chain into the wallet. It finishes no deposit.
    #[doc(hidden)]
    pub async fn refresh(&self) -> Result<()> {
        for local in status::list(&self.cx, |_| true)? {
            status::refresh(&self.cx, local.handle).await?;
        }
        self.wallet().kept_in(self.registry(), self.cx.payer).await.map(drop)
    }

    /// Finishes interrupted deposits and closes, and closes the channels and chequebooks that it
    /// opened by itself and that lie unused. With [`Cheapest`](crate::Method::Cheapest), an agent
    /// does this by itself, at its start and then hourly.
    pub async fn tidy(&self) -> Result<()> {
        closing::tidy(&self.cx).await
    }

    /// An agent that was opened outside a runtime starts with its first paid call.
    fn start_tidying(&self) {
        let (Method::Cheapest, Ok(runtime)) = (self.cx.options.method, Handle::try_current())
        else {
            return;
        };
        self.tidying.call_once(|| {
            let weak = Arc::downgrade(&self.cx);
            runtime.spawn(async move {
                while let Some(cx) = weak.upgrade() {
                    if let Err(error) = closing::tidy(&cx).await {
                        tracing::warn!("cannot tidy the wallet's deposits: {error}");
                    }
                    drop(cx);
                    tokio::time::sleep(TIDY_INTERVAL).await;
                }
            });
        });
    }

    /// Reads the price of `function` from the chain, or with none the tool's, which may be higher.
    /// It pays nothing, and promises nothing.
    pub async fn quote(&self, tool: ToolId, function: Option<&str>) -> Result<Quote> {
        let tool = self.cache.read(&self.cx, tool).await?;
        let price = function.map_or(tool.state.price, |it| self.cx.price_of(&tool.record, it));
        self.purchases.quote(&self.cx, &tool, price).await
    }

    /// Rates a tool. Where the wallet knows of no payment that has reached it, `has_paid` is asked.
    pub(crate) async fn rate<E: From<Error>>(
        &self,
        (tool, stars): (ToolId, u8),
        options: &CallOptions,
        has_paid: impl Future<Output = std::result::Result<Option<bool>, E>>,
    ) -> std::result::Result<Rated, E> {
        use rating::Paid::*;
        rating::check(&self.cx, stars)?;
        let cached = self.cache.read(&self.cx, tool).await?;
        let counts = match rating::paid(&self.cx, tool).await? {
            Yes => true,
            Unclaimed if cached.record.is_paid() => matches!(has_paid.await, Ok(Some(true))),
            _ => rating::require_payment(&cached, has_paid.await?).map(|()| true)?,
        };
        Ok(rating::send(&self.cx, &cached, (stars, counts), options).await?)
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
        Error::Chain(error) => error.is_unaffordable(),
        Error::ApprovalNeeded { .. }
        | Error::WrongRevision { .. }
        | Error::UnknownFunction { .. }
        | Error::NoGateway(_)
        | Error::NoBudget
        | Error::PriceTooHigh { .. }
        | Error::DirectPriceTooHigh { .. }
        | Error::OverBudget { .. } => true,
        _ => shows_other_revision(error),
    }
}

/// Whether the gateway or the contract may know of a revision that is not final here yet.
fn shows_other_revision(error: &Error) -> bool {
    matches!(
        error,
        Error::WrongTerms(_)
            | Error::Gateway { code: Code::StaleRevision | Code::PaymentRequired, .. }
            | Error::Chain(ChainError::Refused(ToolError::StaleRevision(_)))
    )
}
