//! `balance`, `send`, `withdraw` and `fund`.

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Chain, Receipt, Registry, Signer};
use toolbooth_protocol::{Account, Amount};

use super::key::stored_keys;
use crate::{
    failure::failure,
    output::{self, optional},
    session::Session,
};

/// An account that development chains fund, and that people seldom use.
pub(crate) const FAUCET: &str = "//Alice//stash";

#[derive(clap::Args)]
pub(crate) struct Balance {
    /// [default: the signer]
    #[arg(value_name = "ADDR")]
    account: Option<Account>,
    /// First bring home what was sent to your 0x address before the chain had mapped it
    #[arg(long, conflicts_with = "account")]
    recover: bool,
}

impl Balance {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let chain = session.chain().await?;
        let account = or_signer(self.account, session)?;
        if self.recover && !chain.balance(account).await?.stranded.is_zero() {
            chain.recover(&session.signer()?).await?;
        }
        let balance = chain.balance(account).await?;
        let credit = match session.settings.contract {
            Some(contract) => {
                let view = Registry::open(&chain, contract).await?.finalized().await?;
                Some(view.credit(account.address()).await?)
            }
            None => None,
        };

        let tokens = |amount: Amount| format!("{} {}", amount.tokens(), chain.token().symbol);
        let waiting = |amount: Amount, remedy| {
            optional((!amount.is_zero()).then(|| format!("{}; {remedy}", tokens(amount))))
        };
        session.out.one(
            &json!({
                "address": account.address(),
                "balance": balance.spendable,
                "credit": credit,
                "stranded": balance.stranded,
            }),
            &[
                ("Address", account.address().to_string()),
                ("Balance", tokens(balance.spendable)),
                (
                    "Credit",
                    waiting(credit.unwrap_or_default(), "take it with `toolbooth withdraw`"),
                ),
                (
                    "Stranded",
                    waiting(
                        balance.stranded,
                        "fund the SS58 form, then `toolbooth balance --recover`",
                    ),
                ),
            ],
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Send {
    #[arg(value_name = "ADDR")]
    to: Account,
    /// Tokens, such as 0.25
    #[arg(value_parser = Amount::from_tokens)]
    amount: Amount,
}

impl Send {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let signer = session.signer()?;
        transfer(session, &session.chain().await?, &signer, self.to, self.amount).await
    }
}

#[derive(clap::Args)]
pub(crate) struct Fund {
    /// [default: the signer]
    #[arg(value_name = "ADDR")]
    to: Option<Account>,
    /// Tokens to send
    #[arg(long, default_value = "1000", value_name = "X", value_parser = Amount::from_tokens)]
    amount: Amount,
}

impl Fund {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let chain = session.chain().await?;
        if !chain.is_dev() {
            return Err(failure!(
                "NotADevChain",
                "only a dev chain gives tokens away: use this chain's faucet, or `toolbooth send`"
            ));
        }
        let to = or_signer(self.to, session)?;
        transfer(session, &chain, &Signer::from_uri(FAUCET)?, to, self.amount).await
    }
}

#[derive(clap::Args)]
pub(crate) struct Withdraw {
    /// Where to send it [default: the signer]
    #[arg(long, value_name = "ADDR")]
    to: Option<Account>,
}

impl Withdraw {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, registry) = (session.signer()?, session.registry().await?);
        let to = match self.to {
            Some(to) => registry.chain().map_payout_address(&signer, to).await?,
            None => signer.address(),
        };
        let amount = registry.finalized().await?.credit(signer.address()).await?;
        print_sent(session, to.into(), amount, registry.withdraw(&signer, to).await?);
        Ok(())
    }
}

fn or_signer(account: Option<Account>, session: &Session) -> Result<Account> {
    account.map_or_else(|| Ok(session.signer()?.account()), Ok)
}

async fn transfer(
    session: &Session,
    chain: &Chain,
    from: &Signer,
    mut to: Account,
    amount: Amount,
) -> Result<()> {
    if Some(to.address()) == session.settings.contract {
        return Err(failure!(
            "UnusableAddress",
            "money sent to the registry itself is lost: to pay, use `toolbooth pay`"
        ));
    }
    if let Account::Address(address) = to
        && !chain.is_mapped(address).await?
    {
        // The address of a key that is at hand can be turned back into its account.
        let keys =
            stored_keys(session).into_iter().map(|(_, key)| key).chain(session.signer_if_any()?);
        match keys.into_iter().find(|key| key.address() == address) {
            Some(key) => to = key.account(),
            None => output::note(format!(
                "warning: no native account is mapped to {address}. That is right for an Ethereum key or \
                 a contract; the holder of an sr25519 key will need `toolbooth balance --recover`"
            )),
        }
    }
    print_sent(session, to, amount, chain.transfer(from, to, amount).await?);
    Ok(())
}

fn print_sent(session: &Session, to: Account, amount: Amount, receipt: Receipt) {
    let Receipt { transaction, fee, .. } = receipt;
    session.out.one(
        &json!({ "to": to.address(), "amount": amount, "fee": fee, "transaction": transaction }),
        &[
            ("Sent", amount.tokens()),
            ("To", to.to_string()),
            ("Fee", fee.tokens()),
            ("Transaction", transaction.to_string()),
        ],
    );
}
