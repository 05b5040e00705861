//! The rules of chequebooks. As the others do, each checks first and writes last.

use parity_scale_codec::{Decode, Encode};
use scale_info::TypeInfo;

use super::{
    CloseDelay, Context, Result, Signed, check_operator, check_session_key, check_whole, require,
};
use crate::{
    Amount, ChannelStatus, ChequeClaim, ChequeSettlement, ChequeTotal, Chequebook, ChequebookId,
    ChequebookTotals, Deposit, SessionKey, Shortfall, ToolError, ToolId, ToolState, Totals,
};

/// A chequebook as the contract stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Record {
    /// What readers see.
    pub chequebook: Chequebook,
    /// The tools that it owes a shortfall. A session key's thief could overflow a sum of those.
    pub unpaid: u32,
    /// It is no `Option`, so that a claimant never pays to store it.
    last_bounced: ToolId,
}

impl Record {
    /// Starts the list of all tools whose claims have bounced, so that a payer can find them.
    pub fn last_bounced(&self) -> Option<ToolId> {
        self.chequebook.bounced.then_some(self.last_bounced)
    }
}

/// One tool's total in a chequebook, as the contract stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct TotalRecord {
    /// What the tool has been paid.
    pub total: ChequeTotal,
    /// Set for good by the tool's first claim that bounces.
    pub bounce: Option<Bounce>,
}

impl TotalRecord {
    /// What the payer owes the tool.
    pub fn shortfall(&self) -> Amount {
        self.bounce.as_ref().map_or(Amount::ZERO, |bounce| bounce.shortfall.amount)
    }
}

/// One entry in a chequebook's list of tools whose claims have bounced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, TypeInfo)]
pub struct Bounce {
    /// What the payer owes this tool, which may be nothing by now.
    pub shortfall: Shortfall,
    /// The tool that joined the list before this one.
    pub previous: Option<ToolId>,
}

/// What a claim did. With neither part it did nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// What is to be paid out to the tool's wallet and the treasury.
    pub settlement: Option<ChequeSettlement>,
    /// The tool's new shortfall, if the balance did not cover the claim.
    pub shortfall: Option<Shortfall>,
}

fn check_payer(chequebook: &Chequebook, context: &Context) -> Result {
    require(chequebook.payer == context.caller, ToolError::NotChequebookPayer(chequebook.id))
}

fn check_open(chequebook: &Chequebook) -> Result {
    require(chequebook.status == ChannelStatus::Open, ToolError::ChequebookClosing(chequebook.id))
}

