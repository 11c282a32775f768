//! The modules of `xtask` and `data-rules` use each other one way only.
//!
//! The sources are read as tokens, so code for every platform and feature counts. Test modules do not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

/// The top-level modules of `xtask`. Each may use only those before it.
const LAYERS: &str = "error files util cas action cargo sandbox reapi cache inputs plan exec verdict schedule \
                      session nextest adopt report cli";

/// Words, and the modules of `xtask` that alone may hold them.
const CONFINED: &[(&str, &str)] = &[
    ("print! println! eprint! eprintln!", "report"),
    // `action::output` only takes colours out of text.
    ("anstream", "report action::output"),
    ("async", "reapi"),
    ("unsafe", "sandbox util::lifetime util::name_service"),
];

#[test]
fn xtask_has_no_circle() {
    assert_none(&Crate::read("xtask").circles());
}

#[test]
fn xtask_keeps_to_its_layers() {
    assert!(names(LAYERS).len() <= 20);
    assert_none(&Crate::read("xtask").out_of_order(LAYERS));
}

#[test]
fn xtask_confines_printing_async_and_unsafe() {
    assert_none(&Crate::read("xtask").strays(CONFINED));
}

#[test]
fn data_rules_has_no_circle_and_no_printing_async_or_unsafe() {
    let rules = Crate::read("data-rules");
    let nowhere: Vec<_> = CONFINED.iter().map(|&(words, _)| (words, "")).collect();
    assert_none(&[rules.circles(), rules.strays(&nowhere)].concat());
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

/// A path such as `crate::plan::Plan`, by its segments.
type Segments = Vec<String>;

/// The modules that have a file, by their paths from the root. An inline module is part of its file.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

#[derive(Default)]
struct Module {
    file: String,
    children: BTreeSet<String>,
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, Segments>,
    reexports: Vec<Segments>,
    uses: Vec<Segments>,
    /// Every word of the code. A macro's has its `!`.
    words: BTreeSet<String>,
}

/// For each module, those that it uses, with the first place that does.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

/// The node for what a folder's `mod.rs` or `lib.rs` defines itself.
const PARENT: &str = "(parent)";

impl Crate {
    fn read(package: &str) -> Self {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src");
        let mut this = Self::default();
        this.load(Vec::new(), &|file| fs::read_to_string(sources.join(file)).ok());
        this
    }

    fn load(&mut self, path: Segments, read: &dyn Fn(&str) -> Option<String>) {
        let stem = if path.is_empty() { "lib".to_owned() } else { path.join("/") };
        let (text, file) = [format!("{stem}.rs"), format!("{stem}/mod.rs")]
            .into_iter()
            .find_map(|file| Some((read(&file)?, file)))
            .unwrap_or_else(|| panic!("the module `{stem}` has no file"));
        let mut module = Module { file, ..Module::default() };
        module.scan(&tokens(&text), 0);
        for child in &module.children {
            self.load([&path[..], std::slice::from_ref(child)].concat(), read);
        }
        self.0.insert(path, module);
    }

    /// The module that defines the item at `path`, as `from` writes it.
    ///
    /// A name that is not known counts as `from`'s own, which makes no edge.
    fn owner(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let Some((first, rest)) = path.split_first() else { return Some(from.to_vec()) };
        let module = &self.0[from];
        match first.as_str() {
            "crate" => self.owner(&[], rest),
            "self" => self.owner(from, rest),
            "super" => self.owner(from.split_last()?.1, rest),
            _ if module.children.contains(first) => self.owner(&[from, &path[..1]].concat(), rest),
            _ => match module.imports.get(first) {
                Some(import) if import[0] == *first => None,
                Some(import) => self.owner(from, &[import, rest].concat()),
                None => Some(from.to_vec()),
            },
        }
    }

    /// The uses among the children of each folder.
    fn graphs(&self) -> BTreeMap<Segments, Graph> {
        let mut graphs = BTreeMap::<Segments, Graph>::new();
        for (from, module) in &self.0 {
            let uses = module.uses.iter().map(|path| (path, false));
            for (path, is_reexport) in uses.chain(module.reexports.iter().map(|path| (path, true))) {
                let Some(to) = self.owner(from, path) else { continue };
                if to == *from || (is_reexport && to.starts_with(from)) {
                    continue;
                }
                let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
                let node = |path: &Segments| path.get(shared).map_or(PARENT, String::as_str).to_owned();
                let edges = graphs.entry(from[..shared].to_vec()).or_default().entry(node(from)).or_default();
                edges.entry(node(&to)).or_insert_with(|| format!("{} uses {}", module.file, path.join("::")));
            }
        }
        graphs
    }

    /// The shortest circle through each edge that lies on one.
    fn circles(&self) -> Vec<String> {
        let mut found = BTreeSet::new();
        for (folder, graph) in self.graphs() {
            for (from, to) in graph.iter().flat_map(|(from, edges)| edges.keys().map(move |to| (from, to))) {
                let Some(mut circle) = shortest_way(&graph, to, from) else { continue };
                let least = (0..circle.len()).min_by_key(|&index| circle[index]).unwrap();
                circle.rotate_left(least);
                circle.push(circle[0]);
                let edges: String = circle.windows(2).map(|pair| format!("\n  {}", graph[pair[0]][pair[1]])).collect();
                found.insert(format!("circle in /{}: {}{edges}", folder.join("/"), circle.join(" -> ")));
            }
        }
        found.into_iter().collect()
    }

    fn out_of_order(&self, layers: &str) -> Vec<String> {
        let order = [names(layers), vec![PARENT]].concat();
        let rank = |name: &str| order.iter().position(|layer| *layer == name);
        let unlisted = self.0[&Vec::new()].children.iter().filter(|name| rank(name).is_none());
        let mut faults: Vec<_> = unlisted.map(|name| format!("`{name}` is not among the layers")).collect();
        for (from, edges) in self.graphs().remove(&Vec::new()).unwrap_or_default() {
            let upward = edges.iter().filter(|(to, _)| rank(&from).is_some_and(|own| Some(own) < rank(to)));
            faults.extend(upward.map(|(to, place)| format!("`{from}` is below `{to}`, but {place}")));
        }
        faults
    }

    fn strays(&self, confined: &[(&str, &str)]) -> Vec<String> {
        let mut faults = Vec::new();
        for (path, module) in &self.0 {
            for (words, homes) in confined {
                let is_home = |home: &&str| path.starts_with(&home.split("::").map(str::to_owned).collect::<Vec<_>>());
                if !names(homes).iter().any(is_home) {
                    let held = names(words).into_iter().filter(|word| module.words.contains(*word));
                    faults.extend(held.map(|word| format!("{} has `{word}`", module.file)));
                }
            }
        }
        faults
    }
}

fn names(list: &str) -> Vec<&str> {
    list.split_whitespace().collect()
}

fn shortest_way<'a>(graph: &'a Graph, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
    let mut ways = VecDeque::from([vec![from]]);
    let mut seen = BTreeSet::from([from]);
    while let Some(way) = ways.pop_front() {
        let last = way[way.len() - 1];
        if last == to {
            return Some(way);
        }
        let next = graph.get(last).into_iter().flat_map(BTreeMap::keys).map(String::as_str);
        ways.extend(next.filter(|next| seen.insert(next)).map(|next| [&way[..], &[next]].concat()));
    }
    None
}

