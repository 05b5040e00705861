//! ERC-20 tokens, be they contracts or the precompiles of `pallet-assets`.

use alloy_primitives::U256;
use serde::{Deserialize, Serialize};
use toolbooth_protocol::{Address, Amount, Hash, ToolError};

use super::{Chain, ContractCall, DryRun, NO_JOURNAL, Receipt, Reserve};
use crate::{Error, Signer, error::Result};

const SYMBOL_CHARS: usize = 16;
/// Stands for a symbol that is missing, or is not plain.
const NO_SYMBOL: &str = "units";

/// An ERC-20 token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Erc20 {
    /// Its contract or precompile.
    pub address: Address,
    /// Its symbol, which has only letters, digits and `.`, `-` or `_`. Any token can call itself anything.
    pub symbol: String,
    /// Decimal places of its smallest unit. Toolbooth always counts 18.
    pub decimals: u8,
}

impl Erc20 {
    /// Its smallest unit.
    pub fn unit(&self) -> Amount {
        Amount(10u128.pow(18 - u32::from(self.decimals)))
    }

    /// The call `signature`, whose arguments are an address and an amount.
    fn call(&self, signature: &str, who: Address, amount: Amount) -> Result<ContractCall> {
        if amount.round_down(self.unit()) != amount {
            return Err(ToolError::FractionalAmount(self.unit()).into());
        }
        let words = [U256::from_be_slice(&who.0), U256::from(amount.0 / self.unit().0)];
        Ok(ContractCall {
            purpose: "the transfer",
            contract: self.address,
            known_code: None,
            value: Amount::ZERO,
            input: input(signature, &words),
            explain: |_| ToolError::AssetRefused.into(),
            reserve: Reserve::default(),
            pull: None,
            is_deposit: false,
            most_costs: None,
        })
    }

    pub(super) fn approval(&self, spender: Address, amount: Amount) -> Result<ContractCall> {
        self.call("approve(address,uint256)", spender, amount)
    }

    pub(super) fn check_recipient(&self, to: Address) -> Result<()> {
        match to.is_reserved() || to == self.address {
            true => Err(ToolError::UnusableAddress(to).into()),
            false => Ok(()),
        }
    }

    fn transfer(&self, to: Address, amount: Amount) -> Result<ContractCall> {
        self.call("transfer(address,uint256)", to, amount)
    }
}

impl Chain {
    /// The ERC-20 at `address`. It fails unless that is one, with at most 18 decimals.
    pub async fn erc20(&self, address: Address) -> Result<Erc20> {
        let (decimals, symbol) = tokio::try_join!(
            self.ask(address, "decimals()", &[]),
            self.ask(address, "symbol()", &[])
        )?;
        let decimals =
            number(&decimals).and_then(|it| u8::try_from(it).ok()).filter(|it| *it <= 18);
        let decimals = decimals.ok_or(ToolError::UnusableAsset)?;
        Ok(Erc20 { address, symbol: plain_symbol(&symbol).unwrap_or(NO_SYMBOL).into(), decimals })
    }

    /// How much of `asset` an address holds, at the latest finalized block.
    pub async fn erc20_balance(&self, asset: &Erc20, holder: Address) -> Result<Amount> {
        let holder = [U256::from_be_slice(&holder.0)];
        let units = number(&self.ask(asset.address, "balanceOf(address)", &holder).await?);
        let amount = units.ok_or(ToolError::UnusableAsset)?.checked_mul(asset.unit().0);
        Ok(Amount(amount.ok_or(ToolError::Overflow)?))
    }

    /// Sends `amount`, a whole number of the asset's unit.
    pub async fn erc20_transfer(
        &self,
        signer: &Signer,
        asset: &Erc20,
        to: Address,
        amount: Amount,
    ) -> Result<Receipt> {
        asset.check_recipient(to)?;
        self.rehearse_transfer(signer, asset, to, amount).await?;
        Ok(self.call(signer, &asset.transfer(to, amount)?, NO_JOURNAL).await?.receipt)
    }

    /// The least power of ten of its unit with which `asset` opens an account. No ERC-20 tells its
    /// minimum balance, so this tries transfers from `signer`, and sends none.
    pub(crate) async fn erc20_minimum(&self, signer: &Signer, asset: &Erc20) -> Result<Amount> {
        let (nobody, mut amount) =
            (Signer::random().map_err(Error::Journal)?.address(), asset.unit());
        loop {
            match self.rehearse_transfer(signer, asset, nobody, amount).await {
                Err(Error::Refused(_)) if amount <= Amount::TOKEN => amount.0 *= 10,
                tried => return tried.map(|_| amount),
            }
        }
    }

    /// Checks that the asset would let `signer` send `amount`, and sends nothing.
    pub(super) async fn rehearse_transfer(
        &self,
        signer: &Signer,
        asset: &Erc20,
        to: Address,
        amount: Amount,
    ) -> Result<DryRun> {
        match self.rehearse_alone(signer, &asset.transfer(to, amount)?).await {
            Ok(run) if run.output.is_empty() || number(&run.output) == Some(1) => return Ok(run),
            Ok(_) | Err(Error::Refused(_) | Error::TransactionFailed(_)) => {}
            Err(error) => return Err(error),
        }
        let (account, held) =
            (signer.account(), self.erc20_balance(asset, signer.address()).await?);
        Err(match held < amount {
            true => Error::InsufficientAsset {
                account,
                held,
                needed: amount,
                for_fees: Amount::ZERO,
                symbol: asset.symbol.clone(),
            },
            false => ToolError::AssetRefused.into(),
        })
    }

    /// What a function that only reads returns. It is empty if the call fails.
    async fn ask(&self, contract: Address, signature: &str, words: &[U256]) -> Result<Vec<u8>> {
        let (origin, at) = (Address::ZERO.fallback_account(), self.finalized().await?);
        match self.dry_run(origin, contract, Amount::ZERO, &input(signature, words), at).await {
            Ok(run) if !run.reverted => Ok(run.output),
            Ok(_) | Err(Error::TransactionFailed(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }
}

/// A call in Solidity's ABI.
fn input(signature: &str, words: &[U256]) -> Vec<u8> {
    let words = words.iter().flat_map(U256::to_be_bytes::<32>);
    Hash::keccak(signature).0[..4].iter().copied().chain(words).collect()
}

fn number(output: &[u8]) -> Option<u128> {
    U256::from_be_slice(output.get(..32)?).try_into().ok()
}

/// The symbol is a stranger's text, and goes into messages, headers and pages.
fn plain_symbol(output: &[u8]) -> Option<&str> {
    let length = usize::try_from(number(output.get(32..)?)?).ok()?;
    let symbol = str::from_utf8(output.get(64..)?.get(..length)?).ok()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    ((1..=SYMBOL_CHARS).contains(&length) && symbol.chars().all(is_plain)).then_some(symbol)
}
