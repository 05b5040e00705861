//! `pay`.

use anyhow::Result;
use serde_json::{Value, json};
use toolbooth_client::Paid;
use toolbooth_protocol::{Amount, Payment};

use crate::{currency, output::optional, session::Session, tool_name::ToolName, typed_amount};

#[derive(clap::Args)]
pub(crate) struct Pay {
    /// An id, or OWNER/NAME
    tool: ToolName,
    /// Refuse if the price is above this
    #[arg(long, value_name = "X", value_parser = typed_amount::money)]
    max_price: Option<Amount>,
}

impl Pay {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let agent = session.agent().await?;
        let tool = self.tool.exact(&agent.registry().finalized().await?).await?.state;
        let paid = agent.pay(tool.id, self.max_price).await?;
        let (value, Paid { payment, receipt, .. }) = (to_json(&paid), paid);
        let new_accounts = Some(receipt.new_accounts).filter(|amount| !amount.is_zero());
        let fields = [
            ("Paid", currency::amount(payment.amount)),
            ("To the creator", currency::amount(payment.creator_share)),
            ("To the treasury", currency::amount(payment.treasury_share)),
            ("Chain fee", currency::fee(receipt.fee, receipt.in_asset)),
            ("To open new accounts", optional(new_accounts.map(Amount::tokens))),
            ("Transaction", format!("{} in block {}", receipt.transaction, receipt.block)),
        ];
        session.out.one(&value, &fields);
        Ok(())
    }
}

pub(super) fn to_json(paid: &Paid) -> Value {
    let Payment { tool, revision, payer, wallet, amount, treasury_share, creator_share, memo } =
        paid.payment;
    json!({
        "tool_id": tool,
        "revision": revision,
        "payer": payer,
        "creator_wallet": wallet,
        "amount": amount,
        "treasury_share": treasury_share,
        "creator_share": creator_share,
        "fee": paid.receipt.fee,
        "in_asset": paid.receipt.in_asset,
        "new_accounts": paid.receipt.new_accounts,
        "memo": memo,
        "sequence": paid.sequence,
        "transaction": paid.receipt.transaction,
        "block": paid.receipt.block,
    })
}
