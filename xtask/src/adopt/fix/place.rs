//! Chooses the manifest table for each need: the narrowest table that avoids repeating an entry for many targets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use data_rules::{Rules, TargetId, TargetKind};
use walkdir::WalkDir;

use super::needs::{NeededManifestValue, Needs};
use crate::verdict::note::ManifestListKey;

const PACKAGE: &str = "package.metadata.runfiles";

/// A value to add to a list in a manifest.
#[derive(Clone)]
pub(crate) struct ManifestAddition {
    /// The manifest's path from the workspace root.
    pub(crate) manifest: PathBuf,
    pub(crate) table: String,
    pub(crate) key: ManifestListKey,
    pub(crate) value: String,
    pub(crate) why: String,
}

/// The needs of one target that ran, and the members that it links.
#[derive(Default)]
pub(super) struct TargetNeeds {
    pub(super) needs: Needs,
    /// The workspace members that are linked into the target.
    pub(super) linked: BTreeSet<String>,
}

impl TargetNeeds {
    /// True if the target `id` gets the `data` of the package `owner`, by linking its library or needing its binary.
    fn gets_data_of(&self, rules: &Rules, id: &TargetId, owner: &str) -> bool {
        let members = rules.layout().packages.iter().filter(|member| member.name == owner);
        let mut programs = members.flat_map(|member| &member.targets).filter(|target| target.kind == TargetKind::Bin);
        let need = |program| NeededManifestValue {
            key: ManifestListKey::Data,
            value: rules.entry_for_program(&id.package, program),
        };
        self.linked.contains(owner) || programs.any(|program| self.needs.contains_key(&need(program)))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum TableScope {
    AllTests,
    /// The package's own table. It holds run-time data, which the package's dependents get too.
    Package(String),
    Tests(String),
    Target(TargetId),
}

/// Chooses a table for each need of the `targets`. The additions are sorted by manifest, table and key.
pub(super) fn place(rules: &Rules, targets: &BTreeMap<&TargetId, TargetNeeds>) -> Vec<ManifestAddition> {
    // Packages spell one path in different ways, so needs are grouped by how the root manifest would spell them.
    let mut users: BTreeMap<NeededManifestValue, Vec<(&TargetId, &NeededManifestValue)>> = BTreeMap::new();
    for (id, wants) in targets {
        for need in wants.needs.keys().filter(|need| !wider(need).any(|other| wants.needs.contains_key(&other))) {
            users.entry(common_form(rules, &id.package, need)).or_default().push((id, need));
        }
    }
    // A wider table also reaches the integration tests and the packages that were not selected.
    let members = rules.layout().packages.iter();
    let has_run = |package: &str| targets.keys().any(|id| id.package == package);
    let others = members.flat_map(|member| {
        let has_run = has_run(&member.name);
        member.targets.iter().filter(move |id| id.kind == TargetKind::Test || (id.kind == TargetKind::Lib && !has_run))
    });
    let reached: BTreeSet<_> = targets.keys().copied().chain(others).collect();
    let packages = count_by_package(reached.iter().copied());
    let mut placed: BTreeMap<(TableScope, NeededManifestValue), Vec<(&TargetId, &NeededManifestValue)>> =
        BTreeMap::new();
    for (common, all) in &users {
        // Extra data only causes needless reruns of a target. An extra tag or hidden path changes how the target runs.
        let is_harmless = match common.key {
            ManifestListKey::Tags => false,
            ManifestListKey::Hidden => {
                !users.contains_key(&NeededManifestValue { key: ManifestListKey::Data, value: common.value.clone() })
            }
            _ => true,
        };
        let suits =
            |users: usize, others: usize| users > 1 && if is_harmless { users * 2 > others } else { users == others };
        let in_packages = count_by_package(all.iter().map(|(id, _)| *id));
        let provider = provider(rules, common).filter(|(owner, need)| {
            let is_shared = in_packages.len() > 1;
            let dependents = || targets.iter().filter(|(id, wants)| wants.gets_data_of(rules, id, owner)).count();
            all.iter().all(|(id, _)| targets[id].gets_data_of(rules, id, owner))
                && (is_shared || !in_packages.contains_key(owner))
                && ((is_shared && all.len() * 2 > dependents()) || sources_name(rules, owner, need))
        });
        for &(id, need) in all {
            let is_everywhere = in_packages.len() > 1 && in_packages.len() * 2 > packages.len();
            let place = match &provider {
                Some((owner, need)) => (TableScope::Package(owner.clone()), need.clone()),
                _ if is_everywhere && suits(all.len(), reached.len()) && common.key != ManifestListKey::HostPaths => {
                    (TableScope::AllTests, common.clone())
                }
                _ if suits(in_packages[&id.package], packages[&id.package]) => {
                    (TableScope::Tests(id.package.clone()), need.clone())
                }
                _ => (TableScope::Target(id.clone()), need.clone()),
            };
            placed.entry(place).or_default().push((id, need));
        }
    }

    let is_needless = |scope: &TableScope, need: &NeededManifestValue| {
        let (TableScope::Target(TargetId { package, .. }) | TableScope::Tests(package)) = scope else { return false };
        let scopes = [TableScope::Tests(package.clone()), TableScope::Package(package.clone())];
        wider(need).any(|other| scopes.iter().any(|scope| placed.contains_key(&(scope.clone(), other.clone()))))
    };
    let addition =
        |((scope, need), users): (&(TableScope, NeededManifestValue), &Vec<(&TargetId, &NeededManifestValue)>)| {
            let (first, own) = users[0];
            let manifest = |package: &str| folder_of(rules, package).join("Cargo.toml");
            let (manifest, table) = match scope {
                TableScope::AllTests => ("Cargo.toml".into(), "workspace.metadata.runfiles.tests".to_owned()),
                TableScope::Package(package) => (manifest(package), PACKAGE.to_owned()),
                TableScope::Tests(package) => (manifest(package), format!("{PACKAGE}.tests")),
                TableScope::Target(id) => (manifest(&id.package), rules.declaration_site(id, need.key.name()).table),
            };
            let others =
                if users.len() > 1 { format!("; also needed by {} more", users.len() - 1) } else { String::new() };
            let why = format!("{first} {}{others}", targets[first].needs[own]);
            ManifestAddition { manifest, table, key: need.key, value: need.value.clone(), why }
        };
    let mut additions: Vec<_> =
        placed.iter().filter(|((scope, need), _)| !is_needless(scope, need)).map(addition).collect();
    // Wider tables come first, which is the order in which tables are read.
    additions.sort_by_cached_key(|ManifestAddition { manifest, table, key, .. }| {
        (manifest.clone(), !table.ends_with("runfiles.tests") && table != PACKAGE, table.clone(), *key)
    });
    additions
}

fn count_by_package<'a>(ids: impl Iterator<Item = &'a TargetId>) -> BTreeMap<&'a String, usize> {
    let mut counts = BTreeMap::new();
    ids.for_each(|id| *counts.entry(&id.package).or_default() += 1);
    counts
}

