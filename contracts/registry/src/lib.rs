//! The Toolbooth registry: tool records, direct payment and payment channels, split on chain.
//!
//! The rules are plain functions in `toolbooth_protocol::rules`. A message here loads state, applies
//! a rule, stores the result and emits an event before it sends the money that this books. Two
//! things do come after a payout: one that fails is stored as a credit, and `claim` goes on to
//! close that channel and to book its next entry. That is safe, because no call out of the contract
//! can re-enter it. A message that returns `Err` reverts as a whole, but `claim` skips a bad entry.

#![cfg_attr(not(feature = "std"), no_std, no_main)]
#![allow(unexpected_cfgs, reason = "ink!'s macros test for its `ink_abi` setting")]
#![allow(missing_docs, reason = "ink! generates public items without docs")]

extern crate alloc;

mod catalogue;
mod channels;
mod host;
mod stored;

/// A pay-per-call registry for the tools that AI agents use. It has no administrator and cannot be
/// upgraded.
#[ink::contract]
pub mod registry {
    use alloc::{string::String, vec::Vec};

    use ink::storage::Mapping;
    use toolbooth_protocol::{
        self as protocol, Amount, Beat, Change, Channel, ChannelId, ChannelTotals, Claim, Config,
        Event, Info, Log, Payment, Registration, Revision, SessionKey, Settlement, SignedVoucher,
        Status, Tool, ToolError, ToolId, ToolState, Totals, limits,
        rules::{self, Context, require},
    };

    use crate::{catalogue::Catalogue, channels::Channels, host, stored::Stored};

    // ink! puts its own `Address` and `Hash` in this module's scope.
    type Account = protocol::Address;
    type Memo = protocol::Hash;

    /// The registry's only event: one entry of its log. Encoded as `SequencedEvent` is.
    #[ink(event)]
    pub struct Logged {
        /// Counts up from 1.
        sequence: u64,
        /// The last earlier block that holds an event, or 0.
        previous_block: u32,
        /// The block's time, in Unix seconds.
        timestamp: u64,
        /// What happened.
        event: Event,
    }

    #[ink(storage)]
    pub struct Registry {
        config: Stored<Config>,
        deployed_at: u32,
        treasury: Stored<Account>,
        treasury_offered_to: Stored<Option<Account>>,
        log: Stored<Log>,
        totals: Stored<Totals>,
        tools: Catalogue,
        credits: Mapping<Account, u128>,
        channels: Channels,
        channel_totals: Stored<ChannelTotals>,
    }

    impl Registry {
        /// Deploys a registry whose commission goes to `treasury`.
        #[ink(constructor)]
        pub fn new(treasury: Account, config: Config) -> Result<Self, ToolError> {
            rules::check_recipient(treasury, host::own_address())?;
            rules::check_config(&config)?;

            let mut registry = Self {
                config: Stored(config),
                deployed_at: Self::env().block_number(),
                treasury: Stored(treasury),
                treasury_offered_to: Stored(None),
                log: Stored(Log::default()),
                totals: Stored(Totals::default()),
                tools: Catalogue::default(),
                credits: Mapping::default(),
                channels: Channels::default(),
                channel_totals: Stored(ChannelTotals::default()),
            };
            registry.emit(Event::TreasuryChanged { treasury });
            Ok(registry)
        }

        /// Pays for one call of `tool` at `revision`: 5% to the treasury and the rest to the
        /// creator. Value above the price comes back. `memo` is the hash of a secret of the payer's.
        #[ink(message, payable)]
        pub fn pay(
            &mut self,
            tool: ToolId,
            revision: Revision,
            memo: Memo,
        ) -> Result<(), ToolError> {
            let context = self.context();
            let value = host::value_sent()?;
            let mut state = self.tools.state(tool)?;
            let (payment, change) =
                rules::pay(&mut state, &mut self.totals, revision, value, memo, &context)?;

            self.tools.put_state(state);
            self.emit(Event::Paid(payment.clone()));

            self.pay_shares(&payment, &context)?;
            self.pay_out(payment.payer, change, &context)
        }

