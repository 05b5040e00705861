//! The rules of payment channels. As the others do, each checks first and writes last.

use super::{
    CloseDelay, Context, Result, Signed, check_not_deprecated, check_operator, check_payable,
    check_session_key, check_whole, require,
};
use crate::{
    Amount, Channel, ChannelId, ChannelStatus, ChannelTotals, Claim, Revision, SessionKey,
    Settlement, ToolError, ToolState, Totals,
};

fn check_payer(channel: &Channel, context: &Context) -> Result {
    require(channel.payer == context.caller, ToolError::NotPayer(channel.id))
}

fn check_not_closed(channel: &Channel) -> Result {
    require(channel.status != ChannelStatus::Closed, ToolError::ChannelClosed(channel.id))
}

fn check_open(channel: &Channel) -> Result {
    check_not_closed(channel)?;
    require(channel.status == ChannelStatus::Open, ToolError::ChannelClosing(channel.id))
}

/// Opens a channel for the caller, who has seen revision `expected` and sent `deposit`.
pub fn open(
    tool: &ToolState,
    all: &mut ChannelTotals,
    expected: Revision,
    session_key: SessionKey,
    deposit: Amount,
    context: &Context,
) -> Result<Channel> {
    check_payable(tool, expected, context)?;
    require(deposit >= tool.price, ToolError::Underpaid(tool.price))?;
    check_whole(deposit, context.unit)?;
    check_session_key(&session_key)?;
    let opened = all.opened.checked_add(1).ok_or(ToolError::Overflow)?;
    let held = all.held.checked_add(deposit)?;

    *all = ChannelTotals { opened, held };
    Ok(Channel {
        id: ChannelId(opened),
        tool: tool.id,
        payer: context.caller,
        session_key,
        deposit,
        claimed: Amount::ZERO,
        calls: 0,
        status: ChannelStatus::Open,
    })
}

/// Adds the payer's `amount` to an open channel.
pub fn top_up(
    channel: &mut Channel,
    tool: &ToolState,
    all: &mut ChannelTotals,
    amount: Amount,
    context: &Context,
) -> Result {
    check_payer(channel, context)?;
    check_open(channel)?;
    check_not_deprecated(tool)?;
    require(!amount.is_zero(), ToolError::EmptyDeposit)?;
    check_whole(amount, context.unit)?;
    let deposit = channel.deposit.checked_add(amount)?;
    let held = all.held.checked_add(amount)?;

    channel.deposit = deposit;
    all.held = held;
    Ok(())
}

/// Books a claim, in any tool status. `signed` says whether the channel's session key signed the
/// voucher. Returns what is to be paid out: nothing, if the claim does not raise the amount.
pub fn claim(
    channel: &mut Channel,
    tool: &mut ToolState,
    totals: &mut Totals,
    all: &mut ChannelTotals,
    claim: &Claim,
    signed: bool,
    context: &Context,
) -> Result<Option<Settlement>> {
    let (id, voucher) = (channel.id, &claim.voucher.voucher);
    check_operator(tool, context)?;
    check_not_closed(channel)?;
    let terms = Signed { payer: channel.payer, revision: voucher.revision, memo: voucher.memo };
    require(signed && terms.names_a_revision_of(tool), ToolError::InvalidVoucher(id))?;
    let allowed = claim.amount <= voucher.amount && claim.calls <= voucher.calls;
    require(allowed, ToolError::BeyondVoucher(id))?;
    require(claim.amount <= channel.deposit, ToolError::BeyondDeposit(id))?;
    check_whole(claim.amount, context.unit)?;
    if claim.amount <= channel.claimed {
        return Ok(None);
    }

    let held = all.held.checked_sub(claim.amount.checked_sub(channel.claimed)?)?;
    let (from, to) = ((channel.claimed, channel.calls), (claim.amount, claim.calls));
    let (payment, calls) = terms.book_rise(tool, totals, from, to, context)?;

    channel.claimed = claim.amount;
    channel.calls = channel.calls.saturating_add(calls.into());
    all.held = held;
    Ok(Some(Settlement { channel: id, calls, payment }))
}

/// Closes a channel for the tool's owner or operator. Returns the payer's refund.
pub fn close(
    channel: &mut Channel,
    tool: &ToolState,
    all: &mut ChannelTotals,
    context: &Context,
) -> Result<Amount> {
    check_operator(tool, context)?;
    check_not_closed(channel)?;
    release(channel, all)
}

/// Starts the close delay, for the payer, in `block`.
pub fn request_close(channel: &mut Channel, block: u32, context: &Context) -> Result {
    check_payer(channel, context)?;
    check_open(channel)?;

    channel.status = ChannelStatus::Closing { since: context.now, block };
    Ok(())
}

/// Lets the payer be done with a channel in `block`. Returns the refund, unless it was closed before.
pub fn reclaim(
    channel: &mut Channel,
    all: &mut ChannelTotals,
    delay: CloseDelay,
    block: u32,
    context: &Context,
) -> Result<Option<Amount>> {
    check_payer(channel, context)?;
    if channel.status == ChannelStatus::Closed {
        return Ok(None);
    }
    finish(channel, all, delay, block, context).map(Some)
}

/// Lets anyone end a channel whose close delay has passed by `block`. Returns the payer's refund.
pub fn finish(
    channel: &mut Channel,
    all: &mut ChannelTotals,
    delay: CloseDelay,
    block: u32,
    context: &Context,
) -> Result<Amount> {
    delay.check(channel.status, block, ToolError::CloseNotRequested(channel.id), context)?;
    release(channel, all)
}

fn release(channel: &mut Channel, all: &mut ChannelTotals) -> Result<Amount> {
    let refund = channel.balance();
    all.held = all.held.checked_sub(refund)?;
    channel.status = ChannelStatus::Closed;
    Ok(refund)
}
