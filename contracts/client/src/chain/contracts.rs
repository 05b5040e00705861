//! Calling and deploying contracts: a dry run first, then a transaction with limits taken from it.

use parity_scale_codec::{Decode, Encode};
use subxt::dynamic::Value;
use toolbooth_protocol::{Address, Amount, Hash};

use super::{
    BlockRef, Chain, Journal, NO_JOURNAL, Outcome, Receipt,
    runtime::{Call, decode},
};
use crate::{Error, Signer, error::Result};

/// The bit of a contract's return flags that undoes its changes.
const REVERT: u32 = 1;
/// The variant of pallet-revive's `Code` that holds a new blob.
const CODE_UPLOAD: u8 = 0;
/// No limit on weight, and none on deposit.
const NO_LIMITS: (Option<()>, Option<()>) = (None, None);

/// What a transaction takes of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Decode)]
pub struct Weight {
    /// Computation time, in picoseconds.
    #[codec(compact)]
    pub ref_time: u64,
    /// Proof size, in bytes.
    #[codec(compact)]
    pub proof_size: u64,
}

/// What a call would do.
#[derive(Clone, Debug)]
pub struct DryRun {
    /// The least limit under which it runs.
    pub weight: Weight,
    /// The most storage deposit held at any point, in native units.
    pub deposit: u128,
    /// Whether the contract undid its changes.
    pub reverted: bool,
    /// What the contract returned.
    pub output: Vec<u8>,
    /// Where an instantiation would put its contract.
    deployed_to: Option<Address>,
}

#[derive(Decode)]
enum Deposit {
    Refund(#[allow(dead_code)] u128),
    Charge(u128),
}

/// Reads a reverted call's output as an error.
pub(crate) type Explain = fn(&[u8]) -> Error;

impl Chain {
    /// Runs a call in the state after `block`, and keeps nothing.
    #[doc(hidden)]
    pub async fn dry_run(
        &self,
        origin: [u8; 32],
        contract: Address,
        value: Amount,
        input: &[u8],
        block: BlockRef,
    ) -> Result<DryRun> {
        self.simulate("call", self.call_arguments(origin, contract, value, input), block).await
    }

    /// The arguments of `ReviveApi.call`.
    fn call_arguments(
        &self,
        origin: [u8; 32],
        contract: Address,
        value: Amount,
        input: &[u8],
    ) -> Vec<u8> {
        (origin, contract, self.to_native_rounding_up(value), NO_LIMITS, input).encode()
    }

    async fn simulate(&self, method: &str, arguments: Vec<u8>, block: BlockRef) -> Result<DryRun> {
        let name = format!("ReviveApi_{method}");
        let (runtime, bytes) = tokio::try_join!(
            self.runtime_after(block),
            self.node().runtime_call(&name, arguments, block.hash),
        )?;
        let fields = runtime.output_fields(method, &bytes)?;
        // The second names are those of earlier releases of the pallet.
        let field = |names: &[&str]| {
            let found = names.iter().find_map(|name| fields.get(name).copied());
            found.ok_or_else(|| Error::unsupported(format!("its dry runs have no {}", names[0])))
        };

        let mut returned = match field(&["result"])? {
            [0, returned @ ..] => returned,
            failed => return Err(Error::TransactionFailed(runtime.dispatch_error(&failed[1..]))),
        };
        let (flags, output) =
            <(u32, Vec<u8>)>::decode(&mut returned).map_err(Error::unsupported)?;
        Ok(DryRun {
            weight: decode(field(&["weight_required", "gas_required"])?)?,
            deposit: match decode(field(&["max_storage_deposit", "storage_deposit"])?)? {
                Deposit::Charge(deposit) => deposit,
                Deposit::Refund(_) => 0,
            },
            reverted: flags & REVERT != 0,
            output,
            deployed_to: decode(returned).ok(),
        })
    }

