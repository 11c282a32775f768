//! The variables and the file names that a run's code spells out. To read a variable leaves no trace at run time, and
//! neither does a look for a name that nobody has thought of.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::action::Action;
use crate::files::{self, RawPath};
use crate::util::literals;
use crate::util::once_map::OnceMap;

/// How many of a run's data files are looked at for being scripts.
const MOST_FILES: usize = 1_000;
const LARGEST_SCRIPT: u64 = 1 << 20;
/// Each name costs a question in each lookout.
const MOST_NAMES: usize = 200;
const SCRIPT_ENDINGS: [&str; 7] = ["sh", "bash", "py", "rb", "pl", "js", "mjs"];
/// Parts of the words with which Rust code asks who runs it, or sets and meets permissions.
const ON_PRIVILEGE: [&str; 8] = ["ermission", "readonly", "uid(", "is_root", "whoami", "chmod", "chown", "EACCES"];
/// The programs with which a script does the same.
const PRIVILEGE_PROGRAMS: [&str; 7] = ["id", "whoami", "chmod", "chown", "su", "sudo", "mount"];

/// What each file mentions, so that one which many targets link is searched once.
pub(crate) struct Index {
    root: PathBuf,
    known: OnceMap<PathBuf, Arc<Mentions>>,
}

#[derive(Default)]
struct Mentions {
    variables: Vec<String>,
    names: Vec<String>,
    minds_privilege: bool,
}

impl Index {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), known: OnceMap::new() }
    }

    /// The variables that the Rust sources of `action` and of its programs read.
    pub(crate) fn variables(&self, action: &Action) -> BTreeSet<String> {
        let sources = action.sources.paths.iter().chain(&action.program_sources).filter(|path| is_rust(path));
        sources.flat_map(|path| self.of(path).variables.clone()).collect()
    }

    /// Those that scripts read: in its commands, among the host's files that it `used`, and in its data if they can be
    /// run or it names them.
    pub(crate) fn variables_of_scripts(&self, action: &Action, used: &BTreeSet<RawPath>) -> BTreeSet<String> {
        let names = std::cell::LazyCell::new(|| self.names(action));
        let may_run = |path: &PathBuf| {
            let is_named = path.file_name().is_some_and(|name| names.contains(name) || !action.outs.is_empty());
            is_named || self.root.join(path).metadata().is_ok_and(|found| files::is_executable(&found))
        };
        let data = action.data.leaves().take(MOST_FILES).filter(|path| may_be_script(path) && may_run(path));
        let programs = used.iter().filter(|path| path.parent().is_some_and(|folder| folder.ends_with("bin")));
        let files = data.chain(programs.map(|path| path.0.clone())).flat_map(|path| self.of(&path).variables.clone());
        let pairs = action.commands.iter().flat_map(|words| words.windows(2));
        let inline = pairs.filter(|pair| is_script_option(&pair[0].to_string_lossy()));
        files.chain(inline.flat_map(|pair| in_script(&pair[1].to_string_lossy()))).collect()
    }

    /// Whether it may get another result for root, going by its sources and the host's files that it `used`.
    pub(crate) fn minds_privilege(&self, action: &Action, used: &BTreeSet<RawPath>) -> bool {
        let mut sources = action.sources.paths.iter().chain(&action.program_sources).filter(|path| is_rust(path));
        used.iter().any(|path| PRIVILEGE_PROGRAMS.iter().any(|program| path.ends_with(program)))
            || sources.any(|path| self.of(path).minds_privilege)
    }

    /// The names of files and folders that its sources spell out: first those of its own package, if there are too many.
    pub(crate) fn names(&self, action: &Action) -> BTreeSet<OsString> {
        let mut sources: Vec<_> = action.sources.paths.iter().map(|path| self.root.join(path)).collect();
        let tests = action.cwd.join("tests");
        sources.sort_by_cached_key(|path| (!path.starts_with(&tests), !path.starts_with(&action.cwd)));
        let mut names = BTreeSet::from([".git".into()]);
        for name in sources.iter().filter(|path| is_rust(path)).flat_map(|path| self.of(path).names.clone()) {
            if names.insert(name.into()) && names.len() == MOST_NAMES {
                break;
            }
        }
        names
    }

    fn of(&self, file: &Path) -> Arc<Mentions> {
        let file = self.root.join(file);
        self.known.get(file.clone(), || Arc::new(search(&file).unwrap_or_default()))
    }
}

/// Markdown among the sources holds doctests.
fn is_rust(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "rs" || ending == "md")
}

fn may_be_script(file: &Path) -> bool {
    file.extension().is_none_or(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known))
}

/// Such as `-c` or `-euc`.
fn is_script_option(word: &str) -> bool {
    word.len() < 6 && word.starts_with('-') && word.ends_with('c')
}

