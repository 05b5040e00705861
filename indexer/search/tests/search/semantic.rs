//! Matching by meaning, with a real model from Hugging Face.

use toolbooth_search::{Folder, Index, SearchError};

#[cfg(not(feature = "semantic"))]
#[test]
fn a_build_without_the_feature_refuses_a_model() {
    assert!(matches!(
        Index::open(Folder::none(), Some("a/b")),
        Err(SearchError::SemanticUnavailable)
    ));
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

    use toolbooth_search::{Model, VectorCache};

    use super::{Folder, Index, SearchError};
    use crate::{
        stopping::assert_same_as_exhaustive,
        support::{best, fill, found, hits, index_of, query, tool, with_functions},
    };

    const MODEL: &str = "Xenova/all-MiniLM-L6-v2";

    fn tools() -> [ToolDefinition; 3] {
        let functions = [("send_email", "Mails a message"), ("add_event", "Books a meeting")];
        [
            tool("sky", "Weather forecasts"),
            tool("ticker", "Stock market quotes"),
            with_functions(tool("office", "A suite for work"), &functions),
        ]
    }

    fn open(cache: &Path) -> Index {
        let index = Index::open(Folder::claim(cache), Some(MODEL)).unwrap();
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
        assert_eq!(best(&answers[1][0]), Some("add_event"));

        // A second index on the same folder makes no vector again.
        let entries = fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().path());
        let file = entries.into_iter().find(|path| path.is_file()).unwrap();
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
    fn a_saved_index_has_its_vectors_at_once_and_serves_no_other_model() {
        let cache = tempfile::tempdir().unwrap();
        let reopen = |model| Index::open(Folder::claim(cache.path()), model).unwrap();
        let need = "schedule an appointment";
        open(cache.path()).save(b"waiting".into()).unwrap();

        let index = reopen(Some(MODEL));
        wait_for_vectors(&index);
        let expected = hits(&index, need);
        assert_eq!(expected[0].position, 2);
        index.save(b"whole".into()).unwrap();
        drop(index);

        let index = reopen(Some(MODEL));
        assert_eq!((index.pending_vectors(), hits(&index, need)), (Some(0), expected));
        drop(index);
        assert_eq!(reopen(None).stamp(), None);
    }

    #[test]
    fn a_model_without_an_onnx_file_is_refused_with_what_to_do() {
        let folder = tempfile::tempdir().unwrap();
        let config = r#"{"max_position_embeddings": 512}"#;
        for (file, text) in
            [("config.json", config), ("tokenizer.json", ""), ("model.safetensors", "")]
        {
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        let error = Model::load(folder.path().to_str().unwrap()).err().unwrap().to_string();
        assert!(error.contains("export it to ONNX"), "{error}");
    }

    #[test]
    fn a_path_brings_in_the_tool_that_would_write_it() {
        let cache = tempfile::tempdir().unwrap();
        let index = Index::open(Folder::claim(cache.path()), Some(MODEL)).unwrap();
        let [sky, ticker, _] = tools();
        fill(&index, &[sky, ticker, tool("workbooks", "Edits cells, rows and formulas in sheets")]);
        wait_for_vectors(&index);
        let task = "Will it rain or snow in Oslo next week? Note it";
        // A sentence also matches tools that are only faintly similar, here the ticker.
        assert_eq!(found(&index, task), [0, 1]);
        assert_eq!(found(&index, &format!("{task} in ~/a.xlsx")), [0, 2, 1]);
    }

    #[test]
    fn a_later_step_of_a_task_gets_a_function_with_no_word_in_common() {
        let functions = [
            ("list_flights", "Lists the flights between two airports"),
            ("cheapest_flight", "Finds the cheapest flight between two cities"),
            ("flight_prices", "Gives the prices of flights to a city"),
            ("book_flight", "Books a flight"),
            ("send_email", "Mails a message"),
        ];
        let cache = tempfile::tempdir().unwrap();
        let index = Index::open(Folder::claim(cache.path()), Some(MODEL)).unwrap();
        fill(&index, &[with_functions(tool("agency", "Arranges journeys"), &functions)]);
        wait_for_vectors(&index);
        let task = "I must get from Oslo to Rome by plane on Friday, and the fare should be low. \
            Then let my sister know in her inbox.";
        let named =
            Vec::from_iter(hits(&index, task).remove(0).functions.into_iter().map(|it| it.0));
        assert!(named[0].contains("flight") && named.contains(&"send_email".into()), "{named:?}");
    }

    /// More tools than are compared one by one. Their vectors are mixtures of a few real ones.
    #[test]
    fn the_graph_finds_what_comparing_every_vector_does() {
        const TOOLS: usize = 10_000;
        let topics = ["weather", "stocks", "recipes", "flights", "music", "football"];
        let (cache, model) = (tempfile::tempdir().unwrap(), Model::load(MODEL).unwrap());
        let embedded = topics.map(|topic| model.embed(topic).unwrap());
        let mut vectors = VectorCache::open(cache.path(), &model).unwrap();
        let tools = Vec::from_iter((0..TOOLS).map(|n| {
            let mut tool = tool(&n.to_string(), if n % 50 == 0 { topics[n / 50 % 6] } else { "" });
            tool.category = if n % 10 == 0 { "few" } else { "most" }.into();
            let shares =
                toolbooth_protocol::Hash::keccak(&tool.name).0.map(|it| f32::from(it).powi(3));
            let mixed =
                |at: usize| embedded.iter().zip(shares).map(|(v, share)| v[at] * share).sum();
            vectors.supply(&tool, (0..embedded[0].len()).map(mixed).collect(), &model).unwrap();
            tool
        }));
        let index = Index::open(Folder::claim(cache.path()), Some(MODEL)).unwrap();
        fill(&index, &tools);
        wait_for_vectors(&index);
        index
            .set_text(found(&index, "cooking").into_iter().map(|it| (it, None::<ToolDefinition>)))
            .unwrap();
        wait_for_vectors(&index);
        index.save(vec![]).unwrap();
        drop(index);

        let index = Index::open(Folder::claim(cache.path()), Some(MODEL)).unwrap();
        for (text, category) in
            [("cooking", None), ("music", Some("most")), ("stocks", Some("few"))]
        {
            let mut query = query(text);
            (query.limit, query.filter.category) = (5, category.map(Into::into));
            assert_eq!(assert_same_as_exhaustive(&index, query), 15);
        }
    }

    #[test]
    fn an_unusable_model_is_refused_with_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = |model: &Path| match Index::open(Folder::none(), model.to_str()) {
            Err(error @ SearchError::Model { .. }) => error.to_string(),
            _ => panic!("{model:?} was not refused"),
        };
        assert!(refusal(&folder.path().join("missing")).contains("neither a folder nor"));
        assert!(refusal(folder.path()).contains("config.json"));
        fs::write(folder.path().join("config.json"), "{}").unwrap();
        assert!(refusal(folder.path()).contains("not a BERT model"));
    }
}
