//! Refuses a query that would be costly even to parse, to validate or to price.
//!
//! Validation reports every fault that it finds, copies a variable wherever it is used, and cannot
//! be stopped. So all that it multiplies is bounded here first.

use std::collections::HashMap;

use async_graphql::{
    Name, Positioned, Request, ServerError, Value, Variables,
    parser::types::{Directive, ExecutableDocument, Field, Selection, SelectionSet},
};

/// `{` and `[` in a query. It bounds the parser's recursion, whatever strings and comments hide.
const BRACKETS: usize = 128;
/// Fields and spreads, with each fragment counted wherever it is spread. Pricing visits them all.
const SELECTIONS: usize = 1024;
/// Levels of fields and spreads, which a cycle of fragments never leaves.
const NESTING: usize = 32;
/// Bytes in an operation's name, which each error about a variable repeats.
const NAME_BYTES: usize = 256;
/// The size of a query with its fragments and variables written out wherever they are used.
const EXPANDED_BYTES: usize = 256 * 1024;
/// What a selection, an argument, a directive or a value adds to that, besides its text.
const PART_BYTES: usize = 64;
/// How much more than that size the parsed query takes in memory.
const MEMORY_FACTOR: usize = 8;

/// Gives the memory that the query itself takes while it runs.
pub(super) fn check(request: &mut Request) -> Result<usize, ServerError> {
    if request.query.matches(['{', '[']).count() > BRACKETS {
        return Err(refusal(format!("the query opens more than the limit of {BRACKETS} brackets")));
    }
    let mut variables = sizes(&request.variables);
    let document = request.parsed_query()?;
    let (mut optional, mut bytes) = (Vec::new(), 0);
    for (name, operation) in document.operations.iter() {
        if name.is_some_and(|name| name.len() > NAME_BYTES) {
            let message = format!("an operation's name is over the limit of {NAME_BYTES} bytes");
            return Err(refusal(message));
        }
        for variable in operation.node.variable_definitions.iter().map(|it| &it.node) {
            let (name, kind) = (&variable.name.node, &variable.var_type.node);
            let default = variable.default_value.as_ref().map(|value| size(&value.node));
            if kind.nullable && default.is_none() {
                optional.push(name.clone());
            }
            // An error about a use of it may quote its type.
            let defined = PART_BYTES + kind.to_string().len() + default.unwrap_or(0);
            let largest = variables.entry(name.clone()).or_default();
            *largest = defined.max(*largest);
            bytes += defined + PART_BYTES * variable.directives.len();
        }
    }

    let mut walk = Walk { document, variables, selections: 0, bytes: 0 };
    walk.add(bytes)?;
    let operations = document.operations.iter().map(|(_, it)| &it.node);
    let operations = operations.map(|it| (&it.directives, &it.selection_set));
    let fragments = document.fragments.values().map(|it| &it.node);
    for (directives, set) in
        operations.chain(fragments.map(|it| (&it.directives, &it.selection_set)))
    {
        walk.directives(directives)?;
        walk.selections(&set.node, 0, &mut HashMap::new())?;
    }
    let memory = MEMORY_FACTOR * walk.bytes;
    // Pricing fails on an optional variable that is left out, which here means the same as null.
    for name in optional {
        request.variables.entry(name).or_insert(Value::Null);
    }
    Ok(memory)
}

struct Walk<'a> {
    document: &'a ExecutableDocument,
    /// What each adds wherever it is used.
    variables: HashMap<Name, usize>,
    selections: usize,
    bytes: usize,
}

