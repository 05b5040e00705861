//! Refuses a query that would be costly even to parse or to price.

use async_graphql::{
    Request, ServerError, Value,
    parser::types::{ExecutableDocument, Selection, SelectionSet},
};

/// `{` and `[` in a query. It bounds the parser's recursion, whatever strings and comments hide.
const BRACKETS: usize = 128;
/// Fields and spreads, with each fragment counted wherever it is spread. Pricing visits them all.
const SELECTIONS: usize = 1024;
/// Levels of fields and spreads, which a cycle of fragments never leaves.
const NESTING: usize = 32;

pub(super) fn check(request: &mut Request) -> Result<(), ServerError> {
    if request.query.matches(['{', '[']).count() > BRACKETS {
        return Err(refusal(format!("the query opens more than the limit of {BRACKETS} brackets")));
    }
    let document = request.parsed_query()?;
    let mut budget = SELECTIONS;
    let mut optional = Vec::new();
    for (_, operation) in document.operations.iter() {
        count(document, &operation.node.selection_set.node, 0, &mut budget)?;
        let variables = operation.node.variable_definitions.iter().map(|variable| &variable.node);
        let variables = variables.filter(|v| v.var_type.node.nullable && v.default_value.is_none());
        optional.extend(variables.map(|variable| variable.name.node.clone()));
    }
    for fragment in document.fragments.values() {
        count(document, &fragment.node.selection_set.node, 0, &mut budget)?;
    }
    // Pricing fails on an optional variable that is left out, which here means the same as null.
    for name in optional {
        request.variables.entry(name).or_insert(Value::Null);
    }
    Ok(())
}

fn count(
    document: &ExecutableDocument,
    set: &SelectionSet,
    nesting: usize,
    budget: &mut usize,
) -> Result<(), ServerError> {
    if nesting > NESTING {
        return Err(refusal(format!("the query is nested deeper than the limit of {NESTING}")));
    }
    for selection in &set.items {
        let too_many =
            || refusal(format!("the query selects more than the limit of {SELECTIONS} fields"));
        *budget = budget.checked_sub(1).ok_or_else(too_many)?;
        let inner = match &selection.node {
            Selection::Field(field) => Some(&field.node.selection_set),
            Selection::InlineFragment(fragment) => Some(&fragment.node.selection_set),
            Selection::FragmentSpread(spread) => {
                let fragment = document.fragments.get(&spread.node.fragment_name.node);
                fragment.map(|fragment| &fragment.node.selection_set)
            }
        };
        inner.map_or(Ok(()), |inner| count(document, &inner.node, nesting + 1, budget))?;
    }
    Ok(())
}

fn refusal(message: String) -> ServerError {
    ServerError::new(message, None)
}
