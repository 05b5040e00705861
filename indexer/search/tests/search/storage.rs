//! An index opens as it was saved, or empty, whatever has happened to its folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toolbooth_search::{Folder, Hit, Index};

use crate::support::{fill, found, generated, hits, index_of, prose, tool};

fn open(cache: &Path) -> Index {
    Index::open(Folder::claim(cache), None).unwrap()
}

fn answers(index: &Index) -> Vec<Vec<Hit>> {
    let texts = (0..8).map(|seed| prose(seed, 3)).chain(["", "sea", "wether"].map(String::from));
    texts.map(|text| hits(index, &text)).collect()
}

fn files(cache: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(cache.join("search/0")).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| !path.ends_with("lock")).collect()
}

/// Leaves a saved index, from which one tool was removed, and gives what a fresh one answers.
fn save(cache: &Path) -> Vec<Vec<Hit>> {
    let tools = Vec::from_iter((0..40).map(generated));
    let (index, fresh) = (open(cache), index_of(&tools[..39]));
    fill(&index, &tools);
    index.set_text([(39, tools.get(40))]).unwrap();
    index.save(b"first".into()).unwrap();
    answers(&fresh)
}

#[test]
fn changes_and_merges_after_a_save_leave_it_whole() {
    let cache = tempfile::tempdir().unwrap();
    let expected = save(cache.path());
    for _ in 0..2 {
        let index = open(cache.path());
        assert_eq!((index.stamp(), answers(&index)), (Some(b"first".into()), expected.clone()));
        // Every saved segment is emptied, and so deleted.
        for position in 0..40 {
            index.set_text([(position, Some(tool("new", "zebra")))]).unwrap();
        }
        assert_eq!(found(&index, "zebra").len(), 20);
    }
}

#[test]
fn files_that_no_save_needs_are_deleted() {
    let cache = tempfile::tempdir().unwrap();
    let index = open(cache.path());
    let mut counts = (0..6).map(|round| {
        fill(&index, &[generated(round)]);
        index.save(vec![]).unwrap();
        files(cache.path()).len()
    });
    let first = counts.next().unwrap();
    assert!(counts.all(|count| count <= 2 * first));
}

#[test]
fn any_file_that_is_changed_cut_or_lost_makes_the_index_start_empty() {
    let original = tempfile::tempdir().unwrap();
    let expected = save(original.path());
    drop(open(original.path()));
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 3] = [
        |_| None,
        |bytes| Some(bytes[..bytes.len() / 2].into()),
        |mut bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            Some(bytes)
        },
    ];
    let all = files(original.path());
    for (damaged, damage) in all.iter().flat_map(|file| damages.map(|damage| (file, damage))) {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("search/0");
        fs::create_dir_all(&folder).unwrap();
        for file in &all {
            let bytes = fs::read(file).unwrap();
            if let Some(bytes) = if file == damaged { damage(bytes) } else { Some(bytes) } {
                fs::write(folder.join(file.file_name().unwrap()), bytes).unwrap();
            }
        }
        let index = open(cache.path());
        assert_eq!((index.stamp(), found(&index, "")), (None, vec![]), "{damaged:?}");
        if damaged == &all[0] {
            fill(&index, &Vec::from_iter((0..39).map(generated)));
            assert_eq!(answers(&index), expected);
        }
    }
}

#[test]
fn a_cache_may_be_shared_deleted_or_impossible_to_write() {
    let cache = tempfile::tempdir().unwrap();
    let expected = save(cache.path());
    let (first, second) = (open(cache.path()), open(cache.path()));
    assert_eq!(second.stamp(), None);
    fill(&second, &[tool("own", "zebra")]);
    second.save(vec![]).unwrap();

    fs::remove_dir_all(cache.path()).unwrap();
    assert_eq!(answers(&first), expected);
    first.set_text([(3, Some(tool("late", "zebra")))]).unwrap();
    assert_eq!((found(&first, "zebra"), found(&second, "zebra")), (vec![3], vec![0]));
    first.save(b"second".into()).ok();
    drop(first);
    assert_eq!(open(cache.path()).stamp(), None);

    let file = tempfile::NamedTempFile::new().unwrap();
    let in_memory = open(file.path());
    fill(&in_memory, &[tool("own", "zebra")]);
    in_memory.save(vec![]).unwrap();
    assert_eq!(found(&in_memory, "zebra"), [0]);
}

#[test]
fn a_save_that_fails_leaves_nothing_behind() {
    let cache = tempfile::tempdir().unwrap();
    let index = open(cache.path());
    fill(&index, &[generated(0)]);
    fs::remove_dir_all(cache.path()).unwrap();

    assert!(index.save(vec![]).is_err());
    assert_eq!(files(cache.path()), [""; 0].map(PathBuf::from));
}
