//! `clean`.

use anyhow::Result;
use clap::Args;

use crate::cache::CacheFolder;
use crate::cargo::options::Common;
use crate::error::Exit;
use crate::report;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    #[command(flatten)]
    common: Common,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    report::use_colour(options.common.color);
    let folder = CacheFolder::locate()?;
    let freed = folder.clean()?;
    if !options.common.quiet {
        report::status("Cleaned", &format!("{}: freed {}", folder.path.display(), indicatif::HumanBytes(freed)));
    }
    Ok(Exit::Passed)
}
