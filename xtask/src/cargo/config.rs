//! The few values of Cargo's configuration that we have to know ourselves.
//!
//! Stable Cargo has no command that prints them. The order of precedence is that of the Cargo
//! book: `--config`, the environment, then the files from the working directory upward.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use cargo_platform::{Cfg, Platform};
use toml_edit::{DocumentMut, Item, TomlError, Value};

use crate::action::Env;
use crate::cas::{Digest, Hasher};

pub(crate) struct Config {
    /// The configuration files and `--config` values, with the highest precedence first.
    layers: Vec<ConfigLayer>,
    env: Env,
    cwd: PathBuf,
    pub(crate) home: PathBuf,
}

struct ConfigLayer {
    /// The file that the layer was read from. `None` for a value on the command line.
    file: Option<PathBuf>,
    beats_env: bool,
    text: String,
    values: DocumentMut,
}

/// A configuration value that is a list of words, and the folder that paths in the value are relative to.
struct ConfiguredCommand {
    words: Vec<String>,
    base: PathBuf,
}

/// The limit on nested `include`s, deeper than any real chain. Cargo itself checks for cycles.
const MOST_INCLUDES: usize = 16;

impl Config {
    pub(super) fn load(arguments: &[String], env: &Env) -> Result<Self> {
        let cwd = std::env::current_dir().context("cannot find the working directory")?;
        let home = match env.get(OsStr::new("CARGO_HOME")).filter(|home| !home.is_empty()) {
            Some(home) => cwd.join(home),
            None => std::env::home_dir().context("cannot find the home folder")?.join(".cargo"),
        };
        let mut config = Self { layers: Vec::new(), env: env.clone(), cwd: cwd.clone(), home: home.clone() };
        for argument in arguments.iter().rev() {
            if Path::new(argument).is_file() {
                config.add_file(&cwd.join(argument), true, 0)?;
            } else {
                let added = config.add(None, true, argument.clone(), 0);
                added.with_context(|| format!("cannot read --config {}", super::config_argument::shown(argument)))?;
            }
        }
        let mut folders: Vec<_> = cwd.ancestors().map(|folder| folder.join(".cargo")).collect();
        if !folders.contains(&home) {
            folders.push(home);
        }
        for file in folders.iter().map(|folder| file_in(folder)).filter(|file| file.is_file()) {
            config.add_file(&file, false, 0)?;
        }
        Ok(config)
    }

    fn add_file(&mut self, file: &Path, beats_env: bool, depth: usize) -> Result<()> {
        let mut attempt = || self.add(Some(file), beats_env, fs::read_to_string(file)?, depth);
        attempt().with_context(|| format!("cannot read {}", file.display()))
    }

    fn add(&mut self, file: Option<&Path>, beats_env: bool, text: String, depth: usize) -> Result<()> {
        // The parser's own report quotes the line, which may hold a token.
        let values: DocumentMut = text.parse().map_err(|error: TomlError| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        let folder = file.and_then(Path::parent).unwrap_or(&self.cwd);
        let includes: Vec<_> = included(values.get("include")).into_iter().map(|path| folder.join(path)).collect();
        self.layers.push(ConfigLayer { file: file.map(Path::to_owned), beats_env, text, values });
        for file in includes.iter().rev().filter(|file| file.is_file() && depth < MOST_INCLUDES) {
            self.add_file(file, beats_env, depth + 1)?;
        }
        Ok(())
    }

    pub(super) fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for layer in &self.layers {
            hasher.text(layer.file.as_deref().unwrap_or(&self.cwd)).bytes(&layer.text);
        }
        hasher.finish()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.layers.iter().filter_map(|layer| layer.file.as_deref())
    }

    /// The value in effect for a `key` that holds one string, number or boolean, as text.
    pub(crate) fn scalar(&self, key: &[&str]) -> Option<String> {
        self.values(key).find_map(|(item, _)| {
            let number = item.as_integer().map(|number| number.to_string());
            item.as_str().map(str::to_owned).or(number).or(item.as_bool().map(|flag| flag.to_string()))
        })
    }

    /// The value in effect for a `key` that holds one path. A relative path is resolved as Cargo resolves it.
    pub(crate) fn path(&self, key: &[&str]) -> Option<PathBuf> {
        Some(self.strongest(key)?.base.join(self.scalar(key)?))
    }

