//! All that the policy decides before anything is sent, apart from the budget's sums.

use toolbooth_protocol::{
    Amount, Function, InactiveReason, Revision, ToolDefinition, ToolError, ToolId, ToolState,
    ToolType,
};
use toolbooth_transport::{Reach, Upstream, UpstreamOptions, import::http_url, looks_private};

use super::{
    cache::{CachedTool, ToolCache, await_revision},
    call::{Approved, Call},
    context::Context,
    gateway::{GatewayClient, route::Route},
    options::CallOptions,
};
use crate::{
    error::{Error, Result},
    foreign::excerpt,
    policy::{
        approver::Question,
        limits::{Category, Policy},
        outlay::Outlay,
        pin::{Grant, Pin, fingerprint},
    },
};

/// Characters of function names that a refusal lists.
const LISTED_CHARS: usize = 500;

/// How a tool stands with its pin.
enum PinStatus {
    Unpinned,
    Pinned(Grant),
    Changed(Vec<String>),
}

impl PinStatus {
    fn grant(&self) -> Option<Grant> {
        if let Self::Pinned(grant) = self { Some(*grant) } else { None }
    }
}

/// Refuses the call, or allows it, if need be after asking. Returns the policy that did.
/// `expected` is awaited only for a question. A gateway that `is_paid` already owes the call even if
/// its tool has since been deprecated, or fallen silent.
pub(crate) async fn permit_call(
    cx: &Context,
    call: Call<'_>,
    is_paid: bool,
    expected: impl Future<Output = Result<Approved>>,
) -> Result<Policy> {
    let Call { tool, function, price, options, .. } = call;
    let (record, attended) = (&*tool.record, cx.options.attended);
    if !is_paid || record.inactive_reason == Some(InactiveReason::Paused) {
        tool.check_available()?;
    }
    check_revision(call, Some(function))?;
    let category = category(record, function)?;
    if record.is_paid() && record.gateway.is_none() {
        return Err(Error::NoGateway(record.tool_id));
    }

    let (policy, pin_status) = (cx.policy()?, pin_status(cx, tool, Some(function))?);
    let supervised = policy.security.autonomy.must_ask(function, category, price)?;
    let grant = pin_status.grant();
    check_spawn(tool, grant)?;
    // The owner's own call may spend an earlier payment, whatever the price is now.
    if !attended {
        check_price(cx, price, options.max_price, &policy)?;
    }

    let changes = match pin_status {
        PinStatus::Changed(changes) => changes,
        _ => Vec::new(),
    };
    let approved = call.approved.lock().is_some_and(|approved| price <= approved.price);
    if !changes.is_empty() || supervised && !attended && grant < Some(Grant::Calls) && !approved {
        ask(cx, call, changes, expected).await?;
    }
    if grant.is_none() && !attended {
        // A payment syncs it to disk. Without one, a pin that a power cut loses has cost nothing.
        cx.wallet.pin(record, Grant::Pin)?;
    }
    Ok(policy)
}

/// Whether a call may take up the payment that it was last sent with, before it is permitted.
/// That pays nothing new, so it needs no budget, no question and no active tool.
pub(crate) fn may_repeat(cx: &Context, call: Call<'_>) -> Result<bool> {
    let Ok(category) = category(&call.tool.record, call.function) else { return Ok(false) };
    let autonomy = cx.policy()?.security.autonomy;
    Ok(autonomy.must_ask(call.function, category, Amount::ZERO).is_ok()
        && check_revision(call, Some(call.function)).is_ok()
        && !matches!(pin_status(cx, call.tool, Some(call.function))?, PinStatus::Changed(_)))
}

