//! Rewriting each kind of reference within a document as a `$ref` with a pointer from its root.

use std::collections::HashMap;

use serde_json::Value;

/// Rewrites the references to an `$anchor`, a `$dynamicAnchor`, a `$recursiveAnchor`, an `$id`, or
/// a schema's own `$defs`.
pub(super) fn normalize(document: &mut Value) {
    let mut survey = Survey::default();
    survey.visit(document, &mut String::new(), Scope::default());
    let Survey { targets, references } = survey;
    for Reference { at, keyword, text, scope } in references {
        let (name, fragment) = text.split_once('#').unwrap_or((&text, ""));
        let is_local = name.is_empty() && fragment.starts_with('/');
        let pointer = match targets.get(&text).or_else(|| targets.get(name)) {
            _ if keyword == "$recursiveRef" => Some(at[..scope.recursive].to_owned()),
            _ if is_local && document.pointer(fragment).is_some() => Some(fragment.into()),
            _ if is_local => Some(format!("{}{fragment}", &at[..scope.resource])),
            Some(target) if fragment.starts_with('/') => Some(format!("{target}{fragment}")),
            target => target.cloned(),
        };
        let pointer = pointer.filter(|it| !it.is_empty() && document.pointer(it).is_some());
        if let (Some(pointer), Some(Value::Object(holder))) = (pointer, document.pointer_mut(&at)) {
            holder.remove(keyword);
            holder.insert("$ref".into(), format!("#{}", pointer.replace('%', "%25")).into());
        }
    }
}

#[derive(Default)]
struct Survey {
    /// Pointers, by `#anchor` or by id.
    targets: HashMap<String, String>,
    references: Vec<Reference>,
}

struct Reference {
    /// The pointer to the object that holds it.
    at: String,
    keyword: &'static str,
    text: String,
    scope: Scope,
}

/// The enclosing schemas that references start from, as the lengths of their pointers.
#[derive(Clone, Copy, Default)]
struct Scope {
    resource: usize,
    recursive: usize,
}

impl Survey {
    /// The parser has limited the depth.
    fn visit(&mut self, value: &Value, at: &mut String, mut scope: Scope) {
        if ["$id", "$defs", "definitions"].iter().any(|key| value.get(key).is_some()) {
            scope.resource = at.len();
        }
        if value["$recursiveAnchor"] == true {
            scope.recursive = at.len();
        }
        for (keyword, mark) in [("$anchor", "#"), ("$dynamicAnchor", "#"), ("$id", "")] {
            let name = value[keyword].as_str().filter(|name| !name.is_empty());
            self.targets.extend(name.map(|name| (format!("{mark}{name}"), at.clone())));
        }
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            let is_usual = |text: &&str| keyword == "$ref" && text.starts_with("#/components/");
            if let Some(text) = value[keyword].as_str().filter(|text| !is_usual(text)) {
                self.references.push(Reference {
                    at: at.clone(),
                    keyword,
                    text: text.into(),
                    scope,
                });
            }
        }

        let items = value.as_array().into_iter().flatten().enumerate();
        let members = value.as_object().into_iter().flatten();
        let below = (items.map(|(index, item)| (index.to_string(), item))).chain(
            members.map(|(key, member)| (key.replace('~', "~0").replace('/', "~1"), member)),
        );
        let length = at.len();
        for (key, inner) in below.filter(|(_, inner)| inner.is_object() || inner.is_array()) {
            at.extend(["/", &key]);
            self.visit(inner, at, scope);
            at.truncate(length);
        }
    }
}
