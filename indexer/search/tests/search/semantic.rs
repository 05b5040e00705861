//! Matching by meaning, with a real model from Hugging Face.

use toolbooth_search::{Index, SearchError};

#[cfg(not(feature = "semantic"))]
#[test]
fn a_build_without_the_feature_refuses_a_model() {
    assert!(matches!(Index::open("unused", Some("a/b")), Err(SearchError::SemanticUnavailable)));
}

#[cfg(feature = "semantic")]
mod with_a_model {
    use std::{
        fs,
        path::Path,
        thread,
        time::{Duration, Instant},
    };

    use toolbooth_protocol::ToolDefinition;

    use super::{Index, SearchError};
    use crate::support::{fill, found, hits, index_of, tool, with_functions};

    const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

    fn tools() -> [ToolDefinition; 3] {
        let functions = [("send_email", "Mails a message"), ("add_event", "Books a meeting")];
        [
            tool("sky", "Weather forecasts"),
            tool("ticker", "Stock market quotes"),
            with_functions(tool("office", "A suite for work"), &functions),
        ]
    }

    fn open(cache: &Path) -> Index {
        let index = Index::open(cache, Some(MODEL)).unwrap();
        fill(&index, &tools());
        index
    }

    fn wait_for_vectors(index: &Index) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while index.pending_vectors() != Some(0) {
            assert!(Instant::now() < deadline, "vectors are still pending");
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// One story, so that the model is downloaded once.
    #[test]
    fn meaning_finds_tools_and_vectors_outlast_restarts_and_damage() {
        let needs = ["will it rain tomorrow", "schedule an appointment"];
        let plain = index_of(&tools());
        assert_eq!(plain.pending_vectors(), None);
        assert!(needs.iter().all(|need| found(&plain, need).is_empty()));

        let cache = tempfile::tempdir().unwrap();
        let index = open(cache.path());
        assert_eq!(found(&index, "stock quotes")[0], 1, "text does not wait for vectors");
        wait_for_vectors(&index);
        let answers = needs.map(|need| hits(&index, need));
        assert_eq!(Vec::from_iter(answers[0].iter().map(|hit| hit.position)), [0]);
        assert_eq!(answers[1][0].function.as_deref(), Some("add_event"));

        // A second index on the same folder makes no vector again.
        let file = fs::read_dir(cache.path()).unwrap().next().unwrap().unwrap().path();
        let mut kept = fs::read(&file).unwrap();
        let second = open(cache.path());
        wait_for_vectors(&second);
        assert_eq!(fs::read(&file).unwrap(), kept);
        assert_eq!(needs.map(|need| hits(&second, need)), answers);

        // With one record damaged and another torn, those two are made again.
        let record = kept.len() / 5;
        kept[record + 40..record + 300].fill(0);
        fs::write(&file, &kept[..kept.len() - 7]).unwrap();
        fill(&second, &tools());
        wait_for_vectors(&second);
        assert_eq!(fs::read(&file).unwrap().len(), 7 * record);
        assert_eq!(needs.map(|need| hits(&second, need)), answers);

        // The folder may go while in use, and an old meaning goes with its text.
        cache.close().unwrap();
        index.set_text([(0, Some(tool("chef", "Cooking recipes")))]).unwrap();
        assert_eq!(found(&index, needs[0]), [0; 0]);
        wait_for_vectors(&index);
        assert_eq!(found(&index, "how to bake bread"), [0]);
    }

    #[test]
    fn an_unusable_model_is_refused_with_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = |model: &Path| match Index::open(folder.path(), model.to_str()) {
            Err(error @ SearchError::Model { .. }) => error.to_string(),
            _ => panic!("{model:?} was not refused"),
        };
        assert!(refusal(&folder.path().join("missing")).contains("neither a folder nor"));
        assert!(refusal(folder.path()).contains("config.json"));
        fs::write(folder.path().join("config.json"), "{}").unwrap();
        assert!(refusal(folder.path()).contains("not a BERT model"));
    }
}
