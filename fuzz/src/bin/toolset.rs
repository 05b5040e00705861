//! TOOLSET.md.
#![no_main]
#![allow(dead_code, reason = "the files taken in hold more than their decoders")]

#[rustfmt::skip]
#[path = "../../../invocation/sdk/src/toolset/allowed_tools.rs"]
mod allowed_tools;
#[rustfmt::skip]
#[path = "../../../invocation/sdk/src/toolset/capability.rs"]
mod capability;
#[rustfmt::skip]
#[path = "../../../invocation/sdk/src/toolset/file.rs"]
mod file;
#[rustfmt::skip]
#[path = "../../../invocation/sdk/src/toolset/yaml.rs"]
mod yaml;

use self::{capability::Capability, file::ToolsetFile};

/// Stands in for the SDK's.
#[derive(Debug)]
pub enum ToolsetError {
    Invalid,
    Io { path: std::path::PathBuf, source: std::io::Error },
}

impl ToolsetError {
    fn invalid(_place: impl AsRef<str>, _reason: impl AsRef<str>) -> Self {
        Self::Invalid
    }
}

const FOLDER: &str = "trip";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(file) = ToolsetFile::parse(text.as_bytes(), FOLDER) else { return };
    assert_eq!(file.name, FOLDER);
    assert!(text.ends_with(&file.instructions), "instructions are kept as written");
    assert!(!file.ignored_keys.contains(&"allowed-tools".into()), "no restriction is ignored");
    let asked = file.metadata.get(capability::KEY).map_or("", String::as_str);
    assert!(file.capabilities.iter().all(|granted| asked.contains(&granted.to_string())));

    if !text.contains(['\r', '\u{feff}']) {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let mut same = ToolsetFile::parse(from_windows.as_bytes(), FOLDER).expect("CRLF is read");
        (same.text, same.instructions) = (text.into(), same.instructions.replace('\r', ""));
        assert_eq!(same, file);
    }
});
