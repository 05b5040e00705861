//! Files of records, in both formats.
#![no_main]

use toolbooth_protocol::{FileFormat, Overrides, ToolDefinition, read_records};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for format in [FileFormat::Json, FileFormat::Toml] {
        let records = read(text, format);
        if !text.contains('\r') {
            let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            assert_eq!(read(&from_windows, format), records);
        }
        records.into_iter().flatten().for_each(check);
    }
});

/// The records, without the fields that are made up afresh at each reading.
fn read(text: &str, format: FileFormat) -> Option<Vec<ToolDefinition>> {
    let drafts = read_records(text, format, &Overrides::default()).ok()?;
    let settle = |mut record: ToolDefinition| {
        (record.tool_id.0, record.created_at, record.last_seen_at) = ([0; 16], 0, 0);
        record
    };
    Some(drafts.into_iter().map(|draft| settle(draft.definition)).collect())
}

fn check(record: ToolDefinition) {
    let listing = record.to_listing(None).expect("a record that was read can be sent");
    let indexed = ToolDefinition::from_listing(&listing).expect("no indexer calls it invalid");
    assert_eq!(indexed.to_listing(None), Ok(listing));

    let exported = serde_json::to_string(&record).unwrap();
    assert_eq!(read(&exported, FileFormat::Json), Some(vec![record]), "it survives an export");
}
