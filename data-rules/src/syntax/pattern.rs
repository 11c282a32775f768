//! Paths and globs: reading and writing them, and matching one name.
//!
//! The matcher is our own because globset works on bytes: there, `?` and `[é]` do not match `é`.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::diagnostics::Problem;
use crate::paths::normalize;

/// A path or glob from the workspace root.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    /// The components of the path. `AnyDepth` is never last, nor twice in a row: `a/**` is stored as `a/`.
    pub(crate) segments: Vec<Segment>,
    pub(crate) folders_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Segment {
    Name(OsString),
    Glob(Glob),
    AnyDepth,
}

/// A glob pattern for one component of a path.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Glob {
    pub(crate) text: String,
    tokens: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Char(char),
    /// One byte of a name that is not UTF-8.
    Byte(u8),
    One,
    Many,
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
}

impl Pattern {
    /// Parses `text`, which is relative to the absolute folder `base`, into a pattern that is relative to `root`.
    pub(crate) fn parse(root: &Path, base: &Path, text: &str) -> Result<Self, Problem> {
        let mut prefix = base.to_owned();
        let mut rest = Vec::new();
        for piece in text.split('/').filter(|piece| !matches!(*piece, "" | ".")) {
            match Segment::parse(piece)? {
                Segment::Name(name) if rest.is_empty() => prefix.push(name),
                Segment::Name(name) if name == ".." => {
                    return Err(Problem::new("`..` cannot follow a wildcard"));
                }
                Segment::AnyDepth if rest.last() == Some(&Segment::AnyDepth) => {}
                segment => rest.push(segment),
            }
        }
        let prefix = normalize(&prefix);
        let Ok(inside) = prefix.strip_prefix(root) else {
            return Err(Problem::new(format!("`{text}` leaves the workspace"))
                .help("name a path outside the workspace in `host-paths`"));
        };
        let any_depth = rest.pop_if(|last| *last == Segment::AnyDepth).is_some();
        let names = inside.iter().map(|name| Segment::Name(name.to_owned()));
        Ok(Self { segments: names.chain(rest).collect(), folders_only: any_depth || text.ends_with('/') })
    }

    /// The names before the first wildcard.
    pub(crate) fn prefix(&self) -> PathBuf {
        self.segments.iter().map_while(Segment::name).collect()
    }

    /// The part of the pattern that follows the [`prefix`](Self::prefix), spelt as in an entry.
    pub(crate) fn after_prefix(&self) -> String {
        let spell = |segment: &Segment| match segment {
            Segment::Name(name) => format!("/{}", escape(name.as_ref())),
            Segment::Glob(glob) => format!("/{}", glob.text),
            Segment::AnyDepth => "/**".to_owned(),
        };
        let rest = self.segments.iter().skip_while(|segment| segment.name().is_some());
        rest.map(spell).chain(self.folders_only.then(|| "/".to_owned())).collect()
    }

    /// The one path that the pattern names. `None` if the pattern has a wildcard.
    pub(crate) fn literal(&self) -> Option<PathBuf> {
        self.segments.iter().map(Segment::name).collect()
    }

    pub(crate) fn is_root(&self) -> bool {
        self.segments.is_empty()
    }
}

/// Writes text so that nothing in it is a wildcard.
pub(crate) fn escape_text(text: &str) -> String {
    text.chars().map(|c| if "*?[".contains(c) { format!("[{c}]") } else { c.to_string() }).collect()
}

/// Writes a relative path as a pattern that matches nothing else.
pub(crate) fn escape(path: &Path) -> String {
    let escape_name = |name: &OsStr| {
        let mut text = String::new();
        for chunk in name.as_encoded_bytes().utf8_chunks() {
            text += &escape_text(chunk.valid()).replace('\\', BACKSLASH);
            text.extend(chunk.invalid().iter().map(|byte| format!("[\\x{byte:02X}]")));
        }
        text
    };
    path.iter().map(escape_name).collect::<Vec<_>>().join("/")
}

const BACKSLASH: &str = "[\\]";

/// True if `text` has a backslash that is not part of `[\]` or of an escaped byte such as `[\xFF]`.
pub(crate) fn has_stray_backslash(text: &str) -> bool {
    text.match_indices('\\').any(|(at, _)| {
        let class = text[..at].ends_with('[').then(|| text[at..].split_once(']')).flatten();
        !class.is_some_and(|(members, _)| members == "\\" || escaped_byte(members).is_some())
    })
}

/// Parses an escaped byte such as `\xFF`. ASCII bytes are refused, because they have other spellings.
fn escaped_byte(text: &str) -> Option<u8> {
    let digits = text.strip_prefix("\\x").filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok().filter(|byte| !byte.is_ascii())
}

