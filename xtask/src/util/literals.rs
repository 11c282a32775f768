//! The string literals in Rust code, those in comments and Markdown included.

/// How many bytes of the text before a literal are returned with it.
const CONTEXT: usize = 100;

/// Yields the text before each one-line string literal, and the literal's content. Escapes are left as they are.
pub(crate) fn of(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find('"')? + 1;
            at = start;
            if text[..start].ends_with("'\"") && text[start..].starts_with('\'') {
                continue;
            }
            let mut is_escaped = false;
            let length = text[start..].find(|c| {
                let was_escaped = std::mem::replace(&mut is_escaped, false);
                is_escaped = c == '\\' && !was_escaped;
                c == '\n' || (c == '"' && !was_escaped)
            })?;
            at = start + length + 1;
            if text[..at].ends_with('"') {
                let before = &text[text.ceil_char_boundary(start.saturating_sub(CONTEXT))..start - 1];
                let before = before.trim_end_matches('#');
                let before = before.strip_suffix(['r', 'c', 'b']).unwrap_or(before);
                return Some((before.trim_end(), &text[start..at - 1]));
            }
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_that_open_no_literal_are_passed_over() {
        let text = "f('\"', r#\"a\"#); // a 5\" disk\ng(\n  \"b\\\"c\", \"é\"); \"open";
        let found: Vec<_> =
            super::of(text).map(|(before, literal)| (before.chars().last().unwrap(), literal)).collect();
        assert_eq!(found, [(',', "a"), ('(', "b\\\"c"), (',', "é")]);
    }
}