impl Module {
    /// Takes in code that lies `depth` inline modules below the file.
    fn scan(&mut self, mut rest: &[&str], depth: usize) {
        let mut is_test = false;
        let mut is_public = false;
        let mut previous = "";
        while let [token, after @ ..] = rest {
            let here = std::mem::replace(&mut rest, after);
            match here {
                ["#", "[", "cfg", "(", "test", ")", ..] | ["#", "[", "cfg", "(", "all", "(", "test", ..] => {
                    is_test = true;
                }
                ["pub", ..] => {
                    is_public = true;
                    if let ["(", "crate" | "super" | "in", ..] = rest {
                        rest = group(rest).1;
                    }
                    continue;
                }
                ["mod", name, ";", ..] if !is_test => {
                    self.children.insert((*name).to_owned());
                }
                ["mod", _, "{", ..] => {
                    let body;
                    (body, rest) = group(&here[2..]);
                    if !std::mem::take(&mut is_test) {
                        self.scan(body, depth + 1);
                    }
                }
                ["use", next, ..] if *next != "<" => self.use_tree(&mut rest, Vec::new(), depth, is_public),
                [";" | "{" | "}", ..] => is_test = false,
                _ if is_word(token) && !matches!(previous, "." | "::" | "fn" | "mod") => {
                    let mut path = vec![(*token).to_owned()];
                    while let ["::", next, after @ ..] = rest {
                        path.push((*next).to_owned());
                        rest = after;
                    }
                    let is_macro = rest.first() == Some(&"!");
                    self.words.insert(if is_macro { format!("{}!", path[path.len() - 1]) } else { path[0].clone() });
                    // A lone word in lower case may be a variable with a module's name.
                    if path.len() > 1 || token.starts_with(char::is_uppercase) || rest.first() == Some(&"(") {
                        self.uses.push(from_file(path, depth));
                    }
                }
                _ => {}
            }
            (is_public, previous) = (false, *token);
        }
    }

