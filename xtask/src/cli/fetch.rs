//! `fetch`.

use anyhow::{Result, bail};
use clap::Args;
use data_rules::Archive;

use super::open::open;
use crate::cargo::options::CommonOptions;
use crate::error::{Exit, UsageError, did_you_mean};
use crate::inputs::fetch::Fetcher;
use crate::report;
use crate::session::Session;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// The archives to fetch; by default, all that are declared
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Fetch what is declared for this target triple
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let Session { cargo, rules, on_fetch, .. } = &open(&options.common, options.target.as_slice(), Default::default())?;
    let declared = rules.archives(cargo.toolchain.main_platform())?;
    let mut wanted = options.names.iter().map(|name| named(&declared, name)).collect::<Result<Vec<_>>>()?;
    if wanted.is_empty() {
        wanted.extend(&declared);
    }
    let fetcher = Fetcher::new(cargo)?;
    // An archive that fails to install does not keep the others from being fetched.
    let failed = wanted.iter().filter_map(|archive| fetcher.install(archive, on_fetch).err());
    if failed.inspect(report::error).count() > 0 {
        return Ok(Exit::SetUpFailed);
    }
    if !options.common.quiet {
        report::status("Installed", &report::counted(wanted.len(), "archive"));
    }
    Ok(Exit::Passed)
}

pub(super) fn named<'a>(declared: &'a [Archive], name: &str) -> Result<&'a Archive> {
    let bare = name.strip_prefix('@').unwrap_or(name);
    let Some(archive) = declared.iter().find(|archive| archive.name == bare) else {
        let hint = did_you_mean(bare, declared.iter().map(|archive| archive.name.clone()));
        bail!(UsageError(format!("the workspace has no archive `{bare}` for this platform{hint}")));
    };
    Ok(archive)
}