    /// Each value of a top-level `key`, highest precedence first, with its file and the base folder for its paths.
    pub(crate) fn tables(&self, key: &str) -> impl Iterator<Item = (&Item, Option<&Path>, &Path)> {
        self.layers
            .iter()
            .filter_map(move |layer| Some((layer.get(&[key])?, layer.file.as_deref(), layer.base(&self.cwd))))
    }

    /// The names of the variables that the configuration sets in `[env]`.
    pub(crate) fn env_names(&self) -> BTreeSet<String> {
        self.keys_of("env")
    }

    /// The name and the value of each variable that the user's personal configuration has in `[env]`.
    ///
    /// All configuration counts as personal, except the files that are in the `checkout` and outside Cargo's home.
    pub(crate) fn personal_variables(&self, checkout: &Path) -> Vec<(&str, &str)> {
        let is_shared = |file: &Path| {
            let file = crate::files::PathResolution::of(file).end;
            file.starts_with(checkout) && !file.starts_with(crate::files::PathResolution::of(&self.home).end)
        };
        let personal = self.layers.iter().filter(|layer| !layer.file.as_deref().is_some_and(is_shared));
        let entries = personal.filter_map(|layer| layer.get(&["env"])?.as_table_like()).flat_map(|table| table.iter());
        entries
            .filter_map(|(name, item)| Some((name, item.as_str().or_else(|| item.get("value")?.as_str())?)))
            .collect()
    }

