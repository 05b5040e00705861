//! Two transfers and an event, and nothing else. The tests weigh the registry's `pay` against this.

#![cfg_attr(not(feature = "std"), no_std, no_main)]
#![allow(unexpected_cfgs, reason = "ink!'s macros test for its `ink_abi` setting")]
#![allow(missing_docs, reason = "ink! generates public items without docs")]

#[ink::contract]
pub mod baseline {
    use ink::U256;

    #[ink(event)]
    pub struct Paid {
        payer: Address,
        amount: U256,
    }

    #[ink(storage)]
    pub struct Baseline {
        creator: Address,
        treasury: Address,
    }

    impl Baseline {
        #[ink(constructor)]
        pub fn new(creator: Address, treasury: Address) -> Self {
            Self { creator, treasury }
        }

        /// Sends 5% of the value to the treasury, and the rest to the creator.
        #[ink(message, payable)]
        pub fn pay(&mut self) {
            let amount = self.env().transferred_value();
            let commission = U256::from(amount.low_u128() / 20);
            assert!(self.env().transfer(self.treasury, commission).is_ok());
            assert!(self.env().transfer(self.creator, amount - commission).is_ok());
            self.env().emit_event(Paid { payer: self.env().caller(), amount });
        }
    }
}