/// The file name with these bytes. `None` if this operating system cannot have such a name.
fn name_of(bytes: Vec<u8>) -> Option<OsString> {
    #[cfg(unix)]
    return Some(std::os::unix::ffi::OsStringExt::from_vec(bytes));
    #[cfg(not(unix))]
    String::from_utf8(bytes).ok().filter(|name| !name.contains('\\')).map(OsString::from)
}

impl Token {
    /// The bytes that this token matches. `None` for a wildcard.
    fn bytes(&self) -> Option<Vec<u8>> {
        match self {
            Self::Char(c) => Some(c.to_string().into_bytes()),
            Self::Byte(byte) => Some(vec![*byte]),
            _ => None,
        }
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, Problem> {
        if text == "**" {
            return Ok(Self::AnyDepth);
        }
        let mut tokens = Vec::new();
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            rest = &rest[first.len_utf8()..];
            tokens.push(match first {
                '*' if rest.starts_with('*') => {
                    return Err(Problem::new(format!("`**` must stand alone, not in `{text}`"))
                        .help("`**/*.txt` matches at any depth, and `*.txt` in one folder"));
                }
                '*' => Token::Many,
                '?' => Token::One,
                '[' => parse_class(&mut rest)?,
                plain => Token::Char(plain),
            });
        }
        let bytes = tokens.iter().map(Token::bytes).collect::<Option<Vec<_>>>();
        Ok(match bytes.and_then(|bytes| name_of(bytes.concat())) {
            Some(name) if name != "." => Self::Name(name),
            _ => Self::Glob(Glob { text: text.to_owned(), tokens }),
        })
    }

    fn name(&self) -> Option<&OsStr> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }
}

impl Glob {
    pub(crate) fn matches(&self, name: &OsStr) -> bool {
        let bytes = name.as_encoded_bytes();
        let mut token = 0;
        let mut at = 0;
        // After a mismatch, only the latest `*` needs to match more text, so the search is never exponential.
        let mut retry = None;
        while at < bytes.len() {
            let (unit, mut width) = unit_at(bytes, at);
            let fits = match self.tokens.get(token) {
                Some(Token::Many) => {
                    retry = Some((token, at + width));
                    token += 1;
                    continue;
                }
                Some(Token::One) => true,
                Some(Token::Byte(own)) => {
                    width = 1;
                    bytes[at] == *own
                }
                Some(Token::Char(own)) => matches!(unit, Some(unit) if unit == *own),
                Some(Token::Class { negated, ranges }) => {
                    unit.is_some_and(|unit| ranges.iter().any(|r| r.contains(&unit))) != *negated
                }
                None => false,
            };
            (token, at) = match retry {
                _ if fits => (token + 1, at + width),
                Some(further) => further,
                None => return false,
            };
        }
        matches!(self.tokens[token..], [] | [Token::Many])
    }

    /// The literal texts between the glob's wildcards. A name that matches contains all of them.
    pub(crate) fn texts(&self) -> Vec<Vec<u8>> {
        let stretches = self.tokens.split(|token| token.bytes().is_none()).filter(|tokens| !tokens.is_empty());
        stretches.map(|tokens| tokens.iter().filter_map(Token::bytes).flatten().collect()).collect()
    }
}

/// Reads what follows a `[`, and moves `rest` past the `]`.
fn parse_class(rest: &mut &str) -> Result<Token, Problem> {
    let negated = rest.starts_with(['!', '^']);
    let body = &rest[usize::from(negated)..];
    // A `]` that comes first is a member of the class, and does not close it.
    let Some((end, _)) = body.char_indices().skip(1).find(|&(_, c)| c == ']') else {
        return Err(Problem::new("a `[` is never closed").help("write `[[]` for a bracket"));
    };
    *rest = &body[end + 1..];
    if let Some(byte) = escaped_byte(&body[..end]) {
        return Ok(Token::Byte(byte));
    }
    let members: Vec<char> = body[..end].chars().collect();
    if let (false, &[only]) = (negated, &members[..]) {
        return Ok(Token::Char(only));
    }
    let mut ranges = Vec::new();
    let mut members = &members[..];
    loop {
        let (low, high, after) = match members {
            [low, '-', high, after @ ..] => (*low, *high, after),
            [one, after @ ..] => (*one, *one, after),
            [] => return Ok(Token::Class { negated, ranges }),
        };
        if low > high {
            return Err(Problem::new(format!("the range `{low}-{high}` runs backwards")));
        }
        ranges.push(low..=high);
        members = after;
    }
}

/// The character that starts at `at`, or `None` for a byte that is not UTF-8, and its length in bytes.
fn unit_at(bytes: &[u8], at: usize) -> (Option<char>, usize) {
    if bytes[at] < 0x80 {
        return (Some(bytes[at] as char), 1);
    }
    let window = &bytes[at..bytes.len().min(at + 4)];
    let unit = window.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    (unit, unit.map_or(1, char::len_utf8))
}