    /// Every string that is a value anywhere in the configuration.
    pub(super) fn strings(&self) -> Vec<&str> {
        fn add<'v>(value: &'v Value, all: &mut Vec<&'v str>) {
            match value {
                Value::String(text) => all.push(text.value()),
                Value::Array(list) => list.iter().for_each(|value| add(value, all)),
                Value::InlineTable(table) => table.iter().for_each(|(_, value)| add(value, all)),
                _ => {}
            }
        }
        let mut all = Vec::new();
        let mut pending: Vec<_> = self.layers.iter().map(|layer| layer.values.as_item()).collect();
        while let Some(item) = pending.pop() {
            pending.extend(item.as_table().into_iter().flatten().map(|(_, inner)| inner));
            item.as_value().into_iter().for_each(|value| add(value, &mut all));
        }
        all
    }

    /// The paths of the compilers, wrappers, linkers and source folders that the configuration tells Cargo to use.
    pub(crate) fn named_paths(&self) -> Vec<PathBuf> {
        let tools =
            ["rustc", "rustc-wrapper", "rustc-workspace-wrapper", "rustdoc"].map(|name| self.path(&["build", name]));
        let each = |(table, key)| self.keys_of(table).into_iter().map(move |name| self.path(&[table, &name, key]));
        let others = [("target", "linker"), ("source", "directory"), ("source", "local-registry")].map(each);
        tools.into_iter().chain(others.into_iter().flatten()).flatten().collect()
    }

    /// The folders that replace a registry or a git source, as `cargo vendor` sets them up.
    pub(crate) fn vendor_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.keys_of("source").into_iter().filter_map(|name| self.path(&["source", &name, "directory"]))
    }

    /// A digest of what `[env]` says of the variables that `is_wanted` picks by name.
    pub(crate) fn digest_of_env(&self, is_wanted: impl Fn(&str) -> bool) -> Digest {
        let mut hasher = Hasher::default();
        for name in self.env_names().into_iter().filter(|name| is_wanted(name)) {
            for item in self.layers.iter().filter_map(|layer| layer.get(&["env", &name])) {
                hasher.bytes(&name).bytes(item.to_string());
            }
        }
        hasher.finish()
    }

    /// The triples in `build.target`.
    pub(super) fn targets(&self) -> Vec<String> {
        self.strongest(&["build", "target"]).map(|found| found.words).unwrap_or_default()
    }

    /// The `rustc`, `rustdoc` or `rustc-wrapper` that the user chose, if any.
    pub(super) fn tool(&self, name: &str) -> Option<PathBuf> {
        if let Some(path) = self.env.get(OsStr::new(&name.to_uppercase().replace('-', "_"))) {
            return Some(program_path(&self.cwd, &path.to_string_lossy()));
        }
        self.strongest(&["build", name]).map(|found| program_path(&found.base, &found.words.join(" ")))
    }

    /// The user's own runner for a platform, with its arguments; empty where there is none.
    pub(super) fn runner(&self, triple: &str, cfgs: &[Cfg]) -> Result<Vec<OsString>> {
        let mut found: Vec<_> = self.strongest(&["target", triple, "runner"]).into_iter().collect();
        if found.is_empty() {
            found.extend(self.matching(cfgs).filter_map(|key| self.strongest(&["target", &key, "runner"])));
        }
        if found.len() > 1 {
            bail!("several `target.'cfg(..)'.runner` in Cargo's configuration match {triple}");
        }
        let Some((ConfiguredCommand { words, base }, [program, ..])) =
            found.first().map(|found| (found, &found.words[..]))
        else {
            return Ok(Vec::new());
        };
        let arguments = words[1..].iter().map(OsString::from);
        Ok(std::iter::once(program_path(base, program).into()).chain(arguments).collect())
    }

    /// Whether the triple's runner is written as one string. Cargo refuses to override that with a list.
    pub(super) fn runner_is_a_string(&self, triple: &str) -> bool {
        self.layers.iter().any(|layer| layer.get(&["target", triple, "runner"]).is_some_and(Item::is_str))
    }

    /// The flags that Cargo passes to rustc for `triple`, given the `cfgs` that are known so far.
    pub(super) fn rustflags(&self, triple: &str, cfgs: &[Cfg]) -> Vec<String> {
        let variable = |name: &str| self.env.get(OsStr::new(name)).and_then(|value| value.to_str());
        if let Some(flags) = variable("CARGO_ENCODED_RUSTFLAGS") {
            return flags.split_terminator('\x1f').map(str::to_owned).collect();
        }
        if let Some(flags) = variable("RUSTFLAGS") {
            return flags.split_whitespace().map(str::to_owned).collect();
        }
        let joined = |key: &[&str]| self.all(key).rev().flat_map(|found| found.words).collect::<Vec<_>>();
        let keys = std::iter::once(triple.to_owned()).chain(self.matching(cfgs));
        let flags: Vec<_> = keys.flat_map(|key| joined(&["target", &key, "rustflags"])).collect();
        if flags.is_empty() { joined(&["build", "rustflags"]) } else { flags }
    }

    /// The `cfg(…)` keys under `[target]` that are true for a platform with these `cfgs`.
    fn matching(&self, cfgs: &[Cfg]) -> impl Iterator<Item = String> {
        let holds = |key: &String| matches!(key.parse(), Ok(Platform::Cfg(expression)) if expression.matches(cfgs));
        self.keys_of("target").into_iter().filter(holds)
    }

    fn keys_of(&self, table: &str) -> BTreeSet<String> {
        let tables = self.layers.iter().filter_map(|layer| layer.get(&[table])?.as_table_like());
        tables.flat_map(|table| table.iter().map(|(key, _)| key.to_owned())).collect()
    }

    fn strongest(&self, key: &[&str]) -> Option<ConfiguredCommand> {
        self.all(key).next()
    }

    /// Every value of `key` that is a list of words, with the highest precedence first.
    fn all(&self, key: &[&str]) -> impl DoubleEndedIterator<Item = ConfiguredCommand> {
        self.values(key).filter_map(|(item, base)| {
            let words = match item.as_array() {
                Some(list) => list.iter().filter_map(|word| Some(word.as_str()?.to_owned())).collect(),
                None => item.as_str()?.split_whitespace().map(str::to_owned).collect(),
            };
            Some(ConfiguredCommand { words, base: base.to_owned() })
        })
    }

    /// Every value of `key`, highest precedence first, with the folder that paths in the value are relative to.
    fn values<'a>(&'a self, key: &[&str]) -> impl DoubleEndedIterator<Item = (Item, &'a Path)> {
        let from_env = self.env.get(OsStr::new(&variable_name(key)));
        let from_env = from_env.map(|text| (toml_edit::value(&*text.to_string_lossy()), &*self.cwd));
        let of_layer = move |layer: &'a ConfigLayer| Some((layer.get(key)?.clone(), layer.base(&self.cwd)));
        let (strong, weak) = self.layers.split_at(self.layers.partition_point(|layer| layer.beats_env));
        strong.iter().filter_map(of_layer).chain(from_env).chain(weak.iter().filter_map(of_layer))
    }
}

