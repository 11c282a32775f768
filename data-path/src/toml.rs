//! Just enough TOML to read a few strings from a manifest that Cargo has already accepted.

use std::io;

/// Bounds the recursion; Cargo's own parser refuses such nesting too.
const MAX_DEPTH: usize = 128;

/// The tables and strings of a TOML file, each under its full key. An array's strings share the array's key.
#[derive(Default)]
pub(crate) struct Document(Vec<(Vec<String>, Option<String>)>);

impl Document {
    pub(crate) fn scan(text: &str) -> io::Result<Self> {
        let mut scanner = Scanner { rest: text.trim_start_matches('\u{feff}'), document: Self::default() };
        if scanner.tables().is_none() {
            let line = text[..text.len() - scanner.rest.len()].split('\n').count();
            let message = format!("invalid TOML on line {line}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(scanner.document)
    }

    /// Whether anything stands at or under `key`.
    pub(crate) fn has(&self, key: &[&str]) -> bool {
        let under = |path: &[String]| path.get(..key.len()).is_some_and(|start| start == key);
        self.0.iter().any(|(path, _)| under(path))
    }

    pub(crate) fn string(&self, key: &[&str]) -> Option<&str> {
        self.strings(key).first().copied()
    }

    pub(crate) fn strings(&self, key: &[&str]) -> Vec<&str> {
        let entries = self.0.iter().filter(|(path, _)| path == key);
        entries.filter_map(|(_, value)| value.as_deref()).collect()
    }
}

/// Reads TOML into a `Document`. Its methods give `None` for text that is not TOML.
struct Scanner<'a> {
    rest: &'a str,
    document: Document,
}

impl<'a> Scanner<'a> {
    fn tables(&mut self) -> Option<()> {
        let mut table = Vec::new();
        loop {
            self.skip_blanks();
            if self.rest.is_empty() {
                return Some(());
            }
            if self.eat("[") {
                let close = if self.eat("[") { "]]" } else { "]" };
                table = self.key(&[], close)?;
                self.document.0.push((table.clone(), None));
            } else {
                let key = self.key(&table, "=")?;
                self.value(&key, 0)?;
            }
        }
    }

    /// Reads a dotted key and the token `end` that follows it. Returns the key with `table` before it.
    fn key(&mut self, table: &[String], end: &str) -> Option<Vec<String>> {
        let mut key = table.to_vec();
        loop {
            self.skip_blanks();
            key.push(if self.rest.starts_with(['"', '\'']) {
                self.string()?
            } else {
                let part = self.take(|c| c.is_alphanumeric() || c == '-' || c == '_');
                (!part.is_empty()).then(|| part.to_owned())?
            });
            if !self.eat(".") {
                return self.eat(end).then_some(key);
            }
        }
    }

    fn value(&mut self, key: &[String], depth: usize) -> Option<()> {
        if depth > MAX_DEPTH {
            return None;
        }
        let mut string = None;
        if self.eat("[") {
            while !self.eat("]") {
                self.value(key, depth + 1)?;
                self.eat(",");
            }
        } else if self.eat("{") {
            while !self.eat("}") {
                let key = self.key(key, "=")?;
                self.value(&key, depth + 1)?;
                self.eat(",");
            }
        } else if self.rest.starts_with(['"', '\'']) {
            string = Some(self.string()?);
        } else if self.take(|c| !",]}#\n".contains(c)).is_empty() {
            return None;
        }
        self.document.0.push((key.to_vec(), string));
        Some(())
    }

    fn string(&mut self) -> Option<String> {
        let mut quotes = ["\"\"\"", "'''", "\"", "'"].into_iter();
        let quote = quotes.find(|quote| self.rest.starts_with(quote))?;
        let multi_line = quote.len() == 3;
        self.rest = &self.rest[quote.len()..];
        if multi_line {
            let rest = self.rest.strip_prefix('\r').unwrap_or(self.rest);
            self.rest = rest.strip_prefix('\n').unwrap_or(self.rest);
        }
        let mut string = String::new();
        loop {
            // A multi-line string may end in quotes of its own: the last three close it.
            if let Some(rest) =
                self.rest.strip_prefix(quote).filter(|rest| !(multi_line && rest.starts_with(&quote[..1])))
            {
                self.rest = rest;
                return Some(string);
            }
            match self.next()? {
                '\\' if quote.starts_with('"') => {
                    if self.take(char::is_whitespace).is_empty() {
                        string.push(self.escape()?);
                    }
                }
                c => string.push(c),
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let digits = match self.next()? {
            'b' => return Some('\u{8}'),
            'e' => return Some('\u{1b}'),
            'f' => return Some('\u{c}'),
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            other => return Some(other),
        };
        let hex = self.rest.get(..digits)?;
        let rest = self.rest.get(digits..)?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(hex, 16).ok()?)
    }

    /// Skips blanks, then `token` if it is next.
    fn eat(&mut self, token: &str) -> bool {
        self.skip_blanks();
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.take(|c| c != '\n');
            self.rest = self.rest.trim_start();
        }
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }
}
