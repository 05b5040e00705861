//! The rules of chequebooks. As the others do, each checks first and writes last.

use super::{
    CloseDelay, Context, Result, Signed, check_operator, check_session_key, check_whole, require,
};
use crate::{
    Amount, ChannelStatus, ChequeClaim, ChequeSettlement, ChequeTotal, Chequebook, ChequebookId,
    ChequebookTotals, Deposit, SessionKey, ToolError, ToolState, Totals,
};

/// What a claim did. With neither part it did nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// What is to be paid out to the tool's wallet and the treasury.
    pub settlement: Option<ChequeSettlement>,
    /// Set if the balance did not cover it.
    pub bounce: Option<Bounce>,
}

/// The part of a claim that the balance did not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounce {
    /// What the claim did not get.
    pub shortfall: Amount,
    /// What is to be paid out to the treasury. No claimant gets it, since a payer can be one.
    pub bond: Amount,
}

fn check_payer(chequebook: &Chequebook, context: &Context) -> Result {
    require(chequebook.payer == context.caller, ToolError::NotChequebookPayer(chequebook.id))
}

fn check_open(chequebook: &Chequebook) -> Result {
    require(chequebook.status == ChannelStatus::Open, ToolError::ChequebookClosing(chequebook.id))
}

fn check_not_bounced(chequebook: &Chequebook) -> Result {
    require(!chequebook.bounced, ToolError::Bounced(chequebook.id))
}

/// Opens a chequebook for the caller.
pub fn open(
    all: &mut ChequebookTotals,
    session_key: SessionKey,
    deposit: Deposit,
    context: &Context,
) -> Result<Chequebook> {
    require(!deposit.balance.is_zero(), ToolError::EmptyDeposit)?;
    check_session_key(&session_key)?;
    let opened = all.opened.checked_add(1).ok_or(ToolError::Overflow)?;
    let mut chequebook = Chequebook {
        id: ChequebookId(opened),
        payer: context.caller,
        session_key,
        balance: Amount::ZERO,
        bond: Amount::ZERO,
        claimed: Amount::ZERO,
        bounced: false,
        status: ChannelStatus::Open,
    };
    top_up(&mut chequebook, all, deposit, context)?;

    all.opened = opened;
    Ok(chequebook)
}

/// Adds the payer's `deposit` to a chequebook that is open and has not bounced.
pub fn top_up(
    chequebook: &mut Chequebook,
    all: &mut ChequebookTotals,
    deposit: Deposit,
    context: &Context,
) -> Result {
    check_payer(chequebook, context)?;
    check_open(chequebook)?;
    check_not_bounced(chequebook)?;
    let total = deposit.total()?;
    require(!total.is_zero(), ToolError::EmptyDeposit)?;
    check_whole(deposit.balance, context.unit)?;
    check_whole(deposit.bond, context.unit)?;
    let balance = chequebook.balance.checked_add(deposit.balance)?;
    let bond = chequebook.bond.checked_add(deposit.bond)?;
    let held = all.held.checked_add(total)?;

    (chequebook.balance, chequebook.bond, all.held) = (balance, bond, held);
    Ok(())
}

/// Books a claim, in any tool status. `total` is what `tool` has claimed from the chequebook so far,
/// and `signed` says whether the chequebook's session key signed the cheque.
pub fn claim(
    (chequebook, all): (&mut Chequebook, &mut ChequebookTotals),
    (tool, totals): (&mut ToolState, &mut Totals),
    total: &mut ChequeTotal,
    claim: &ChequeClaim,
    signed: bool,
    context: &Context,
) -> Result<Outcome> {
    let (id, cheque) = (chequebook.id, &claim.cheque.cheque);
    check_operator(tool, context)?;
    let terms = Signed { payer: chequebook.payer, revision: cheque.revision, memo: cheque.memo };
    require(signed && terms.names_a_revision_of(tool), ToolError::InvalidCheque(id))?;
    let allowed = claim.amount <= cheque.amount && claim.calls <= cheque.calls;
    require(allowed, ToolError::BeyondCheque(id))?;
    check_whole(claim.amount, context.unit)?;
    if claim.amount <= total.claimed {
        return Ok(Outcome::default());
    }
    check_not_bounced(chequebook)?;

    let asked = claim.amount.checked_sub(total.claimed)?;
    let taken = asked.min(chequebook.balance);
    let shortfall = asked.checked_sub(taken)?;
    let bounce = (!shortfall.is_zero()).then_some(Bounce { shortfall, bond: chequebook.bond });
    let forfeit = bounce.map_or(Amount::ZERO, |bounce| bounce.bond);
    let after = Chequebook {
        balance: chequebook.balance.checked_sub(taken)?,
        bond: chequebook.bond.checked_sub(forfeit)?,
        claimed: chequebook.claimed.checked_add(taken)?,
        bounced: bounce.is_some(),
        ..*chequebook
    };
    let held = all.held.checked_sub(taken)?.checked_sub(forfeit)?;
    let forfeited = all.forfeited.checked_add(forfeit)?;
    let mut settlement = None;
    if !taken.is_zero() {
        let to = (total.claimed.checked_add(taken)?, claim.calls);
        let (payment, calls) =
            terms.book_rise(tool, totals, (total.claimed, total.calls), to, context)?;
        *total = ChequeTotal { claimed: to.0, calls: total.calls.saturating_add(calls.into()) };
        settlement = Some(ChequeSettlement { chequebook: id, calls, payment });
    }

    (*chequebook, all.held, all.forfeited) = (after, held, forfeited);
    Ok(Outcome { settlement, bounce })
}

/// Starts the close delay, for the payer, in `block`.
pub fn request_close(chequebook: &mut Chequebook, block: u32, context: &Context) -> Result {
    check_payer(chequebook, context)?;
    check_open(chequebook)?;

    chequebook.status = ChannelStatus::Closing { since: context.now, block };
    Ok(())
}

/// Lets the payer be done with a chequebook in `block`, once the whole delay has passed. Returns the
/// refund, which is the balance and the bond.
pub fn reclaim(
    chequebook: &Chequebook,
    all: &mut ChequebookTotals,
    delay: CloseDelay,
    block: u32,
    context: &Context,
) -> Result<Amount> {
    check_payer(chequebook, context)?;
    delay.check(chequebook.status, block, ToolError::ChequebookOpen(chequebook.id), context)?;
    let refund = chequebook.balance.checked_add(chequebook.bond)?;

    all.held = all.held.checked_sub(refund)?;
    Ok(refund)
}

/// Checks that the caller may delete `tool`'s total in the chequebook `id`. While that `exists`, a
/// deleted total would let every old cheque be claimed again.
pub fn check_delete_total(
    id: ChequebookId,
    exists: bool,
    tool: &ToolState,
    context: &Context,
) -> Result {
    check_operator(tool, context)?;
    require(!exists, ToolError::NotReclaimed(id))
}
