//! The compiler's version and folder, and the `cfg` values of each platform in the build.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use cargo_metadata::semver::Version;
use cargo_platform::Cfg;
use data_rules::Platform;

use super::launcher::{output_of, question};
use super::memo::CargoQueryCache;
use super::options::CargoArgs;
use super::{Launcher, find_program};
use crate::cas::{Digest, Hasher};

pub(crate) struct Toolchain {
    /// The whole output of `rustc -vV`.
    pub(crate) version: String,
    pub(crate) sysroot: PathBuf,
    pub(crate) host: Platform,
    /// The platforms that `--target` or `build.target` names. Cargo builds for each in a folder of its own.
    pub(crate) targets: Vec<Platform>,
}

impl Toolchain {
    pub(super) fn ask(launcher: &Launcher, targets: &[String], memo: &CargoQueryCache) -> Result<Self> {
        let rustc = launcher.config.tool("rustc").unwrap_or_else(|| "rustc".into());
        let targets = if targets.is_empty() { launcher.config.targets() } else { targets.to_vec() };
        let identity = identity(launcher, &rustc).filter(|_| !targets.iter().any(|target| target.ends_with(".json")));
        let ask = |line: CargoArgs, what: &str| {
            let run = || output_of(launcher.tool(&rustc).args(&line.0), what);
            identity.map_or_else(run, |identity| memo.answer(&question(&line), identity, run))
        };
        let version = ask(CargoArgs::of(&["-vV"]), "rustc -vV")?;

        let host = version.lines().find_map(|line| line.strip_prefix("host: ")).context("`rustc -vV` names no host")?;

        let describe = |target: &str| -> Result<(PathBuf, Platform)> {
            let target = if target == "host-tuple" { host } else { target };
            let triple =
                target.strip_suffix(".json").and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or(target);
            let print = |flags: &[String]| -> Result<(PathBuf, Vec<Cfg>)> {
                let line = CargoArgs::of(&["--print=sysroot", "--print=cfg", "--target", target]);
                let printed = ask(line.then(CargoArgs(flags.iter().map(Into::into).collect())), "rustc --print=cfg")?;
                let mut lines = printed.lines();
                Ok((lines.next().unwrap_or_default().into(), lines.filter_map(|line| line.parse().ok()).collect()))
            };
            // Flags can set cfgs and cfgs can select flags. So the compiler is asked twice, as Cargo asks it.
            let first_flags = launcher.config.rustflags(triple, &[]);
            let (sysroot, mut cfgs) = print(&first_flags)?;
            let flags = launcher.config.rustflags(triple, &cfgs);
            if flags != first_flags {
                cfgs = print(&flags)?.1;
            }
            Ok((sysroot, Platform::new(triple.to_owned(), cfgs)))
        };
        let (sysroot, host) = describe(host)?;
        let targets = targets.iter().map(|target| Ok(describe(target)?.1)).collect::<Result<_>>()?;
        Ok(Self { version, sysroot, host, targets })
    }

    /// The platform that the user is building for; the first, where there are several.
    pub(crate) fn main_platform(&self) -> &Platform {
        self.targets.first().unwrap_or(&self.host)
    }

    /// The platform with this triple, or the host where Cargo was given no `--target` for it.
    pub(crate) fn platform(&self, target: Option<&str>) -> &Platform {
        self.targets.iter().find(|platform| Some(platform.triple()) == target).unwrap_or(&self.host)
    }
}

/// The oldest Rust whose tests the tool can run, tried by `.ci/elsewhere`. Older Cargo gives doctests no runner, which recording needs.
const OLDEST: Version = Version::new(1, 89, 0);

pub(super) fn refuse_if_too_old(version: &str) -> Result<()> {
    let release = version.lines().find_map(|line| Version::parse(line.strip_prefix("release: ")?).ok());
    match release.filter(|release| (release.major, release.minor) < (OLDEST.major, OLDEST.minor)) {
        Some(release) => {
            bail!("this workspace is built with Rust {release}, and cargo-runfiles needs {OLDEST} or later")
        }
        None => Ok(()),
    }
}

/// A digest that changes whenever `rustc` might answer differently. `None` unless `rustc` is the compiler in Cargo's
/// own folder, reached directly or through a rustup that has already chosen that toolchain.
fn identity(launcher: &Launcher, rustc: &Path) -> Option<Digest> {
    let beside_cargo = launcher.program.is_absolute().then(|| launcher.program.with_file_name("rustc"))?;
    let found = find_program(&launcher.env, rustc)?;
    let chosen = launcher.env.get(OsStr::new("RUSTUP_TOOLCHAIN"));
    let is_chosen = chosen.is_some_and(|name| beside_cargo.ancestors().nth(2).is_some_and(|top| top.ends_with(name)));
    let is_direct = found == beside_cargo && found.ancestors().nth(2)?.join("lib/rustlib").is_dir();
    let is_known = if found.with_file_name("rustup").exists() { is_chosen } else { is_direct };
    if !is_known {
        return None;
    }
    let file = beside_cargo.metadata().ok()?;
    let mut hasher = Hasher::default();
    hasher.text(&beside_cargo).bytes(format!("{} {:?} {:?}", file.len(), file.modified().ok()?, file.created().ok()));
    Some(hasher.text(launcher.env.get(OsStr::new("RUSTC_BOOTSTRAP")).cloned().unwrap_or_default()).finish())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_release_before_the_oldest_is_refused() {
        let check =
            |release| super::refuse_if_too_old(&format!("rustc\nrelease: {release}\n")).map_err(|it| it.to_string());
        assert_eq!(["1.89.0", "1.89.0-nightly", "1.100.0"].map(check), [Ok(()), Ok(()), Ok(())]);
        assert!(check("1.88.0").unwrap_err().contains("built with Rust 1.88.0, and cargo-runfiles needs 1.89.0"));
    }
}
