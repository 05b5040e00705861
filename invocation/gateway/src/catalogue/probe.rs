//! Asking a tool for its functions with no gateway running, for `gateway add`.

use toolbooth_protocol::{Function, ToolDefinition};

use super::Functions;
use crate::{
    Config, Folder,
    error::{Error, Result},
};

impl Folder {
    /// Asks an approved tool for its functions, as a gateway with `config` would. Returns them with
    /// the names of those in `record` that they no longer match.
    #[doc(hidden)]
    pub async fn live_functions(
        &self,
        record: &ToolDefinition,
        config: &Config,
    ) -> Result<(Vec<Function>, Vec<String>)> {
        let (id, settings) = (record.tool_id, self.settings()?);
        let approval = settings.tools.get(&id).ok_or(Error::NotApproved(id))?;
        if let Some(objection) = approval.objection(record) {
            return Err(Error::NotServed(objection));
        }
        let live = self.unseal(id, approval)?.upstream(record, config)?.functions().await?;
        let compared = Functions::new(&record.functions, live.clone());
        Ok((live, compared.changed().into_iter().map(Into::into).collect()))
    }
}
