//! The contract's rules as plain functions: who may do what to a tool, and what that changes.
//!
//! Each checks first and writes last, so a refusal leaves its arguments as they were. They are
//! public for the contract's sake only, and are not a stable interface.

pub mod channel;
pub mod chequebook;

use crate::{
    Address, Amount, Asset, Change, ChannelStatus, Config, Hash, Listing, Log, Payment, Rating,
    Registration, Revision, SessionKey, Status, ToolError, ToolState, Totals, limits,
};

type Result<T = ()> = core::result::Result<T, ToolError>;

/// The circumstances of a message.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// Who sent it.
    pub caller: Address,
    /// The registry's own address.
    pub registry: Address,
    /// The block's time, in Unix seconds.
    pub now: u64,
    /// The deployment's liveness TTL, in seconds.
    pub liveness_ttl: u32,
    /// The amount of which every price, deposit and claim is a whole number.
    pub unit: Amount,
}

/// How long a payer waits to close alone. Blocks count too, since after a halt the seconds may have
/// passed with no chance to claim.
#[derive(Clone, Copy, Debug)]
pub struct CloseDelay {
    /// In seconds.
    pub seconds: u32,
    /// In blocks.
    pub blocks: u32,
}

impl CloseDelay {
    /// Checks that it has passed by `block`. If nobody has asked to close, it refuses with `open`.
    fn check(
        self,
        status: ChannelStatus,
        block: u32,
        open: ToolError,
        context: &Context,
    ) -> Result {
        let (time, first_block) = status.reclaimable_at(self.seconds, self.blocks).ok_or(open)?;
        let waited = context.now >= time && block >= first_block;
        require(waited, ToolError::CloseDelayRunning { time, block: first_block })
    }
}

/// Refuses with `error` unless `condition` holds.
pub fn require(condition: bool, error: ToolError) -> Result {
    if condition { Ok(()) } else { Err(error) }
}

/// Checks a deployment's periods.
pub fn check_periods(config: &Config, close_delay_blocks: u32) -> Result {
    let long_enough = config.liveness_ttl > 0
        && config.close_delay >= limits::MIN_CLOSE_DELAY_SECS
        && close_delay_blocks >= limits::CLOSE_DELAY_BLOCKS;
    require(long_enough, ToolError::PeriodTooShort)
}

/// The asset at `address`, which says that it has `decimals`.
pub fn asset(address: Address, decimals: Option<u128>, float: Amount) -> Result<Asset> {
    let shift = decimals.and_then(|decimals| 18u128.checked_sub(decimals));
    let unit = Amount(10u64.pow(shift.ok_or(ToolError::UnusableAsset)? as u32).into());
    require(!float.is_zero(), ToolError::UnusableAsset)?;
    check_whole(float, unit)?;
    Ok(Asset { address, unit, float })
}

/// Checks that an asset can move `amount` exactly.
fn check_whole(amount: Amount, unit: Amount) -> Result {
    require(amount.round_down(unit) == amount, ToolError::FractionalAmount(unit))
}

/// Anyone can sign for the all-zero key.
fn check_session_key(key: &SessionKey) -> Result {
    require(key.0 != [0; 32], ToolError::UnusableSessionKey)
}

/// Checks that money can go to `address`. A call to the registry itself would trap the payment.
pub fn check_recipient(address: Address, registry: Address) -> Result {
    require(!address.is_reserved() && address != registry, ToolError::UnusableAddress(address))
}

/// The wallet rule: a paid tool has a wallet, and any wallet can take money.
pub fn check_wallet(price: Amount, wallet: Option<Address>, registry: Address) -> Result {
    let named = wallet.is_some_and(|wallet| wallet != Address::ZERO);
    require(named || price.is_zero(), ToolError::MissingCreatorWallet)?;
    wallet.map_or(Ok(()), |wallet| check_recipient(wallet, registry))
}

fn check_listing(listing: &Listing) -> Result {
    let parts = listing.manifest.as_ref().map_or(0, |manifest| manifest.parts.len());
    require((1..=limits::NAME_BYTES).contains(&listing.name.len()), ToolError::InvalidName)?;
    require(listing.definition.len() <= limits::DEFINITION_BYTES, ToolError::DefinitionTooLarge)?;
    require(parts <= limits::PARTS, ToolError::FunctionsTooLarge)
}