/// Whether the policy and the keys at hand leave any way to call `function`, or else one of the
/// tool's functions. What a budget or a question may stop is not ruled out.
pub(crate) fn could_call(
    cx: &Context,
    tool: &CachedTool,
    function: Option<&str>,
    options: &CallOptions,
) -> Result<bool> {
    let (record, policy) = (&*tool.record, cx.policy()?);
    let url = record.gateway.as_deref().or(record.endpoint.as_deref()).and_then(http_url);
    let route = url.as_ref().and_then(|url| Route::by_form(url, cx.reach(&policy)));
    let allows = |category, price: Amount| {
        (price.is_zero() || route != Some(Route::Exposed))
            && policy.security.autonomy.must_ask("", category, price).is_ok()
            && policy.per_call.is_none_or(|cap| price <= cap)
    };
    let meant = |it: &&Function| function.is_none_or(|name| it.name() == name);
    let mut functions = record.functions.iter().filter(meant);
    let is_allowed = match record.functions.is_empty() {
        true => allows(Category::default(), record.price_per_call),
        false => functions.any(|it| allows(Category::of(it), it.price(record.price_per_call))),
    };

    let has_key = |gateway| options.api_key.is_some() || cx.options.key_for(gateway).is_some();
    let grant = pin_status(cx, tool, function)?.grant();
    let is_served = match record.gateway.as_deref() {
        Some(gateway) => record.is_subject_allowed(None) || has_key(gateway),
        None if record.tool_type == ToolType::Native => {
            Upstream::new(record, UpstreamOptions::default()).is_ok()
        }
        None => check_spawn(tool, grant).is_ok(),
    };
    let is_in_reach =
        cx.reach(&policy) == Reach::Anywhere || !url.as_ref().is_some_and(looks_private);
    Ok(is_allowed && is_served && is_in_reach)
}

/// Asks again if the owner was asked, and said yes to less than `outlay`.
pub(crate) async fn permit_outlay(cx: &Context, call: Call<'_>, outlay: Outlay) -> Result<()> {
    let approved = *call.approved.lock();
    if approved.is_some_and(|it| outlay.exceeds(&it.outlay) || outlay.payment > it.price) {
        ask(cx, call, Vec::new(), async { Ok(Approved { price: outlay.payment, outlay }) }).await?;
    }
    Ok(())
}

async fn ask(
    cx: &Context,
    call: Call<'_>,
    changes: Vec<String>,
    expected: impl Future<Output = Result<Approved>>,
) -> Result<()> {
    let record = &call.tool.record;
    let mut question = Question {
        tool_id: Some(record.tool_id),
        revision: record.revision,
        name: record.name.clone(),
        function: call.function.into(),
        category: category(record, call.function)?,
        price: call.price,
        currency: cx.registry.currency().into(),
        outlay: Outlay::default(),
        arguments: call.arguments.clone(),
        changes,
        stars: None,
    };
    let approver = call.options.approver.as_ref().or(cx.options.approver.as_ref());
    let approver = approver.ok_or_else(|| question.unasked())?;
    *call.approved.lock() = None;
    let expected = expected.await?;
    (question.price, question.outlay) = (call.price.max(expected.price), expected.outlay.rounded());
    question.ask(Some(approver.as_ref())).await?;
    *call.approved.lock() = Some(Approved { price: question.price, outlay: question.outlay });
    Ok(())
}

/// Allows a payment or deposit that comes without a call. Returns the terms to make it on.
pub(crate) async fn permit_payment(
    cx: &Context,
    cache: &ToolCache,
    gateways: &GatewayClient,
    id: ToolId,
    max_price: Option<Amount>,
) -> Result<ToolState> {
    await_revision(cx, id).await?;
    // Without a pin the record is not needed, and it may be one that cannot be read.
    let state = if cx.wallet.read(|state| state.pins.contains_key(&id))? {
        let tool = cache.read(cx, id).await?;
        check_pinned_price(cx, &tool)?;
        gateways.check_payable(&tool.record).await?;
        tool.state.clone()
    } else {
        let tool = cx.registry.finalized().await?.tool(id).await?;
        let tool = tool.ok_or(ToolError::UnknownTool(id))?;
        if let Ok(record) = ToolDefinition::from_listing(&tool.listing) {
            gateways.check_payable(&record).await?;
        }
        tool.state
    };
    check_price(cx, state.price, max_price, &cx.policy()?)?;
    Ok(state)
}