    /// Dry-runs `method` on the best block as `signer`, whose account it maps first if need be.
    async fn rehearse(
        &self,
        signer: &Signer,
        method: &str,
        arguments: &[u8],
        explain: Explain,
    ) -> Result<DryRun> {
        self.check_signer(signer)?;
        let simulate =
            || async { self.simulate(method, arguments.into(), self.node().best().await?).await };
        let failed_with = |result: &Result<DryRun>, names: &[&str]| matches!(result, Err(Error::TransactionFailed(reason)) if names.iter().any(|name| reason.contains(name)));

        let mut result = simulate().await;
        if failed_with(&result, &["AccountUnmapped"]) {
            self.map_account(signer).await?;
            result = simulate().await;
        }
        if failed_with(
            &result,
            &["TransferFailed", "NotEnoughFunds", "StorageDepositLimitExhausted"],
        ) {
            return Err(self.insufficient_funds(signer).await);
        }
        result.and_then(|run| if run.reverted { Err(explain(&run.output)) } else { Ok(run) })
    }

    /// The weight and deposit limits for a transaction. State may move after a dry run, so each has
    /// a margin; what is not used is not charged.
    async fn limits(&self, run: &DryRun) -> Result<[Value; 2]> {
        let (needed, cap) = (self.to_atto(run.deposit)?, self.0.options.max_deposit);
        if needed > cap {
            return Err(Error::DepositTooHigh { needed, cap });
        }
        let with_margin = |measured: u128| measured.saturating_add(measured / 4);
        // A payment may find either of its recipients gone, and have to create the account.
        let new_accounts = self.existential_deposit().await?.saturating_mul(2);
        let deposit =
            with_margin(run.deposit).saturating_add(new_accounts).min(cap.0 / self.0.ratio);
        let weight = [run.weight.ref_time, run.weight.proof_size];
        Ok([
            Value::unnamed_composite(weight.map(|part| with_margin(part.into()).into())),
            deposit.into(),
        ])
    }

    /// Checks that a call would succeed, and sends nothing.
    pub(crate) async fn rehearse_call(
        &self,
        signer: &Signer,
        contract: Address,
        value: Amount,
        input: &[u8],
        explain: Explain,
    ) -> Result<DryRun> {
        let arguments = self.call_arguments(signer.id(), contract, value, input);
        self.rehearse(signer, "call", &arguments, explain).await
    }

    /// Calls a contract, sending at least `value`.
    pub(crate) async fn call(
        &self,
        signer: &Signer,
        contract: Address,
        value: Amount,
        input: &[u8],
        explain: Explain,
        journal: Journal<'_>,
    ) -> Result<Outcome> {
        let rehearse = || self.rehearse_call(signer, contract, value, input, explain);
        let call = self.call_with(&rehearse().await?, contract, value, input).await?;
        match self.send(signer, &call, journal).await {
            // State moved since the dry run. Blocks keep no reason, but a new dry run may give it.
            Err(failed @ Error::TransactionFailed(_)) => match rehearse().await {
                Err(reason @ (Error::Refused(_) | Error::InsufficientFunds { .. })) => Err(reason),
                _ => Err(failed),
            },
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
        let call = self.call_with(&run, contract, value, input).await?;
        Ok(self.send(signer, &call, NO_JOURNAL).await?.receipt)
    }

    async fn call_with(
        &self,
        run: &DryRun,
        contract: Address,
        value: Amount,
        input: &[u8],
    ) -> Result<Call> {
        let [weight, deposit] = self.limits(run).await?;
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
        let run = self.rehearse(signer, "instantiate", &arguments.encode(), explain).await?;
        let address =
            run.deployed_to.ok_or_else(|| Error::unsupported("its dry runs give no address"))?;

        let [weight, deposit] = self.limits(&run).await?;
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
        self.send(signer, &call, NO_JOURNAL).await?;
        Ok(address)
    }
}
