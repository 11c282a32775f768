//! What the manifests and the `BUILD_INFO_*` variables ask for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use toml::de::{DeTable, DeValue};

use super::watch::RerunTriggers;

pub(super) const VARIABLES: [&str; 5] =
    ["BUILD_INFO_STAMP", "BUILD_INFO_COMMIT", "BUILD_INFO_REMOTE", "BUILD_INFO_REQUIRE_GIT", "BUILD_INFO_RECORD"];

const FORGES: [&str; 4] = ["github", "gitlab", "bitbucket", "gitea"];

#[derive(Default)]
pub(super) struct Config {
    pub(super) workspace: PathBuf,
    pub(super) package_name: String,
    pub(super) version: String,
    /// The manifest's `repository`.
    pub(super) repository: Option<String>,
    /// The forge that each host runs. Keys are host names in lower case, and values are among [`FORGES`].
    pub(super) forges: BTreeMap<String, String>,
    /// The real host behind each ssh alias. Both are in lower case.
    pub(super) ssh_aliases: BTreeMap<String, String>,
    pub(super) require_git: bool,
    pub(super) record: Vec<OptionalFact>,
    /// The value of `BUILD_INFO_COMMIT`: the commit to record if no other is found.
    pub(super) commit: Option<String>,
    /// The value of `BUILD_INFO_REMOTE`: the remote to record if git gives no usable remote.
    pub(super) remote: Option<String>,
}

/// A fact that is recorded only on request.
pub(super) enum OptionalFact {
    Workspace,
    Host,
    User,
    Time,
}

/// False under `BUILD_INFO_STAMP=0`.
pub(super) fn enabled() -> Result<bool, String> {
    Ok(switch("BUILD_INFO_STAMP")?.unwrap_or(true))
}

impl Config {
    /// Reads the configuration. For each key, a variable beats the package's table, which beats the workspace's table.
    pub(super) fn load(folder: &Path, watch: &mut RerunTriggers) -> Result<Self, String> {
        let text = read_manifest(folder, watch)?;
        let own = parse(folder, &text)?;
        let (workspace, root_text) = match find_workspace(folder, &own, watch)? {
            Some(found) => found,
            None => (folder.to_owned(), text.clone()),
        };
        let root = parse(&workspace, &root_text)?;

        let package_field = |key| {
            let inherited = || lookup(&root, &["workspace", "package", key]);
            let value = match lookup(&own, &["package", key]) {
                Some(value) if value.is_table() => inherited(),
                None if lookup(&own, &["package"]).is_none() && key == "repository" => inherited(),
                value => value,
            };
            value?.as_str().map(str::to_owned)
        };
        let mut config = Self {
            workspace: workspace.clone(),
            package_name: package_field("name").unwrap_or_default(),
            version: package_field("version").unwrap_or_default(),
            repository: package_field("repository"),
            ..Self::default()
        };
        for (folder, manifest, scope) in [(&*workspace, &root, "workspace"), (folder, &own, "package")] {
            if let Some(table) = lookup(manifest, &[scope, "metadata", "build-info"]) {
                config.apply_table(table).map_err(|error| {
                    let file = folder.join("Cargo.toml");
                    format!("{}: [{scope}.metadata.build-info]: {error}", file.display())
                })?;
            }
        }
        config.apply_variables()?;
        Ok(config)
    }

