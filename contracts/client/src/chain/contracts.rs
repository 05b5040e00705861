//! Calling and deploying contracts: a dry run first, then a transaction with limits taken from it.

use parity_scale_codec::Encode;
use subxt::dynamic::Value;
use toolbooth_protocol::{Address, Amount, Hash, ToolError};

use super::{
    Chain, DryRun, Erc20, Journal, NO_JOURNAL, Outcome, Receipt, dry_run::NO_LIMITS,
    funding::Draft, runtime::Call,
};
use crate::{Error, Signer, error::Result};

/// The variant of pallet-revive's `Code` that holds a new blob.
const CODE_UPLOAD: u8 = 0;
/// The pallet's errors that mean the signer has too little money.
const SHORT_OF_FUNDS: [&str; 3] =
    ["TransferFailed", "NotEnoughFunds", "StorageDepositLimitExhausted"];

/// Reads a reverted call's output as an error.
pub(crate) type Explain = fn(&[u8]) -> Error;

/// A message to a contract.
pub(crate) struct ContractCall {
    /// What its transaction is called in a [`Wait`](super::Wait).
    pub(crate) purpose: &'static str,
    pub(crate) contract: Address,
    /// The hashes that the contract's code may have, unless any will do.
    pub(crate) known_code: Option<&'static [Hash]>,
    /// The least to send with it.
    pub(crate) value: Amount,
    pub(crate) input: Vec<u8>,
    pub(crate) explain: Explain,
    pub(crate) reserve: Reserve,
    /// What the contract will take from the signer's account in an asset. Exactly that is approved,
    /// in the same transaction.
    pub(crate) pull: Option<(Erc20, Amount)>,
    /// Whether that goes into a channel or a chequebook, which the signer must be able to close.
    pub(crate) is_deposit: bool,
    /// The most that its fee and swap may take of an asset.
    pub(crate) most_costs: Option<Amount>,
}

/// Taking an asset weighs at most this many plain transfers of it, with a read of the balance after.
const PULL_IN_TRANSFERS: u64 = 3;
/// A deposit is closed in two transactions, so paying into one must not take the last of the asset.
const FEES_TO_CLOSE: u128 = 2;

/// What a transaction must be allowed on top of its dry run, since others' code may use it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reserve {
    pub(crate) ref_time: u64,
    pub(crate) proof_size: u64,
    /// Storage items that it may add.
    pub(crate) items: u32,
}

impl Reserve {
    pub(crate) const fn and(self, other: Self) -> Self {
        Self {
            ref_time: self.ref_time + other.ref_time,
            proof_size: self.proof_size + other.proof_size,
            items: self.items + other.items,
        }
    }
}

impl Chain {
    /// Checks that a call would succeed, and sends nothing.
    ///
    /// A dry run cannot follow an approval, so one that pulls an asset ends there. The contract has
    /// checked all else by then, and a plain transfer stands in for the rest.
    pub(super) async fn rehearse_call(
        &self,
        signer: &Signer,
        call: &ContractCall,
    ) -> Result<DryRun> {
        // Even a message with no value lets a contract take a storage deposit.
        if let Some(known) = call.known_code {
            self.check_code(call.contract, known).await?;
        }
        let Some((asset, amount)) = &call.pull else {
            return self.rehearse_alone(signer, call).await;
        };
        let mut run = self.simulate_call(signer, call).await?;
        match run.reverted.then(|| (call.explain)(&run.output)) {
            None | Some(Error::Refused(ToolError::AssetRefused)) => {}
            Some(refusal) => return Err(refusal),
        }
        let transfer = self.rehearse_transfer(signer, asset, call.contract, *amount).await?;
        run.weight.ref_time += PULL_IN_TRANSFERS * transfer.weight.ref_time;
        run.weight.proof_size += PULL_IN_TRANSFERS * transfer.weight.proof_size;
        Ok(run)
    }

    /// The same for a call that needs no approval.
    pub(super) async fn rehearse_alone(
        &self,
        signer: &Signer,
        call: &ContractCall,
    ) -> Result<DryRun> {
        unless_reverted(self.simulate_call(signer, call).await?, call.explain)
    }

    async fn simulate_call(&self, signer: &Signer, call: &ContractCall) -> Result<DryRun> {
        let arguments = self.call_arguments(signer.id(), call.contract, call.value, &call.input);
        Box::pin(self.rehearse(signer, "call", &arguments)).await
    }