    fn use_tree(&mut self, rest: &mut &[&str], mut path: Segments, depth: usize, is_public: bool) {
        let mut alias = None;
        loop {
            match *rest {
                ["{", ..] => {
                    while rest[0] != "}" {
                        *rest = &rest[1..];
                        if rest[0] != "}" {
                            self.use_tree(rest, path.clone(), depth, is_public);
                        }
                    }
                    *rest = &rest[1..];
                    return;
                }
                ["," | "}" | ";", ..] => break,
                ["as", name, ..] => (alias, *rest) = (Some((*name).to_owned()), &rest[1..]),
                ["::", ..] => {}
                ["self", ..] if !path.is_empty() => {}
                _ => path.push(rest[0].to_owned()),
            }
            *rest = &rest[1..];
        }
        let name = alias.unwrap_or_else(|| path[path.len() - 1].clone());
        assert!(!(is_public && name == "*"), "{} re-exports with `*`, which hides who defines a name", self.file);
        self.words.insert(path[0].clone());
        let path = from_file(path, depth);
        // An inline module's `use super::Name` is the file's own name.
        if path != ["self", &name] {
            self.imports.entry(name).or_insert_with(|| path.clone());
        }
        if is_public { &mut self.reexports } else { &mut self.uses }.push(path);
    }
}

/// A path that was written `depth` inline modules down, as the file itself would write it.
fn from_file(mut path: Segments, depth: usize) -> Segments {
    for segment in path.iter_mut().take(depth).take_while(|segment| *segment == "super") {
        "self".clone_into(segment);
    }
    path
}

/// What the bracket that `tokens` begins with holds, and what follows it.
fn group<'a, 't>(tokens: &'a [&'t str]) -> (&'a [&'t str], &'a [&'t str]) {
    let mut open = 0;
    let end = tokens.iter().position(|token| {
        open += i32::from(matches!(*token, "(" | "{")) - i32::from(matches!(*token, ")" | "}"));
        open == 0
    });
    let end = end.expect("brackets are balanced");
    (&tokens[1..end], &tokens[end + 1..])
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_word_character)
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The words and marks of Rust source, without its comments and its string and character literals.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = comment_or_literal(text).unwrap_or_else(|| {
            let word = text.find(|character| !is_word_character(character)).unwrap_or(text.len());
            let length = if text.starts_with("::") || text.starts_with("..") { 2 } else { word.max(first.len_utf8()) };
            tokens.extend((!first.is_whitespace()).then_some(&text[..length]));
            length
        });
        text = &text[length..];
    }
    tokens
}