impl<'a> Walk<'a> {
    /// `siblings` has the first field under each key of the object that `set` adds to.
    fn selections(
        &mut self,
        set: &'a SelectionSet,
        nesting: usize,
        siblings: &mut HashMap<&'a Name, &'a Field>,
    ) -> Result<(), ServerError> {
        if nesting > NESTING {
            return Err(refusal(format!("the query is nested deeper than the limit of {NESTING}")));
        }
        for selection in &set.items {
            self.selections += 1;
            if self.selections > SELECTIONS {
                let message =
                    format!("the query selects more than the limit of {SELECTIONS} fields");
                return Err(refusal(message));
            }
            self.directives(selection.node.directives())?;
            match &selection.node {
                Selection::Field(Positioned { node: field, .. }) => {
                    self.add(PART_BYTES + field.name.node.len())?;
                    for (name, value) in &field.arguments {
                        self.argument(&name.node, |used| value.node.clone().into_const_with(used))?;
                    }
                    let key = &field.response_key().node;
                    check_same(siblings.entry(key).or_insert(field), field)?;
                    self.selections(&field.selection_set.node, nesting + 1, &mut HashMap::new())?;
                }
                Selection::InlineFragment(fragment) => {
                    let condition = fragment.node.type_condition.as_ref();
                    self.add(PART_BYTES + condition.map_or(0, |it| it.node.on.node.len()))?;
                    self.selections(&fragment.node.selection_set.node, nesting + 1, siblings)?;
                }
                Selection::FragmentSpread(spread) => {
                    let name = &spread.node.fragment_name.node;
                    self.add(PART_BYTES + name.len())?;
                    if let Some(Positioned { node: fragment, .. }) =
                        self.document.fragments.get(name)
                    {
                        self.add(fragment.type_condition.node.on.node.len())?;
                        self.directives(&fragment.directives)?;
                        self.selections(&fragment.selection_set.node, nesting + 1, siblings)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn directives(&mut self, directives: &[Positioned<Directive>]) -> Result<(), ServerError> {
        for Positioned { node: directive, .. } in directives {
            self.add(PART_BYTES + directive.name.node.len())?;
            for (name, value) in &directive.arguments {
                self.argument(&name.node, |used| value.node.clone().into_const_with(used))?;
            }
        }
        Ok(())
    }

    /// `resolve` gives the argument's value, and tells its parameter of each variable in it.
    fn argument(
        &mut self,
        name: &Name,
        resolve: impl FnOnce(&mut OnVariable<'_>) -> Result<Value, ServerError>,
    ) -> Result<(), ServerError> {
        let value = resolve(&mut |variable| {
            let size = self.variables.get(&variable).copied().unwrap_or(0);
            self.add(variable.len() + size).map(|()| Value::Null)
        })?;
        self.add(name.len() + size(&value))
    }

    fn add(&mut self, bytes: usize) -> Result<(), ServerError> {
        self.bytes += bytes;
        if self.bytes > EXPANDED_BYTES {
            return Err(refusal(format!(
                "with its fragments and variables written out, the query is over the limit of \
                 {EXPANDED_BYTES} bytes"
            )));
        }
        Ok(())
    }
}

type OnVariable<'a> = dyn FnMut(Name) -> Result<Value, ServerError> + 'a;

/// Validation would report this once for each argument, at each level of fragments. The schema has
/// no unions or interfaces, under which two such fields could differ.
fn check_same(first: &Field, other: &Field) -> Result<(), ServerError> {
    let has_all = |one: &Field, of: &Field| {
        of.arguments.iter().all(|(name, value)| one.get_argument(&name.node) == Some(value))
    };
    let is_same = first.name.node == other.name.node
        && first.arguments.len() == other.arguments.len()
        && has_all(first, other)
        && has_all(other, first);
    if !is_same {
        let key = &first.response_key().node;
        return Err(refusal(format!(
            "\"{key}\" stands for different fields or arguments: give each once, or use aliases"
        )));
    }
    Ok(())
}

fn sizes(variables: &Variables) -> HashMap<Name, usize> {
    variables.iter().map(|(name, value)| (name.clone(), size(value))).collect()
}

fn size(value: &Value) -> usize {
    PART_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Enum(name) => name.len(),
            Value::Number(number) => number.to_string().len(),
            Value::List(items) => items.iter().map(size).sum(),
            Value::Object(fields) => fields.iter().map(|(key, it)| key.len() + size(it)).sum(),
            _ => 0,
        }
}

fn refusal(message: String) -> ServerError {
    ServerError::new(message, None)
}