        /// Opens a channel for `tool` at `revision`, with the value sent as its deposit.
        /// `session_key` signs its vouchers.
        #[ink(message, payable)]
        pub fn open_channel(
            &mut self,
            tool: ToolId,
            revision: Revision,
            session_key: SessionKey,
        ) -> Result<ChannelId, ToolError> {
            let context = self.context();
            let deposit = host::value_sent()?;
            let state = self.tools.state(tool)?;
            let all = &mut self.channel_totals;
            let opened =
                rules::channel::open(&state, all, revision, session_key, deposit, &context)?;

            let Channel { id: channel, payer, .. } = opened;
            self.channels.put(&opened);
            self.emit(Event::ChannelOpened { channel, tool, payer, session_key, deposit });
            Ok(channel)
        }

        /// Adds the value sent to the caller's open channel.
        #[ink(message, payable)]
        pub fn top_up(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            let context = self.context();
            let amount = host::value_sent()?;
            let mut state = self.channels.state(channel)?;
            let tool = self.tools.state(state.tool)?;
            rules::channel::top_up(&mut state, &tool, &mut self.channel_totals, amount, &context)?;

            self.channels.put(&state);
            self.emit(Event::ChannelToppedUp { channel, amount });
            Ok(())
        }

        /// Pays out what each claim adds to its channel's total, split as a direct payment is, for
        /// tools that the caller owns or operates. Returns the claims that it skipped, and why.
        #[ink(message)]
        pub fn claim(
            &mut self,
            claims: Vec<Claim>,
        ) -> Result<Vec<(ChannelId, ToolError)>, ToolError> {
            require(claims.len() <= limits::BATCH, ToolError::BatchTooLarge)?;
            let context = self.context();
            let mut skipped = Vec::new();
            for claim in &claims {
                let channel = claim.voucher.voucher.channel;
                match self.book_claim(claim, &context) {
                    Ok(None) => {}
                    Ok(Some(settlement)) => {
                        self.emit(Event::Claimed(settlement.clone()));
                        self.pay_shares(&settlement.payment, &context)?;
                    }
                    Err(reason) => {
                        self.emit(Event::ClaimSkipped { channel, reason: reason.clone() });
                        skipped.push((channel, reason));
                        continue;
                    }
                }
                if claim.close {
                    self.close_channel(channel)?;
                }
            }
            Ok(skipped)
        }

        /// Closes a channel of a tool that the caller owns or operates, and refunds the rest.
        #[ink(message)]
        pub fn close_channel(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            let context = self.context();
            let mut state = self.channels.state(channel)?;
            let tool = self.tools.state(state.tool)?;
            let rest =
                rules::channel::close(&mut state, &tool, &mut self.channel_totals, &context)?;

            // Kept, not removed: removal would hand the payer's storage deposit to the caller.
            self.channels.put(&state);
            self.refund(&state, rest, &context)
        }

        /// Starts the close delay of the caller's channel. That cannot be undone.
        #[ink(message)]
        pub fn request_close(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            let mut state = self.channels.state(channel)?;
            rules::channel::request_close(&mut state, self.env().block_number(), &self.context())?;

            self.channels.put(&state);
            self.emit(Event::CloseRequested { channel });
            Ok(())
        }

        /// Deletes the caller's channel, which frees its storage deposit. It must be closed, or
        /// have waited out the close delay, in which case this refunds the rest.
        #[ink(message)]
        pub fn reclaim(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            let context = self.context();
            let (delay, block) = (self.config.close_delay, self.env().block_number());
            let mut state = self.channels.state(channel)?;
            let all = &mut self.channel_totals;
            let rest = rules::channel::reclaim(&mut state, all, delay, block, &context)?;

            self.channels.remove(channel);
            if let Some(rest) = rest {
                self.refund(&state, rest, &context)?;
            }
            self.emit(Event::ChannelRemoved { channel });
            Ok(())
        }

