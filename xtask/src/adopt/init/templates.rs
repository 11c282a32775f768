//! The files in `templates/`. The suffix `.tmpl` keeps Cargo from mistaking a template folder for a package.

#[cfg(templates_are_linked)]
macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../templates/", $name, ".tmpl"))
    };
}

#[cfg(not(templates_are_linked))]
macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../../templates/", $name, ".tmpl"))
    };
}

pub(super) const CONFIG: &str = template!("config.toml");
pub(super) const XTASK_CONFIG: &str = template!("xtask/config.toml");
pub(super) const XTASK_MANIFEST: &str = template!("xtask/Cargo.toml");
pub(super) const XTASK_MAIN: &str = template!("xtask/main.rs");
pub(super) const BUILD_SCRIPT: &str = template!("build-info/build.rs");
pub(super) const EMBED: &str = template!("build-info/embed.rs");
