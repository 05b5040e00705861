//! Every decision about how a call is paid. It reads nothing and changes nothing.

pub(crate) mod size;
#[cfg(test)]
mod tests;

use toolbooth_protocol::{Amount, Deposit, ToolId};

use self::size::{ChequeTerms, Held, Sizing};
use crate::{
    policy::outlay::Outlay,
    wallet::deposit::{Kind, Uncovered},
};

/// Calls that need no lock can use up a deposit before the call that made it has its share.
const DEPOSITS_PER_CALL: u8 = 3;

/// What is known so far about one call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    /// The function's price, which is not zero.
    pub(crate) price: Amount,
    pub(crate) source: Source,
    /// Whether the tool's calls are jobs.
    pub(crate) is_job: bool,
    /// Whether this request was sent with a payment before, and no answer came.
    pub(crate) unanswered: bool,
    /// Whether the policy lets it be repeated without being permitted anew.
    pub(crate) may_repeat: bool,
    pub(crate) permitted: bool,
    /// Whether the wallet has an unspent direct payment that is within the call's limits.
    pub(crate) kept_payment: bool,
    /// Whether the price is above a limit or the tool is not on sale, which bars any new payment.
    pub(crate) is_barred: bool,
    /// Whether the price alone is more than the caps leave.
    pub(crate) over_budget: bool,
    pub(crate) offer: Option<Offer>,
    /// Whether the gateway made that offer for this very call.
    pub(crate) offer_is_fresh: bool,
    pub(crate) channel: Way,
    pub(crate) chequebook: Way,
    pub(crate) out_of_patience: bool,
}

/// What the agent's settings and the chain let it pay from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Source {
    #[default]
    NewDeposits,
    NoNewDeposits,
    /// Someone else's chequebook, and nothing else.
    Given,
}

/// What a gateway takes beside direct payments.
#[derive(Clone, Copy)]
pub(crate) struct Offer {
    pub(crate) channels: bool,
    pub(crate) cheques: Option<ChequeTerms>,
}

