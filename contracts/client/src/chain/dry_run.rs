//! pallet-revive's runtime API, and the dry runs that it offers.

use parity_scale_codec::{Decode, Encode};
use toolbooth_protocol::{Address, Amount};

use super::{BlockRef, Chain, Runtime, runtime::decode};
use crate::{Error, error::Result};

/// The bit of a contract's return flags that undoes its changes.
const REVERT: u32 = 1;
/// No limit on weight, and none on deposit.
pub(super) const NO_LIMITS: (Option<()>, Option<()>) = (None, None);
/// The variant of a versioned method's input and output that holds the plain method's.
const V1: u8 = 0;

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
    pub(super) deployed_to: Option<Address>,
    /// Why the chain itself ended it. It then has no output, but its weight and deposit are known.
    pub(super) failure: Option<String>,
}

impl DryRun {
    /// Whether the contract took the call, and only the signer's lack of tokens for a deposit
    /// failed it. Its output is then unknown.
    pub(crate) fn lacks_tokens(&self) -> bool {
        // A refund fails if it is too small to open the signer's account.
        let names = ["StorageDepositNotEnoughFunds", "StorageRefundLocked"];
        self.failure.as_ref().is_some_and(|reason| names.iter().any(|name| reason.contains(name)))
    }
}

#[derive(Decode)]
enum Deposit {
    Refund(#[allow(dead_code)] u128),
    Charge(u128),
}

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
        let arguments = self.call_arguments(origin, contract, value, input);
        match self.simulate("call", &arguments, block).await? {
            DryRun { failure: Some(reason), .. } => Err(Error::TransactionFailed(reason)),
            run => Ok(run),
        }
    }

    /// The arguments of `ReviveApi.call`.
    pub(super) fn call_arguments(
        &self,
        origin: [u8; 32],
        contract: Address,
        value: Amount,
        input: &[u8],
    ) -> Vec<u8> {
        (origin, contract, self.to_native_rounding_up(value), NO_LIMITS, input).encode()
    }

    pub(super) async fn simulate(
        &self,
        method: &str,
        arguments: &[u8],
        block: BlockRef,
    ) -> Result<DryRun> {
        let (bytes, runtime) = self.revive_api(method, arguments, block).await?;
        let fields = runtime.output_fields(method, &bytes)?;
        // The second names are those of earlier releases of the pallet.
        let field = |names: &[&str]| {
            let found = names.iter().find_map(|name| fields.get(name).copied());
            found.ok_or_else(|| Error::unsupported(format!("its dry runs have no {}", names[0])))
        };

        let ((flags, output), deployed_to, failure) = match field(&["result"])? {
            [0, returned @ ..] => {
                let returned = &mut &*returned;
                let result = <(u32, Vec<u8>)>::decode(returned).map_err(Error::unsupported)?;
                (result, decode(returned).ok(), None)
            }
            failed => ((0, Vec::new()), None, Some(runtime.dispatch_error(&failed[1..]))),
        };
        Ok(DryRun {
            weight: decode(field(&["weight_required", "gas_required"])?)?,
            deposit: match decode(field(&["max_storage_deposit", "storage_deposit"])?)? {
                Deposit::Charge(deposit) => deposit,
                Deposit::Refund(_) => 0,
            },
            reverted: flags & REVERT != 0,
            output,
            deployed_to,
            failure,
        })
    }

    /// Calls a method of `ReviveApi`, in its versioned form where the runtime at `block` has one,
    /// since the plain forms are deprecated. Returns the plain form's output, and that runtime.
    pub(super) async fn revive_api(
        &self,
        method: &str,
        arguments: &[u8],
        block: BlockRef,
    ) -> Result<(Vec<u8>, Runtime)> {
        let call = |versioned: bool| async move {
            let (suffix, variant) =
                if versioned { ("_versioned", &[V1][..]) } else { ("", &[][..]) };
            let (name, input) =
                (format!("ReviveApi_{method}{suffix}"), [variant, arguments].concat());
            let reply = self.node().runtime_call(&name, input, block.hash).await?;
            let output = reply.strip_prefix(variant).map(<[u8]>::to_vec);
            output.ok_or_else(|| Error::unsupported(format!("{name} answers in another version")))
        };
        // The newest runtime is nearly always the block's, and guessing so saves a round trip.
        let guess = self.latest_runtime().await.has_versioned(method);
        let (runtime, reply) = tokio::join!(self.runtime_after(block), Box::pin(call(guess)));
        let runtime = runtime?;
        let output =
            if runtime.has_versioned(method) == guess { reply } else { call(!guess).await };
        Ok((output?, runtime))
    }
}