fn check_not_deprecated(tool: &ToolState) -> Result {
    require(tool.status != Status::Deprecated, ToolError::Deprecated(tool.id))
}

/// Checks that the caller may edit the tool.
pub fn check_owner(tool: &ToolState, context: &Context) -> Result {
    require(tool.owner == context.caller, ToolError::NotOwner(tool.id))?;
    check_not_deprecated(tool)
}

fn check_operator(tool: &ToolState, context: &Context) -> Result {
    let allowed = tool.owner == context.caller || tool.operator == Some(context.caller);
    require(allowed, ToolError::NotOperator(tool.id))
}

fn check_revision(tool: &ToolState, expected: Revision) -> Result {
    require(tool.revision == expected, ToolError::StaleRevision(tool.revision))
}

fn next_revision(tool: &ToolState, expected: Revision) -> Result<Revision> {
    check_revision(tool, expected)?;
    tool.revision.0.checked_add(1).map(Revision).ok_or(ToolError::Overflow)
}

/// The state of a newly registered tool.
pub fn register(new: &Registration, context: &Context) -> Result<ToolState> {
    check_wallet(new.price, new.wallet, context.registry)?;
    check_whole(new.price, context.unit)?;
    check_listing(&new.listing)?;

    Ok(ToolState {
        id: new.id,
        owner: context.caller,
        offered_to: None,
        operator: new.operator,
        wallet: new.wallet,
        price: new.price,
        revision: Revision::FIRST,
        status: new.status,
        created_at: context.now,
        last_seen_at: context.now,
        invocation_count: 0,
        volume: Amount::ZERO,
    })
}

/// Applies an owner's edit, made against revision `expected`.
pub fn update(
    tool: &mut ToolState,
    expected: Revision,
    change: &Change,
    context: &Context,
) -> Result {
    check_owner(tool, context)?;
    let revision = next_revision(tool, expected)?;
    let price = change.price.unwrap_or(tool.price);
    let wallet = change.wallet.or(tool.wallet);
    check_wallet(price, wallet, context.registry)?;
    check_whole(price, context.unit)?;
    change.listing.as_ref().map_or(Ok(()), check_listing)?;

    tool.revision = revision;
    tool.price = price;
    tool.wallet = wallet;
    Ok(())
}

/// Hands the tool to the caller, who has seen revision `expected`.
pub fn accept_ownership(
    tool: &mut ToolState,
    expected: Revision,
    wallet: Option<Address>,
    context: &Context,
) -> Result {
    require(tool.offered_to == Some(context.caller), ToolError::NotOffered)?;
    check_not_deprecated(tool)?;
    let revision = next_revision(tool, expected)?;
    // The old wallet must not keep earning, and a wallet is never cleared.
    require(wallet.is_some() || tool.wallet.is_none(), ToolError::MissingCreatorWallet)?;
    check_wallet(tool.price, wallet, context.registry)?;

    tool.revision = revision;
    tool.owner = context.caller;
    tool.offered_to = None;
    tool.operator = None;
    tool.wallet = wallet;
    Ok(())
}

/// Pauses, resumes or deprecates the tool, for its owner.
pub fn set_status(tool: &mut ToolState, status: Status, context: &Context) -> Result {
    check_owner(tool, context)?;
    let paused = tool.status == Status::Paused;
    require(status != Status::Paused || !paused, ToolError::Paused(tool.id))?;
    require(status != Status::Active || paused, ToolError::NotPaused(tool.id))?;

    tool.status = status;
    if status == Status::Active {
        tool.last_seen_at = context.now;
    }
    Ok(())
}

/// Marks the tool as seen. That revives a silent tool, never a paused one.
pub fn heartbeat(tool: &mut ToolState, free_calls: u32, context: &Context) -> Result {
    check_operator(tool, context)?;
    check_not_deprecated(tool)?;

    tool.last_seen_at = context.now;
    tool.invocation_count = tool.invocation_count.saturating_add(free_calls.into());
    if tool.status == Status::Silent {
        tool.status = Status::Active;
    }
    Ok(())
}

