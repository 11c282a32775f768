//! Which packages each member links, as Cargo resolved them for one selection.
//!
//! `cargo metadata` unifies features over the whole workspace and over all platforms. `cargo tree`
//! is the only stable command that resolves features as a build does.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use data_rules::{Platform, TargetRole};
use serde::{Deserialize, Serialize};

use super::launcher::{output_of, question};
use super::options::CargoArgs;
use super::{Cargo, PackageKey};
use crate::cas::Digest;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct DependencyGraph {
    packages: BTreeMap<PackageKey, PackageDependencies>,
    /// The digest of the manifest of each non-member path package. The memo's state does not cover these files.
    others: BTreeMap<PathBuf, Option<Digest>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct PackageDependencies {
    normal: BTreeSet<PackageKey>,
    dev: BTreeSet<PackageKey>,
}

impl Cargo {
    /// The dependency graph of a build of `selection` (packages and features). The test `role` adds dev-dependencies.
    pub(crate) fn graph(&self, selection: CargoArgs, role: TargetRole, platform: &Platform) -> Result<DependencyGraph> {
        let edges = if role == TargetRole::Test { "--edges=normal,dev" } else { "--edges=normal" };
        // Even the host's triple is passed as `--target`, or a configured `build.target` would take its place.
        let triple = (!self.toolchain.targets.is_empty()).then(|| platform.triple());
        let line = CargoArgs::of(&["tree", edges, "--charset=ascii", "--color=never"])
            .each("--target", triple)
            .then(selection);
        let asked = question(&line.clone().then(self.launcher.options.line()));
        let holds =
            |graph: &DependencyGraph| graph.others.iter().all(|(file, digest)| Digest::of_file(file).ok() == *digest);
        self.memo.answer_if(&asked, self.locked_state().finish(), holds, || {
            let mut graph = DependencyGraph::parse(&output_of(&mut self.launcher.command(&line), "cargo tree")?);
            self.workspace.members.iter().for_each(|member| _ = graph.others.remove(&member.manifest));
            graph.others.iter_mut().for_each(|(file, digest)| *digest = Digest::of_file(file).ok());
            Ok(graph)
        })
    }
}

impl DependencyGraph {
    fn parse(tree: &str) -> Self {
        let mut graph = Self::default();
        // For each depth, the package there and whether its dev-dependencies are being listed.
        let mut path: Vec<(PackageKey, bool)> = Vec::new();
        for line in tree.lines() {
            let text = line.trim_start_matches([' ', '|', '`', '-']);
            let depth = (line.len() - text.len()) / 4;
            if text == "[dev-dependencies]" {
                path.get_mut(depth).into_iter().for_each(|(_, in_dev)| *in_dev = true);
            } else if let Some((package, folder)) = PackageKey::from_tree(text) {
                graph.others.extend(folder.map(|folder| (folder.join("Cargo.toml"), None)));
                path.truncate(depth);
                if let Some((parent, in_dev)) = path.last() {
                    let edges = graph.packages.entry(parent.clone()).or_default();
                    if *in_dev { &mut edges.dev } else { &mut edges.normal }.insert(package.clone());
                }
                path.push((package, false));
            }
        }
        graph
    }

    /// The member and every package that is linked into its tests or its programs.
    pub(crate) fn closure(&self, member: &str, role: TargetRole) -> BTreeSet<PackageKey> {
        let start = PackageKey::local(member);
        let dev =
            self.packages.get(&start).filter(|_| role == TargetRole::Test).into_iter().flat_map(|edges| &edges.dev);
        let mut pending: Vec<_> = dev.chain([&start]).collect();
        let mut found = BTreeSet::new();
        while let Some(package) = pending.pop() {
            if found.insert(package.clone()) {
                pending.extend(self.packages.get(package).into_iter().flat_map(|edges| &edges.normal));
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TREE: &str = "\
app v0.1.0 (/w/app)
|-- core v0.1.0 (/w/core)
|   `-- outer v1.0.0
|       `-- patched v2.0.0 (proc-macro) (/w/patched)
|   [dev-dependencies]
|   `-- core-kit v0.1.0 (/w/core-kit)
`-- forked v0.3.0 (https://example.org/forked#0a1b2c3d)
[dev-dependencies]
`-- app-kit v0.1.0 (/w/app-kit)
    `-- core v0.1.0 (/w/core) (*)

core v0.1.0 (/w/core) (*)
";

    fn local_names(member: &str, role: TargetRole) -> Vec<String> {
        let closure = DependencyGraph::parse(TREE).closure(member, role);
        closure.into_iter().filter(PackageKey::is_local).map(|package| package.name).collect()
    }

    #[test]
    fn dev_dependencies_reach_only_their_own_packages_tests() {
        assert_eq!(local_names("app", TargetRole::Test), ["app", "app-kit", "core", "patched"]);
        assert_eq!(local_names("app", TargetRole::Program), ["app", "core", "patched"]);
        assert_eq!(local_names("core", TargetRole::Test), ["core", "core-kit", "patched"]);
    }

    #[test]
    fn ids_and_tree_lines_name_the_same_package() {
        for (id, line) in [
            ("path+file:///w/app#0.1.0", "app v0.1.0 (/w/app)"),
            ("path+file:///w/xtask#tool@0.1.0", "tool v0.1.0 (/w/xtask) (*)"),
            ("registry+https://example.org/index#outer@1.0.0", "outer v1.0.0 (proc-macro)"),
            ("git+https://example.org/forked?rev=a/b#0.3.0", "forked v0.3.0 (https://example.org/forked?rev=a/b#0a1b)"),
        ] {
            assert_eq!(Some(PackageKey::from_id(id)), PackageKey::from_tree(line).map(|(key, _)| key), "{id}");
        }
    }
}
