//! Which name each operation has. A name that was given once stays with its method and path.

use std::collections::{BTreeMap, HashMap, HashSet};

use toolbooth_protocol::Function;

use crate::upstream::route::{self, Route};

/// Characters in a function's name, before a number that makes it unique.
const NAME_CHARS: usize = 60;

/// For each name that a tool's operations have ever had, that operation: `GET /pets/{id}`.
pub type OperationNames = BTreeMap<String, String>;

/// An operation that is to be named.
pub(super) struct Unnamed<'a> {
    pub(super) method: &'a str,
    pub(super) path: &'a str,
    pub(super) id: Option<&'a str>,
    /// Its path's place in the document.
    pub(super) index: usize,
}

impl Unnamed<'_> {
    fn key(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    fn own_name(&self) -> String {
        let given = self.id.map(plain).filter(|name| !name.is_empty());
        given.unwrap_or_else(|| plain(&format!("{} {}", self.method.to_lowercase(), self.path)))
    }
}

/// A name for each operation: its `earlier` one, or else one that no other has had.
pub(super) fn assign(operations: &[Unnamed<'_>], earlier: &OperationNames) -> Vec<String> {
    let keys = Vec::from_iter(operations.iter().map(Unnamed::key));
    let present = HashSet::<&String>::from_iter(&keys);
    let by_key = HashMap::<_, _>::from_iter(earlier.iter().map(|(name, key)| (key, name)));
    // A path whose parameters were renamed is the same path, unless that fits two.
    let gone = grouped(earlier.iter().filter(|it| !present.contains(it.1)), |it| shape(it.1));
    let new = grouped(keys.iter().filter(|key| !by_key.contains_key(key)), |key| shape(key));
    let renamed = |key: &str| match (&gone.get(&shape(key))?[..], &new.get(&shape(key))?[..]) {
        ([(name, _)], [_]) => Some(*name),
        _ => None,
    };

    let mut taken = HashSet::<String>::from_iter(earlier.keys().cloned());
    let name = |(operation, key): (&Unnamed<'_>, &String)| {
        if let Some(name) = by_key.get(key).copied().or_else(|| renamed(key)) {
            return name.clone();
        }
        let mut name = operation.own_name();
        while !taken.insert(name.clone()) {
            name = format!("{name}_{}", operation.index);
        }
        name
    };
    operations.iter().zip(&keys).map(name).collect()
}

/// `known` with the names of the `registered` functions, which another gateway may have given.
pub(super) fn with_registered(
    mut known: OperationNames,
    registered: &[Function],
    operations: &[Unnamed<'_>],
) -> OperationNames {
    let by_route = grouped(operations.iter(), |it| requested(&it.key()));
    for function in registered {
        let Ok(Route { method, path, query, .. }) = Route::of(function) else { continue };
        let (name, mut key) = (function.name(), format!("{method} {path}?{query}"));
        let route = requested(&key);
        if path.is_empty() || known.get(name).is_some_and(|key| requested(key) == route) {
            continue;
        }
        // A route lacks the fragment that keeps two operations of one path apart.
        let alike = by_route.get(&route).map_or(&[][..], Vec::as_slice);
        let own = alike.iter().find(|it| alike.len() == 1 || it.own_name() == name);
        key = own.map_or(key.trim_end_matches('?').into(), |operation| operation.key());
        known.values_mut().filter(|other| **other == key).for_each(String::clear);
        known.insert(name.into(), key);
    }
    known
}

fn grouped<T>(all: impl Iterator<Item = T>, by: impl Fn(&T) -> String) -> HashMap<String, Vec<T>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    all.for_each(|item| groups.entry(by(&item)).or_default().push(item));
    groups
}

/// An operation without the names of its parameters.
fn shape(key: &str) -> String {
    let pieces = key.split('{').map(|piece| piece.split_once('}').map_or(piece, |it| it.1));
    Vec::from_iter(pieces).join("{}")
}

/// As much of an operation's [`shape`] as its route has.
fn requested(key: &str) -> String {
    let (method, target) = key.split_once(' ').unwrap_or_default();
    let (path, query) = route::path_and_query(target);
    shape(&format!("{method} {path}?{query}"))
}

fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    name.chars().take(NAME_CHARS).collect()
}
