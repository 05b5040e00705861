//! The contract's input: a run of messages in SCALE, put through its rules for one tool.
#![no_main]

use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::{
    Address, Amount, Change, Channel, ChannelStatus, ChannelTotals, Claim, Hash, Payment,
    Registration, Revision, SessionKey, Status, ToolError, ToolState, Totals,
    rules::{self, CloseDelay, Context, channel},
};

const CLOSE_DELAY: CloseDelay = CloseDelay { seconds: 600, blocks: 100 };

/// Each message's arguments. It acts on the latest tool and the latest channel.
#[derive(Encode, Decode)]
enum Message {
    Register(Registration),
    Update(Revision, Change),
    Accept(Revision, Option<Address>),
    SetStatus(Status),
    Heartbeat(u32),
    Pay(Revision, Amount),
    Open(Revision, SessionKey, Amount),
    TopUp(Amount),
    Claim(Claim, bool),
    Close,
    RequestClose,
    Reclaim,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    tool: Option<ToolState>,
    channel: Option<Channel>,
    totals: Totals,
    all: ChannelTotals,
    /// What came in less what went out. Its sums wrap, since inputs exceed any real supply.
    balance: u128,
    /// What the latest channel has paid the treasury.
    commission: u128,
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut rest, mut state, mut now) = (data, State::default(), 0);
    loop {
        let start = rest;
        let Ok(step) = <(bool, u8, Message)>::decode(&mut rest) else { return };
        assert_eq!(step.encode(), start[..start.len() - rest.len()], "input has one encoding");

        let (second_caller, minutes, message) = step;
        now += u64::from(minutes) * 60;
        let context = context(Address([1 + u8::from(second_caller); 20]), now);
        let before = state.clone();
        match state.apply(&message, &context) {
            Ok(()) => state.check(),
            Err(_) => assert_eq!(state, before, "a refusal changes nothing"),
        }
    }
});

fn context(caller: Address, now: u64) -> Context {
    Context { caller, registry: Address([9; 20]), now, liveness_ttl: 3600, unit: Amount::ATTO }
}

fn block(context: &Context) -> u32 {
    (context.now / 6) as u32
}

/// What a payment sends out.
fn shares(payment: &Payment) -> u128 {
    assert_eq!(payment.treasury_share.checked_add(payment.creator_share), Ok(payment.amount));
    payment.amount.0
}

impl State {
    fn apply(&mut self, message: &Message, context: &Context) -> Result<(), ToolError> {
        let Self { tool, channel: latest, totals, all, .. } = self;
        let (mut taken, mut sent) = (0, 0);
        match (message, tool, latest) {
            (Message::Register(new), tool @ None, _) => {
                let offered_to = Some(Address([2; 20]));
                *tool = Some(ToolState { offered_to, ..rules::register(new, context)? });
            }
            (Message::Update(revision, change), Some(tool), _) => {
                rules::update(tool, *revision, change, context)?;
            }
            (Message::Accept(revision, wallet), Some(tool), _) => {
                rules::accept_ownership(tool, *revision, *wallet, context)?;
            }
            (Message::SetStatus(status), Some(tool), _) => {
                rules::set_status(tool, *status, context)?;
            }
            (Message::Heartbeat(calls), Some(tool), _) => rules::heartbeat(tool, *calls, context)?,
            (Message::Pay(revision, value), Some(tool), _) if *value >= tool.price => {
                let payment = rules::pay(tool, totals, *revision, Hash([0; 32]), context)?;
                (taken, sent) = (tool.price.0, shares(&payment));
            }
            (Message::Open(revision, key, deposit), Some(tool), latest) => {
                *latest = Some(channel::open(tool, all, *revision, *key, *deposit, context)?);
                (taken, self.commission) = (deposit.0, 0);
            }
            (Message::TopUp(amount), Some(tool), Some(latest)) => {
                channel::top_up(latest, tool, all, *amount, context)?;
                taken = amount.0;
            }
            (Message::Claim(claim, signed), Some(tool), Some(latest)) => {
                let settled = channel::claim(latest, tool, totals, all, claim, *signed, context)?;
                if let Some(settlement) = settled {
                    assert!(*signed && latest.claimed <= claim.voucher.voucher.amount);
                    self.commission += settlement.payment.treasury_share.0;
                    sent = shares(&settlement.payment);
                }
            }
            (Message::Close, Some(tool), Some(latest)) => {
                sent = channel::close(latest, tool, all, context)?.0;
            }
            (Message::RequestClose, _, Some(latest)) => {
                channel::request_close(latest, block(context), context)?;
            }
            (Message::Reclaim, _, Some(latest)) => {
                let refund = channel::reclaim(latest, all, CLOSE_DELAY, block(context), context)?;
                sent = refund.unwrap_or_default().0;
            }
            _ => {}
        }
        self.balance = self.balance.wrapping_add(taken).wrapping_sub(sent);
        Ok(())
    }

    fn check(&self) {
        assert_eq!(self.balance, self.all.held.0, "the contract holds exactly the open deposits");
        let Some(tool) = &self.tool else { return };
        let has_wallet = tool.wallet.is_some_and(|wallet| wallet != Address::ZERO);
        assert!(has_wallet || tool.price.is_zero(), "a paid tool has a wallet");

        let Some(mut latest) = self.channel.clone() else { return };
        assert!(latest.claimed <= latest.deposit);
        assert_eq!(self.commission, latest.claimed.split().treasury.0, "batching changes no fee");
        if latest.status != ChannelStatus::Closed {
            let (rest, later) = (latest.balance(), context(latest.payer, u32::MAX.into()));
            let _ = channel::request_close(&mut latest, 0, &context(later.caller, 0));
            let refund =
                channel::reclaim(&mut latest, &mut { self.all }, CLOSE_DELAY, u32::MAX, &later);
            assert_eq!(refund, Ok(Some(rest)), "a payer can always get the rest back");
        }
    }
}
