//! `pay`.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use toolbooth_client::{Error, Paid};
use toolbooth_protocol::{Amount, Payment};

use crate::{
    failure::failure,
    output,
    payments::{PaymentFile, Purpose},
    session::Session,
    tool_name::ToolName,
};

const RUN_AGAIN: &str = "run the same command to learn the outcome; it will not pay twice";

#[derive(clap::Args)]
pub(crate) struct Pay {
    /// An id, or OWNER/NAME
    tool: ToolName,
    /// Refuse if the price is above this many tokens
    #[arg(long, value_name = "X", value_parser = Amount::from_tokens)]
    max_price: Option<Amount>,
}

impl Pay {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, registry) = (session.signer()?, session.registry().await?);
        let tool = self.tool.exact(&registry.finalized().await?).await?.state;
        let data_dir = &session.settings.data_dir;
        let purpose = Purpose {
            genesis: registry.chain().genesis(),
            contract: registry.address(),
            tool: tool.id,
            payer: signer.address(),
        };

        while let Some((file, pending)) = PaymentFile::unfinished(data_dir, purpose)? {
            output::note(format!("Finishing an earlier payment first: {}", pending.transaction()));
            match registry.confirm_payment(&pending).await {
                Ok(paid) => return finish(session, file, &paid),
                Err(Error::TransactionDropped(_) | Error::TransactionFailed(_)) => {
                    file.discard()?
                }
                Err(error) => return Err(error).context(RUN_AGAIN),
            }
        }

        if self.max_price.is_some_and(|max| tool.price > max) {
            return Err(failure!(
                "PriceTooHigh",
                "the price is {} tokens, above --max-price",
                tool.price.tokens()
            ));
        }
        let (file, memo) = PaymentFile::create(data_dir, purpose)?;
        match registry
            .pay_journaled(&signer, &tool, memo, |pending| file.record_signed(pending))
            .await
        {
            Ok(paid) => finish(session, file, &paid),
            Err(error @ Error::Unconfirmed(_)) => Err(error).context(RUN_AGAIN),
            // These can also arise once it is paid, in reading its event, so the secret stays.
            Err(error @ (Error::UndecodableEvent { .. } | Error::NotARegistry(_))) => {
                Err(error.into())
            }
            Err(error) => {
                file.discard()?;
                Err(error.into())
            }
        }
    }
}

fn finish(session: &Session, file: PaymentFile, paid: &Paid) -> Result<()> {
    let secret_file = file.record_paid(paid).context(RUN_AGAIN)?.display().to_string();
    let mut value = to_json(paid);
    value["secret_file"] = secret_file.as_str().into();

    let Paid { payment, receipt, .. } = paid;
    let fields = [
        ("Paid", payment.amount.tokens()),
        ("To the creator", payment.creator_share.tokens()),
        ("To the treasury", payment.treasury_share.tokens()),
        ("Chain fee", receipt.fee.tokens()),
        ("Transaction", format!("{} in block {}", receipt.transaction, receipt.block)),
        ("Secret kept in", secret_file),
    ];
    session.out.one(&value, &fields);
    Ok(())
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
        "memo": memo,
        "sequence": paid.sequence,
        "transaction": paid.receipt.transaction,
        "block": paid.receipt.block,
    })
}