fn search(file: &Path) -> Option<Mentions> {
    if is_rust(file) {
        return Some(in_rust(&std::fs::read_to_string(file).ok()?));
    }
    let mut content = std::fs::File::open(Some(file).filter(|file| may_be_script(file) && file.is_file())?).ok()?;
    let (mut start, mut text) = ([0; 2], String::new());
    content.read_exact(&mut start).ok().filter(|()| file.extension().is_some() || start == *b"#!")?;
    start.chain(content.take(LARGEST_SCRIPT)).read_to_string(&mut text).ok()?;
    Some(Mentions { variables: in_script(&text), ..Mentions::default() })
}

fn in_rust(text: &str) -> Mentions {
    let (mut found, mut is_script) = (Mentions::default(), false);
    found.minds_privilege = ON_PRIVILEGE.iter().any(|part| text.contains(part));
    let mut reads = ["::var(", "::var_os("].into_iter().flat_map(|call| text.split(call).skip(1));
    let computes_names = reads.any(|rest| !rest.trim_start().starts_with('"'));
    for (before, literal) in literals::of(text) {
        let calls = |name: &str| before.strip_suffix(name).is_some_and(|rest| !rest.ends_with(is_in_name));
        // A constant that is named for holding the name of a variable.
        let constant = before.strip_suffix("str =").and_then(|rest| rest.rsplit_once(':')?.0.rsplit(' ').next());
        let is_constant = constant.is_some_and(|name| {
            name == literal || name.split('_').any(|word| matches!(word, "ENV" | "VAR" | "VARIABLE"))
        });
        let may_be_passed_on = computes_names
            && literal.trim_matches('_').contains('_')
            && literal.chars().all(|c| is_in_name(c) && !c.is_lowercase())
            && !["env(", "env!(", "set_var(", "remove_var(", "env_remove("].iter().any(|call| before.ends_with(call));
        if std::mem::replace(&mut is_script, is_script_option(literal)) {
            found.variables.extend(in_script(literal));
        }
        if ["var(", "var_os(", "getenv(", "env ="].into_iter().any(calls) || is_constant || may_be_passed_on {
            found.variables.push(literal.to_owned());
        }
        let is_one_word = !literal.contains(' ');
        let is_path = |word: &&str| {
            (word.contains('/') || is_one_word && (word.contains('.') || calls("join("))) && !word.contains(':')
        };
        let names = literal.split([' ', ';', '"', '\\']).filter(is_path).flat_map(|path| path.split('/'));
        found.names.extend(
            names.filter(|name| !name.trim_matches('.').is_empty() && !name.contains(['{', '$'])).map(str::to_owned),
        );
    }
    found
}

/// The variables that a script reads and does not set, in the ways of the shell and of the usual interpreters.
fn in_script(text: &str) -> Vec<String> {
    let starts = ["$", "environ[", "environ.get(", "getenv(", "ENV[", "ENV{", "process.env.", "printenv "];
    let rests = starts.into_iter().flat_map(|start| text.split(start).skip(1));
    let names = rests.filter_map(|rest| rest.trim_start_matches(['{', '"', '\'']).split(|c| !is_in_name(c)).next());
    let is_set = |name: &str| {
        text.lines().any(|line| {
            line.trim_start().strip_prefix(name).is_some_and(|rest| rest.starts_with('=') && !rest.contains(name))
        })
    };
    // The shell sets these by itself.
    let names: BTreeSet<_> = names.filter(|name| !["", "PWD", "OLDPWD", "SHLVL", "_"].contains(name)).collect();
    names.into_iter().filter(|name| !is_set(name)).map(str::to_owned).collect()
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_reads_count() {
        let source = r#"env::var("A"); var_os( "B"); env::set_var("X", "x"); var(name); env!("X"); .env("X", "x");
            #[arg(env = "C")] const LEVEL_ENV: &str = "D"; const TITLE: &str = "X"; args(["-c", "test $E"]); "$X"; var("X"#;
        assert_eq!(super::in_rust(source).variables, ["A", "B", "C", "D", "E"]);
        assert_eq!(
            super::in_rust(r#"env::var(name); flag("A_B"); "_"; .env("X_Y", "X"); ["-ec", "printenv C"]"#).variables,
            ["A_B", "C"]
        );
        let script = "X=1\nB=${B:-b}\necho $X \"$A\" $PWD; python -c 'os.environ[\"C\"]'";
        assert_eq!(super::in_script(script), ["A", "B", "C"]);
    }

    #[test]
    fn names_come_from_what_looks_like_a_path() {
        let source = r#"read("../share/a.txt"); home.join("notes"); format!("{home}/.rc"); "word"; "Some text."; "cat $HOME/.x";"#;
        assert_eq!(super::in_rust(source).names, ["share", "a.txt", "notes", ".rc", ".x"]);
    }
}