/// Opens a chequebook for the caller.
pub fn open(
    all: &mut ChequebookTotals,
    session_key: SessionKey,
    deposit: Deposit,
    context: &Context,
) -> Result<Record> {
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
    Ok(Record { chequebook, unpaid: 0, last_bounced: ToolId([0; 16]) })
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
    require(!chequebook.bounced, ToolError::Bounced(chequebook.id))?;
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

/// Books a claim, in any tool status. `stored` is what `tool` has claimed from the chequebook so far,
/// and `signed` says whether the chequebook's session key signed the cheque.
pub fn claim(
    (record, all): (&mut Record, &mut ChequebookTotals),
    (tool, totals): (&mut ToolState, &mut Totals),
    stored: &mut TotalRecord,
    claim: &ChequeClaim,
    signed: bool,
    context: &Context,
) -> Result<Outcome> {
    let Chequebook { id, payer, balance, .. } = record.chequebook;
    let cheque = &claim.cheque.cheque;
    check_operator(tool, context)?;
    let terms = Signed { payer, revision: cheque.revision, memo: cheque.memo };
    require(signed && terms.names_a_revision_of(tool), ToolError::InvalidCheque(id))?;
    let allowed = claim.amount <= cheque.amount && claim.calls <= cheque.calls;
    require(allowed, ToolError::BeyondCheque(id))?;
    check_whole(claim.amount, context.unit)?;
    let (asked, owed) = (claim.amount.0.saturating_sub(stored.total.claimed.0), stored.shortfall());
    if asked <= owed.0 {
        return Ok(Outcome::default());
    }
    // A shortfall to a tool with no wallet could never be paid.
    require(tool.wallet.is_some(), ToolError::MissingCreatorWallet)?;

    let (taken, mut outcome) = (Amount(asked).min(balance), Outcome::default());
    if !taken.is_zero() {
        let held = all.held.checked_sub(taken)?;
        let (book, total) = (&mut record.chequebook, &mut stored.total);
        let rise = (taken, claim.calls);
        outcome.settlement = Some(settle(book, total, (tool, totals), &terms, rise, context)?);
        (book.balance, all.held) = (Amount(balance.0 - taken.0), held);
    }
    if asked > taken.0 {
        let (amount, Signed { revision, memo, .. }) = (Amount(asked - taken.0), terms);
        let shortfall = Shortfall { tool: tool.id, amount, revision, calls: claim.calls, memo };
        if let Some(bounce) = &mut stored.bounce {
            bounce.shortfall = shortfall;
        } else {
            stored.bounce = Some(Bounce { shortfall, previous: record.last_bounced() });
            (record.chequebook.bounced, record.last_bounced) = (true, tool.id);
        }
        // It cannot pass the registry's count of tools, which has the same type.
        record.unpaid += u32::from(owed.is_zero());
        outcome.shortfall = Some(shortfall);
    }
    Ok(outcome)
}

/// Books the payer's payment of all that it owes `tool`, unless that is above `most`.
pub fn pay_shortfall(
    record: &mut Record,
    (tool, totals): (&mut ToolState, &mut Totals),
    stored: &mut TotalRecord,
    most: Amount,
    context: &Context,
) -> Result<ChequeSettlement> {
    check_payer(&record.chequebook, context)?;
    let owed = stored.bounce.as_mut().map(|bounce| &mut bounce.shortfall);
    let owed = owed.filter(|it| !it.amount.is_zero()).ok_or(ToolError::NoShortfall(tool.id))?;
    require(owed.amount <= most, ToolError::ShortfallTooHigh(tool.id))?;
    let terms = Signed { payer: context.caller, revision: owed.revision, memo: owed.memo };
    let (book, total, rise) =
        (&mut record.chequebook, &mut stored.total, (owed.amount, owed.calls));
    let settlement = settle(book, total, (tool, totals), &terms, rise, context)?;

    owed.amount = Amount::ZERO;
    record.unpaid -= 1;
    Ok(settlement)
}

/// Raises a tool's total by `amount`, and its count of calls to `calls`.
fn settle(
    chequebook: &mut Chequebook,
    total: &mut ChequeTotal,
    (tool, totals): (&mut ToolState, &mut Totals),
    terms: &Signed,
    (amount, calls): (Amount, u64),
    context: &Context,
) -> Result<ChequeSettlement> {
    let claimed = chequebook.claimed.checked_add(amount)?;
    let (from, to) = ((total.claimed, total.calls), (total.claimed.checked_add(amount)?, calls));
    let (payment, calls) = terms.book_rise(tool, totals, from, to, context)?;

    *total = ChequeTotal { claimed: to.0, calls: total.calls.saturating_add(calls.into()) };
    chequebook.claimed = claimed;
    Ok(ChequeSettlement { chequebook: chequebook.id, calls, payment })
}

/// Starts the close delay, for the payer, in `block`.
pub fn request_close(chequebook: &mut Chequebook, block: u32, context: &Context) -> Result {
    check_payer(chequebook, context)?;
    check_open(chequebook)?;

    chequebook.status = ChannelStatus::Closing { since: context.now, block };
    Ok(())
}

/// As [`finish`], for the payer alone.
pub fn reclaim(
    record: &Record,
    all: &mut ChequebookTotals,
    delay: CloseDelay,
    block: u32,
    context: &Context,
) -> Result<Amount> {
    check_payer(&record.chequebook, context)?;
    finish(record, all, delay, block, context)
}

/// Lets anyone end a chequebook whose close delay has passed by `block`, and which owes nothing.
/// Returns the payer's refund, which is the balance and the bond.
pub fn finish(
    Record { chequebook, unpaid, .. }: &Record,
    all: &mut ChequebookTotals,
    delay: CloseDelay,
    block: u32,
    context: &Context,
) -> Result<Amount> {
    delay.check(chequebook.status, block, ToolError::ChequebookOpen(chequebook.id), context)?;
    require(*unpaid == 0, ToolError::UnpaidShortfall(chequebook.id))?;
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
