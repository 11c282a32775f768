//! The variables and the file names that a run's code spells out. To read a variable leaves no trace at run time, and
//! neither does a look for a name that nobody has thought of.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::action::Action;
use crate::files::RawPath;
use crate::util::literals;

/// How many of a run's data files are looked at for being scripts.
const MOST_FILES: usize = 1_000;
const LARGEST_SCRIPT: u64 = 1 << 20;
/// Each name costs a question in each lookout.
const MOST_NAMES: usize = 200;
const SCRIPT_ENDINGS: [&str; 7] = ["sh", "bash", "py", "rb", "pl", "js", "mjs"];

/// What each file mentions, so that one which many targets link is searched once.
#[derive(Default)]
pub(super) struct Index(Mutex<HashMap<PathBuf, Arc<Mentions>>>);

#[derive(Default)]
struct Mentions {
    variables: Vec<String>,
    names: Vec<String>,
}

impl Index {
    /// `used` are files of the host.
    pub(super) fn variables(&self, root: &Path, action: &Action, used: &BTreeSet<RawPath>) -> BTreeSet<String> {
        let data =
            action.data.leaves().take(MOST_FILES).filter(|path| path.extension().is_none_or(|ending| ending != "rs"));
        let sources = action.sources.paths.iter().chain(&action.program_sources).cloned();
        let programs = used.iter().filter(|path| path.parent().is_some_and(|folder| folder.ends_with("bin")));
        let files = sources.chain(data).chain(programs.map(|path| path.0.clone()));
        let mut variables: BTreeSet<_> = files.flat_map(|path| self.of(&root.join(path)).variables.clone()).collect();
        // A genrule may give its script as an argument.
        let scripts = action.commands.iter().flat_map(|words| words.windows(2)).filter(|pair| pair[0] == "-c");
        variables.extend(scripts.flat_map(|pair| in_script(&pair[1].to_string_lossy())));
        variables
    }

    /// Those of its own package come first, where there are too many.
    pub(super) fn names(&self, root: &Path, action: &Action) -> BTreeSet<OsString> {
        let mut sources: Vec<_> = action.sources.paths.iter().map(|path| root.join(path)).collect();
        sources.sort_by_key(|path| (!path.starts_with(action.cwd.join("tests")), !path.starts_with(&action.cwd)));
        let mut names = BTreeSet::from([".git".into()]);
        for name in sources.iter().flat_map(|path| self.of(path).names.clone()) {
            if names.insert(name.into()) && names.len() == MOST_NAMES {
                break;
            }
        }
        names
    }

    fn of(&self, file: &Path) -> Arc<Mentions> {
        let mut known = self.0.lock().expect("nothing panics under this lock");
        Arc::clone(known.entry(file.to_owned()).or_insert_with(|| Arc::new(search(file).unwrap_or_default())))
    }
}

fn search(file: &Path) -> Option<Mentions> {
    match file.extension().and_then(|ending| ending.to_str()) {
        Some("rs") => Some(in_rust(&std::fs::read_to_string(file).ok()?)),
        ending if ending.is_none_or(|ending| SCRIPT_ENDINGS.contains(&ending)) && file.is_file() => {
            let (mut file, mut start, mut text) = (std::fs::File::open(file).ok()?, [0; 2], String::new());
            file.read_exact(&mut start).ok().filter(|()| ending.is_some() || start == *b"#!")?;
            start.chain(file.take(LARGEST_SCRIPT)).read_to_string(&mut text).ok()?;
            Some(Mentions { variables: in_script(&text), names: Vec::new() })
        }
        _ => None,
    }
}

fn in_rust(text: &str) -> Mentions {
    let (mut found, mut is_script) = (Mentions::default(), false);
    for (before, literal) in literals::of(text) {
        let calls = |name: &str| before.strip_suffix(name).is_some_and(|rest| !rest.ends_with(is_in_name));
        // A constant that is named for holding the name of a variable.
        let constant = before.strip_suffix("str =").and_then(|rest| rest.rsplit_once(':')?.0.rsplit(' ').next());
        let is_constant = constant.is_some_and(|name| {
            name == literal || name.split('_').any(|word| matches!(word, "ENV" | "VAR" | "VARIABLE"))
        });
        if std::mem::replace(&mut is_script, literal == "-c") {
            found.variables.extend(in_script(literal));
        } else if ["var(", "var_os(", "getenv(", "env ="].into_iter().any(calls) || is_constant {
            found.variables.push(literal.to_owned());
        } else if (literal.contains(['.', '/']) || calls("join(")) && !literal.contains([' ', '\\', ':']) {
            let names = literal.split('/').filter(|name| !name.trim_matches('.').is_empty() && !name.contains('{'));
            found.names.extend(names.map(str::to_owned));
        }
    }
    found
}

/// The variables that a script reads and does not set, in the ways of the shell and of the usual interpreters.
fn in_script(text: &str) -> Vec<String> {
    let starts = ["$", "environ[", "environ.get(", "getenv(", "ENV[", "ENV{", "process.env."];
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
        let script = "X=1\nB=${B:-b}\necho $X \"$A\" $PWD; python -c 'os.environ[\"C\"]'";
        assert_eq!(super::in_script(script), ["A", "B", "C"]);
    }

    #[test]
    fn names_come_from_what_looks_like_a_path() {
        let source = r#"read("../share/a.txt"); home.join("notes"); format!("{home}/.rc"); "word"; "Some text.";"#;
        assert_eq!(super::in_rust(source).names, ["share", "a.txt", "notes", ".rc"]);
    }
}