    fn apply_table(&mut self, table: &DeValue) -> Result<(), String> {
        for (key, value) in table.as_table().ok_or("must be a table")? {
            let value = value.get_ref();
            match key.get_ref().as_ref() {
                "forges" => {
                    let forges =
                        host_table(value).ok_or(r#"`forges` must be a table like { "git.example.com" = "gitlab" }"#)?;
                    if let Some(unknown) = forges.values().find(|it| !FORGES.contains(&it.as_str())) {
                        return Err(format!("unknown forge {unknown:?}; use one of {}", FORGES.join(", ")));
                    }
                    self.forges.extend(forges);
                }
                "ssh-aliases" => {
                    let aliases =
                        host_table(value).ok_or(r#"`ssh-aliases` must be a table like { work = "github.com" }"#)?;
                    if let Some(bad) = aliases.values().find(|host| !is_host(host)) {
                        return Err(format!("{bad:?} in `ssh-aliases` is not a host name"));
                    }
                    self.ssh_aliases.extend(aliases);
                }
                "require-git" => {
                    self.require_git = value.as_bool().ok_or("`require-git` must be true or false")?;
                }
                "record" => {
                    let shape = r#"`record` must be a list like ["host", "time"]"#;
                    self.record = (value.as_array().ok_or(shape)?.iter())
                        .map(|name| OptionalFact::parse(name.get_ref().as_str().ok_or(shape)?))
                        .collect::<Result<_, _>>()?;
                }
                unknown => {
                    return Err(format!(
                        "unknown key {unknown:?}; the keys are forges, ssh-aliases, require-git and record"
                    ));
                }
            }
        }
        Ok(())
    }

    fn apply_variables(&mut self) -> Result<(), String> {
        if let Some(required) = switch("BUILD_INFO_REQUIRE_GIT")? {
            self.require_git = required;
        }
        if let Some(names) = variable("BUILD_INFO_RECORD") {
            self.record = names
                .split_terminator(',')
                .map(|name| OptionalFact::parse(name.trim()))
                .collect::<Result<_, _>>()
                .map_err(|error| format!("BUILD_INFO_RECORD: {error}"))?;
        }
        if let Some(commit) = variable("BUILD_INFO_COMMIT") {
            if !is_commit(&commit) {
                return Err(format!("BUILD_INFO_COMMIT is {commit:?}, not a commit of 7 to 64 hexadecimal digits"));
            }
            self.commit = Some(commit.to_ascii_lowercase());
        }
        self.remote = variable("BUILD_INFO_REMOTE");
        Ok(())
    }
}

impl OptionalFact {
    fn parse(name: &str) -> Result<Self, String> {
        match name {
            "workspace" => Ok(Self::Workspace),
            "host" => Ok(Self::Host),
            "user" => Ok(Self::User),
            "time" => Ok(Self::Time),
            _ => Err(format!("cannot record {name:?}; use workspace, host, user or time")),
        }
    }
}

pub(super) fn is_commit(text: &str) -> bool {
    (7..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_host(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-._".contains(c))
}

/// The folder and text of the workspace's manifest. `None` if the package's manifest, `own`, is its own root.
fn find_workspace(
    folder: &Path,
    own: &DeValue,
    watch: &mut RerunTriggers,
) -> Result<Option<(PathBuf, String)>, String> {
    // A published crate belongs to no workspace, wherever it is unpacked.
    if lookup(own, &["workspace"]).is_some() || folder.join("Cargo.toml.orig").exists() {
        return Ok(None);
    }
    if let Some(path) = lookup(own, &["package", "workspace"]).and_then(DeValue::as_str) {
        let root = super::real_path(&folder.join(path))?;
        let text = read_manifest(&root, watch)?;
        return Ok(Some((root, text)));
    }
    for above in folder.ancestors().skip(1) {
        let text = read_manifest(above, watch)?;
        let manifest = parse(above, &text)?;
        let lists = |key| {
            lookup(&manifest, &["workspace", key])
                .and_then(DeValue::as_array)
                .into_iter()
                .flatten()
                .filter_map(|path| path.get_ref().as_str())
                .any(|path| folder.starts_with(above.join(path)))
        };
        if lookup(&manifest, &["workspace"]).is_some() && (lists("members") || !lists("exclude")) {
            return Ok(Some((above.to_owned(), text.clone())));
        }
    }
    Ok(None)
}

/// The text of the `Cargo.toml` in `folder`, which is then watched. The text is empty if there is no such file.
fn read_manifest(folder: &Path, watch: &mut RerunTriggers) -> Result<String, String> {
    let file = folder.join("Cargo.toml");
    match fs::read_to_string(&file) {
        Ok(text) => {
            watch.path(file);
            Ok(text)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(format!("cannot read {}: {error}", file.display())),
    }
}

fn parse<'a>(folder: &Path, text: &'a str) -> Result<DeValue<'a>, String> {
    DeTable::parse(text)
        .map(|table| DeValue::Table(table.into_inner()))
        .map_err(|error| format!("{}: {error}", folder.join("Cargo.toml").display()))
}

fn lookup<'a, 'text>(value: &'a DeValue<'text>, keys: &[&str]) -> Option<&'a DeValue<'text>> {
    keys.iter().try_fold(value, |value, key| Some(value.get(*key)?.get_ref()))
}

fn host_table(value: &DeValue) -> Option<BTreeMap<String, String>> {
    (value.as_table()?.iter())
        .map(|(key, value)| Some((key.get_ref().to_lowercase(), value.get_ref().as_str()?.to_lowercase())))
        .collect()
}

/// Reads a variable. An empty value counts as unset, because an unfilled build argument gives an empty value.
fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

fn switch(name: &str) -> Result<Option<bool>, String> {
    match variable(name).as_deref() {
        None => Ok(None),
        Some("1" | "true") => Ok(Some(true)),
        Some("0" | "false") => Ok(Some(false)),
        Some(other) => Err(format!("{name} is {other:?}; use 0 or 1")),
    }
}
