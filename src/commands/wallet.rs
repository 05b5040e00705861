//! `balance`, `send`, `withdraw` and `fund`.

use anyhow::Result;
use serde_json::json;
use toolbooth_client::{Chain, Erc20, Receipt, Registry, Signer};
use toolbooth_protocol::{Account, Address, Amount};
use toolbooth_sdk::Wallet;

use super::key::stored_keys;
use crate::{
    currency,
    failure::failure,
    output::{self, optional},
    session::Session,
    typed_amount::{self, Currency},
};

/// An account that development chains fund, and that people seldom use.
pub(crate) const FAUCET: &str = "//Alice//stash";
/// The ERC-20 of USDC, on Hub and on the dev chain.
pub(crate) const USDC: &str = "0x0000053900000000000000000000000001200000";

#[derive(clap::Args)]
pub(crate) struct Balance {
    /// [default: the signer]
    #[arg(value_name = "ADDR")]
    account: Option<Account>,
    /// First bring home what was sent to your 0x address while your account was new or empty
    #[arg(long, conflicts_with = "account")]
    recover: bool,
}

impl Balance {
    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let chain = session.chain().await?;
        let account = or_signer(self.account, session)?;
        let registry = session.registry_if_any(&chain).await?;
        let erc20 = registry.as_ref().and_then(Registry::asset);
        if self.recover {
            let chain = registry.as_ref().map_or(&chain, Registry::chain);
            recover(chain, &session.signer()?, erc20).await?;
        }
        let balance = chain.balance(account).await?;
        let (mut credit, mut kept, mut asset) = (None, Amount::ZERO, None);
        if let Some(registry) = &registry {
            credit = Some(registry.finalized().await?.credit(account.address()).await?);
            // Opening a wallet makes one. Release 1 had only the second folder.
            let data_dir = &session.settings.data_dir;
            if ["wallet", "payments"].iter().any(|name| data_dir.join(name).exists()) {
                kept = Wallet::open(data_dir)?.kept_in(registry, account.address()).await?;
            }
        }
        if let Some(erc20) = erc20 {
            asset = Some((erc20, chain.asset_balance(erc20, account).await?));
        }

        let tokens = |amount: Amount| format!("{} {}", amount.tokens(), chain.token().symbol);
        let priced = |amount| asset.as_ref().map_or(tokens(amount), |_| currency::money(amount));
        let waiting = |amount: Amount, text: String, remedy| {
            optional((!amount.is_zero()).then(|| format!("{text}; {remedy}")))
        };
        let held = asset.as_ref().map(|(asset, held)| {
            json!({
                "address": asset.address,
                "symbol": asset.symbol,
                "decimals": asset.decimals,
                "amount": held.spendable,
                "stranded": held.stranded,
            })
        });
        let owed = credit.unwrap_or_default();
        let stranded_asset = asset.map_or(Amount::ZERO, |(_, held)| held.stranded);
        let holds_asset = asset.is_some_and(|(_, held)| !held.spendable.is_zero());
        let recovery = match balance.spendable.is_zero() && !holds_asset {
            true => "send money for a fee to the SS58 form, then `toolbooth balance --recover`",
            false => "bring it home with `toolbooth balance --recover`",
        };
        session.out.one(
            &json!({
                "address": account.address(),
                "balance": balance.spendable,
                "asset": held,
                "credit": credit,
                "kept_payments": kept,
                "stranded": balance.stranded,
            }),
            &[
                ("Address", account.address().to_string()),
                ("Balance", tokens(balance.spendable)),
                ("Asset", optional(asset.as_ref().map(|(_, held)| priced(held.spendable)))),
                ("Credit", waiting(owed, priced(owed), "take it with `toolbooth withdraw`")),
                (
                    "Kept payments",
                    waiting(kept, priced(kept), "each pays for the next call of its tool"),
                ),
                ("Stranded", waiting(balance.stranded, tokens(balance.stranded), recovery)),
                ("Stranded asset", waiting(stranded_asset, priced(stranded_asset), recovery)),
            ],
        );
        Ok(())
    }
}

