//! Keeps the secrets in URLs out of quoted manifests.

use std::ops::Range;

/// `text` with stars for each URL's credentials and query. Every byte keeps its offset.
///
/// URLs are found by their look and not by parsing TOML, because a manifest that does not parse is quoted too.
pub(crate) fn redact(text: &str) -> String {
    let mut shown = text.to_owned();
    let mut at = 0;
    while let Some(first) = text[at..].chars().next() {
        let is_quoted = matches!(first, '"' | '\'');
        let start = at + usize::from(is_quoted);
        let mut is_escaped = false;
        let length = text[start..].find(|c: char| {
            let ends = if is_quoted { c == first && !is_escaped } else { c.is_whitespace() || "\"'".contains(c) };
            is_escaped = first == '"' && c == '\\' && !is_escaped;
            ends || c == '\n'
        });
        let end = length.map_or(text.len(), |length| start + length);
        for secret in secrets(&text[start..end]) {
            shown.replace_range(start + secret.start..start + secret.end, &"*".repeat(secret.len()));
        }
        at = end + text[end..].chars().next().filter(|c| is_quoted || c.is_whitespace()).map_or(0, char::len_utf8);
    }
    shown
}

/// The byte ranges of a URL's credentials and query in `word`, which is a string's content or a bare word.
fn secrets(word: &str) -> Vec<Range<usize>> {
    let follows = |early, late| word.split_once(early).is_some_and(|(_, rest)| rest.contains(late));
    let is_entry = word.starts_with(['/', ':', '@', '!', '$']);
    let start = match word.find("://") {
        Some(at) => at + "://".len(),
        // A URL whose scheme is missing or misspelt.
        None if !is_entry && (follows(':', '@') || follows('?', '=')) => 0,
        None => return Vec::new(),
    };
    let credentials = word[start..].rfind('@').map(|at| start..start + at);
    let query = word[start..].find('?').map(|at| start + at + 1..word.len());
    credentials.into_iter().chain(query).collect()
}
