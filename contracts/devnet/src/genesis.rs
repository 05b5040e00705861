//! A new chain's first state.

use parity_scale_codec::{Decode, Encode};
use serde_json::Value;
use sp_core::{
    storage::{Storage, well_known_keys},
    traits::{CallContext, CodeExecutor, RuntimeCode, WrappedRuntimeCode},
};
use sp_state_machine::BasicExternalities;

use crate::{Error, runtime_api::Executor};

/// Holds random bytes, so that no two chains share a genesis hash and nothing signed for one is
/// valid on another.
const SALT_KEY: &[u8] = b":devnet_salt";
/// The built-in runtime has Hub's token on a chain whose state has this key.
pub(crate) const LIKE_HUB_KEY: &[u8] = b":like_hub";

/// Builds the runtime's `development` preset.
///
/// A chain spec would do this with an executor of its own, and so compile the runtime twice.
pub(crate) fn storage(executor: &Executor, code: &[u8], hub_token: bool) -> Result<Storage, Error> {
    let mut runtime = Runtime { executor, code, state: BasicExternalities::new_empty() };
    if hub_token {
        runtime.state.insert(LIKE_HUB_KEY.to_vec(), vec![1]);
    }
    let mut config = runtime.preset(None)?;
    sc_chain_spec::json_patch::merge(&mut config, runtime.preset(Some("development"))?);
    let built: Result<(), String> =
        runtime.call("GenesisBuilder_build_state", config.to_string())?;
    built.map_err(Error::Runtime)?;

    let mut salt = vec![0; 32];
    getrandom::fill(&mut salt).map_err(Error::service)?;
    let mut storage = runtime.state.into_storages();
    storage.top.insert(well_known_keys::CODE.to_vec(), code.to_vec());
    storage.top.insert(SALT_KEY.to_vec(), salt);
    Ok(storage)
}

struct Runtime<'a> {
    executor: &'a Executor,
    code: &'a [u8],
    state: BasicExternalities,
}

impl Runtime<'_> {
    fn preset(&mut self, name: Option<&str>) -> Result<Value, Error> {
        let json: Option<Vec<u8>> = self.call("GenesisBuilder_get_preset", name)?;
        let json = json.ok_or_else(|| Error::Runtime("it has no such preset".into()))?;
        serde_json::from_slice(&json).map_err(|error| Error::Runtime(error.to_string()))
    }

    fn call<T: Decode>(&mut self, method: &str, argument: impl Encode) -> Result<T, Error> {
        let code = RuntimeCode {
            code_fetcher: &WrappedRuntimeCode(self.code.into()),
            heap_pages: None,
            hash: sp_crypto_hashing::blake2_256(self.code).to_vec(),
        };
        let (output, _) = self.executor.call(
            &mut self.state,
            &code,
            method,
            &argument.encode(),
            CallContext::Offchain,
        );
        let output = output.map_err(|error| Error::Runtime(error.to_string()))?;
        T::decode(&mut &output[..]).map_err(|error| Error::Runtime(error.to_string()))
    }
}