/// Brings home what is stranded of `asset`, and of the chain's token.
async fn recover(chain: &Chain, signer: &Signer, asset: Option<&Erc20>) -> Result<()> {
    if let Some(asset) = asset
        && !chain.asset_balance(asset, signer.account()).await?.stranded.is_zero()
    {
        chain.recover_asset(signer, asset).await?;
    }
    if !chain.balance(signer.account()).await?.stranded.is_zero() {
        chain.recover(signer).await?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub(crate) struct Send {
    #[arg(value_name = "ADDR")]
    to: Account,
    /// Such as 0.25
    #[arg(value_parser = typed_amount::money)]
    amount: Amount,
    /// Send the registry's asset, and not the chain's token
    #[arg(long)]
    asset: bool,
}

impl Send {
    pub(crate) fn currency(&self) -> Currency {
        if self.asset { Currency::OfRegistry } else { Currency::Native }
    }

    pub(crate) async fn run(self, session: &Session) -> Result<()> {
        let (signer, chain) = (session.signer()?, session.chain().await?);
        let to = destination(session, &chain, self.to).await?;
        if !self.asset {
            let receipt = chain.transfer(&signer, to, self.amount).await?;
            let sent = format!("{} {}", self.amount.tokens(), chain.token().symbol);
            print_sent(session, to, (self.amount, sent), None, receipt);
            return Ok(());
        }
        let registry = session.registry_on(&chain).await?;
        let asset = registry.asset().ok_or_else(|| {
            failure!("NoAsset", "this registry is priced in the chain's token: leave out --asset")
        })?;
        let receipt = chain.transfer_asset(&signer, asset, to, self.amount).await?;
        print_sent(
            session,
            to,
            (self.amount, currency::amount(self.amount)),
            Some(asset.address),
            receipt,
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Fund {
    /// [default: the signer]
    #[arg(value_name = "ADDR")]
    to: Option<Account>,
    /// Tokens to send, and as much of the registry's asset if it has one
    #[arg(long, default_value = "1000", value_name = "X", value_parser = Amount::from_tokens)]
    amount: Amount,
    /// Send only the asset: the registry's, or else the dev chain's USDC
    #[arg(long)]
    asset_only: bool,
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
        let to = destination(session, &chain, or_signer(self.to, session)?).await?;
        let (faucet, registry) =
            (Signer::from_uri(FAUCET)?, session.registry_if_any(&chain).await?);
        let asset = registry.as_ref().and_then(|registry| registry.asset());
        if self.asset_only {
            let asset = match asset {
                Some(asset) => asset.clone(),
                None => chain.erc20(USDC.parse()?).await?,
            };
            let receipt = chain.transfer_asset(&faucet, &asset, to, self.amount).await?;
            let sent = format!("{} {}", self.amount.tokens(), asset.symbol);
            print_sent(session, to, (self.amount, sent), Some(asset.address), receipt);
            return Ok(());
        }
        // The tokens go first: they make the account, and so map its address.
        let receipt = chain.transfer(&faucet, to, self.amount).await?;
        let mut sent = format!("{} {}", self.amount.tokens(), chain.token().symbol);
        if let Some(asset) = asset {
            chain.erc20_transfer(&faucet, asset, to.address(), self.amount).await?;
            sent += &format!(" and {}", currency::amount(self.amount));
        }
        print_sent(session, to, (self.amount, sent), asset.map(|asset| asset.address), receipt);
        Ok(())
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
        let (receipt, asset) =
            (registry.withdraw(&signer, to).await?, registry.asset().map(|it| it.address));
        print_sent(session, to.into(), (amount, currency::amount(amount)), asset, receipt);
        Ok(())
    }
}

fn or_signer(account: Option<Account>, session: &Session) -> Result<Account> {
    account.map_or_else(|| Ok(session.signer()?.account()), Ok)
}

/// The account to send to, if money can go there.
async fn destination(session: &Session, chain: &Chain, mut to: Account) -> Result<Account> {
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
    Ok(to)
}

fn print_sent(
    session: &Session,
    to: Account,
    (amount, text): (Amount, String),
    asset: Option<Address>,
    receipt: Receipt,
) {
    let Receipt { transaction, fee, in_asset, .. } = receipt;
    session.out.one(
        &json!({
            "to": to.address(),
            "amount": amount,
            "asset": asset,
            "fee": fee,
            "in_asset": in_asset,
            "transaction": transaction,
        }),
        &[
            ("Sent", text),
            ("To", to.to_string()),
            ("Fee", currency::fee(fee, in_asset)),
            ("Transaction", transaction.to_string()),
        ],
    );
}