    /// Checks that a call would succeed, and maps the signer's account if it must be.
    pub(crate) async fn prepare_call(
        &self,
        signer: &Signer,
        call: &ContractCall,
    ) -> Result<DryRun> {
        Box::pin(self.with_mapped_signer(signer, || self.rehearse_call(signer, call))).await
    }

    /// Calls a contract, and waits until that is final.
    pub(crate) async fn call(
        &self,
        signer: &Signer,
        call: &ContractCall,
        journal: Journal<'_>,
    ) -> Result<Outcome> {
        let run = self.prepare_call(signer, call).await?;
        let draft = self.draft(signer, call, &run).await?;
        match self.send(signer, &draft, call.purpose, journal).await {
            // State moved since the dry run. Blocks keep no reason, but a new dry run may give it.
            Err(failed @ Error::TransactionFailed(_)) => {
                match self.rehearse_call(signer, call).await {
                    Err(
                        reason @ (Error::Refused(_)
                        | Error::InsufficientFunds { .. }
                        | Error::InsufficientAsset { .. }),
                    ) => Err(reason),
                    // No dry run gets past the approval, so what refuses there is the asset.
                    Ok(_)
                        if call.pull.is_some()
                            && failed.to_string().contains("ContractReverted") =>
                    {
                        Err(ToolError::AssetRefused.into())
                    }
                    _ => Err(failed),
                }
            }
            outcome => outcome,
        }
    }

    /// Sends a call whatever its dry run says, to see what the chain itself does with it.
    #[doc(hidden)]
    pub async fn call_unchecked(
        &self,
        signer: &Signer,
        contract: Address,
        value: Amount,
        input: &[u8],
    ) -> Result<Receipt> {
        let run =
            self.dry_run(signer.id(), contract, value, input, self.node().best().await?).await?;
        let call = self.call_with(&run, Reserve::default(), contract, value, input).await?;
        Ok(self.send(signer, &call.into(), "the call", NO_JOURNAL).await?.receipt)
    }

    /// The transaction for `call`, whose dry run was `run`.
    pub(super) async fn draft(
        &self,
        signer: &Signer,
        call: &ContractCall,
        run: &DryRun,
    ) -> Result<Draft> {
        let main =
            self.call_with(run, call.reserve, call.contract, call.value, &call.input).await?;
        let Some((asset, amount)) = &call.pull else {
            let lacks_tokens = run.lacks_tokens();
            let tokens = (run.deposit > 0 || lacks_tokens).then_some(run.deposit);
            return Ok(Draft { tokens, lacks_tokens, most_costs: call.most_costs, ..main.into() });
        };
        let (approval, deposit) =
            (asset.approval(call.contract, *amount)?, self.approval_deposit(asset).await?);
        let approved = Box::pin(self.rehearse_approval(signer, &approval, deposit)).await?;
        let ContractCall { reserve, contract, value, input, .. } = approval;
        Ok(Draft {
            calls: vec![self.call_with(&approved, reserve, contract, value, &input).await?, main],
            // The approval's deposit is back before storage is charged. It then also covers the
            // credits that the dry run did not get to.
            tokens: Some(deposit.max(run.deposit)),
            lacks_tokens: approved.failure.is_some(),
            asset: *amount,
            later_fees: if call.is_deposit { FEES_TO_CLOSE } else { 0 },
            most_costs: call.most_costs,
        })
    }

    /// The dry run of an approval, for which the chain reserves `deposit`. It may have failed for
    /// lack of that, where a swap can provide it.
    async fn rehearse_approval(
        &self,
        signer: &Signer,
        approval: &ContractCall,
        deposit: u128,
    ) -> Result<DryRun> {
        let _preparing = self.0.preparing.acquire().await;
        let (id, best) = (signer.id(), self.node().best().await?);
        let arguments = self.call_arguments(id, approval.contract, approval.value, &approval.input);
        let run = self.simulate("call", &arguments, best).await?;
        let Some(reason) = run.failure.clone() else {
            return unless_reverted(run, approval.explain);
        };
        if self.fee_asset().is_some() && self.account(id, best.hash).await?.missing(deposit) > 0 {
            Ok(run)
        } else if reason.contains("InsufficientBalance") {
            Err(self.insufficient_funds(signer).await)
        } else {
            Err(Error::TransactionFailed(reason))
        }
    }

