//! A seller's accounts for each tool and period: the ledger's history, brought up to the chain.

use std::collections::{BTreeMap, HashMap};

use serde::{Serialize, Serializer};
use toolbooth_client::{Registry, View};
use toolbooth_protocol::{Amount, ToolError, ToolId};

use crate::{
    chain::read::up_to_date,
    clock::{date, day_of, today},
    database::Database,
    error::{Error, Result},
    folder::Folder,
    ledger::{Claimed, Debt, Fee, History, Sales, Usage},
    log::Filter,
};

/// The day that stands for all before the ledger kept a history.
const EARLIER: u32 = 0;

/// The length of a statement's periods, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
#[non_exhaustive]
pub enum Period {
    /// A day.
    #[default]
    Day,
    /// A calendar month.
    Month,
}

/// What a gateway's tools have earned.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Statement {
    /// A line for each tool and each period in which its money moved, the oldest first.
    pub periods: Vec<StatementLine>,
    /// For each tool, the sum of those lines, and what it is owed now.
    pub totals: Vec<StatementLine>,
    /// The sum of those, over all tools. Its `tool_id` is all zeros, and is not written.
    pub total: StatementLine,
    /// The symbol of what all amounts but the fees are in.
    pub currency: String,
    /// The symbol of the chain's token, which the fees are in.
    pub fee_currency: String,
    /// What the chain has ever paid a tool beyond all that is `direct` and `claimed` here, where
    /// it has: direct payments that have bought no call, and another gateway's sales.
    pub unmatched: BTreeMap<ToolId, Amount>,
    /// The part of what a tool is owed that is in debts below the smallest claim, where there is
    /// one. Each waits for more calls, and is lost if its chequebook closes first.
    pub small_debts: BTreeMap<ToolId, Amount>,
    /// The part of what a tool is owed that has bounced, where there is one. Each payer's bond is
    /// held until it pays.
    pub shortfalls: BTreeMap<ToolId, Amount>,
}

/// One tool's money in one period. Amounts include the commission, and all but the fees are in the
/// registry's currency.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StatementLine {
    /// `2026-01-31`, `2026-01`, `total`, or `earlier` for what the ledger has no date for.
    pub period: String,
    /// The tool.
    #[serde(skip_serializing_if = "is_no_tool")]
    pub tool_id: ToolId,
    /// Its name, while it is approved.
    pub name: Option<String>,
    /// Paid calls served.
    pub served: u64,
    /// What those calls cost.
    pub charged: Amount,
    /// The part of that which was paid on chain before the call.
    pub direct: Amount,
    /// Claimed from channels and chequebooks.
    pub claimed: Amount,
    /// The treasury's part of `direct` and `claimed`. The tool's wallet got the rest.
    pub commission: Amount,
    /// What its claims, closes and heartbeats cost, in the chain's token.
    pub fees: Amount,
    /// What those were worth in the registry's currency when they were paid, where a pool said.
    pub fees_in_currency: Amount,
    /// What reached the tool's wallet, less that. It is negative, with a `-`, if the fees were more.
    #[serde(serialize_with = "as_text")]
    pub net: i128,
    /// What deposits owed when they closed without a claim, or when that was written off.
    pub lost: Amount,
    /// What they owed at the period's end.
    pub owed: Amount,
}

const NO_TOOL: ToolId = ToolId([0; 16]);

fn is_no_tool(tool: &ToolId) -> bool {
    *tool == NO_TOOL
}

/// As an amount is written.
fn as_text<S: Serializer>(number: &i128, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}

/// Lines by tool and day, each with nothing owed yet.
#[derive(Default)]
struct Days(BTreeMap<(ToolId, u32), StatementLine>);