impl ConfigLayer {
    fn base<'a>(&'a self, cwd: &'a Path) -> &'a Path {
        self.file.as_deref().and_then(|file| file.ancestors().nth(2)).unwrap_or(cwd)
    }

    fn get(&self, key: &[&str]) -> Option<&Item> {
        key.iter().try_fold(self.values.as_item(), |item, part| item.get(part))
    }
}

/// The configuration file in a `.cargo` folder. If both `config` and `config.toml` exist, Cargo reads `config`.
pub(crate) fn file_in(folder: &Path) -> PathBuf {
    Some(folder.join("config")).filter(|legacy| legacy.is_file()).unwrap_or_else(|| folder.join("config.toml"))
}

/// The paths in the value of `include`.
pub(crate) fn included(value: Option<&Item>) -> Vec<&str> {
    match value {
        Some(Item::ArrayOfTables(tables)) => tables.iter().filter_map(|table| table.get("path")?.as_str()).collect(),
        Some(item) => (item.as_array().into_iter().flatten())
            .filter_map(|value| value.as_str().or_else(|| value.as_inline_table()?.get("path")?.as_str()))
            .collect(),
        None => Vec::new(),
    }
}

/// The name of the environment variable that sets a configuration `key`, such as `CARGO_BUILD_JOBS`.
pub(super) fn variable_name(key: &[&str]) -> String {
    format!("CARGO_{}", key.join("_")).to_uppercase().replace(['-', '.'], "_")
}

/// A program with a slash in it is a path from `base`; any other is looked up in `PATH`.
fn program_path(base: &Path, program: &str) -> PathBuf {
    if program.contains(std::path::is_separator) { base.join(program) } else { program.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRIPLE: &str = "x86_64-unknown-linux-gnu";

    fn config(file: &str, env: &[(&str, &str)]) -> Config {
        let env = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut config = Config { layers: Vec::new(), env, cwd: "/cwd".into(), home: "/home".into() };
        config.add(Some(Path::new("/project/.cargo/config.toml")), false, file.to_owned(), 0).unwrap();
        config
    }

    fn runner(config: &Config) -> Result<Vec<OsString>> {
        config.runner(TRIPLE, &["unix".parse().unwrap()])
    }

    #[test]
    fn a_runner_comes_from_the_environment_then_the_triple_then_a_cfg() {
        let by_cfg = "[target.'cfg(unix)']\nrunner = ['by-cfg', 'a b']\n[target.'cfg(windows)']\nrunner = 'no'\n";
        let by_both = format!("{by_cfg}[target.{TRIPLE}]\nrunner = 'tools/run -x'\n");
        let variable = [("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER", "by-env")];

        assert_eq!(runner(&config(by_cfg, &[])).unwrap(), ["by-cfg", "a b"]);
        let from_project = Path::new("/project").join("tools/run");
        assert_eq!(runner(&config(&by_both, &[])).unwrap(), [from_project.as_os_str(), "-x".as_ref()]);
        assert_eq!(runner(&config(&by_both, &variable)).unwrap(), ["by-env"]);
    }

    #[test]
    fn two_matching_cfg_runners_are_an_error() {
        let text = "[target.'cfg(unix)']\nrunner = 'a'\n[target.'cfg(all())']\nrunner = 'b'\n";
        assert!(runner(&config(text, &[])).unwrap_err().to_string().contains("several"));
    }

    #[test]
    fn rustflags_come_from_one_source_only() {
        let text = format!("build.rustflags = '--cfg a'\ntarget.{TRIPLE}.rustflags = ['--cfg', 'b']\n");
        assert_eq!(config(&text, &[]).rustflags("other", &[]), ["--cfg", "a"]);
        assert_eq!(config(&text, &[]).rustflags(TRIPLE, &[]), ["--cfg", "b"]);
        assert_eq!(config(&text, &[("RUSTFLAGS", "--cfg c")]).rustflags(TRIPLE, &[]), ["--cfg", "c"]);
    }
}