        /// Sends all of the caller's credit to `to`.
        #[ink(message)]
        pub fn withdraw(&mut self, to: Account) -> Result<(), ToolError> {
            let Context { caller, registry, .. } = self.context();
            let amount = self.credit(caller);
            require(!amount.is_zero(), ToolError::NothingToWithdraw)?;
            rules::check_recipient(to, registry)?;

            // Zeroed, not removed: removal would hand the payer's storage deposit to the caller.
            self.credits.insert(caller, &0);
            self.totals.credits = self.totals.credits.checked_sub(amount)?;
            self.emit(Event::Withdrawn { recipient: caller, to, amount });

            require(host::send(to, amount, host::UNBOUNDED), ToolError::WithdrawalRefused(to))
        }

        /// Publishes one part of some compressed functions, for a later manifest to point to.
        #[ink(message)]
        pub fn upload(&mut self, data: Vec<u8>) -> Result<(), ToolError> {
            require(data.len() <= limits::PART_BYTES, ToolError::FunctionsTooLarge)?;

            self.emit(Event::FunctionsPart { data });
            Ok(())
        }

        /// Registers all of `tools` under the caller, or none of them.
        #[ink(message)]
        pub fn register(&mut self, tools: Vec<Registration>) -> Result<(), ToolError> {
            require(tools.len() <= limits::BATCH, ToolError::BatchTooLarge)?;
            let context = self.context();
            for registration in tools {
                let state = rules::register(&registration, &context)?;

                self.tools.add(self.totals.tools, state, &registration.listing)?;
                self.totals.tools = self.totals.tools.checked_add(1).ok_or(ToolError::Overflow)?;
                self.emit(Event::Registered { owner: context.caller, registration });
            }
            Ok(())
        }

        /// Edits the caller's tool, if it is still at `revision`.
        #[ink(message)]
        pub fn update(
            &mut self,
            tool: ToolId,
            revision: Revision,
            change: Change,
        ) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool)?;
            rules::update(&mut state, revision, &change, &self.context())?;

