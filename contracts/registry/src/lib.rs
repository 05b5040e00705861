//! The Toolbooth registry: tool records, direct payment, channels and chequebooks, split on chain.
//!
//! The rules are plain functions in `toolbooth_protocol::rules`. A message here loads state, applies
//! a rule, stores the result and emits an event before it moves the money that this books. Some
//! things do come after a transfer: a payout that fails is stored as a credit, and a list goes on to
//! its next entry. That is safe, because no call out of the contract can re-enter it. A message that
//! is refused reverts as a whole, but a bad claim is skipped.

#![cfg_attr(not(feature = "std"), no_std, no_main)]
#![allow(unexpected_cfgs, reason = "ink!'s macros test for its `ink_abi` setting")]
#![allow(missing_docs, reason = "ink! generates public items without docs")]

extern crate alloc;

mod catalogue;
mod channels;
mod chequebooks;
mod erc20;
mod host;
mod payouts;
mod refusal;
mod stored;

/// A pay-per-call registry for the tools that AI agents use. It has no administrator and cannot be
/// upgraded.
#[ink::contract]
pub mod registry {
    use alloc::{string::String, vec::Vec};

    use ink::{scale::Encode, storage::Mapping};
    use toolbooth_protocol::{
        self as protocol, Amount, Beat, Change, Channel, ChannelId, ChannelTotals, ChequeClaim,
        ChequeTotal, Chequebook, ChequebookId, ChequebookTotals, Claim, Config, Deposit, Event,
        Info, Log, Rating, Registration, Revision, SessionKey, Settings, Settlement, Shortfall,
        SignedCheque, SignedVoucher, Status, Tool, ToolError, ToolId, ToolState, Totals, limits,
        rules::{
            self, CloseDelay, Context,
            chequebook::{Outcome, Record},
        },
    };

