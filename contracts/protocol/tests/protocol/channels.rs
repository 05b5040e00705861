//! The rules of payment channels, and their written forms.

use proptest::prelude::*;
use serde_json::json;
use toolbooth_protocol::{
    Address, Amount, Channel, ChannelId, ChannelStatus, ChannelTotals, Claim, Hash, Revision,
    SessionKey, Settlement, Signature, SignedVoucher, Status, ToolError, ToolId, ToolState, Totals,
    Voucher, limits,
    rules::{CloseDelay, Context, channel},
};

use crate::money::amount;

const OWNER: Address = Address([0xa1; 20]);
const PAYER: Address = Address([0xb0; 20]);
const DELAY: u32 = 600;

/// All that the rules read and write.
#[derive(Clone, Debug, PartialEq)]
struct State {
    channel: Channel,
    tool: ToolState,
    totals: Totals,
    all: ChannelTotals,
}

fn context(caller: Address, now: u64) -> Context {
    Context { caller, registry: Address([0xc0; 20]), now, liveness_ttl: 1000, unit: Amount::ATTO }
}

fn claim(amount: u128, calls: u64) -> Claim {
    let (channel, revision, amount) = (ChannelId(1), Revision::FIRST, Amount(amount));
    let voucher = Voucher { channel, revision, amount, calls, memo: Hash([0x3e; 32]) };
    let voucher = SignedVoucher { voucher, signature: Signature([0x51; 64]) };
    Claim { voucher, amount, calls, close: false }
}

impl State {
    fn open(deposit: u128) -> Self {
        let tool = ToolState {
            id: ToolId([1; 16]),
            owner: OWNER,
            offered_to: None,
            operator: None,
            wallet: Some(OWNER),
            price: Amount(1),
            revision: Revision::FIRST,
            status: Status::Active,
            created_at: 0,
            last_seen_at: 0,
            invocation_count: 0,
            volume: Amount::ZERO,
        };
        let (mut all, key, payer) =
            (ChannelTotals::default(), SessionKey([5; 32]), context(PAYER, 0));
        let channel = channel::open(&tool, &mut all, tool.revision, key, Amount(deposit), &payer);
        Self { channel: channel.unwrap(), tool, totals: Totals::default(), all }
    }

    fn claim(&mut self, claim: &Claim, signed: bool) -> Result<Option<Settlement>, ToolError> {
        let Self { channel, tool, totals, all } = self;
        channel::claim(channel, tool, totals, all, claim, signed, &context(OWNER, 0))
    }
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(2000))]

    #[test]
    fn claims_in_any_order_split_as_their_highest_would_alone(
        totals in prop::collection::vec((amount(), any::<u64>()), 1..12),
    ) {
        let mut state = State::open(u128::MAX);
        let (mut treasury, mut creator) = (0, 0);
        for (amount, calls) in &totals {
            if let Some(Settlement { payment, .. }) = state.claim(&claim(*amount, *calls), true)? {
                treasury += payment.treasury_share.0;
                creator += payment.creator_share.0;
            }
        }
        let State { channel, tool, all, .. } = &mut state;
        let refund = channel::close(channel, tool, all, &context(OWNER, 0))?;

        let highest = Amount(totals.iter().map(|(amount, _)| *amount).max().unwrap());
        prop_assert_eq!((treasury, creator), (highest.split().treasury.0, highest.split().creator.0));
        prop_assert_eq!(treasury + creator + refund.0, u128::MAX);
        prop_assert_eq!((state.totals.commission.0, state.tool.volume), (treasury, highest));
        prop_assert_eq!(state.tool.invocation_count, state.channel.calls);
        prop_assert_eq!(state.all.held, Amount::ZERO);
    }

    #[test]
    fn a_claim_stays_within_its_voucher_and_deposit_or_changes_nothing(
        (deposit, ceiling, wanted, earlier_volume) in (amount(), amount(), amount(), amount()),
        (call_ceiling, calls, signed) in (0..4u64, 0..3u64, prop::bool::weighted(0.9)),
    ) {
        let mut state = State::open(deposit.max(1));
        state.totals.volume = Amount(earlier_volume);
        state.tool.invocation_count = u64::MAX;
        let before = state.clone();
        let outcome = state.claim(&Claim { amount: Amount(wanted), calls, ..claim(ceiling, call_ceiling) }, signed);

        let within = wanted <= ceiling.min(deposit.max(1)) && calls <= call_ceiling;
        prop_assert_eq!(outcome.is_ok(), signed && within && earlier_volume.checked_add(wanted).is_some());
        match outcome {
            Ok(Some(_)) => prop_assert_eq!(state.all.held.0, before.all.held.0 - wanted),
            _ => prop_assert_eq!(state, before),
        }
    }

    #[test]
    fn the_payer_takes_the_rest_exactly_when_both_parts_of_the_delay_are_over(
        seconds in u64::from(DELAY) - 2..u64::from(DELAY) + 2,
        blocks in limits::CLOSE_DELAY_BLOCKS - 2..limits::CLOSE_DELAY_BLOCKS + 2,
    ) {
        let mut state = State::open(100);
        channel::request_close(&mut state.channel, 7, &context(PAYER, 50))?;
        state.claim(&claim(30, 1), true)?;

        let later = context(PAYER, 50 + seconds);
        let delay = CloseDelay { seconds: DELAY, blocks: limits::CLOSE_DELAY_BLOCKS };
        let rest = channel::reclaim(&mut state.channel, &mut state.all, delay, 7 + blocks, &later);
        let over = seconds >= DELAY.into() && blocks >= limits::CLOSE_DELAY_BLOCKS;
        prop_assert_eq!(rest.ok().flatten(), over.then_some(Amount(70)));
        prop_assert_eq!(state.channel.status == ChannelStatus::Closed, over);
    }
}

#[test]
fn a_voucher_is_written_with_numbers_for_counts_and_text_for_the_rest() {
    let signed = claim(u128::MAX, 3).voucher;
    let written = json!({
        "voucher": {
            "channel": 1, "revision": 1, "amount": u128::MAX.to_string(), "calls": 3,
            "memo": format!("0x{}", "3e".repeat(32)),
        },
        "signature": format!("0x{}", "51".repeat(64)),
    });
    assert_eq!(json!(signed), written);
    assert_eq!(serde_json::from_value::<SignedVoucher>(written).unwrap(), signed);

    let digits = "AB".repeat(32);
    assert_eq!(format!(" 0X{digits}\r\n").parse(), Ok(SessionKey([0xab; 32])));
    for text in [digits.clone(), format!("0x{digits}00"), format!("0x0x{digits}"), "0x".into()] {
        assert!(text.parse::<SessionKey>().is_err(), "{text}");
    }
}
