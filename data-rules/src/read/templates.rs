//! What `$` means: `$$`, `$(location X)` and the variables of a matrix.

use std::mem::take;

use super::reader::Reader;
use crate::diagnostics::{Problem, Span};
use crate::model::declared::{ArrayId, Entry, EntryArray, Label, UnresolvedTemplatePart};
use crate::syntax::{escape_text, suggest};

enum Token<'a> {
    Text(&'a str),
    /// The value of a variable of the genrule's matrix.
    Value(String),
    Location(&'a str),
}

impl Reader<'_> {
    /// Reads a value of `env` or an argument of `cmd`.
    pub(super) fn template(&mut self, text: &str, span: &Span) -> Result<Vec<UnresolvedTemplatePart>, Problem> {
        if text.contains('\0') {
            return Err(Problem::new("a variable or an argument cannot hold a NUL character"));
        }
        let mut pieces = Vec::new();
        let mut plain = String::new();
        for token in self.tokens(text)? {
            match token {
                Token::Text(text) => plain.push_str(text),
                Token::Value(value) => plain.push_str(&value),
                Token::Location(entry) => {
                    pieces.extend([
                        UnresolvedTemplatePart::Text(take(&mut plain)),
                        UnresolvedTemplatePart::Location(self.location(entry, span)?),
                    ]);
                }
            }
        }
        pieces.push(UnresolvedTemplatePart::Text(plain));
        pieces.retain(|piece| !matches!(piece, UnresolvedTemplatePart::Text(text) if text.is_empty()));
        Ok(pieces)
    }

    /// Fills a genrule's matrix variables into an entry. Wildcards in their values are escaped.
    pub(super) fn entry_text(&self, text: &str) -> Result<String, Problem> {
        if self.run.is_some() { self.substitute(text, escape_text) } else { Ok(text.to_owned()) }
    }

    pub(super) fn substitute(&self, text: &str, quote: fn(&str) -> String) -> Result<String, Problem> {
        let fill = |token| match token {
            Token::Text(text) => Ok(text.to_owned()),
            Token::Value(value) => Ok(quote(&value)),
            Token::Location(_) => Err(Problem::new("`$(location)` cannot stand in a path or label")),
        };
        self.tokens(text)?.into_iter().map(fill).collect()
    }

    fn location(&mut self, text: &str, span: &Span) -> Result<ArrayId, Problem> {
        let text = self.entry_text(text)?;
        let mut label = self.labels.parse(self.folder, &text, true)?;
        self.check_visible(&label, &text, span);
        // A genrule may name its own outs by their paths, without a leading colon.
        if let Label::Paths(pattern) = &label
            && let Some(run) = self.run.as_ref().and_then(|id| self.declared.runs.get(id))
            && let Some(path) = pattern.literal()
            && let Some(out) = run.outs.iter().find(|out| out.path == path)
        {
            label = Label::Made(out.clone());
        }
        let included = vec![Entry { text, span: span.clone(), label }];
        Ok(self.declared.add_array(EntryArray { included, ..EntryArray::default() }))
    }

    fn tokens<'t>(&self, mut rest: &'t str) -> Result<Vec<Token<'t>>, Problem> {
        let mut tokens = Vec::new();
        while let Some((before, after)) = rest.split_once('$') {
            tokens.push(Token::Text(before));
            if let Some(after) = after.strip_prefix('$') {
                tokens.push(Token::Text("$"));
                rest = after;
            } else if let Some(argument) = after.strip_prefix("(location ") {
                let end = closing_parenthesis(argument).ok_or_else(|| Problem::new("`$(location` is never closed"))?;
                tokens.push(Token::Location(argument[..end].trim()));
                rest = &argument[end + 1..];
            } else if let Some(run) = &self.run {
                let Some((name, after)) = after.strip_prefix('(').and_then(|inside| inside.split_once(')')) else {
                    return Err(Problem::new("a `$` must start `$(…)` or `$$`").help("write `$$` for a dollar sign"));
                };
                let known = || run.values.keys().map(String::as_str).collect::<Vec<_>>();
                let value = run.values.get(name).ok_or_else(|| unknown_variable(name, &known()))?;
                tokens.push(Token::Value(value.clone()));
                rest = after;
            } else {
                return Err(Problem::new("a `$` must start `$(location X)` or `$$`").help(
                    "write `$$` for a dollar sign; to pass on one of the caller's variables, use `env-inherit`",
                ));
            }
        }
        tokens.push(Token::Text(rest));
        Ok(tokens)
    }
}

fn unknown_variable(name: &str, known: &[&str]) -> Problem {
    if matches!(name, "SRCS" | "OUTS") {
        return Problem::new(format!("`$({name})` must stand alone, as a whole argument of `cmd`"))
            .help("it gives one argument for each file; `$(location X)` gives one path inside other text");
    }
    let help = match suggest::closest(name, known.iter().copied().chain(["SRCS", "OUTS"])) {
        Some(meant) => format!("did you mean `$({meant})`?"),
        None => "declare it in `matrix`, or write `$$` for a dollar sign".to_owned(),
    };
    Problem::new(format!("unknown variable `$({name})`")).help(help)
}

/// The offset of the first `)` that has no `(` before it to close.
fn closing_parenthesis(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth < 0
    })
}
