//! Verdicts on TOOLSET.md, against `stellar-agent-toolsets`.

use std::{cell::Cell, fs, path::PathBuf};

use proptest::{
    collection::vec,
    prelude::{Just, Strategy, any},
    prop_oneof,
    sample::{Index, select},
};
use serde_json::json;
use tempfile::TempDir;
use toolbooth_sdk::ToolsetFile;

use crate::support::seeded;

const NAME: &str = "trip-2";

struct Judges {
    root: TempDir,
    refused: Cell<u32>,
    accepted: Cell<u32>,
}

impl Judges {
    fn new() -> Self {
        Self { root: TempDir::new().unwrap(), refused: Cell::new(0), accepted: Cell::new(0) }
    }

    fn write(&self, folder: &str, content: &str) -> PathBuf {
        let folder = self.root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("TOOLSET.md"), content).unwrap();
        folder
    }

    /// Both refuse the file, or both read the same from it.
    fn agree(&self, folder: &str, content: &str) {
        let folder = self.write(folder, content);
        match (ToolsetFile::read(&folder), stellar_agent_toolsets::parse_toolset(&folder)) {
            (Err(_), Err(_)) => self.refused.update(|count| count + 1),
            (Ok(ours), Ok(theirs)) => {
                self.accepted.update(|count| count + 1);
                macro_rules! same {
                    ($($field:ident),+) => {$(assert_eq!(json!(ours.$field), json!(theirs.$field));)+};
                }
                same!(
                    name,
                    description,
                    license,
                    compatibility,
                    metadata,
                    capabilities,
                    instructions
                );
                let names = theirs.allowed_tools.iter().flat_map(|names| names.split(','));
                let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
                assert_eq!(ours.allowed_tools.unwrap_or_default(), names);
            }
            // The oracle reads a misspelt restriction as none.
            (Err(ours), Ok(theirs)) if ours.to_string().contains("every tool allowed") => {
                assert!(theirs.allowed_tools.is_empty(), "{content:?}");
            }
            (ours, theirs) => panic!("{content:?}\nours: {ours:?}\ntheirs: {theirs:?}"),
        }
    }

    /// Agreement means little unless both verdicts were common.
    fn saw_both(&self, at_least: u32) {
        let counts = [self.accepted.get(), self.refused.get()];
        assert!(counts.iter().all(|&count| count >= at_least), "{counts:?}");
    }
}

/// A line that is usually one of `good`, and now and then one of `odd`.
fn line(good: &[&str], odd: &[&str]) -> impl Strategy<Value = String> + use<> {
    let one_of = |lines: &[&str]| select(lines.iter().map(ToString::to_string).collect::<Vec<_>>());
    prop_oneof![4 => one_of(good), 1 => one_of(odd)]
}

fn files() -> impl Strategy<Value = String> {
    let capabilities = |list: &str| format!("metadata:\n  stellar-agent-capabilities: {list}");
    let all = "read-balance propose-transaction suggest-destination observe-event sign-payment \
               read-rules sign-rule-create";
    let [all, twice, blank] = [all, "sign-payment\tsign-payment", "' '"].map(capabilities);
    let [bare, unknown, upper, list] =
        ["sign-transaction", "read-balance fly", "Read-Balance", "[read-balance]"]
            .map(capabilities);
    let keys = vec![
        line(
            &["name: trip-2", "name: \"trip-2\" # why"],
            &["", "name:", "name: [trip-2]", "name: x"],
        ),
        line(
            &["description: Plans", "description: >\n  天\n  two", "description: 12"],
            &["", "description: ' '", "description: {a: b}", "description: a: b"],
        ),
        line(
            &["", "license: MIT", "license: ~"],
            &["license: [a]", "license: &a b", "license: *a"],
        ),
        line(&["", "compatibility: any"], &["compatibility:", "compatibility: {a: b}"]),
        line(
            &["", "allowed-tools: a  b\tc", "allowed-tools: ''"],
            &["allowed-tools: a,b", "name: trip-2"],
        ),
        line(
            &["", &all, &twice, &blank, "metadata: {version: 1.10, ok: true, none: }"],
            &[
                &bare,
                &unknown,
                &upper,
                &list,
                "metadata: text",
                "metadata: [a]",
                "metadata: {a: b, a: c}",
                "metadata: {a: {b: c}}",
                "metadata: {stellar-agent-x: y}",
            ],
        ),
        line(
            &["", "other: {a: [1, {name: x}], a: 2}", "other: [[[[[[[8]]]]]]]"],
            &[
                "other: [[[[[[[[9]]]]]]]]",
                "other: [&a b]",
                "other: 1\nother: 2",
                "...\nb: c",
                "- a",
            ],
        ),
    ];
    let opening = line(&["---\n"], &["", "\n---\n", "--- \n", "----\n"]);
    let rest = line(&["---\n# Title\n\n---\ntext ", "---\n", "---"], &["", "prose, with no fence"]);
    (opening, keys.prop_shuffle(), rest, select(vec!["\n", "\r\n"])).prop_map(
        |(opening, keys, rest, end)| {
            format!("{opening}{}\n{rest}", keys.join("\n")).replace('\n', end)
        },
    )
}

#[test]
fn generated_files_get_the_oracle_s_verdict() {
    let judges = Judges::new();
    seeded(4000, files(), |file| judges.agree(NAME, &file));
    judges.saw_both(500);
}

#[test]
fn files_with_typing_slips_get_the_oracle_s_verdict() {
    let judges = Judges::new();
    // No slip opens a list or a map, since in `allowed-tools` we differ there on purpose.
    let slip = (any::<Index>(), prop_oneof![Just(String::new()), "[a:#&*!|>'\"\t\n é]"]);
    seeded(4000, (files(), vec(slip, 1..3)), |(file, slips)| {
        let mut characters: Vec<_> = file.chars().map(String::from).collect();
        for (place, typed) in slips {
            *place.get_mut(&mut characters) = typed;
        }
        judges.agree(NAME, &characters.concat());
    });
    judges.saw_both(100);
}

#[test]
fn names_and_sizes_have_the_oracle_s_limits() {
    let judges = Judges::new();
    let file = |name: &str, more: &str| format!("---\nname: '{name}'\n{more}\n---\n");
    seeded(500, "(a{60})?[a1A_é-]{1,6}|[a1-]{1,6}", |name| {
        judges.agree(&name, &file(&name, "description: d"));
    });
    judges.saw_both(50);

    let judges = Judges::new();
    for over in [0, 1] {
        let [description, compatibility] = [1024, 500].map(|limit| "天".repeat(limit + over));
        judges.agree(NAME, &file(NAME, &format!("description: {description}")));
        judges.agree(NAME, &file(NAME, &format!("description: d\ncompatibility: {compatibility}")));
        let head = file(NAME, "description: d");
        judges.agree(NAME, &format!("{head}{}", "x".repeat(256 * 1024 + over - head.len())));
    }
    judges.saw_both(3);
}
