//! The YAML that frontmatter may use: text, lists and maps, with no anchors and little depth.

use yaml_rust2::parser::{Event, Parser};

use super::ToolsetError;

/// Levels of lists and maps, the frontmatter itself included.
const MAX_DEPTH: usize = 8;

/// A value. Numbers and booleans stay as they were written.
pub(super) enum Node {
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub(super) fn into_text(self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// Reads the first document. It works from events, so an alias is refused before it can expand.
pub(super) fn read(yaml: &str) -> Result<Option<Node>, ToolsetError> {
    let mut parser = Parser::new_from_str(yaml);
    // The members of each list or map that is still open, under those of the stream itself.
    let (mut outer, mut members) = (Vec::new(), Vec::new());
    loop {
        let (event, at) =
            parser.next_token().map_err(|error| invalid(error.marker().line(), error.info()))?;
        match event {
            Event::Alias(_)
            | Event::Scalar(_, _, 1.., _)
            | Event::SequenceStart(1.., _)
            | Event::MappingStart(1.., _) => {
                return Err(invalid(at.line(), "anchors and aliases are refused: write it out"));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if outer.len() == MAX_DEPTH => {
                return Err(invalid(at.line(), &format!("it nests past {MAX_DEPTH} levels")));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                outer.push(std::mem::take(&mut members));
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let inner = std::mem::replace(&mut members, outer.pop().unwrap_or_default());
                members.push(if event == Event::MappingEnd {
                    map(inner)
                } else {
                    Node::List(inner)
                });
            }
            Event::Scalar(text, ..) => members.push(Node::Text(text)),
            Event::StreamEnd => return Ok(members.into_iter().next()),
            _ => {}
        }
    }
}

fn map(keys_and_values: Vec<Node>) -> Node {
    let mut nodes = keys_and_values.into_iter();
    Node::Map(std::iter::from_fn(|| nodes.next().zip(nodes.next())).collect())
}

fn invalid(line: usize, reason: &str) -> ToolsetError {
    // The opening fence is the file's first line.
    ToolsetError::invalid(format!("line {}", line + 1), reason)
}
