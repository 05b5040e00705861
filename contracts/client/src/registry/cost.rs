//! What a message would cost, before anything is sent.

use toolbooth_protocol::{
    Account, Amount, Beat, ChannelId, ChequeClaim, ChequebookId, Claim, Deposit, Hash, Rating,
    SessionKey, ToolId, ToolState,
};

use super::Registry;
use crate::{Cost, Receipt, Signer, error::Result};

/// A transaction whose [cost](Registry::cost) can be asked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Action<'a> {
    /// [`Registry::pay`].
    Pay(&'a ToolState),
    /// [`Registry::open_channel`].
    OpenChannel {
        /// The tool that it pays.
        tool: &'a ToolState,
        /// Its first deposit.
        deposit: Amount,
    },
    /// [`Registry::top_up`].
    TopUp {
        /// The channel.
        channel: ChannelId,
        /// What is added.
        amount: Amount,
    },
    /// [`Registry::request_close`].
    RequestClose(ChannelId),
    /// [`Registry::reclaim`].
    Reclaim(ChannelId),
    /// [`Registry::close_channel`].
    CloseChannel(ChannelId),
    /// One transaction of [`Registry::claim`], which holds up to 16.
    Claim(&'a [Claim]),
    /// One transaction of [`Registry::heartbeat`], which holds up to 64.
    Heartbeat(&'a [Beat]),
    /// [`Registry::open_chequebook`].
    OpenChequebook(Deposit),
    /// [`Registry::top_up_chequebook`].
    TopUpChequebook(ChequebookId, Deposit),
    /// [`Registry::request_chequebook_close`].
    RequestChequebookClose(ChequebookId),
    /// [`Registry::reclaim_chequebook`].
    ReclaimChequebook(ChequebookId),
    /// One transaction of [`Registry::claim_cheques`].
    ClaimCheques(&'a [ChequeClaim]),
    /// One transaction of [`Registry::delete_cheque_totals`], which holds up to 64.
    DeleteChequeTotals(&'a [(ChequebookId, ToolId)]),
    /// [`Registry::pay_shortfalls`].
    PayShortfalls {
        /// The chequebook.
        chequebook: ChequebookId,
        /// Each tool, with the most that it is paid.
        most: &'a [(ToolId, Amount)],
        /// Whether the chequebook is reclaimed too.
        reclaim: bool,
    },
    /// [`Registry::rate`].
    Rate(&'a [Rating]),
}

impl Registry {
    /// What `action` would cost `signer` now, beside the price or deposit that it sends. This sends
    /// nothing, and fails as the action itself would.
    pub async fn cost(&self, signer: &Signer, action: Action<'_>) -> Result<Cost> {
        // Neither a memo nor a session key changes the cost, so any will do.
        let (call, pays_out) = match action {
            Action::Pay(tool) => (self.pay_call(tool, Hash([1; 32])).await?, true),
            Action::OpenChannel { tool, deposit } => {
                (self.open_call(tool, SessionKey(signer.id()), deposit).await?, false)
            }
            Action::TopUp { channel, amount } => (self.top_up_call(channel, amount).await?, false),
            Action::RequestClose(id) => (self.channel_call("request_close", id)?, false),
            Action::Reclaim(id) => (self.channel_call("reclaim", id)?, true),
            Action::CloseChannel(id) => (self.channel_call("close_channel", id)?, true),
            Action::Claim(claims) => (self.claim_call(claims).await?, true),
            Action::Heartbeat(beats) => (self.call("heartbeat", beats), false),
            Action::OpenChequebook(deposit) => {
                (self.open_chequebook_call(signer.session_key(), deposit).await?, false)
            }
            Action::TopUpChequebook(id, deposit) => {
                (self.deposit_call("top_up_chequebook", id, deposit).await?, false)
            }
            Action::RequestChequebookClose(id) => {
                (self.chequebook_call("request_chequebook_close", id)?, false)
            }
            Action::ReclaimChequebook(id) => {
                (self.chequebook_call("reclaim_chequebook", id)?, false)
            }
            // Its new totals take more deposit than a new account does, so the two cannot be told apart.
            Action::ClaimCheques(claims) => (self.claim_cheques_call(claims).await?, false),
            Action::DeleteChequeTotals(totals) => {
                (self.chequebook_call("delete_cheque_totals", totals)?, false)
            }
            Action::PayShortfalls { chequebook, most, reclaim } => {
                (self.pay_shortfalls_call(chequebook, most, reclaim).await?, true)
            }
            Action::Rate(ratings) => (self.rate_call(ratings)?, false),
        };
        self.chain.cost(signer, &call, pays_out && self.asset.is_none()).await
    }

    /// What `tokens` are worth in its currency. For an asset that is its pool's quote at the best
    /// block, however bad the rate, and `None` if no pool can sell that many.
    pub async fn in_currency(&self, tokens: Amount) -> Result<Option<Amount>> {
        match self.asset() {
            Some(asset) => self.chain.quote(asset, tokens).await,
            None => Ok(Some(tokens)),
        }
    }

    /// The tokens that `account` can spend on fees and deposits: its own, and those that its asset
    /// would buy at a rate that is not refused.
    pub async fn fee_funds(&self, account: Account) -> Result<Amount> {
        self.chain.fee_funds(account).await
    }

    /// Gives `to` this many `tokens` for fees, or their worth in the asset if the signer has too few.
    pub async fn send_fee_funds(
        &self,
        signer: &Signer,
        to: Account,
        tokens: Amount,
    ) -> Result<Receipt> {
        self.chain.send_fee_funds(signer, to, tokens).await
    }
}