    async fn call_with(
        &self,
        run: &DryRun,
        reserve: Reserve,
        contract: Address,
        value: Amount,
        input: &[u8],
    ) -> Result<Call> {
        let [weight, deposit] = self.limits(run, reserve).await?;
        let value = self.to_native_rounding_up(value).into();
        let arguments =
            [Value::from_bytes(contract.0), value, weight, deposit, Value::from_bytes(input)];
        Ok(Call::new("Revive", "call", arguments.to_vec().into()))
    }

    /// Uploads `code` and instantiates it with `input`.
    #[doc(hidden)]
    pub async fn instantiate(
        &self,
        signer: &Signer,
        code: &[u8],
        input: &[u8],
        explain: Explain,
    ) -> Result<Address> {
        // With a salt the address does not depend on the nonce, so the dry run's is the real one.
        let salt = Hash::keccak(toolbooth_protocol::ToolId::random().0);
        let arguments = (signer.id(), 0u128, NO_LIMITS, (CODE_UPLOAD, code), input, Some(salt));
        let arguments = arguments.encode();
        let rehearse = || async {
            unless_reverted(self.rehearse(signer, "instantiate", &arguments).await?, explain)
        };
        let run = Box::pin(self.with_mapped_signer(signer, rehearse)).await?;
        let address =
            run.deployed_to.ok_or_else(|| Error::unsupported("its dry runs give no address"))?;

        let [weight, deposit] = self.limits(&run, Reserve::default()).await?;
        let salt = Value::unnamed_variant("Some", [Value::from_bytes(salt.0)]);
        let arguments = [
            0u128.into(),
            weight,
            deposit,
            Value::from_bytes(code),
            Value::from_bytes(input),
            salt,
        ];
        let call = Call::new("Revive", "instantiate_with_code", arguments.to_vec().into());
        self.send(signer, &call.into(), "the new contract", NO_JOURNAL).await?;
        Ok(address)
    }

    /// Dry-runs `method` on the best block as `signer`.
    async fn rehearse(&self, signer: &Signer, method: &str, arguments: &[u8]) -> Result<DryRun> {
        self.check_signer(signer)?;
        let _preparing = self.0.preparing.acquire().await;
        let run = self.simulate(method, arguments, self.node().best().await?).await?;
        let can_swap = method == "call" && self.fee_asset().is_some();
        match run.failure.clone() {
            None => Ok(run),
            Some(_) if can_swap && run.lacks_tokens() => Ok(run),
            Some(reason) if reason.contains("AccountUnmapped") => {
                Err(Error::UnmappedAccount(signer.account()))
            }
            Some(reason) if SHORT_OF_FUNDS.iter().any(|name| reason.contains(name)) => {
                Err(self.insufficient_funds(signer).await)
            }
            Some(reason) => Err(Error::TransactionFailed(reason)),
        }
    }

    /// The weight and deposit limits for a transaction. State may move after a dry run, so each has
    /// a margin; what is not used is not charged.
    async fn limits(&self, run: &DryRun, reserve: Reserve) -> Result<[Value; 2]> {
        let (needed, cap) = (self.to_atto(run.deposit)?, self.0.options.max_deposit);
        if needed > cap {
            return Err(Error::DepositTooHigh { needed, cap });
        }
        let with_margin = |measured: u128| measured.saturating_add(measured / 4);
        // A payment may find either of its recipients gone, and have to create the account. A small
        // storage item costs less than an account.
        let additions =
            self.existential_deposit().await?.saturating_mul(2 + u128::from(reserve.items));
        let deposit = with_margin(run.deposit).saturating_add(additions).min(cap.0 / self.0.ratio);
        let weight = [
            run.weight.ref_time.saturating_add(reserve.ref_time),
            run.weight.proof_size.saturating_add(reserve.proof_size),
        ];
        Ok([
            Value::unnamed_composite(weight.map(|part| with_margin(part.into()).into())),
            deposit.into(),
        ])
    }
}

fn unless_reverted(run: DryRun, explain: Explain) -> Result<DryRun> {
    if run.reverted { Err(explain(&run.output)) } else { Ok(run) }
}