            if let Some(listing) = &change.listing {
                self.tools.replace_listing(&state, listing)?;
            }
            let revision = state.revision;
            self.commit(state, Event::Updated { tool, revision, change })
        }

        /// Names or removes the hot key that may send the tool's heartbeats, and claim from and
        /// close its channels.
        #[ink(message)]
        pub fn set_operator(
            &mut self,
            tool: ToolId,
            operator: Option<Account>,
        ) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool)?;
            rules::check_owner(&state, &self.context())?;

            state.operator = operator;
            self.commit(state, Event::OperatorChanged { tool, operator })
        }

        /// Offers the caller's tool to `to`. `None` takes an offer back.
        #[ink(message)]
        pub fn offer_ownership(
            &mut self,
            tool: ToolId,
            to: Option<Account>,
        ) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool)?;
            rules::check_owner(&state, &self.context())?;

            state.offered_to = to;
            self.commit(state, Event::OwnershipOffered { tool, to })
        }

        /// Takes over an offered tool, if it is still at `revision`, and names its new wallet.
        #[ink(message)]
        pub fn accept_ownership(
            &mut self,
            tool: ToolId,
            revision: Revision,
            wallet: Option<Account>,
        ) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool)?;
            let previous_owner = state.owner;
            rules::accept_ownership(&mut state, revision, wallet, &self.context())?;

            self.tools.move_name(&state, previous_owner)?;
            let ToolState { revision, owner, .. } = state;
            self.commit(state, Event::OwnershipTransferred { tool, revision, owner, wallet })
        }

        /// Stops payments to the caller's tool until it is resumed.
        #[ink(message)]
        pub fn pause(&mut self, tool: ToolId) -> Result<(), ToolError> {
            self.set_status(tool, Status::Paused)
        }

        /// Makes the caller's paused tool active, and counts it as seen now.
        #[ink(message)]
        pub fn resume(&mut self, tool: ToolId) -> Result<(), ToolError> {
            self.set_status(tool, Status::Active)
        }

        /// Retires the caller's tool for good. Its id and name stay taken.
        #[ink(message)]
        pub fn deprecate(&mut self, tool: ToolId) -> Result<(), ToolError> {
            self.set_status(tool, Status::Deprecated)
        }

        /// Marks tools that the caller owns or operates as seen now.
        #[ink(message)]
        pub fn heartbeat(&mut self, beats: Vec<Beat>) -> Result<(), ToolError> {
            require(beats.len() <= limits::BATCH, ToolError::BatchTooLarge)?;
            let context = self.context();
            for beat in beats {
                let mut state = self.tools.state(beat.tool)?;
                rules::heartbeat(&mut state, beat.free_calls, &context)?;

                self.commit(state, Event::Heartbeat(beat))?;
            }
            Ok(())
        }

        /// Records the silence of those of `tools` that have gone silent. Anyone may call it.
        #[ink(message)]
        pub fn sweep(&mut self, tools: Vec<ToolId>) -> Result<(), ToolError> {
            require(tools.len() <= limits::BATCH, ToolError::BatchTooLarge)?;
            let context = self.context();
            for tool in tools {
                let mut state = self.tools.state(tool)?;
                if rules::sweep(&mut state, &context) {
                    self.commit(state, Event::StatusChanged { tool, status: Status::Silent })?;
                }
            }
            Ok(())
        }

        /// Offers the treasury's role to `to`. `None` takes an offer back.
        #[ink(message)]
        pub fn offer_treasury(&mut self, to: Option<Account>) -> Result<(), ToolError> {
            require(self.context().caller == *self.treasury, ToolError::NotTreasury)?;

            *self.treasury_offered_to = to;
            self.emit(Event::TreasuryOffered { to });
            Ok(())
        }

        /// Takes over the treasury's role, once it has been offered.
        #[ink(message)]
        pub fn accept_treasury(&mut self) -> Result<(), ToolError> {
            let Context { caller, registry, .. } = self.context();
            require(*self.treasury_offered_to == Some(caller), ToolError::NotOffered)?;
            rules::check_recipient(caller, registry)?;

            *self.treasury = caller;
            *self.treasury_offered_to = None;
            self.emit(Event::TreasuryChanged { treasury: caller });
            Ok(())
        }

        /// The version of this contract's interface.
        #[ink(message)]
        pub fn version(&self) -> u32 {
            protocol::CONTRACT_VERSION
        }

        /// The registry's settings, treasury, totals and last event.
        #[ink(message)]
        pub fn info(&self) -> Info {
            Info {
                config: *self.config,
                deployed_at: self.deployed_at,
                treasury: *self.treasury,
                treasury_offered_to: *self.treasury_offered_to,
                log: *self.log,
                totals: *self.totals,
                now: self.env().block_timestamp(),
            }
        }

        /// All that state holds about one tool.
        #[ink(message)]
        pub fn tool(&self, tool: ToolId) -> Option<Tool> {
            let state = self.tools.state(tool).ok()?;
            Some(Tool { state, listing: self.tools.listing(tool) })
        }

        /// Up to 64 tools in order of registration, from position `start`.
        #[ink(message)]
        pub fn tools(&self, start: u32) -> Vec<ToolState> {
            let positions = (start..self.totals.tools).take(limits::BATCH);
            positions.filter_map(|position| self.tools.state_at(position)).collect()
        }

        /// The id of `owner`'s tool called `name`.
        #[ink(message)]
        pub fn find(&self, owner: Account, name: String) -> Option<ToolId> {
            self.tools.find(owner, &name)
        }

        /// What `recipient` can withdraw.
        #[ink(message)]
        pub fn credit(&self, recipient: Account) -> Amount {
            Amount(self.credits.get(recipient).unwrap_or(0))
        }

        /// One channel, unless it was never opened or its payer has reclaimed it.
        #[ink(message)]
        pub fn channel(&self, channel: ChannelId) -> Option<Channel> {
            self.channels.state(channel).ok()
        }

        /// The channels that exist among the 64 ids from `start`.
        #[ink(message)]
        pub fn channels(&self, start: ChannelId) -> Vec<Channel> {
            let ids = (start.0..=self.channel_totals.opened).take(limits::BATCH);
            ids.filter_map(|id| self.channel(ChannelId(id))).collect()
        }

        /// How many channels were opened, and what the contract holds for them.
        #[ink(message)]
        pub fn channel_totals(&self) -> ChannelTotals {
            *self.channel_totals
        }

        /// Checks one claim and stores its effect. After an error, nothing has been written.
        fn book_claim(
            &mut self,
            claim: &Claim,
            context: &Context,
        ) -> Result<Option<Settlement>, ToolError> {
            let SignedVoucher { voucher, signature } = &claim.voucher;
            let mut state = self.channels.state(voucher.channel)?;
            let mut tool = self.tools.state(state.tool)?;
            let message = voucher.message(self.config.genesis, context.registry);
            let signed = host::is_signed(&message, signature, &state.session_key);
            let (totals, all) = (&mut self.totals, &mut self.channel_totals);
            let settlement =
                rules::channel::claim(&mut state, &mut tool, totals, all, claim, signed, context)?;

            self.channels.put(&state);
            self.tools.put_state(tool);
            Ok(settlement)
        }

        /// Tells of a channel's closing, and gives its payer the rest.
        fn refund(
            &mut self,
            closed: &Channel,
            refund: Amount,
            context: &Context,
        ) -> Result<(), ToolError> {
            self.emit(Event::ChannelClosed { channel: closed.id, refund });
            // A payer's code never runs. It could use more than in the dry run, and so sink the
            // claims that it owes.
            if !refund.is_zero() && host::is_contract(closed.payer) {
                return self.add_credit(closed.payer, refund);
            }
            self.pay_out(closed.payer, refund, context)
        }

        fn pay_shares(&mut self, payment: &Payment, context: &Context) -> Result<(), ToolError> {
            self.pay_out(*self.treasury, payment.treasury_share, context)?;
            self.pay_out(payment.wallet, payment.creator_share, context)
        }

        /// Sends `amount`, or credits it when that fails, so that no recipient blocks a payment.
        fn pay_out(
            &mut self,
            to: Account,
            amount: Amount,
            context: &Context,
        ) -> Result<(), ToolError> {
            if amount.is_zero() {
                return Ok(());
            }
            // Calling back into a calling contract that forbids re-entry traps, and cannot be caught.
            let may_trap = to == context.caller && host::is_contract(to);
            if !may_trap && host::send(to, amount, host::PAYOUT) {
                return Ok(());
            }
            self.add_credit(to, amount)
        }

        fn add_credit(&mut self, to: Account, amount: Amount) -> Result<(), ToolError> {
            self.credits.insert(to, &self.credit(to).checked_add(amount)?.0);
            self.totals.credits = self.totals.credits.checked_add(amount)?;
            self.emit(Event::Credited { recipient: to, amount });
            Ok(())
        }

        fn set_status(&mut self, tool: ToolId, status: Status) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool)?;
            rules::set_status(&mut state, status, &self.context())?;

            self.commit(state, Event::StatusChanged { tool, status })
        }

        /// Stores a tool's new state, with the event that tells of it.
        fn commit(&mut self, state: ToolState, event: Event) -> Result<(), ToolError> {
            self.tools.put_state(state);
            self.emit(event);
            Ok(())
        }

        fn emit(&mut self, event: Event) {
            rules::append(&mut self.log, Self::env().block_number());
            Self::env().emit_event(Logged {
                sequence: self.log.sequence,
                previous_block: self.log.previous_block,
                timestamp: Self::env().block_timestamp(),
                event,
            });
        }

        fn context(&self) -> Context {
            Context {
                caller: protocol::Address(self.env().caller().0),
                registry: host::own_address(),
                now: self.env().block_timestamp(),
                liveness_ttl: self.config.liveness_ttl,
            }
        }
    }
}
