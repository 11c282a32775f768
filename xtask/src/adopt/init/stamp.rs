//! Sets a package up to embed build info: its dependencies, its build script and the `embed!` call.

use std::path::Path;

use anyhow::{Result, bail};
use cargo_metadata::semver::Version;
use cargo_metadata::{DependencyKind, Metadata, Package};
use toml_edit::Array;

use super::source::BUILD_INFO;
use super::workspace::folder_of;
use super::{DependencySource, PendingEdits, templates};
use crate::adopt::edit;
use crate::cargo::relative;
use crate::error::{UsageError, did_you_mean};
use crate::files::slashed;

/// The feature of `cargo-runfiles-build-info` that a build script stamps with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BuildInfoFeature {
    Full,
    Lite,
}

impl BuildInfoFeature {
    fn feature(self) -> &'static str {
        if self == Self::Full { "stamp" } else { "stamp-lite" }
    }

    /// The oldest Rust that compiles this feature. vergen decides it for `Full`, and `.ci/oldest` holds it for `Lite`.
    fn rust_version(self) -> Version {
        if self == Self::Full { Version::new(1, 95, 0) } else { Version::new(1, 85, 0) }
    }
}

pub(super) fn wire(
    draft: &mut PendingEdits,
    metadata: &Metadata,
    name: &str,
    source: &DependencySource,
    stamp: BuildInfoFeature,
) -> Result<()> {
    let Some(package) = metadata.packages.iter().find(|package| package.name == name) else {
        let help = did_you_mean(name, metadata.packages.iter().map(|package| package.name.to_string()));
        bail!(UsageError(format!("the workspace has no package `{name}`{help}")));
    };
    let programs: Vec<_> = package.targets.iter().filter(|target| target.is_bin()).collect();
    if programs.is_empty() {
        bail!(UsageError(format!(
            "`{name}` has no binary to stamp\nhelp: name the package of the program that links it"
        )));
    }
    if package.dependencies.iter().any(|other| other.name == "build-info" && other.rename.is_none()) {
        bail!(UsageError(format!(
            "`{name}` depends on `build-info`, whose library has our name\nhelp: rename or remove it"
        )));
    }
    if depend(draft, metadata, package, source, stamp)? {
        tell_costs(draft, package, stamp);
    }
    // Without the stamp, `embed!()` does not compile.
    if build_script(draft, package)? {
        for program in programs {
            embed(draft, program.src_path.as_std_path())?;
        }
    }
    Ok(())
}

fn tell_costs(draft: &mut PendingEdits, package: &Package, stamp: BuildInfoFeature) {
    let name = &package.name;
    let needed = stamp.rust_version();
    let lite = BuildInfoFeature::Lite.rust_version();
    let short = |version: &Version| format!("{}.{}", version.major, version.minor);
    if stamp == BuildInfoFeature::Full {
        let gain = format!("it compiles no C and needs only Rust {}, but needs the git program to build", short(&lite));
        draft.note(
            "the feature `stamp` compiles libgit2",
            format!("change it to `stamp-lite`, as `--stamp-lite` writes: {gain}"),
        );
    }
    if let Some(own) = package.rust_version.as_ref().filter(|own| **own < needed) {
        let fact = format!(
            "`{name}` has `rust-version = \"{}\"`, and `{}` needs Rust {}",
            short(own),
            stamp.feature(),
            short(&needed)
        );
        let other = if lite <= *own { "or use `stamp-lite`" } else { "or do without a stamp" };
        draft.warn(fact, format!("so that the package builds, raise its `rust-version`, {other}"));
    }
    if package.publish.as_ref().is_none_or(|registries| !registries.is_empty()) {
        let fact = format!("`cargo publish` will refuse `{name}`, as `{}` comes from no registry", BUILD_INFO.name);
        draft.warn(fact, "give the dependency a `version` that your registry has, or set `publish = false`");
    }
}