/// How the call stands with one kind of deposit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Way {
    /// The deposit that signs, if there is one.
    pub(crate) held: Option<Held>,
    pub(crate) progress: Progress,
    /// What the last estimate found.
    pub(crate) sizing: Sizing,
    /// How often this call has put money into it.
    pub(crate) deposits: u8,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Progress {
    #[default]
    Unlocked,
    Locked,
    /// Interrupted deposits are finished, and the chain has been read.
    Current,
    Estimated,
    /// The chain or the budget takes no deposit.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Send the request with the payment that it was last sent with.
    Repeat,
    /// Apply the policy, and ask the owner if it says so.
    Permit,
    SpendKept,
    /// Take the gateway's last offer, or else ask for one.
    RecallOffer,
    /// Send the call unpaid, so that a refusal which needs no payment costs nothing.
    AskOffer,
    Sign(Kind),
    /// Wait for those who are making such a deposit, which may cover this call too.
    Lock(Kind),
    CatchUp(Kind),
    /// Learn what a deposit would cost, and what there is for one.
    Estimate(Kind),
    Deposit(Kind, Deposit, Outlay),
    PayDirectly,
    /// Wait for a claim to become final, and so to make room below the gateway's limit.
    AwaitClaim,
    Refuse(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Barred,
    Budget,
    /// These are about a given chequebook.
    SignsNothing,
    NoCheques,
    UsedUp,
    Limit(Amount),
    /// No claim will come to make room, unless the bond is this.
    Bond(Amount),
}

impl Facts {
    pub(crate) fn way(&mut self, kind: Kind) -> &mut Way {
        if kind == Kind::Chequebook { &mut self.chequebook } else { &mut self.channel }
    }

    /// The most that the seller lets a chequebook owe, as far as that is known.
    pub(crate) fn seller_limit(&self) -> Amount {
        self.offer.and_then(|it| it.cheques).map_or(Amount(u128::MAX), |it| it.limit)
    }
}

impl Way {
    pub(crate) fn covers(&self) -> bool {
        self.held.is_some_and(|held| held.uncovered.is_none())
    }

    /// The step that makes it current, unless it is.
    fn catch_up(&self, kind: Kind) -> Option<Step> {
        match self.progress {
            Progress::Unlocked => Some(Step::Lock(kind)),
            Progress::Locked => Some(Step::CatchUp(kind)),
            _ => None,
        }
    }

    /// The step towards a deposit of the `size` that is worth making, if there may be one.
    fn deposit(&self, kind: Kind, size: impl FnOnce(&Sizing) -> Option<Deposit>) -> Option<Step> {
        match self.progress {
            _ if self.deposits >= DEPOSITS_PER_CALL => None,
            Progress::Estimated => size(&self.sizing).map(|it| {
                Step::Deposit(kind, it, self.sizing.transaction.depositing(kind.tool(), it))
            }),
            Progress::Refused => None,
            _ => self.catch_up(kind).or(Some(Step::Estimate(kind))),
        }
    }
}

pub(crate) fn next(tool: ToolId, facts: &Facts) -> Step {
    let Facts { source, channel, chequebook, .. } = facts;
    let has_deposit = channel.held.is_some() || chequebook.held.is_some();
    match facts.offer {
        _ if facts.unanswered && (facts.permitted || facts.may_repeat) => Step::Repeat,
        _ if !facts.permitted => Step::Permit,
        _ if facts.kept_payment => Step::SpendKept,
        _ if facts.is_barred => Step::Refuse(Refusal::Barred),
        None if has_deposit => Step::RecallOffer,
        Some(Offer { channels: false, .. }) if *source != Source::Given => Step::PayDirectly,
        Some(_) if channel.covers() => Step::Sign(Kind::Channel(tool)),
        Some(_) if facts.is_job && *source == Source::NewDeposits => {
            for_job(Kind::Channel(tool), facts)
        }
        Some(Offer { cheques: Some(_), .. }) if chequebook.covers() => Step::Sign(Kind::Chequebook),
        _ if *source == Source::Given => from_given(facts),
        _ => from_own(Kind::Channel(tool), facts),
    }
}

/// A job's price counts against a cheque's limit for as long as it runs, so a channel comes first.
fn for_job(own_channel: Kind, facts: &Facts) -> Step {
    let takes_cheques = facts.offer.is_some_and(|offer| offer.cheques.is_some());
    match from_own(own_channel, facts) {
        Step::PayDirectly | Step::Refuse(Refusal::Budget)
            if takes_cheques && facts.chequebook.covers() =>
        {
            Step::Sign(Kind::Chequebook)
        }
        step => step,
    }
}

/// For a call that none of the signer's deposits covers as it was last read.
fn from_own(own_channel: Kind, facts: &Facts) -> Step {
    let Facts { channel, chequebook, .. } = facts;
    let offer = match (channel.progress, facts.offer.filter(|_| facts.offer_is_fresh)) {
        (Progress::Unlocked, _) => return Step::Lock(own_channel),
        _ if facts.over_budget => return Step::Refuse(Refusal::Budget),
        (_, None) => return Step::AskOffer,
        (Progress::Locked, _) => return Step::CatchUp(own_channel),
        (_, Some(offer)) => offer,
    };
    let may_deposit = facts.source == Source::NewDeposits;
    // A call that has turned to its channel holds the chequebook's lock no more.
    let is_undecided = matches!(channel.progress, Progress::Current) && channel.deposits == 0;
    let by_cheque = offer
        .cheques
        .filter(|_| is_undecided && !(facts.is_job && may_deposit))
        .and_then(|terms| {
            let may_help =
                may_deposit && chequebook.held.is_none_or(|it| it.needs_more(facts.price, terms));
            let deposit = chequebook.deposit(Kind::Chequebook, |it| size::chequebook(it, terms));
            chequebook.catch_up(Kind::Chequebook).or(deposit.filter(|_| may_help))
        });
    let by_voucher = channel.deposit(own_channel, size::channel).filter(|_| may_deposit);
    by_cheque.or(by_voucher).unwrap_or(Step::PayDirectly)
}

/// For a call that a given chequebook does not cover, which is all that its agent has.
fn from_given(facts: &Facts) -> Step {
    if let Some(step) = facts.chequebook.catch_up(Kind::Chequebook) {
        return step;
    }
    let Some(held) = facts.chequebook.held else { return Step::Refuse(Refusal::SignsNothing) };
    let limit = held.limit(facts.seller_limit());
    Step::Refuse(match facts.offer.filter(|_| facts.offer_is_fresh) {
        None => return Step::AskOffer,
        Some(Offer { cheques: None, .. }) => Refusal::NoCheques,
        _ if held.uncovered == Some(Uncovered::Balance) => Refusal::UsedUp,
        Some(Offer { cheques: Some(terms), .. }) if held.is_stuck(facts.price, terms) => {
            Refusal::Bond(terms.useful_bond())
        }
        _ if facts.price <= limit && !facts.out_of_patience => return Step::AwaitClaim,
        _ => Refusal::Limit(limit),
    })
}

/// After a cheque, the next step towards a deposit that later calls would otherwise wait for: into
/// a chequebook that runs low, or into a channel for a tool whose debt nears the gateway's limit.
pub(crate) fn ahead(kind: Kind, facts: &Facts) -> Option<Step> {
    let Facts { channel, chequebook, .. } = facts;
    let (held, terms) = (chequebook.held?, facts.offer?.cheques?);
    let owes = |quarters| held.owed.0 >= held.limit(terms.limit).0 / 4 * quarters;
    match kind {
        _ if facts.source != Source::NewDeposits || channel.deposits + chequebook.deposits > 0 => {
            None
        }
        Kind::Chequebook if held.is_low(facts.price) => {
            chequebook.deposit(kind, |sizing| size::chequebook(sizing, terms))
        }
        Kind::Channel(_) if !channel.covers() => match chequebook.catch_up(Kind::Chequebook) {
            Some(step) => owes(3).then_some(step),
            // Where the gateway's claims keep up, no channel is needed.
            None => channel.deposit(kind, size::channel).filter(|_| owes(2)),
        },
        _ => None,
    }
}
