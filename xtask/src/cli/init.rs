//! `init`.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};

use crate::adopt::init::{self, BuildInfoFeature, DependencySource, InitRequest};
use crate::cargo::options::CommonOptions;
use crate::error::Exit;
use crate::report;

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("source").requires("dependent"))]
#[command(group = ArgGroup::new("dependent").multiple(true).requires("source"))]
pub(crate) struct Options {
    /// Write a crate that runs these commands, so that nobody has to install them
    #[arg(long, group = "dependent")]
    xtask_crate: bool,
    /// Stamp this package's binaries with their commit; may be repeated
    #[arg(long, value_name = "PACKAGE", group = "dependent")]
    build_info: Vec<String>,
    /// Stamp with the git program alone, which compiles no C and needs an older Rust
    #[arg(long, requires = "build_info")]
    stamp_lite: bool,
    /// Depend on cargo-runfiles from this git repository
    #[arg(long, value_name = "URL", group = "source", value_parser = NonEmptyStringValueParser::new())]
    git: Option<String>,
    /// Depend on cargo-runfiles from this checkout
    #[arg(long, value_name = "DIR", group = "source")]
    path: Option<PathBuf>,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    report::use_colour(options.common.color);
    let source = options.git.clone().map(DependencySource::Git).or(options.path.clone().map(DependencySource::Path));
    let request = InitRequest {
        xtask_crate: source.as_ref().filter(|_| options.xtask_crate),
        stamped: options.build_info.iter().filter_map(|name| Some((name.as_str(), source.as_ref()?))).collect(),
        stamp: if options.stamp_lite { BuildInfoFeature::Lite } else { BuildInfoFeature::Full },
    };
    report::init::done(&init::set_up(&request, &options.common)?, options.common.quiet);
    Ok(Exit::Passed)
}
