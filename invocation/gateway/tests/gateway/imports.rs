//! No file of the gateway or of the SDK depends on itself through others.
//!
//! A path counts as an import of the file that defines its item. Test modules are left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    iter::Peekable,
    path::Path,
};

use fancy_regex::Regex;

/// The segments of a path from the crate's root.
type Segments = Vec<String>;

/// Each file's module, and the paths that it names.
struct Imports(BTreeMap<Segments, Vec<Segments>>);

impl Imports {
    fn new(sources: &BTreeMap<Segments, String>) -> Self {
        let pattern = r##"//.*|r#"[\s\S]*?"#|"(?:[^"\\]|\\[\s\S])*"|'\\?.'|\w+|::|\S"##;
        let token = Regex::new(pattern).unwrap();
        let named = |(module, source): (&Segments, &String)| {
            let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let mut tokens = token.find_iter(source).map(|it| it.unwrap().as_str()).peekable();
            let mut paths = Vec::new();
            while let Some(first) = tokens.next() {
                let is_child = || sources.contains_key(&[&module[..], &[first.into()]].concat());
                if tokens.peek() != Some(&"::") {
                    continue;
                } else if matches!(first, "crate" | "super" | "self") || is_child() {
                    read_path(first, &mut tokens, module.clone(), &mut paths);
                } else {
                    read_path(first, &mut tokens, Vec::new(), &mut Vec::new());
                }
            }
            (module.clone(), paths)
        };
        Self(sources.iter().map(named).collect())
    }

    /// The module that defines the item at `path`, behind any re-exports.
    fn home<'a>(&'a self, path: &'a [String]) -> &'a [String] {
        let length =
            (0..=path.len()).rfind(|length| self.0.contains_key(&path[..*length])).unwrap();
        let (module, rest) = path.split_at(length);
        let is_origin = |other: &&Segments| {
            rest.first().is_some_and(|item| other.last() == Some(item))
                && other[..] != path[..=length]
        };
        self.0[module].iter().find(is_origin).map_or(module, |origin| self.home(origin))
    }

    /// Each import that is a part of a circle.
    fn circles(&self) -> Vec<String> {
        let imported = |module: &[String]| -> BTreeSet<&[String]> {
            self.0[module].iter().map(|path| self.home(path)).filter(|it| *it != module).collect()
        };
        let graph = BTreeMap::from_iter(self.0.keys().map(|it| (&it[..], imported(it))));
        let mut circles = Vec::new();
        for (from, to) in graph.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)))
        {
            let (mut seen, mut next) = (BTreeSet::new(), vec![to]);
            while let Some(module) = next.pop() {
                next.extend(graph[module].iter().filter(|it| seen.insert(*it)));
            }
            if seen.contains(from) {
                circles.push(format!("{} imports {}", from.join("/"), to.join("/")));
            }
        }
        circles
    }
}

/// Reads the path or the tree of paths that starts with `segment`, which follows `path`.
fn read_path<'a>(
    segment: &str,
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    mut path: Segments,
    paths: &mut Vec<Segments>,
) {
    match segment {
        "{" => {
            while let Some(first) = tokens.next().filter(|token| *token != "}") {
                read_path(first, tokens, path.clone(), paths);
                while tokens.next_if(|token| !matches!(*token, "," | "}")).is_some() {}
                tokens.next_if_eq(&",");
            }
            return;
        }
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" => {}
        name => path.push(name.into()),
    }
    match tokens.next_if_eq(&"::").and_then(|_| tokens.next()) {
        Some(next) => read_path(next, tokens, path, paths),
        None => paths.push(path),
    }
}

fn read_sources(folder: &Path, parent: &[String], sources: &mut BTreeMap<Segments, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if name == "lib" { Vec::new() } else { [parent, &[name.into()]].concat() };
        if name == "tests" {
            continue;
        } else if path.is_dir() {
            read_sources(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(module, fs::read_to_string(&path).unwrap());
        }
    }
}

#[test]
fn no_file_of_the_gateway_or_the_sdk_is_in_a_circle_of_imports() {
    let circles = ["gateway", "sdk"].map(|name| {
        let mut sources = BTreeMap::new();
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        read_sources(&folder, &[], &mut sources);
        Imports::new(&sources).circles()
    });
    assert!(circles.iter().all(Vec::is_empty), "{circles:#?}");
}

#[test]
fn a_circle_is_found_through_groups_re_exports_and_inline_paths() {
    let circles = |last: &str| {
        let files = [
            ("", "pub use a::A;"),
            ("a", "use crate::{b::{self as other, C}}; pub struct A;"),
            ("b", "pub use self::c::C;"),
            ("b/c", last),
        ];
        let module = |name: &str| name.split_terminator('/').map(String::from).collect();
        Imports::new(&files.map(|(name, source)| (module(name), source.into())).into()).circles()
    };
    let circle = ["a imports b", "a imports b/c", "b imports b/c", "b/c imports a"];
    assert_eq!(circles("fn f(_: crate::A) {}"), circle);
    assert_eq!(circles("use super::super::a::A;"), circle);
    assert_eq!(circles("// crate::A\n#[cfg(test)]\nmod tests { use crate::A; }"), [""; 0]);
}