/// A direct payment is the tool's full price, which the caps or the pin may forbid where they allow
/// the call's.
pub(crate) fn check_direct_price(cx: &Context, call: Call<'_>) -> Result<()> {
    if call.price < call.tool.state.price {
        check_revision(call, None)?;
        check_pinned_price(cx, call.tool)?;
    }
    match check_price(cx, call.tool.state.price, call.options.max_price, &cx.policy()?) {
        Err(Error::PriceTooHigh { price, cap, .. }) if call.price <= cap => {
            Err(Error::DirectPriceTooHigh { price, cap })
        }
        checked => checked,
    }
}

pub(crate) fn check_price(
    cx: &Context,
    price: Amount,
    max_price: Option<Amount>,
    policy: &Policy,
) -> Result<()> {
    let attended = cx.options.attended;
    let own = if attended { "raise --max-price" } else { "raise this call's maximum price" };
    let stored = "run `toolbooth policy set --per-call TOKENS`";
    for (cap, remedy) in [(max_price, own), (policy.per_call, stored)] {
        if let Some(cap) = cap.filter(|cap| price > *cap) {
            return Err(Error::PriceTooHigh { price, cap, remedy });
        }
    }
    if !price.is_zero() && !attended && policy.per_day.is_none() {
        return Err(Error::NoBudget);
    }
    Ok(())
}

fn check_pinned_price(cx: &Context, tool: &CachedTool) -> Result<()> {
    let PinStatus::Changed(changes) = pin_status(cx, tool, None)? else { return Ok(()) };
    Err(Error::ToolChanged { tool: tool.state.id, revision: tool.state.revision, changes })
}

fn pin_status(cx: &Context, tool: &CachedTool, function: Option<&str>) -> Result<PinStatus> {
    cx.wallet.read(|state| match state.pins.get(&tool.state.id) {
        None => PinStatus::Unpinned,
        Some(pin) if tool.is_within(pin, function) => PinStatus::Pinned(pin.approval.grant),
        Some(pin) => PinStatus::Changed(pin.changes(&tool.record)),
    })
}

/// Holds the tool to the revision or the record that the caller chose it by.
fn check_revision(Call { tool, options, .. }: Call<'_>, function: Option<&str>) -> Result<()> {
    let (id, found) = (tool.state.id, tool.state.revision);
    let outdated = options.record.as_ref().filter(|chosen| {
        fingerprint(chosen) != tool.fingerprint
            && !Pin::new(chosen, Grant::Pin).covers(&tool.record, function)
    });
    let outdated = outdated.map(|chosen| chosen.revision.unwrap_or(Revision::FIRST));
    match options.revision.filter(|wanted| *wanted != found).or(outdated) {
        Some(expected) => Err(Error::WrongRevision { tool: id, expected, found }),
        None => Ok(()),
    }
}

/// No autonomy and no approver stands in for this approval, which covers one exact program.
fn check_spawn(tool: &CachedTool, grant: Option<Grant>) -> Result<()> {
    let record = &tool.record;
    if record.tool_type != ToolType::McpStdio
        || record.gateway.is_some()
        || grant == Some(Grant::Spawn)
    {
        return Ok(());
    }
    let spec = serde_json::to_string(&record.spawn_spec).expect("a spec has string keys");
    Err(Error::SpawnNotApproved { tool: record.tool_id, revision: tool.state.revision, spec })
}

/// A record that lists no functions leaves it to the tool to know its own.
fn category(record: &ToolDefinition, name: &str) -> Result<Category> {
    match record.function(name) {
        Some(function) => Ok(Category::of(function)),
        None if record.functions.is_empty() => Ok(Category::default()),
        None => {
            let names: Vec<_> = record.functions.iter().map(Function::name).collect();
            let known = excerpt(&format!("{names:?}"), LISTED_CHARS);
            Err(Error::UnknownFunction { name: excerpt(name, LISTED_CHARS), known })
        }
    }
}
