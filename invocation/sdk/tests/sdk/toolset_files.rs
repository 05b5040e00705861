//! TOOLSET.md as people save it, and where we go beyond the oracle.

use std::fs;

use tempfile::TempDir;
use toolbooth_sdk::{Capability, InstalledToolset, ToolsetFile};

const CLEAN: &str = "---
name: trip
description: Plans a trip
allowed-tools: one two
metadata:
  stellar-agent-capabilities: sign-payment read-balance
---
# Trip

Ask for the city first.
";

fn parse(text: impl AsRef<[u8]>) -> ToolsetFile {
    ToolsetFile::parse(text.as_ref(), "trip").unwrap()
}

fn edited(from: &str, to: &str) -> String {
    assert!(CLEAN.contains(from));
    CLEAN.replacen(from, to, 1)
}

#[test]
fn an_editor_s_habits_change_nothing() {
    let clean = parse(CLEAN);
    assert_eq!(clean.capabilities, [Capability::ReadBalance, Capability::SignPayment].into());
    assert_eq!(clean.instructions, "# Trip\n\nAsk for the city first.\n");

    for saved in [
        format!("\u{feff}{CLEAN}"),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        edited("\ndescription", "\n\n# why\n\ndescription"),
        edited("\n---\n", "  \n--- \t\n"),
        edited("one two", "one, two"),
        edited("one two", "one,two,"),
        edited("one two", "[one, 'two']"),
        edited(" one two", "\n  - one\n  - two"),
        edited("one two", ">\n  one\n  two"),
    ] {
        let mut file = parse(&saved);
        assert_eq!(file.instructions.contains('\r'), saved.contains('\r'));
        file.instructions.retain(|c| c != '\r');
        assert_eq!(serde_json::json!(file), serde_json::json!(clean), "{saved:?}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let deep = format!("x: {}{}\nname", "[".repeat(100_000), "]".repeat(100_000));
    let texts = [
        (format!("\n{CLEAN}"), "line 1: it must be `---` alone"),
        (edited("Plans a trip", "Plans: a trip"), "line 3: "),
        (edited("  stellar", "\tstellar"), "line 6: "),
        (edited("name: trip", "name: Trip"), "name: use words of a-z"),
        (edited("name: trip", "name: tour"), r#"it is "tour", but the folder is "trip""#),
        (edited("name: trip", "Name: trip"), "name: it is required"),
        (edited("one two", "one\nallowed-tools: two"), "allowed-tools: it is given twice"),
        (edited("one two", "{one: two}"), "allowed-tools: give names"),
        (edited("one two", "[[one]]"), "allowed-tools: give names"),
        (edited("one two", "&a one"), "line 4: anchors"),
        (edited("payment read", "payment, read"), r#""sign-payment," is unknown"#),
        (edited("sign-payment", "sign-transaction"), "ask for sign-payment"),
        (edited("name", &deep), "line 2: "),
        (CLEAN.to_owned() + &" ".repeat(256 * 1024), "256 KiB"),
    ];
    let files = texts.map(|(text, cause)| (text.into_bytes(), cause));
    for (content, cause) in files.into_iter().chain([(utf16, "save it as UTF-8")]) {
        let error = ToolsetFile::parse(&content, "trip").unwrap_err();
        assert_eq!(error.name(), "InvalidToolset");
        assert!(error.to_string().contains(cause), "expected {cause:?}, got: {error}");
    }
}

#[test]
fn a_restriction_is_never_lifted_in_silence() {
    assert_eq!(parse(edited("one two", "[]")).allowed_tools, Some(Vec::new()));
    assert_eq!(parse(edited("one two", "','")).allowed_tools, Some(Vec::new()));
    let keys = ["Allowed_Tools", "allowedTools", "allowed tools", "alowed-tool", "tools"];
    let misplaced = [
        edited("allowed-tools: one two\nmetadata:", "metadata:\n  allowed-tools: one two"),
        edited("allowed-tools: one two", "other: {allowed-tools: one}"),
        edited("Plans a trip\n", ">\n  Plans a trip\n  "),
        edited("one two\nmetadata:", "\nmetadata:\n  allowed-tools: one two"),
    ];
    for text in keys.map(|key| edited("allowed-tools", key)).into_iter().chain(misplaced) {
        let error = ToolsetFile::parse(text.as_bytes(), "trip").unwrap_err().to_string();
        assert!(error.contains("every tool allowed"), "{text}: {error}");
    }

    let open = parse(edited("allowed-tools", "license: [a]\nversion: 2\n# allowed-tools"));
    assert_eq!(open.allowed_tools, None);
    assert_eq!(open.ignored_keys, ["license", "version"]);
}

#[test]
fn a_toolset_is_found_by_its_folder_or_its_file() {
    let root = TempDir::new().unwrap();
    let folder = root.path().join("trip");
    fs::create_dir_all(folder.join("scripts")).unwrap();
    let error = ToolsetFile::read(&folder).unwrap_err().to_string();
    assert!(error.contains("no TOOLSET.md or SKILL.md"), "{error}");

    fs::write(folder.join("SKILL.md"), CLEAN).unwrap();
    for path in ["", ".", "SKILL.md", "scripts/.."] {
        assert_eq!(ToolsetFile::read(folder.join(path)).unwrap(), parse(CLEAN), "{path}");
    }
    fs::write(folder.join("TOOLSET.md"), edited("Plans", "Books")).unwrap();
    assert_eq!(ToolsetFile::read(&folder).unwrap().description, "Books a trip");
}

#[test]
fn only_a_toolset_s_name_is_looked_up_in_the_data_folder() {
    let data = TempDir::new().unwrap();
    fs::create_dir(data.path().join("toolsets")).unwrap();
    fs::write(data.path().join("other.json"), "{").unwrap();
    for name in ["trip", "../other", ""] {
        assert_eq!(InstalledToolset::load(data.path(), name).unwrap_err().name(), "NotInstalled");
    }
}
