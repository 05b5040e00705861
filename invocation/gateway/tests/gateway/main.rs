//! What a gateway's folder does without a chain. Serving is tested end to end, on the real node.

mod imports;

use std::{fs, os::unix::fs::PermissionsExt};

use secrecy::ExposeSecret;
use tempfile::TempDir;
use toolbooth_gateway::{Folder, Grant};

#[test]
fn an_api_key_is_stored_only_as_its_hash() {
    let path = TempDir::new().unwrap();
    let (key, text) = Folder::open(path.path()).unwrap().create_key(Grant::new("team")).unwrap();

    let file = path.path().join("settings.json");
    assert!(!fs::read_to_string(&file).unwrap().contains(&text.expose_secret()[4..]));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(Folder::open(path.path()).unwrap().keys().unwrap(), [key]);
}

#[test]
fn parallel_edits_are_all_kept_and_seen_at_once() {
    let path = TempDir::new().unwrap();
    let reader = Folder::open(path.path()).unwrap();
    let (first, _) = reader.create_key(Grant::new("first")).unwrap();
    assert_eq!(reader.keys().unwrap().len(), 1);

    std::thread::scope(|scope| {
        for index in 0..8 {
            let folder = Folder::open(path.path()).unwrap();
            scope.spawn(move || folder.create_key(Grant::new(format!("team {index}"))).unwrap());
        }
    });
    Folder::open(path.path()).unwrap().revoke_key(&first.id).unwrap();

    let keys = reader.keys().unwrap();
    assert_eq!((keys.len(), keys.iter().filter(|key| key.revoked).count()), (9, 1));
}

#[test]
fn settings_from_a_later_release_are_refused_and_left_alone() {
    let path = TempDir::new().unwrap();
    let (file, later) = (path.path().join("settings.json"), r#"{"format": 3, "tools": []}"#);
    fs::write(&file, later).unwrap();

    let refused = Folder::open(path.path()).unwrap().create_key(Grant::new("team"));
    assert_eq!(refused.unwrap_err().name(), "FormatTooNew");
    assert_eq!(fs::read_to_string(&file).unwrap(), later);
}