    use crate::{
        catalogue::Catalogue,
        channels::Channels,
        chequebooks::Chequebooks,
        erc20, host,
        payouts::Payouts,
        refusal::{OrRefuse, refuse, require},
        stored::Stored,
    };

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
        settings: Stored<Settings>,
        chequebooks: Chequebooks,
        chequebook_totals: Stored<ChequebookTotals>,
    }

    impl Registry {
        /// Deploys a registry whose commission goes to `treasury`. It is priced in the chain's own
        /// token, and its close delay has the least block floor.
        #[ink(constructor)]
        pub fn new(treasury: Account, config: Config) -> Result<Self, ToolError> {
            Self::with_settings(treasury, config, limits::CLOSE_DELAY_BLOCKS, None)
        }

        /// As `new`, with the blocks that a close delay takes at least, and optionally an ERC-20 and
        /// its float. Such a registry takes no money until it has been sent the float.
        #[ink(constructor)]
        pub fn with_settings(
            treasury: Account,
            config: Config,
            close_delay_blocks: u32,
            asset: Option<(Account, Amount)>,
        ) -> Result<Self, ToolError> {
            rules::check_recipient(treasury, host::own_address()).or_refuse();
            rules::check_periods(&config, close_delay_blocks).or_refuse();
            let read = |(address, float)| rules::asset(address, erc20::decimals(address), float);
            let settings =
                Settings { close_delay_blocks, asset: asset.map(read).transpose().or_refuse() };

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
                settings: Stored(settings),
                chequebooks: Chequebooks::default(),
                chequebook_totals: Stored(ChequebookTotals::default()),
            };
            registry.emit(&Event::TreasuryChanged { treasury });
            registry.emit(&Event::Configured(settings));
            Ok(registry)
        }

        /// Pays for one call of `tool` at `revision`: 5% to the treasury and the rest to the
        /// creator. The price is taken from the asset, or else from the value sent, whose rest comes
        /// back. `memo` is the hash of a secret of the payer's.
        #[ink(message, payable)]
        pub fn pay(
            &mut self,
            tool: ToolId,
            revision: Revision,
            memo: Memo,
        ) -> Result<(), ToolError> {
            let context = self.context();
            let mut state = self.tools.state(tool);
            let payment =
                rules::pay(&mut state, &mut self.totals, revision, memo, &context).or_refuse();

            let (price, mut payouts) = (payment.amount, Payouts::default());
            self.tools.put_state(&state);
            self.emit_payment(&Event::Paid(payment), &mut payouts);

            self.collect(price, self.owed(), &context);
            self.pay_all(payouts, &context);
            Ok(())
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
            self.open_channel_with_amount(tool, revision, session_key, self.native_deposit())
        }

        /// As `open_channel`, with a `deposit` that is taken as a price is.
        #[ink(message, payable)]
        pub fn open_channel_with_amount(
            &mut self,
            tool: ToolId,
            revision: Revision,
            session_key: SessionKey,
            deposit: Amount,
        ) -> Result<ChannelId, ToolError> {
            let (context, owed) = (self.context(), self.owed());
            let state = self.tools.state(tool);
            let all = &mut self.channel_totals;
            let opened =
                rules::channel::open(&state, all, revision, session_key, deposit, &context)
                    .or_refuse();

            let Channel { id: channel, payer, .. } = opened;
            self.channels.put(&opened);
            self.emit(&Event::ChannelOpened { channel, tool, payer, session_key, deposit });

            self.collect(deposit, owed, &context);
            Ok(channel)
        }

        /// Adds the value sent to the caller's open channel.
        #[ink(message, payable)]
        pub fn top_up(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            self.top_up_with_amount(channel, self.native_deposit())
        }

        /// As `top_up`, with an `amount` that is taken as a price is.
        #[ink(message, payable)]
        pub fn top_up_with_amount(
            &mut self,
            channel: ChannelId,
            amount: Amount,
        ) -> Result<(), ToolError> {
            let (context, owed) = (self.context(), self.owed());
            let mut state = self.channels.state(channel);
            let tool = self.tools.state(state.tool);
            rules::channel::top_up(&mut state, &tool, &mut self.channel_totals, amount, &context)
                .or_refuse();

            self.channels.put(&state);
            self.emit(&Event::ChannelToppedUp { channel, amount });

            self.collect(amount, owed, &context);
            Ok(())
        }

        /// Pays out what each claim adds to its channel's total, split as a direct payment is, for
        /// tools that the caller owns or operates. Returns the claims that it skipped, and why.
        #[ink(message)]
        pub fn claim(
            &mut self,
            claims: Vec<Claim>,
        ) -> Result<Vec<(ChannelId, ToolError)>, ToolError> {
            require(claims.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let context = self.context();
            let mut skipped = Vec::new();
            for claim in &claims {
                let channel = claim.voucher.voucher.channel;
                match self.book_claim(claim, &context) {
                    Ok(None) => {}
                    Ok(Some(settlement)) => {
                        let mut payouts = Payouts::default();
                        self.emit_payment(&Event::Claimed(settlement), &mut payouts);
                        self.pay_all(payouts, &context);
                    }
                    Err(reason) => {
                        self.emit(&Event::ClaimSkipped { channel, reason: reason.clone() });
                        skipped.push((channel, reason));
                        continue;
                    }
                }
                if claim.close {
                    self.close_channel(channel).or_refuse();
                }
            }
            Ok(skipped)
        }

        /// Closes a channel of a tool that the caller owns or operates, and refunds the rest.
        #[ink(message)]
        pub fn close_channel(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            let context = self.context();
            let mut state = self.channels.state(channel);
            let tool = self.tools.state(state.tool);
            let rest = rules::channel::close(&mut state, &tool, &mut self.channel_totals, &context)
                .or_refuse();

            // Kept, not removed: removal would hand the payer's storage deposit to the caller.
            self.channels.put(&state);
            self.emit(&Event::ChannelClosed { channel, refund: rest });

            self.refund(state.payer, rest, &context);
            Ok(())
        }

        /// Starts the close delay of the caller's channel. That cannot be undone.
        #[ink(message)]
        pub fn request_close(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            let mut state = self.channels.state(channel);
            rules::channel::request_close(&mut state, self.env().block_number(), &self.context())
                .or_refuse();

            self.channels.put(&state);
            self.emit(&Event::CloseRequested { channel });
            Ok(())
        }

        /// Deletes the caller's channel, which frees its storage deposit. It must be closed, or
        /// have waited out the close delay, in which case this refunds the rest.
        #[ink(message)]
        pub fn reclaim(&mut self, channel: ChannelId) -> Result<(), ToolError> {
            let context = self.context();
            let (delay, block) = (self.close_delay(), self.env().block_number());
            let mut state = self.channels.state(channel);
            let all = &mut self.channel_totals;
            let rest = rules::channel::reclaim(&mut state, all, delay, block, &context).or_refuse();

            self.end_channel(&state, rest, &context);
            Ok(())
        }

        /// Opens a chequebook, which pays any tool. Both parts of `deposit` are taken as a price is.
        /// `session_key` signs its cheques.
        #[ink(message, payable)]
        pub fn open_chequebook(
            &mut self,
            session_key: SessionKey,
            deposit: Deposit,
        ) -> Result<ChequebookId, ToolError> {
            let (context, owed) = (self.context(), self.owed());
            let all = &mut self.chequebook_totals;
            let opened =
                Stored(rules::chequebook::open(all, session_key, deposit, &context).or_refuse());

            let Chequebook { id: chequebook, payer, .. } = opened.chequebook;
            self.chequebooks.put(&opened);
            self.emit(&Event::ChequebookOpened { chequebook, payer, session_key, deposit });

            self.collect(deposit.total().or_refuse(), owed, &context);
            Ok(chequebook)
        }

        /// Adds to the balance and the bond of the caller's chequebook, unless it is closing or has
        /// bounced.
        #[ink(message, payable)]
        pub fn top_up_chequebook(
            &mut self,
            chequebook: ChequebookId,
            deposit: Deposit,
        ) -> Result<(), ToolError> {
            let (context, owed) = (self.context(), self.owed());
            let mut record = self.chequebooks.record(chequebook);
            let all = &mut self.chequebook_totals;
            rules::chequebook::top_up(&mut record.chequebook, all, deposit, &context).or_refuse();

            self.chequebooks.put(&record);
            self.emit(&Event::ChequebookToppedUp { chequebook, deposit });

            self.collect(deposit.total().or_refuse(), owed, &context);
            Ok(())
        }

        /// Pays out what each claim adds to its tool's total in a chequebook, split as a direct
        /// payment is, for tools that the caller owns or operates. A claim that the balance cannot
        /// cover takes what is left, and the rest is its tool's shortfall. Returns the claims that
        /// it skipped, and why.
        #[ink(message)]
        pub fn claim_cheques(
            &mut self,
            claims: Vec<ChequeClaim>,
        ) -> Result<Vec<(ChequebookId, ToolId, ToolError)>, ToolError> {
            require(claims.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let context = self.context();
            let (mut payouts, mut skipped) = (Payouts::default(), Vec::new());
            for claim in &claims {
                let protocol::Cheque { chequebook, tool, .. } = claim.cheque.cheque;
                match self.book_cheque(claim, &context) {
                    Ok(Outcome { settlement, shortfall }) => {
                        if let Some(settlement) = settlement {
                            self.emit_payment(&Event::ChequeClaimed(settlement), &mut payouts);
                        }
                        if let Some(shortfall) = shortfall {
                            let (amount, bond) = (shortfall.amount, Amount::ZERO);
                            self.emit(&Event::Bounced {
                                chequebook,
                                tool,
                                shortfall: amount,
                                bond,
                            });
                            self.emit(&Event::ShortfallRecorded { chequebook, shortfall });
                        }
                    }
                    Err(reason) => {
                        self.emit(&Event::ChequeSkipped {
                            chequebook,
                            tool,
                            reason: reason.clone(),
                        });
                        skipped.push((chequebook, tool, reason));
                    }
                }
            }

            self.pay_all(payouts, &context);
            Ok(skipped)
        }

        /// Pays the whole shortfall of the caller's chequebook to each tool, unless one is above the
        /// `most` that is named for it. Their sum is taken as a price is. With `reclaim`, it goes on
        /// as `reclaim_chequebook` does.
        #[ink(message, payable)]
        pub fn pay_shortfalls(
            &mut self,
            chequebook: ChequebookId,
            most: Vec<(ToolId, Amount)>,
            reclaim: bool,
        ) -> Result<(), ToolError> {
            require(most.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let (context, owed) = (self.context(), self.owed());
            let mut record = self.chequebooks.record(chequebook);
            let (before, mut payouts) = (record.chequebook.claimed, Payouts::default());
            for &(tool, most) in &most {
                let mut state = self.tools.state(tool);
                let mut total = self.chequebooks.total(chequebook, tool);
                let seller = (&mut *state, &mut *self.totals);
                let paid = rules::chequebook::pay_shortfall(
                    &mut record,
                    seller,
                    &mut total,
                    most,
                    &context,
                )
                .or_refuse();

                self.chequebooks.put_total(chequebook, tool, &total);
                self.tools.put_state(&state);
                self.emit_payment(&Event::ShortfallPaid(paid), &mut payouts);
            }
            self.chequebooks.put(&record);
            if reclaim {
                payouts.add(context.caller, self.book_reclaim(&record, &context));
            }

            self.collect(record.chequebook.claimed.checked_sub(before).or_refuse(), owed, &context);
            self.pay_all(payouts, &context);
            Ok(())
        }

        /// Starts the close delay of the caller's chequebook. That cannot be undone.
        #[ink(message)]
        pub fn request_chequebook_close(
            &mut self,
            chequebook: ChequebookId,
        ) -> Result<(), ToolError> {
            let mut record = self.chequebooks.record(chequebook);
            let block = self.env().block_number();
            rules::chequebook::request_close(&mut record.chequebook, block, &self.context())
                .or_refuse();

            self.chequebooks.put(&record);
            self.emit(&Event::ChequebookCloseRequested { chequebook });
            Ok(())
        }

        /// Deletes the caller's chequebook once its close delay has passed, and refunds its balance
        /// and its bond. It must have no shortfall.
        #[ink(message)]
        pub fn reclaim_chequebook(&mut self, chequebook: ChequebookId) -> Result<(), ToolError> {
            let context = self.context();
            let refund = self.book_reclaim(&self.chequebooks.record(chequebook), &context);

            self.pay_out(context.caller, refund, &context);
            Ok(())
        }

        /// Refunds and deletes anyone's channels and chequebooks whose close delay has passed. The
        /// caller gets their storage deposits. One that cannot end now is passed over.
        #[ink(message)]
        pub fn finish_closes(
            &mut self,
            channels: Vec<ChannelId>,
            chequebooks: Vec<ChequebookId>,
        ) -> Result<(), ToolError> {
            require(channels.len() + chequebooks.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let context = self.context();
            let (delay, block) = (self.close_delay(), self.env().block_number());
            for &id in &channels {
                let all = &mut self.channel_totals;
                if let Some(state) = &mut self.channels.get(id)
                    && let Ok(rest) = rules::channel::finish(state, all, delay, block, &context)
                {
                    self.end_channel(state, Some(rest), &context);
                }
            }
            for &id in &chequebooks {
                let all = &mut self.chequebook_totals;
                if let Some(record) = &self.chequebooks.get(id)
                    && let Ok(rest) = rules::chequebook::finish(record, all, delay, block, &context)
                {
                    self.end_chequebook(id, rest);
                    self.refund(record.chequebook.payer, rest, &context);
                }
            }
            Ok(())
        }

        /// Deletes totals in reclaimed chequebooks, for tools that the caller owns or operates, which
        /// frees their storage deposits. One that does not exist is passed over.
        #[ink(message)]
        pub fn delete_cheque_totals(
            &mut self,
            totals: Vec<(ChequebookId, ToolId)>,
        ) -> Result<(), ToolError> {
            require(totals.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let context = self.context();
            for &(chequebook, tool) in &totals {
                let exists = self.chequebooks.get(chequebook).is_some();
                let state = self.tools.state(tool);
                rules::chequebook::check_delete_total(chequebook, exists, &state, &context)
                    .or_refuse();

                if self.chequebooks.remove_total(chequebook, tool) {
                    self.emit(&Event::ChequeTotalDeleted { chequebook, tool });
                }
            }
            Ok(())
        }

        /// Sends all of the caller's credit to `to`.
        #[ink(message)]
        pub fn withdraw(&mut self, to: Account) -> Result<(), ToolError> {
            let Context { caller, registry, .. } = self.context();
            let amount = self.credit(caller);
            require(!amount.is_zero(), ToolError::NothingToWithdraw);
            rules::check_recipient(to, registry).or_refuse();

            // Zeroed, not removed: removal would hand the payer's storage deposit to the caller.
            self.credits.insert(caller, &0);
            self.totals.credits = self.totals.credits.checked_sub(amount).or_refuse();
            self.emit(&Event::Withdrawn { recipient: caller, to, amount });

            let sent = match &self.settings.asset {
                Some(asset) => erc20::send(asset, to, amount, &host::UNBOUNDED),
                None => host::send(to, amount, &host::UNBOUNDED),
            };
            require(sent, ToolError::WithdrawalRefused(to));
            Ok(())
        }

        /// Publishes one part of some compressed functions, for a later manifest to point to.
        #[ink(message)]
        pub fn upload(&mut self, data: Vec<u8>) -> Result<(), ToolError> {
            require(data.len() <= limits::PART_BYTES, ToolError::FunctionsTooLarge);

            self.emit(&Event::FunctionsPart { data });
            Ok(())
        }

        /// Registers all of `tools` under the caller, or none of them.
        #[ink(message)]
        pub fn register(&mut self, tools: Vec<Registration>) -> Result<(), ToolError> {
            require(tools.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let context = self.context();
            for registration in tools {
                let state = Stored(rules::register(&registration, &context).or_refuse());

                self.tools.add(self.totals.tools, &state, &registration.listing);
                self.totals.tools =
                    self.totals.tools.checked_add(1).ok_or(ToolError::Overflow).or_refuse();
                self.emit(&Event::Registered { owner: context.caller, registration });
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
            let mut state = self.tools.state(tool);
            rules::update(&mut state, revision, &change, &self.context()).or_refuse();

            if let Some(listing) = &change.listing {
                self.tools.replace_listing(&state, listing);
            }
            let revision = state.revision;
            self.commit(&state, &Event::Updated { tool, revision, change });
            Ok(())
        }

        /// Names or removes the hot key that may send the tool's heartbeats and claims, and close
        /// its channels.
        #[ink(message)]
        pub fn set_operator(
            &mut self,
            tool: ToolId,
            operator: Option<Account>,
        ) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool);
            rules::check_owner(&state, &self.context()).or_refuse();

            state.operator = operator;
            self.commit(&state, &Event::OperatorChanged { tool, operator });
            Ok(())
        }

        /// Offers the caller's tool to `to`. `None` takes an offer back.
        #[ink(message)]
        pub fn offer_ownership(
            &mut self,
            tool: ToolId,
            to: Option<Account>,
        ) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool);
            rules::check_owner(&state, &self.context()).or_refuse();

            state.offered_to = to;
            self.commit(&state, &Event::OwnershipOffered { tool, to });
            Ok(())
        }

        /// Takes over an offered tool, if it is still at `revision`, and names its new wallet.
        #[ink(message)]
        pub fn accept_ownership(
            &mut self,
            tool: ToolId,
            revision: Revision,
            wallet: Option<Account>,
        ) -> Result<(), ToolError> {
            let mut state = self.tools.state(tool);
            let previous_owner = state.owner;
            rules::accept_ownership(&mut state, revision, wallet, &self.context()).or_refuse();

            self.tools.move_name(&state, previous_owner);
            let ToolState { revision, owner, .. } = *state;
            self.commit(&state, &Event::OwnershipTransferred { tool, revision, owner, wallet });
            Ok(())
        }

        /// Stops payments to the caller's tool until it is resumed.
        #[ink(message)]
        pub fn pause(&mut self, tool: ToolId) -> Result<(), ToolError> {
            self.set_status(tool, Status::Paused);
            Ok(())
        }

        /// Makes the caller's paused tool active, and counts it as seen now.
        #[ink(message)]
        pub fn resume(&mut self, tool: ToolId) -> Result<(), ToolError> {
            self.set_status(tool, Status::Active);
            Ok(())
        }

        /// Retires the caller's tool for good. Its id and name stay taken.
        #[ink(message)]
        pub fn deprecate(&mut self, tool: ToolId) -> Result<(), ToolError> {
            self.set_status(tool, Status::Deprecated);
            Ok(())
        }

        /// Marks tools that the caller owns or operates as seen now.
        #[ink(message)]
        pub fn heartbeat(&mut self, beats: Vec<Beat>) -> Result<(), ToolError> {
            require(beats.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let context = self.context();
            for &beat in &beats {
                let mut state = self.tools.state(beat.tool);
                rules::heartbeat(&mut state, beat.free_calls, &context).or_refuse();

                self.commit(&state, &Event::Heartbeat(beat));
            }
            Ok(())
        }

        /// Records the silence of those of `tools` that have gone silent. Anyone may call it.
        #[ink(message)]
        pub fn sweep(&mut self, tools: Vec<ToolId>) -> Result<(), ToolError> {
            require(tools.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let context = self.context();
            for &tool in &tools {
                let mut state = self.tools.state(tool);
                if rules::sweep(&mut state, &context) {
                    self.commit(&state, &Event::StatusChanged { tool, status: Status::Silent });
                }
            }
            Ok(())
        }

        /// Tells of the caller's stars for each tool, and stores nothing.
        #[ink(message)]
        pub fn rate(&mut self, ratings: Vec<Rating>) -> Result<(), ToolError> {
            require(ratings.len() <= limits::BATCH, ToolError::BatchTooLarge);
            let rater = self.context().caller;
            for rating in &ratings {
                rules::check_rating(rating).or_refuse();
                let tool = self.tools.state(rating.tool).id;

                self.emit(&Event::Rated { tool, rater, stars: rating.stars });
            }
            Ok(())
        }

        /// Offers the treasury's role to `to`. `None` takes an offer back.
        #[ink(message)]
        pub fn offer_treasury(&mut self, to: Option<Account>) -> Result<(), ToolError> {
            require(self.context().caller == *self.treasury, ToolError::NotTreasury);

            *self.treasury_offered_to = to;
            self.emit(&Event::TreasuryOffered { to });
            Ok(())
        }

        /// Takes over the treasury's role, once it has been offered.
        #[ink(message)]
        pub fn accept_treasury(&mut self) -> Result<(), ToolError> {
            let Context { caller, registry, .. } = self.context();
            require(*self.treasury_offered_to == Some(caller), ToolError::NotOffered);
            rules::check_recipient(caller, registry).or_refuse();

            *self.treasury = caller;
            *self.treasury_offered_to = None;
            self.emit(&Event::TreasuryChanged { treasury: caller });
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
            let state = self.tools.get(tool)?.0;
            Some(Tool { state, listing: self.tools.listing(tool) })
        }

        /// Up to 64 tools in order of registration, from position `start`.
        #[ink(message)]
        pub fn tools(&self, start: u32) -> Vec<ToolState> {
            page(start.into(), self.totals.tools.into(), |at| Some(self.tools.state_at(at as u32)))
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

        /// One channel, unless it was never opened or has been deleted.
        #[ink(message)]
        pub fn channel(&self, channel: ChannelId) -> Option<Channel> {
            self.channels.get(channel)
        }

        /// The channels that exist among the 64 ids from `start`.
        #[ink(message)]
        pub fn channels(&self, start: ChannelId) -> Vec<Channel> {
            page(start.0, self.channel_totals.opened + 1, |id| self.channel(ChannelId(id)))
        }

        /// How many channels were opened, and what the contract holds for them.
        #[ink(message)]
        pub fn channel_totals(&self) -> ChannelTotals {
            *self.channel_totals
        }

        /// The block floor of the close delay, and the asset.
        #[ink(message)]
        pub fn settings(&self) -> Settings {
            *self.settings
        }

        /// One chequebook, unless it was never opened or has been deleted.
        #[ink(message)]
        pub fn chequebook(&self, chequebook: ChequebookId) -> Option<Chequebook> {
            self.chequebooks.get(chequebook).map(|record| record.chequebook)
        }

        /// The chequebooks that exist among the 64 ids from `start`.
        #[ink(message)]
        pub fn chequebooks(&self, start: ChequebookId) -> Vec<Chequebook> {
            page(start.0, self.chequebook_totals.opened + 1, |id| self.chequebook(ChequebookId(id)))
        }

        /// What each of up to 64 tools has claimed from a chequebook. It is zero once it is deleted.
        #[ink(message)]
        pub fn cheque_totals(&self, wanted: Vec<(ChequebookId, ToolId)>) -> Vec<ChequeTotal> {
            page(0, wanted.len() as u64, |index| {
                let (id, tool) = wanted[index as usize];
                Some(self.chequebooks.total(id, tool).total)
            })
        }

        /// The shortfalls of up to 64 tools whose claims on a chequebook have bounced, latest first,
        /// from the tool `start` if one is named. One that has been paid is zero.
        #[ink(message)]
        pub fn shortfalls(
            &self,
            chequebook: ChequebookId,
            start: Option<ToolId>,
        ) -> Vec<Shortfall> {
            let mut next =
                self.chequebooks.get(chequebook).and_then(|it| start.or(it.last_bounced()));
            page(0, u64::MAX, |_| {
                let bounce = self.chequebooks.total(chequebook, next.take()?).bounce?;
                next = bounce.previous;
                Some(bounce.shortfall)
            })
        }

        /// How many chequebooks were opened, and what the contract holds for them. None forfeits
        /// anything.
        #[ink(message)]
        pub fn chequebook_totals(&self) -> ChequebookTotals {
            *self.chequebook_totals
        }

        /// Checks one cheque's claim and stores its effect. After an error, nothing has been written.
        fn book_cheque(
            &mut self,
            claim: &ChequeClaim,
            context: &Context,
        ) -> Result<Outcome, ToolError> {
            let SignedCheque { cheque, signature } = &claim.cheque;
            let Some(record) = &mut self.chequebooks.get(cheque.chequebook) else {
                return Err(ToolError::UnknownChequebook(cheque.chequebook));
            };
            let Some(tool) = &mut self.tools.get(cheque.tool) else {
                return Err(ToolError::UnknownTool(cheque.tool));
            };
            let mut total = self.chequebooks.total(cheque.chequebook, cheque.tool);
            let message = cheque.message(self.config.genesis, context.registry);
            let signed = host::is_signed(&message, signature, &record.chequebook.session_key);
            let outcome = rules::chequebook::claim(
                (record, &mut self.chequebook_totals),
                (tool, &mut self.totals),
                &mut total,
                claim,
                signed,
                context,
            );

            if outcome.as_ref().is_ok_and(|it| it.settlement.is_some() || it.shortfall.is_some()) {
                self.chequebooks.put_total(cheque.chequebook, cheque.tool, &total);
                self.chequebooks.put(record);
                self.tools.put_state(tool);
            }
            outcome
        }

        /// Checks one claim and stores its effect. After an error, nothing has been written.
        fn book_claim(
            &mut self,
            claim: &Claim,
            context: &Context,
        ) -> Result<Option<Settlement>, ToolError> {
            let SignedVoucher { voucher, signature } = &claim.voucher;
            let Some(state) = &mut self.channels.get(voucher.channel) else {
                return Err(ToolError::UnknownChannel(voucher.channel));
            };
            let mut tool = self.tools.state(state.tool);
            let message = voucher.message(self.config.genesis, context.registry);
            let signed = host::is_signed(&message, signature, &state.session_key);
            let (totals, all) = (&mut self.totals, &mut self.channel_totals);
            let settlement =
                rules::channel::claim(state, &mut tool, totals, all, claim, signed, context);

            if let Ok(Some(_)) = settlement {
                self.channels.put(state);
                self.tools.put_state(&tool);
            }
            settlement
        }

        /// Deletes the caller's chequebook. Returns the refund, which is yet to be sent.
        fn book_reclaim(&mut self, record: &Record, context: &Context) -> Amount {
            let (delay, block) = (self.close_delay(), self.env().block_number());
            let all = &mut self.chequebook_totals;
            let refund = rules::chequebook::reclaim(record, all, delay, block, context).or_refuse();

            self.end_chequebook(record.chequebook.id, refund);
            refund
        }

        fn end_chequebook(&mut self, chequebook: ChequebookId, refund: Amount) {
            self.chequebooks.remove(chequebook);
            self.emit(&Event::ChequebookReclaimed { chequebook, refund });
        }

        /// Deletes a channel, and gives its payer the `rest` unless it was closed before.
        fn end_channel(&mut self, state: &Channel, rest: Option<Amount>, context: &Context) {
            let channel = state.id;
            self.channels.remove(channel);
            if let Some(refund) = rest {
                self.emit(&Event::ChannelClosed { channel, refund });
                self.refund(state.payer, refund, context);
            }
            self.emit(&Event::ChannelRemoved { channel });
        }

        /// A payer's code never runs. It could use more than in the dry run, and so sink the claims
        /// that it owes, or others' refunds.
        fn refund(&mut self, payer: Account, amount: Amount, context: &Context) {
            if !amount.is_zero() && host::is_contract(payer) {
                self.add_credit(payer, amount);
            } else {
                self.pay_out(payer, amount, context);
            }
        }

        /// All that the contract holds for others.
        fn owed(&self) -> Amount {
            let deposits = self.channel_totals.held.checked_add(self.chequebook_totals.held);
            deposits.or_refuse().checked_add(self.totals.credits).or_refuse()
        }

        /// The value sent, for a message that has no other way to name its deposit.
        fn native_deposit(&self) -> Amount {
            match &self.settings.asset {
                Some(asset) => refuse(&ToolError::WrongAsset(asset.address)),
                None => host::value_sent(),
            }
        }

        /// Takes `amount` from the caller, who gets back whatever arrives beyond it. `owed` is what
        /// the contract owed before this message.
        fn collect(&mut self, amount: Amount, owed: Amount, context: &Context) {
            let (payer, value) = (context.caller, host::value_sent());
            let Some(asset) = &self.settings.asset else {
                let change = value.checked_sub(amount).map_err(|_| ToolError::Underpaid(amount));
                return self.pay_out(payer, change.or_refuse(), context);
            };
            require(value.is_zero(), ToolError::WrongAsset(asset.address));
            if amount.is_zero() {
                return;
            }
            let excess = erc20::pull(asset, payer, amount, owed);
            if !excess.is_zero() {
                self.add_credit(payer, excess);
            }
        }

        /// Tells of a payment, and adds its two shares to `payouts`.
        fn emit_payment(&mut self, event: &Event, payouts: &mut Payouts) {
            let payment = event.payment().expect("it is called for payments only");
            payouts.add(*self.treasury, payment.treasury_share);
            payouts.add(payment.wallet, payment.creator_share);
            self.emit(event);
        }

        fn pay_all(&mut self, payouts: Payouts, context: &Context) {
            for &(to, amount) in &payouts.0 {
                self.pay_out(to, amount, context);
            }
        }

        /// Sends `amount`, or credits it when that fails, so that no recipient blocks a payment.
        fn pay_out(&mut self, to: Account, amount: Amount, context: &Context) {
            if amount.is_zero() {
                return;
            }
            let sent = match &self.settings.asset {
                Some(asset) => erc20::send(asset, to, amount, &host::ASSET_PAYOUT),
                // Calling back into a caller that forbids re-entry traps, and cannot be caught.
                None if to == context.caller && host::is_contract(to) => false,
                None => host::send(to, amount, &host::PAYOUT),
            };
            if !sent {
                self.add_credit(to, amount);
            }
        }

        fn add_credit(&mut self, to: Account, amount: Amount) {
            self.credits.insert(to, &self.credit(to).checked_add(amount).or_refuse().0);
            self.totals.credits = self.totals.credits.checked_add(amount).or_refuse();
            self.emit(&Event::Credited { recipient: to, amount });
        }

        fn set_status(&mut self, tool: ToolId, status: Status) {
            let mut state = self.tools.state(tool);
            rules::set_status(&mut state, status, &self.context()).or_refuse();

            self.commit(&state, &Event::StatusChanged { tool, status });
        }

        /// Stores a tool's new state, with the event that tells of it.
        fn commit(&mut self, state: &Stored<ToolState>, event: &Event) {
            self.tools.put_state(state);
            self.emit(event);
        }

        /// Emits a `Logged`. ink!'s own way copies the event, and adds code to measure each variant.
        fn emit(&mut self, event: &Event) {
            rules::append(&mut self.log, Self::env().block_number());
            let Log { sequence, previous_block, .. } = *self.log;
            let mut data = Vec::with_capacity(256);
            (sequence, previous_block, Self::env().block_timestamp(), event).encode_to(&mut data);
            host::emit(<Logged as ink::env::Event>::SIGNATURE_TOPIC.as_slice(), &data);
        }

        fn context(&self) -> Context {
            Context {
                caller: protocol::Address(self.env().caller().0),
                registry: host::own_address(),
                now: self.env().block_timestamp(),
                liveness_ttl: self.config.liveness_ttl,
                unit: self.settings.unit(),
            }
        }

        fn close_delay(&self) -> CloseDelay {
            CloseDelay {
                seconds: self.config.close_delay,
                blocks: self.settings.close_delay_blocks,
            }
        }
    }

    /// What `read` finds among the first 64 numbers from `start` that are below `end`.
    fn page<T>(start: u64, end: u64, mut read: impl FnMut(u64) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        for number in start..end.min(start.saturating_add(limits::BATCH as u64)) {
            if let Some(item) = read(number) {
                found.push(item);
            }
        }
        found
    }
}
