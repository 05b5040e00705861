//! Finding the secret URI in a key as people write it down.
//!
//! Any text after `//` derives some account, so what could be either a comment or a path is refused.

use secrecy::zeroize::Zeroizing;

use super::KeyError;

const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];

/// The URI in `text`, without comments, and with its phrase as lower-case words on one line.
pub(super) fn secret_uri(text: &str) -> Result<Zeroizing<String>, KeyError> {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let mut lines = Vec::from_iter(lines.filter(|line| !line.is_empty() && !is_comment(line)));
    // No path stands above its phrase.
    lines.drain(..lines.iter().position(|line| !line.starts_with('/')).unwrap_or(0));
    let is_quoted = lines.first().is_some_and(|line| line.starts_with(QUOTES));

    // With room for all, it leaves no copy behind as it grows.
    let mut uri = Zeroizing::new(String::with_capacity(text.len()));
    for (index, line) in lines.iter().enumerate() {
        let line = if is_quoted { line.trim_matches(QUOTES) } else { line };
        let (words, path) = match line.find(['/', '#']).map(|at| line.split_at(at)) {
            Some((words, path)) if path.starts_with('/') => (words, path),
            Some((words, _comment)) => (words, ""),
            None => (line, ""),
        };
        let is_misplaced = index + 1 < lines.len() || index > 0 && words.is_empty();
        if !path.is_empty() && (is_misplaced || may_be_comment(words, path)) {
            return Err(KeyError::Ambiguous);
        }
        for word in words.split(|c: char| c.is_whitespace() || ",;.)".contains(c)) {
            // A list's numbers are no part of the phrase.
            if word.trim_matches(|c: char| c.is_ascii_digit() || c == ':').is_empty() {
                continue;
            }
            if !uri.is_empty() {
                uri.push(' ');
            }
            uri.extend(word.chars().map(|c| c.to_ascii_lowercase()));
        }
        // Without this, a mistyped secret or path would derive a key from the public dev phrase.
        if uri.is_empty() && !path.is_empty() && !line.starts_with("//") {
            return Err(KeyError::Malformed);
        }
        uri.push_str(path);
    }
    if uri.is_empty() { Err(KeyError::Malformed) } else { Ok(uri) }
}

fn is_comment(line: &str) -> bool {
    let after_slashes = line.strip_prefix("//");
    line.starts_with('#')
        || after_slashes.is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
}

/// Whether the `path` after `words` looks like a comment, or ends in one. A password is any text.
fn may_be_comment(words: &str, path: &str) -> bool {
    let junctions = path.split("///").next().unwrap_or_default();
    words.ends_with(char::is_whitespace)
        || junctions.split_whitespace().skip(1).any(|part| part.starts_with(['#', '/']))
}

#[cfg(test)]
mod tests {
    use subxt_signer::sr25519::Keypair;

    use crate::{KeyError, Signer};

    const PHRASE: &str =
        "legal winner thank year wave sausage worth useful legal winner thank yellow";
    const SEED: &str = "0xe5be9a5092b81bca64be81d212e7f2f9eba183bb7a90954f7b76361f6edb5c0a";

    fn assert_reads_as(text: &str, uri: &str) {
        let expected = Keypair::from_uri(&uri.parse().unwrap()).unwrap().public_key().0;
        assert_eq!(Signer::from_uri(text).map(|key| key.id()).ok(), Some(expected), "{text}");
    }

    #[test]
    fn every_ordinary_form_of_a_key_gives_the_same_account() {
        let numbered = PHRASE.split(' ').zip(1..).map(|(word, n)| format!("{n}. {word}\n"));
        for text in [
            format!("// my key\n{PHRASE}\n"),
            format!("//my key\n/* of 2024 */\n{PHRASE}"),
            format!("\u{feff}# mine\r\n\r\n  {PHRASE} # keep/safe\r\n// end\r\n"),
            PHRASE.replace(' ', "\n"),
            PHRASE.replace(" worth ", "\r// second half\rworth\u{a0}\t"),
            PHRASE.replace(' ', ", "),
            PHRASE.replacen('l', "L", 1) + ".",
            PHRASE.to_uppercase(),
            format!("“{PHRASE}”"),
            numbered.collect(),
        ] {
            assert_reads_as(&text, PHRASE);
        }
        assert_reads_as(&format!("// seed\n{}", SEED.to_uppercase()), SEED);
        assert_reads_as("// for tests\n//Alice\n", "//Alice");
    }

    #[test]
    fn paths_and_passwords_stay_as_they_are() {
        for path in ["//Hard/Soft", "//0", "//my wallet", "// spaced", "//a#b///Pass # 'Word'"] {
            let uri = format!("{PHRASE}{path}");
            assert_reads_as(&uri, &uri);
            assert_reads_as(&format!("# mine\n{}", uri.replace("legal ", "LEGAL\n")), &uri);
        }
    }

    #[test]
    fn what_has_two_readings_or_none_is_refused() {
        for text in [
            format!("{PHRASE} // my key"),
            format!("{PHRASE} //mine"),
            format!("{PHRASE}\n//savings"),
            format!("{PHRASE}//savings # mine"),
            "//Alice // for tests".into(),
            "//Alice\n//Bob".into(),
        ] {
            assert!(matches!(Signer::from_uri(&text), Err(KeyError::Ambiguous)), "{text}");
        }
        let twice = format!("{PHRASE}\n{PHRASE}");
        for text in ["", "// my key\n", "# mine", "/Alice", "123//Alice", &PHRASE[6..], &twice] {
            assert!(matches!(Signer::from_uri(text), Err(KeyError::Malformed)), "{text}");
        }
    }
}
