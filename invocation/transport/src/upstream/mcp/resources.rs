//! Links to a server's own resources, which its caller has no way to follow.

use serde_json::{Value, json};
use url::Url;

use super::connection::Connection;
use crate::{error::Error, output::Output, reach::looks_private};

/// Links of one result that are followed.
const LINKS: usize = 32;

/// Adds each linked resource to `output`, while that stays within `limit` bytes. A result fails if
/// it is only links, and one of those could not be followed.
pub(super) async fn embed(
    connection: &Connection,
    output: &mut Output,
    limit: usize,
) -> Result<(), Error> {
    let is_link = |block: &Value| block["type"] == "resource_link";
    let blocks = output.0.get("content").and_then(Value::as_array);
    let Some(blocks) = blocks.filter(|all| all.iter().any(is_link) && !output.is_error()) else {
        return Ok(());
    };
    let is_only_links = blocks.iter().all(is_link);
    let has_resources = connection.server().is_some_and(|it| it.capabilities.resources.is_some());
    let (mut bytes, mut links, mut content) = (json!(output).to_string().len(), 0, Vec::new());
    for block in blocks {
        content.push(block.clone());
        let Some(uri) = block["uri"].as_str().filter(|_| is_link(block)) else { continue };
        let is_public = Url::parse(uri)
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && !looks_private(&url));
        if is_public && !has_resources || blocks.iter().any(|it| it["resource"]["uri"] == uri) {
            continue;
        }
        links += 1;
        let resources = match links <= LINKS {
            true => read(connection, uri).await,
            false => Err(Error::Malformed("it links to too many resources")),
        };
        let fitting = resources.and_then(|resources| {
            let total = resources.iter().fold(bytes, |sum, it| sum + it.to_string().len() + 1);
            (total <= limit).then_some((resources, total)).ok_or(Error::ReplyTooLarge(limit))
        });
        match fitting {
            Ok((resources, total)) => {
                content.extend(resources);
                bytes = total;
            }
            Err(error) if is_only_links && !is_public => return Err(error),
            Err(_) => {}
        }
    }
    output.0.insert("content".into(), content.into());
    Ok(())
}

/// The blocks that hold the resource at `uri`.
async fn read(connection: &Connection, uri: &str) -> Result<Vec<Value>, Error> {
    let unreadable = Error::Malformed("it links to a resource that cannot be read");
    let contents = match connection.request("resources/read", json!({ "uri": uri }), None).await {
        Ok(mut result) => result.remove("contents"),
        Err(Error::Refused { .. } | Error::Status { .. }) => None,
        Err(error) => return Err(error),
    };
    let Some(Value::Array(contents)) = contents else { return Err(unreadable) };
    let is_whole =
        |it: &Value| it["uri"].is_string() && (it["text"].is_string() || it["blob"].is_string());
    let blocks = contents.into_iter().filter(is_whole);
    let blocks = Vec::from_iter(blocks.map(|it| json!({ "type": "resource", "resource": it })));
    if blocks.is_empty() { Err(unreadable) } else { Ok(blocks) }
}
