//! What a REST tool's document says now of the functions that are on sale.

use secrecy::ExposeSecret;
use toolbooth_protocol::{Function, ToolDefinition};
use toolbooth_transport::import::has_same_route;

use super::{
    import::{Earlier, off_thread},
    source::{Import, Source},
};
use crate::{
    error::{Error, Result},
    folder::Folder,
};

/// The functions of `record` as a refresh would register them, less those whose operation is gone
/// or takes another request. `None` if there is no document to compare with.
pub(crate) async fn documented_functions(
    folder: &Folder,
    record: &ToolDefinition,
) -> Result<Option<Vec<Function>>> {
    let earlier = Earlier::of(folder, record)?;
    // An earlier release kept no operations, and made other functions of the same document.
    let place = folder.approvals.document(record.tool_id)?;
    let Some(place) = place.filter(|_| !earlier.selection.operations.is_empty()) else {
        return Ok(None);
    };
    let (import, source) = (Import::default(), Source::OpenApi(place.expose_secret().into()));
    let description = import.read(&source, &earlier).await?;
    off_thread(move || {
        let mut functions = match import.choose(description, &earlier, true) {
            Err(Error::NoFunctions) => Vec::new(),
            imported => imported?.record.functions,
        };
        functions.retain(|now| {
            earlier.functions().iter().any(|it| it.name() == now.name() && has_same_route(it, now))
        });
        let fixed = earlier.private.fixed.unwrap_or_default();
        functions.iter_mut().for_each(|function| fixed.hide_in(function));
        Ok(Some(functions))
    })
    .await
}
