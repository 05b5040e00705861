//! The facts about one tool's deposits, and the plan's steps that put money into them.

use toolbooth_client::Error as ChainError;
use toolbooth_protocol::{Amount, Deposit, Hash, ToolError, ToolState};

use crate::{
    agent::{
        cache::CachedTool,
        context::Context,
        deposit::{contract::Target, funding, status},
        options::Method,
        plan::{
            Facts, Progress, Source, Step,
            size::{Demand, Held, Sizing},
        },
    },
    error::{Error, Result},
    wallet::{deposit::Kind, locks::DepositLock, state::State},
};

pub(super) struct Supply {
    pub(super) facts: Facts,
    pub(super) tool: ToolState,
    gateway: Hash,
    /// The last was taken last. A channel's is never taken while the chequebook's is held.
    locks: Vec<DepositLock>,
}

impl Supply {
    pub(super) fn new(cx: &Context, cached: &CachedTool, gateway: Hash, price: Amount) -> Self {
        let source = match cx.options.method {
            _ if cx.options.chequebook.is_some() => Source::Given,
            Method::Cheapest if cx.registry.has_channels() => Source::NewDeposits,
            _ => Source::NoNewDeposits,
        };
        let is_job = cached.record.job_timeout_secs.is_some();
        let facts = Facts { price, source, is_job, ..Facts::default() };
        Self { facts, tool: cached.state.clone(), gateway, locks: Vec::new() }
    }

    /// The same tool, price and offer, with no step taken.
    pub(super) fn anew(&self) -> Self {
        let (mut facts, tool) = (self.facts, self.tool.clone());
        for way in [&mut facts.channel, &mut facts.chequebook] {
            (way.progress, way.deposits) = (Progress::Unlocked, 0);
        }
        Self { facts, tool, gateway: self.gateway, locks: Vec::new() }
    }

    /// Brings in what the wallet has of both kinds of deposit.
    pub(super) fn look(&mut self, cx: &Context, state: &State) {
        let (tool, price, limit) = (self.tool.id, self.facts.price, self.facts.seller_limit());
        for kind in [Kind::Channel(tool), Kind::Chequebook] {
            self.facts.way(kind).held = status::active(cx, state, kind).and_then(|local| {
                let (chain, account) = (local.life.chain?, local.life.tools.get(&tool));
                Some(Held {
                    paid_in: chain.paid_in(),
                    available: local.available(),
                    bond: chain.bond,
                    owed: account.map(|it| it.owed()).unwrap_or_default(),
                    calls: account.map_or(0, |it| it.committed_calls()),
                    uncovered: local.next_ceilings((tool, self.gateway), price, limit).err(),
                })
            });
        }
    }

    /// Carries out a step that is about a deposit. Returns whether money has moved.
    pub(super) async fn take(&mut self, cx: &Context, step: Step, demand: Demand) -> Result<bool> {
        let (Step::Lock(kind)
        | Step::CatchUp(kind)
        | Step::Estimate(kind)
        | Step::Deposit(kind, ..)) = step
        else {
            return Ok(false);
        };
        // Other tools' calls may be waiting for the chequebook's.
        self.locks.retain(|lock| lock.kind != Kind::Chequebook || lock.kind == kind);
        let (lock, mut has_moved) = (self.locks.iter().find(|lock| lock.kind == kind), false);
        let progress = match (step, lock) {
            (Step::Estimate(_), _) => {
                let sizing = unless_refused(self.estimate(cx, kind, demand).await)?;
                self.facts.way(kind).sizing = sizing.unwrap_or_default();
                sizing.map_or(Progress::Refused, |_| Progress::Estimated)
            }
            (Step::CatchUp(_), Some(lock)) => {
                funding::catch_up(cx, lock).await.map(|_| Progress::Current)?
            }
            (Step::Deposit(_, deposit, outlay), Some(lock)) => {
                let target = self.target(cx, kind)?;
                let sent = funding::send(cx, &target, (deposit, outlay), true, lock).await;
                has_moved = unless_refused(sent)?.is_some();
                if has_moved { Progress::Current } else { Progress::Refused }
            }
            _ => {
                self.locks.push(cx.wallet.locks().deposit(kind).await?);
                Progress::Locked
            }
        };
        let way = self.facts.way(kind);
        (way.progress, way.deposits) = (progress, way.deposits + u8::from(has_moved));
        Ok(has_moved)
    }

    fn target(&self, cx: &Context, kind: Kind) -> Result<Target> {
        let existing = cx.wallet.read(|state| {
            status::active(cx, state, kind)
                .and_then(|it| Some(Target::Existing(it.handle, it.id()?)))
        })?;
        Ok(existing.unwrap_or_else(|| match kind {
            Kind::Channel(_) => Target::NewChannel(self.tool.clone().into()),
            Kind::Chequebook => Target::NewChequebook(None),
        }))
    }

    async fn estimate(&self, cx: &Context, kind: Kind, demand: Demand) -> Result<Sizing> {
        let (tool, mut facts) = (&self.tool, self.facts);
        let balance = kind.tool().map_or(facts.price, |_| tool.price);
        let least = Deposit { balance, bond: Amount::ZERO };
        let cost = funding::cost(cx, &self.target(cx, kind)?, least).await?;
        let fee_in_asset = cx.worth_of_fee(cost).await?;
        let spendable = cx.registry.spendable(cx.signer.account()).await?;
        let spendable = spendable.checked_sub(cost.kept).unwrap_or_default();
        cx.wallet.read(|state| {
            let budget = cx.budget(state);
            Sizing {
                demand,
                price: facts.price,
                full_price: tool.price,
                held: facts.way(kind).held,
                paid_today: budget.day.direct_payments(tool.id),
                transaction: cx.outlay(cost),
                fee_in_asset,
                is_job: facts.is_job,
                per_day: budget.caps.per_day.unwrap_or(Amount(u128::MAX)),
                left_today: budget.left(),
                left_for_tool: budget.left_for(tool.id),
                spendable,
                unit: cx.registry.unit(),
            }
        })
    }
}

/// Gives none for an error after which a direct payment may still succeed. That needs less of
/// everything, and no deposit, whose close may be in a block that is not final yet.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    use ChainError::{DepositTooHigh, Refused};
    use ToolError::{Bounced, ChannelClosed, ChannelClosing, ChequebookClosing};
    match outcome {
        Err(Error::Chain(error @ ChainError::VouchersUnsupported)) => {
            tracing::warn!("paying directly: {error}");
            Ok(None)
        }
        Err(Error::Chain(error)) if error.is_unaffordable() => Ok(None),
        Err(
            Error::OverBudget { .. }
            | Error::Chain(
                DepositTooHigh { .. }
                | Refused(ChannelClosing(_) | ChannelClosed(_) | ChequebookClosing(_) | Bounced(_)),
            ),
        ) => Ok(None),
        outcome => outcome.map(Some),
    }
}