/// Records that the tool has gone silent. Returns whether that is news.
pub fn sweep(tool: &mut ToolState, context: &Context) -> bool {
    let status = tool.status_at(context.now, context.liveness_ttl);
    core::mem::replace(&mut tool.status, status) != status
}

/// Checks a rating's stars.
pub fn check_rating(rating: &Rating) -> Result {
    require(limits::STARS.contains(&rating.stars), ToolError::InvalidStars)
}

/// Checks that the tool is active, is still at revision `expected` and has a price.
fn check_payable(tool: &ToolState, expected: Revision, context: &Context) -> Result {
    match tool.status_at(context.now, context.liveness_ttl) {
        Status::Active => {}
        Status::Paused => return Err(ToolError::Paused(tool.id)),
        Status::Silent => return Err(ToolError::Silent(tool.id)),
        Status::Deprecated => return Err(ToolError::Deprecated(tool.id)),
    }
    check_revision(tool, expected)?;
    require(!tool.price.is_zero(), ToolError::FreeTool(tool.id))
}

/// Books a direct payment of the price.
pub fn pay(
    tool: &mut ToolState,
    totals: &mut Totals,
    expected: Revision,
    memo: Hash,
    context: &Context,
) -> Result<Payment> {
    check_payable(tool, expected, context)?;
    let wallet = tool.wallet.ok_or(ToolError::MissingCreatorWallet)?;

    let split = tool.price.split_in(context.unit);
    let payment = Payment {
        tool: tool.id,
        revision: tool.revision,
        payer: context.caller,
        wallet,
        amount: tool.price,
        treasury_share: split.treasury,
        creator_share: split.creator,
        memo,
    };
    book(tool, totals, &payment, 1)?;
    Ok(payment)
}

/// What a voucher or a cheque says, apart from its ceilings.
struct Signed {
    payer: Address,
    revision: Revision,
    memo: Hash,
}

impl Signed {
    /// An earlier revision is good, so that no edit to a tool loses what it has earned.
    fn names_a_revision_of(&self, tool: &ToolState) -> bool {
        (Revision::FIRST..=tool.revision).contains(&self.revision)
    }

    /// Books the rise of a running total `from` one amount and count of calls `to` another.
    fn book_rise(
        &self,
        tool: &mut ToolState,
        totals: &mut Totals,
        from: (Amount, u64),
        to: (Amount, u64),
        context: &Context,
    ) -> Result<(Payment, u32)> {
        let amount = to.0.checked_sub(from.0)?;
        // Taken on the totals, so that it is the same however the claims are batched.
        let commission = |total: Amount| total.split_in(context.unit).treasury;
        let treasury_share = commission(to.0).checked_sub(commission(from.0))?;
        let payment = Payment {
            tool: tool.id,
            revision: self.revision,
            payer: self.payer,
            wallet: tool.wallet.ok_or(ToolError::MissingCreatorWallet)?,
            amount,
            treasury_share,
            creator_share: amount.checked_sub(treasury_share)?,
            memo: self.memo,
        };
        // Signers choose this count. It is cut, not refused, so that it can hold up no money.
        let calls = u32::try_from(to.1.saturating_sub(from.1)).unwrap_or(u32::MAX);
        book(tool, totals, &payment, calls)?;
        Ok((payment, calls))
    }
}

/// Adds a payment for `calls` calls to its tool's figures and to the totals.
fn book(tool: &mut ToolState, totals: &mut Totals, payment: &Payment, calls: u32) -> Result {
    let tool_volume = tool.volume.checked_add(payment.amount)?;
    let volume = totals.volume.checked_add(payment.amount)?;
    let commission = totals.commission.checked_add(payment.treasury_share)?;

    // Counts saturate, so that no reported figure can ever stop a payment.
    tool.invocation_count = tool.invocation_count.saturating_add(calls.into());
    tool.volume = tool_volume;
    totals.payments = totals.payments.saturating_add(1);
    totals.volume = volume;
    totals.commission = commission;
    Ok(())
}

/// Moves the end of the log past one more event, emitted in `block`.
pub fn append(log: &mut Log, block: u32) {
    log.sequence += 1;
    if log.block != block {
        log.previous_block = core::mem::replace(&mut log.block, block);
    }
}