impl Folder {
    /// The statement for what `filter` selects. It starts with the whole day of `filter.since`.
    pub async fn statement(
        &self,
        registry: &Registry,
        filter: &Filter,
        period: Period,
    ) -> Result<Statement> {
        let mut ledger = Database::read(&self.ledger(registry)).await?;
        let (mut history, smallest) = (ledger.history().await?, ledger.smallest_claim().await?);
        ledger.close().await?;
        let (view, mut small_debts) = (registry.finalized().await?, BTreeMap::new());
        let mut shortfalls = BTreeMap::new();
        let open = history.debts.iter().filter(|debt| !debt.has_ended()).copied().collect();
        for now in up_to_date(registry, &view, open).await? {
            let (debt, is_closed) = ((now.deposit.source(), now.tool), now.has_ended());
            history.claims.push(Claimed { debt, total: now.claimed, is_closed, day: today() });
            let is_small = !now.deposit.is_channel() && now.claimable() < smallest && !is_closed;
            let small = Amount(if is_small { now.claimable().0 - now.lost().0 } else { 0 });
            for (sums, owed) in [(&mut small_debts, small), (&mut shortfalls, now.shortfall)] {
                if !owed.is_zero() && filter.tool.is_none_or(|it| it == now.tool) {
                    let sum: &mut Amount = sums.entry(now.tool).or_default();
                    *sum = sum.checked_add(owed).map_err(Error::ledger)?;
                }
            }
            // A shortfall may have been recorded or paid since the ledger saw it.
            if let Ok(place) = history.debts.binary_search_by_key(&now.id(), Debt::id) {
                history.debts[place].shortfall = now.shortfall;
            }
        }
        if registry.asset().is_none() {
            history.fees.iter_mut().for_each(|(_, fee)| fee.worth = Some(fee.tokens));
        }

        let mut days = Days::of(history, registry.unit()).map_err(Error::ledger)?;
        days.0.retain(|(tool, _), _| filter.tool.is_none_or(|wanted| wanted == *tool));
        let names = HashMap::<_, _>::from_iter(self.tools()?);
        days.0.values_mut().for_each(|line| line.name = names.get(&line.tool_id).cloned());
        let unmatched = days.unmatched(&view).await?;
        let (mut periods, mut totals) =
            days.by(period, filter.since.map_or(EARLIER, day_of)).map_err(Error::ledger)?;
        let mut total = StatementLine { period: "total".into(), ..StatementLine::new(NO_TOOL) };
        for line in &totals {
            total.add(line).map_err(Error::ledger)?;
            total.owed = total.owed.checked_add(line.owed).map_err(Error::ledger)?;
        }
        for line in periods.iter_mut().chain(&mut totals).chain([&mut total]) {
            let fees = line.fees_in_currency;
            let (income, costs) = (line.direct.0 + line.claimed.0, line.commission.0 + fees.0);
            line.net =
                income.checked_signed_diff(costs).ok_or(Error::ledger(ToolError::Overflow))?;
        }
        let fee_currency = registry.chain().token().symbol.clone();
        let currency = registry.asset().map_or(&fee_currency, |asset| &asset.symbol).clone();
        Ok(Statement {
            periods,
            totals,
            total,
            currency,
            fee_currency,
            unmatched,
            small_debts,
            shortfalls,
        })
    }
}

impl Days {
    fn of(
        History { debts, sales, all_direct, claims, fees }: History,
        unit: Amount,
    ) -> Result<Self, ToolError> {
        let (mut days, mut undated) = (Self::default(), Self::default());
        for sold in &all_direct {
            undated.line(sold.tool, EARLIER).add(&StatementLine::of(sold, unit)?)?;
        }
        let mut claims_of = HashMap::<_, Vec<_>>::new();
        claims.into_iter().for_each(|claim| claims_of.entry(claim.debt).or_default().push(claim));
        for Debt {
            deposit,
            tool,
            charged: Usage { amount: charged, calls: served },
            written_off,
            shortfall,
            ..
        } in debts
        {
            undated.line(tool, EARLIER).add(&StatementLine {
                served,
                charged,
                ..StatementLine::new(tool)
            })?;
            let claims = claims_of.remove(&(deposit.source(), tool)).unwrap_or_default();
            days.add_claims(tool, (charged, shortfall, written_off), claims, unit)?;
        }
        for sold in &sales {
            let line = StatementLine::of(sold, unit)?;
            days.line(sold.tool, sold.day).add(&line)?;
            undated.line(sold.tool, EARLIER).remove_sales(&line)?;
        }
        for ((tool, _), line) in undated.0 {
            days.line(tool, EARLIER).add(&line)?;
        }
        for (day, Fee { tool, tokens: fees, worth }) in fees {
            let fees_in_currency = worth.unwrap_or_default();
            days.line(tool, day).add(&StatementLine {
                fees,
                fees_in_currency,
                ..StatementLine::new(tool)
            })?;
        }
        days.0.retain(|(tool, _), line| *line != StatementLine::new(*tool));
        Ok(days)
    }

    fn line(&mut self, tool: ToolId, day: u32) -> &mut StatementLine {
        self.0.entry((tool, day)).or_insert_with(|| StatementLine::new(tool))
    }

