//! Reads the paths and URLs in a query as what they are.
//!
//! A task seldom names the tool that saves its result. It says `~/plans/budget.xlsx`, whose own words
//! would lead to tools for planning.

use crate::words::{self, Kind};

/// A query with more words than this, apart from grammar, is a sentence.
const KEYWORDS: usize = 2;
/// What paths and URLs that end in one of these extensions stand for.
const FILE_TYPES: [(&[&str], &str); 7] = [
    (&["xlsx", "xls"], "Excel spreadsheet file"),
    (&["pptx", "ppt"], "PowerPoint presentation file"),
    (&["docx", "doc"], "Word document file"),
    (&["pdf"], "PDF document file"),
    (&["png", "jpg", "jpeg", "gif", "webp", "svg"], "image file"),
    (&["mp3", "wav", "flac", "m4a"], "audio file"),
    (&["mp4", "mov"], "video file"),
];
/// A word with one of these is a file's name even without a folder.
const TEXT_TYPES: [&str; 4] = ["csv", "json", "md", "txt"];

/// Each is what stands in the query's prose, and then the step that it implies.
const URL: (&str, &str) = ("web page URL", "fetch a web page from a URL");
const FILE: (&str, &str) = ("file", "read or write a file");
const DIRECTORY: (&str, &str) = ("directory", "directory");

pub(crate) struct Request<'a> {
    pub(crate) text: &'a str,
    /// The text, with each path and URL replaced by its kind.
    pub(crate) prose: String,
    /// Those paths and URLs.
    pub(crate) literals: Vec<&'a str>,
    /// The distinct steps that they imply.
    pub(crate) steps: Vec<&'static str>,
}

impl<'a> Request<'a> {
    pub(crate) fn read(text: &'a str) -> Self {
        let (mut prose, mut literals, mut steps) = (String::new(), Vec::new(), Vec::new());
        for chunk in text.split_inclusive(|c: char| !c.is_ascii_graphic()) {
            let word = chunk.trim_start_matches(['"', '\'', '`', '(', '<', '[']);
            let word = word.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
            let Some((name, step)) = kind(&word.to_ascii_lowercase()) else {
                prose += chunk;
                continue;
            };
            prose += &chunk.replacen(word, name, 1);
            literals.push(word);
            steps.extend(Some(step).filter(|step| !steps.contains(step)));
        }
        Self { text, prose, literals, steps }
    }

    pub(crate) fn is_sentence(&self) -> bool {
        let mut count = 0;
        words::each(&self.prose, |word, kind| {
            count +=
                usize::from(matches!(kind, Kind::Whole | Kind::Pair) && !words::is_stop_word(word));
        });
        count > KEYWORDS
    }

    /// The same steps, as one function would take them: a file is either read or written.
    pub(crate) fn actions(&self) -> Vec<String> {
        let actions = |step: &&str| match *step {
            step if step == URL.1 || step == DIRECTORY.1 => vec![step.into()],
            step => {
                let file = if step == FILE.1 { FILE.0 } else { step };
                vec![format!("read {file}"), format!("write {file}")]
            }
        };
        self.steps.iter().flat_map(actions).collect()
    }
}

fn kind(word: &str) -> Option<(&'static str, &'static str)> {
    let last = word.rsplit(['/', '\\']).next()?;
    let extension = last.rsplit_once('.').map(|(_, extension)| extension);
    let is_among = |types: &[&str]| extension.is_some_and(|it| types.contains(&it));
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| word.starts_with(prefix));
    let is_path = starts(&["/", "~/", "./", "../"]) || word.get(1..3) == Some(":\\");

    if let Some((_, name)) = FILE_TYPES.iter().find(|(types, _)| is_among(types)) {
        Some((name, name))
    } else if starts(&["http://", "https://"]) {
        Some(URL)
    } else if is_path && extension.is_some() || is_among(&TEXT_TYPES) {
        Some(FILE)
    } else {
        is_path.then_some(DIRECTORY)
    }
}
