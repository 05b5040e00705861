//! The split, amounts and addresses.

use alloy_primitives::U256;
use proptest::prelude::*;
use tenzro_types_2::marketplace::split_marketplace_fee;
use toolbooth_protocol::{Account, Address, Amount, MARKETPLACE_COMMISSION_BPS};

/// Amounts of every magnitude. Uniform ones would all be near 2^128.
pub(crate) fn amount() -> impl Strategy<Value = u128> {
    prop_oneof![
        (any::<u128>(), 0..128u32).prop_map(|(bits, shift)| bits >> shift),
        (0..100u128).prop_map(|below| u128::MAX - below),
    ]
}

proptest! {
    #![proptest_config(toolbooth_seeded::cases(2000))]

    #[test]
    fn the_treasury_gets_five_percent_rounded_down_and_the_creator_the_rest(atto in amount()) {
        let split = Amount(atto).split();
        let exact = U256::from(atto) * U256::from(500) / U256::from(10_000);

        prop_assert_eq!(U256::from(split.treasury.0), exact);
        prop_assert_eq!(split.treasury.checked_add(split.creator), Ok(Amount(atto)));
    }

    #[test]
    fn the_split_agrees_with_tenzro_wherever_that_does_not_overflow(atto in amount()) {
        let atto = atto.min(u128::MAX / 500);
        let split = Amount(atto).split();

        prop_assert_eq!((split.treasury.0, split.creator.0), split_marketplace_fee(atto, MARKETPLACE_COMMISSION_BPS));
    }

    #[test]
    fn an_amount_survives_both_of_its_written_forms(atto in amount()) {
        let amount = Amount(atto);

        prop_assert_eq!(Amount::from_tokens(&amount.tokens()), Ok(amount));
        prop_assert_eq!(serde_json::from_value::<Amount>(serde_json::json!(amount)).unwrap(), amount);
    }
}

#[test]
fn the_split_is_right_where_tenzro_is_not() {
    assert_eq!(Amount(u128::MAX).split().treasury, Amount(u128::MAX / 20));
    assert_ne!(split_marketplace_fee(u128::MAX, MARKETPLACE_COMMISSION_BPS).0, u128::MAX / 20);
}

#[test]
fn tokens_are_read_exactly_or_not_at_all() {
    for (text, atto) in [
        ("0.25", 25 * 10u128.pow(16)),
        (" .5 ", 5 * 10u128.pow(17)),
        ("10.", 10u128.pow(19)),
        ("0", 0),
    ] {
        assert_eq!(Amount::from_tokens(text), Ok(Amount(atto)), "{text}");
    }
    for (text, cause) in [
        ("0,25", "comma"),
        ("1,000", "comma"),
        ("0.0000000000000000001", "18 decimal places"),
        ("340282366920938463464", "at most"),
        ("-1", "not an amount"),
        ("+1", "not an amount"),
        ("1e3", "not an amount"),
        ("1.2.3", "not an amount"),
        (".", "not an amount"),
        ("", "not an amount"),
    ] {
        assert!(Amount::from_tokens(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn an_account_has_one_address_in_every_networks_ss58() {
    let address: Address = "0x9621dde636de098b43efb0fa9b61facfe328f99d".parse().unwrap();
    let generic = "5GrwvaEF5zXb26Fz9rcQpDWS57CtERHpNehXCPcNoHGKutQY";
    let polkadot = "15oF4uVJwmo4TdGW7VfQxNLavjCXviqxT9S1MgbjMNHr6Sp5";

    for text in [generic, polkadot, &address.to_string(), &address.to_string().to_uppercase()] {
        assert_eq!(text.parse::<Account>().unwrap().address(), address, "{text}");
    }
    assert_eq!(Account::Native(address.fallback_account()).address(), address);
}

#[test]
fn a_mistyped_address_is_refused() {
    assert!("0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed".parse::<Account>().is_ok());
    for text in [
        "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAee",
        "0x5aaeb6053f3e94c9b9a09f33669435e7ef1bea",
        "0x0x5aaeb6053f3e94c9b9a09f33669435e7ef1beaed",
        "5GrwvaEF5zXb26Fz9rcQpDWS57CtERHpNehXCPcNoHGKutQZ",
        "5",
        "",
    ] {
        assert!(text.parse::<Account>().is_err(), "{text}");
    }
}