/// Adds the build-info crate as a dependency and a build dependency. Returns true if the build dependency is new.
fn depend(
    draft: &mut PendingEdits,
    metadata: &Metadata,
    package: &Package,
    source: &DependencySource,
    stamp: BuildInfoFeature,
) -> Result<bool> {
    let plain = source.dependency(draft, metadata, &BUILD_INFO, &folder_of(metadata, package))?;
    let mut stamping = plain.clone();
    stamping.insert("features", Array::from_iter([stamp.feature()]).into());
    let wanted =
        [(DependencyKind::Normal, "dependencies", plain), (DependencyKind::Build, "build-dependencies", stamping)];
    for (kind, table, entry) in wanted {
        match package.dependencies.iter().find(|known| known.name == BUILD_INFO.name && known.kind == kind) {
            None => draft.edit(&package.manifest_path, &format!("`{}` in [{table}]", BUILD_INFO.name), |manifest| {
                edit::table(manifest, table)?.entry(BUILD_INFO.name).or_insert(toml_edit::value(entry));
                Ok(())
            })?,
            Some(known) if kind == DependencyKind::Build && !known.features.iter().any(|f| f.starts_with("stamp")) => {
                let fact = format!("`{}` has `{}` in [{table}] without a stamp", package.name, BUILD_INFO.name);
                draft.note(fact, format!("add `features = [\"{}\"]` to it", stamp.feature()));
            }
            Some(_) => {}
        }
    }
    Ok(!package.dependencies.iter().any(|known| known.name == BUILD_INFO.name && known.kind == DependencyKind::Build))
}

/// Adds a build script that stamps, if possible. Returns true if the package ends up with such a script.
fn build_script(draft: &mut PendingEdits, package: &Package) -> Result<bool> {
    let again = "then run this command again to add `build_info::embed!();`";
    if let Some(script) = package.targets.iter().find(|target| target.is_custom_build()) {
        let stamps = calls(&draft.text(&script.src_path)?, "stamp");
        if !stamps {
            let path = slashed(&relative(script.src_path.as_std_path(), &draft.root));
            draft.note(
                format!("{path} exists, and was left"),
                format!("call `build_info::stamp();` in its `main`, {again}"),
            );
        }
        return Ok(stamps);
    }
    if draft.value(&package.manifest_path, &["package", "build"])?.is_some() {
        draft.note(format!("`{}` has `build = false`", package.name), format!("remove that line, {again}"));
        return Ok(false);
    }
    let path = package.manifest_path.with_file_name("build.rs");
    if draft.text(&path)?.is_empty() {
        draft.put(path, "a build script that stamps", templates::BUILD_SCRIPT.to_owned());
    }
    if draft.value(&package.manifest_path, &["package", "include"])?.is_some() {
        draft.note(format!("`{}` lists the files that it publishes", package.name), "see that `include` has build.rs");
    }
    Ok(true)
}

/// Appends the `embed!` call to `main`. Anywhere but at the end, it could part an attribute or comment from its item.
fn embed(draft: &mut PendingEdits, main: &Path) -> Result<()> {
    let mut text = draft.text(main)?;
    if !calls(&text, "embed") {
        let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let gap = ending.repeat(if text.ends_with('\n') { 1 } else { 2 });
        text.extend([&gap, templates::EMBED.trim_end(), ending]);
        draft.put(main, "`build_info::embed!();`", text);
    }
    Ok(())
}

/// Whether `source` uses this item of `build_info`, by its path or through an import.
fn calls(source: &str, item: &str) -> bool {
    let code: String = source.lines().filter_map(|line| line.split("//").next()).collect();
    let mut paths = code.split("build_info::").skip(1).filter_map(|rest| rest.split([';', '(', '!']).next());
    paths.any(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == item))
}

#[cfg(test)]
mod tests {
    use super::calls;

    #[test]
    fn only_code_counts_as_a_call() {
        assert!(calls("::build_info::embed!();", "embed"));
        assert!(calls("use build_info::{\n    get,\n    embed,\n};", "embed"));
        assert!(!calls("// build_info::embed!();\nfn main() { build_info::get(); embed(); }", "embed"));
    }
}