    /// The contract takes its commission on a debt's running total, and so does this.
    fn add_claims(
        &mut self,
        tool: ToolId,
        (charged, shortfall, written_off): (Amount, Amount, Option<(Amount, u32)>),
        mut claims: Vec<Claimed>,
        unit: Amount,
    ) -> Result<(), ToolError> {
        let mut before = Amount::ZERO;
        claims.sort_by_key(|claim| (claim.total, claim.day));
        for Claimed { total, day, .. } in &claims {
            // The chain is ahead only of a ledger that was restored, or read a moment earlier.
            let total = charged.min(*total);
            let claimed = total.checked_sub(before)?;
            let commission =
                total.split_in(unit).treasury.checked_sub(before.split_in(unit).treasury)?;
            self.line(tool, *day).add(&StatementLine {
                claimed,
                commission,
                ..StatementLine::new(tool)
            })?;
            before = total;
        }
        // What was written off and then claimed after all was never lost, and a shortfall stays owed.
        before = before.checked_add(shortfall)?;
        let closed = claims.iter().filter(|claim| claim.is_closed).map(|claim| claim.day).min();
        for (total, day) in written_off.into_iter().chain(closed.map(|day| (charged, day))) {
            let lost = Amount(total.0.saturating_sub(before.0));
            self.line(tool, day).add(&StatementLine { lost, ..StatementLine::new(tool) })?;
            before = before.max(total);
        }
        Ok(())
    }

    async fn unmatched(&self, view: &View) -> Result<BTreeMap<ToolId, Amount>> {
        let mut unmatched = BTreeMap::new();
        for total in self.by(Period::Day, EARLIER).map_err(Error::ledger)?.1 {
            let volume =
                view.tool(total.tool_id).await?.map(|tool| tool.state.volume).unwrap_or_default();
            let rest = volume.0.saturating_sub(total.direct.0).saturating_sub(total.claimed.0);
            unmatched.extend((rest > 0).then_some((total.tool_id, Amount(rest))));
        }
        Ok(unmatched)
    }

    /// The lines for each period from the day `since` on, and each tool's total.
    fn by(
        &self,
        period: Period,
        since: u32,
    ) -> Result<(Vec<StatementLine>, Vec<StatementLine>), ToolError> {
        let (mut periods, mut totals, mut ever) =
            (BTreeMap::new(), BTreeMap::new(), Self::default());
        for (&(tool, day), line) in &self.0 {
            let ever = ever.line(tool, EARLIER);
            ever.add(line)?;
            let settled = ever.direct.checked_add(ever.claimed)?.checked_add(ever.lost)?;
            let owed = ever.charged.checked_sub(settled).unwrap_or_default();
            let label = match period {
                _ if day == EARLIER => "earlier".into(),
                Period::Day => date(day),
                Period::Month => date(day)[..7].into(),
            };
            let start = |period: &str| StatementLine {
                period: period.into(),
                name: line.name.clone(),
                ..StatementLine::new(tool)
            };
            let total = totals.entry(tool).or_insert_with(|| start("total"));
            total.owed = owed;
            if day >= since {
                let key = (day != EARLIER, label.clone(), tool);
                let own = periods.entry(key).or_insert_with(|| start(&label));
                own.owed = owed;
                own.add(line).and(total.add(line))?;
            }
        }
        Ok((periods.into_values().collect(), totals.into_values().collect()))
    }
}

impl StatementLine {
    fn new(tool_id: ToolId) -> Self {
        let [charged, direct, claimed, commission, fees, lost, owed] = [Amount::ZERO; 7];
        let (period, name) = (String::new(), None);
        Self {
            period,
            tool_id,
            name,
            served: 0,
            charged,
            direct,
            claimed,
            commission,
            fees,
            fees_in_currency: Amount::ZERO,
            net: 0,
            lost,
            owed,
        }
    }

    fn of(sales: &Sales, unit: Amount) -> Result<Self, ToolError> {
        let times_calls = |each: Amount| {
            each.0.checked_mul(sales.calls.into()).map(Amount).ok_or(ToolError::Overflow)
        };
        let mut line = Self {
            served: sales.calls,
            charged: times_calls(sales.price)?,
            ..Self::new(sales.tool)
        };
        if sales.is_direct {
            (line.direct, line.commission) =
                (line.charged, times_calls(sales.price.split_in(unit).treasury)?);
        }
        Ok(line)
    }

    /// Adds all but what is owed, which is a balance.
    fn add(&mut self, other: &Self) -> Result<(), ToolError> {
        self.served = self.served.checked_add(other.served).ok_or(ToolError::Overflow)?;
        let sums = [
            (&mut self.charged, other.charged),
            (&mut self.direct, other.direct),
            (&mut self.claimed, other.claimed),
            (&mut self.commission, other.commission),
            (&mut self.fees, other.fees),
            (&mut self.fees_in_currency, other.fees_in_currency),
            (&mut self.lost, other.lost),
        ];
        sums.into_iter().try_for_each(|(sum, more)| sum.checked_add(more).map(|new| *sum = new))
    }

    fn remove_sales(&mut self, other: &Self) -> Result<(), ToolError> {
        self.served = self.served.saturating_sub(other.served);
        // A call that ends after its channel is filed away is a sale, and not among its charges.
        self.charged = self.charged.checked_sub(other.charged).unwrap_or_default();
        self.direct = self.direct.checked_sub(other.direct)?;
        self.commission = self.commission.checked_sub(other.commission)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