/// A `data` need for each parent folder of the path in `need`. Any of them would make `need` unnecessary.
fn wider(need: &NeededManifestValue) -> impl Iterator<Item = NeededManifestValue> {
    let value = need.value.as_str();
    let package = (value != "." && !value.starts_with(['/', ':', '@'])).then_some(".");
    let folders = value.match_indices('/').map(|(at, _)| &value[..at]).chain(package);
    let can_be_brought = need.key == ManifestListKey::Data && !value.ends_with(".git");
    folders
        .filter(move |_| can_be_brought)
        .map(|folder| NeededManifestValue { key: ManifestListKey::Data, value: folder.to_owned() })
}

pub(super) fn folder_of(rules: &Rules, package: &str) -> PathBuf {
    let member = rules.layout().packages.iter().find(|member| member.name == package);
    member.map(|member| member.folder.clone()).unwrap_or_default()
}

/// Rewrites `need` as a label, which means the same in every manifest.
fn common_form(rules: &Rules, package: &str, need: &NeededManifestValue) -> NeededManifestValue {
    let value = match need.value.as_str() {
        value
            if !matches!(
                need.key,
                ManifestListKey::Data
                    | ManifestListKey::OptionalData
                    | ManifestListKey::Listed
                    | ManifestListKey::Hidden
            ) =>
        {
            value.to_owned()
        }
        value if value.starts_with(':') => format!("//{}{value}", folder_of(rules, package).to_string_lossy()),
        value => rules.move_entry(value, package, None).unwrap_or_else(|| value.to_owned()),
    };
    NeededManifestValue { key: need.key, value }
}

/// Finds the member whose run-time data the need `common` could be. Returns it with the need as it would spell it.
fn provider(rules: &Rules, common: &NeededManifestValue) -> Option<(String, NeededManifestValue)> {
    let (folder, path) =
        common.value.strip_prefix("//")?.split_once(':').filter(|_| common.key == ManifestListKey::Data)?;
    let owner = rules.layout().packages.iter().find(|member| member.folder == Path::new(folder))?;
    let is_for_tests = ["test", "bench", "example", ".", "!", "@"].iter().any(|start| path.starts_with(start));
    let is_program = owner.targets.iter().any(|id| path.rsplit('/').next() == Some(&id.name));
    let is_source = rules.layout().root.join(folder).join(first_name(path)).exists();
    if !is_source || is_for_tests || is_program {
        return None;
    }
    let value = rules.move_entry(&common.value, &owner.name, Some(&owner.name))?;
    Some((owner.name.clone(), NeededManifestValue { key: ManifestListKey::Data, value }))
}

/// True if a string in the `src` of `owner` has the path's first name: a sign that `owner` reads it, not the test.
fn sources_name(rules: &Rules, owner: &str, need: &NeededManifestValue) -> bool {
    let name = first_name(need.value.trim_start_matches("./"));
    let spellings = ['"', '/'].map(|before| ['"', '/'].map(|after| format!("{before}{name}{after}"))).concat();
    let code = WalkDir::new(rules.layout().root.join(folder_of(rules, owner)).join("src")).follow_root_links(false);
    let sources = code.into_iter().flatten().filter(|entry| entry.path().extension().is_some_and(|it| it == "rs"));
    let mut texts = sources.flat_map(|entry| std::fs::read_to_string(entry.path()));
    texts.any(|text| spellings.iter().any(|spelling| text.contains(spelling)))
}

fn first_name(entry: &str) -> &str {
    entry.split_once('/').map_or(entry, |(first, _)| first)
}