/// The length of the comment or literal that `text` begins with.
fn comment_or_literal(text: &str) -> Option<usize> {
    let through = |start: usize, end: &str| text[start..].find(end).map_or(text.len(), |at| start + at + end.len());
    let raw = ["r", "br", "cr"].iter().find_map(|prefix| text.strip_prefix(prefix));
    if let Some((raw, body)) = raw.and_then(|raw| Some((raw, raw.trim_start_matches('#').strip_prefix('"')?))) {
        return Some(through(text.len() - body.len(), &format!("\"{}", &raw[..raw.len() - body.len() - 1])));
    }
    let mut characters = text.chars();
    match (characters.next()?, characters.next()?, characters.next()) {
        ('/', '/', _) => Some(through(2, "\n")),
        ('/', '*', _) => Some(through(2, "*/")),
        ('\'', '\\', _) => Some(through(3, "'")),
        ('\'', character, Some('\'')) => Some(character.len_utf8() + 2),
        ('"', ..) => {
            let mut end = 1;
            while text.as_bytes()[end] != b'"' {
                end += if text.as_bytes()[end] == b'\\' { 2 } else { 1 };
            }
            Some(end + 1)
        }
        _ => None,
    }
}

/// The checks fail where they should.
mod checker {
    use super::Crate;

    fn made_up(files: &[(&str, &str)]) -> Crate {
        let mut made = Crate::default();
        made.load(Vec::new(), &|file| files.iter().find(|(name, _)| *name == file).map(|(_, text)| (*text).to_owned()));
        made
    }

    #[test]
    fn finds_circles_at_every_depth_and_through_reexports() {
        let made = made_up(&[
            ("lib.rs", "mod a; mod b; pub use b::B;"),
            ("a.rs", "use crate::{B as Other,};"),
            ("b/mod.rs", "mod c; mod d; pub(crate) use c::C; use d::{self, D}; pub struct B(D);"),
            ("b/c.rs", "fn f() { crate::a::f(); }"),
            ("b/d.rs", "mod inline { use super::super::{B, C}; }"),
        ]);
        let expected = [
            "circle in /: a -> b -> a\n  a.rs uses crate::B\n  b/c.rs uses crate::a::f",
            "circle in /b: (parent) -> d -> (parent)\n  b/mod.rs uses d\n  b/d.rs uses self::super::B",
        ];
        assert_eq!(made.circles(), expected);
    }

    #[test]
    fn a_reexport_is_a_use_only_where_the_parent_names_it_again() {
        let child = ("a.rs", "use super::Own;");
        assert!(made_up(&[("lib.rs", "mod a; pub use a::A; struct Own;"), child]).circles().is_empty());
        assert_eq!(made_up(&[("lib.rs", "mod a; pub use a::A; struct Own(A);"), child]).circles().len(), 1);
    }

    #[test]
    fn passes_over_comments_literals_and_test_modules() {
        let quiet = r##"
            // crate::b::B
            /* unsafe */ const C: (char, char, &str, &'static str) = ('"', '\'', "\" crate::b::B", r#"" crate::b::B"#);
            #[cfg(all(test, unix))] mod tests { use crate::b::B; fn f() { println!(); } }
            #[cfg(test)] mod elsewhere;"##;
        let with = |a: &str| made_up(&[("lib.rs", "mod a; mod b;"), ("a.rs", a), ("b.rs", "use super::a::C;")]);
        assert!(with(quiet).circles().is_empty());
        assert!(with(quiet).strays(super::CONFINED).is_empty());
        assert_eq!(with(&format!("{quiet} type T = crate::b::B;")).circles().len(), 1);
    }

    #[test]
    fn finds_upward_uses_unlisted_modules_and_stray_words() {
        let made = made_up(&[
            ("lib.rs", "mod low; mod report; mod extra; fn top() { report::f() }"),
            ("low.rs", "use anstream::stderr; pub async fn f() { unsafe { crate::report::f() }; std::eprintln!(); }"),
            ("report.rs", "fn f() { println!(); crate::top() }"),
            ("extra.rs", ""),
        ]);
        let expected = [
            "`extra` is not among the layers",
            "`low` is below `report`, but low.rs uses crate::report::f",
            "`report` is below `(parent)`, but report.rs uses crate::top",
        ];
        assert_eq!(made.out_of_order("low report"), expected);
        let expected = ["eprintln!", "anstream", "async", "unsafe"].map(|word| format!("low.rs has `{word}`"));
        assert_eq!(made.strays(super::CONFINED), expected);
    }
}
