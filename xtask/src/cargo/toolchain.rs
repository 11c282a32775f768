//! The compiler's version and folder, and the `cfg` values of each platform in the build.

use std::path::PathBuf;

use anyhow::{Context, Result};
use cargo_platform::Cfg;
use data_rules::Platform;

use super::{Launcher, output_of};

pub(crate) struct Toolchain {
    /// All of `rustc -vV`.
    pub(crate) version: String,
    pub(crate) sysroot: PathBuf,
    pub(crate) host: Platform,
    /// What `--target` or `build.target` names. Cargo builds these in folders of their own.
    pub(crate) targets: Vec<Platform>,
}

impl Toolchain {
    pub(super) fn ask(launcher: &Launcher, targets: &[String]) -> Result<Self> {
        let rustc = launcher.config.tool("rustc").unwrap_or_else(|| "rustc".into());
        let version = output_of(launcher.tool(&rustc).arg("-vV"), "rustc -vV")?;
        let host = version.lines().find_map(|line| line.strip_prefix("host: ")).context("`rustc -vV` names no host")?;

        let describe = |target: &str| -> Result<(PathBuf, Platform)> {
            let target = if target == "host-tuple" { host } else { target };
            let triple =
                target.strip_suffix(".json").and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or(target);
            let print = |flags: &[String]| -> Result<(PathBuf, Vec<Cfg>)> {
                let mut command = launcher.tool(&rustc);
                command.args(["--print=sysroot", "--print=cfg", "--target", target]).args(flags);
                let printed = output_of(&mut command, "rustc --print=cfg")?;
                let mut lines = printed.lines();
                Ok((lines.next().unwrap_or_default().into(), lines.filter_map(|line| line.parse().ok()).collect()))
            };
            // Flags can set cfgs and cfgs can select flags, so Cargo too asks twice.
            let first_flags = launcher.config.rustflags(triple, &[]);
            let (sysroot, mut cfgs) = print(&first_flags)?;
            let flags = launcher.config.rustflags(triple, &cfgs);
            if flags != first_flags {
                cfgs = print(&flags)?.1;
            }
            Ok((sysroot, Platform::new(triple.to_owned(), cfgs)))
        };
        let (sysroot, host) = describe(host)?;
        let targets = if targets.is_empty() { launcher.config.targets() } else { targets.to_vec() };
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
