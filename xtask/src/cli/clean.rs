//! `clean`.

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;

use super::open::open;
use crate::cache::CacheFolder;
use crate::cargo::options::CommonOptions;
use crate::error::Exit;
use crate::inputs::fetch::ArchiveStore;
use crate::report;
use crate::session::Session;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// For the start of a CI job: remove only what none of the last N jobs has used
    #[arg(long, value_name = "N", conflicts_with_all = ["archive", "archives"])]
    keep_jobs: Option<std::num::NonZeroU16>,
    /// Remove this archive instead of the results; may be repeated
    #[arg(long, value_name = "NAME")]
    archive: Vec<String>,
    /// Remove the archives of every workspace instead of the results
    #[arg(long, conflicts_with = "archive")]
    archives: bool,
    /// Remove the archive as it is declared for this target triple
    #[arg(long, value_name = "TRIPLE", requires = "archive")]
    target: Option<String>,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    report::use_colour(options.common.color);
    let cleaned = |what: &str, freed| {
        if !options.common.quiet {
            let result =
                if freed == 0 { "there was nothing to remove".into() } else { format!("freed {}", HumanBytes(freed)) };
            report::status("Cleaned", &format!("{what}: {result}"));
        }
    };
    if options.archives {
        cleaned("all archives", ArchiveStore::locate()?.remove_all()?);
    } else if let Some(jobs) = options.keep_jobs {
        let jobs = jobs.get().into();
        cleaned(
            &format!("what the last {} did not use", report::counted(jobs, "job")),
            CacheFolder::locate()?.start_job(jobs)?,
        );
    } else if options.archive.is_empty() {
        let folder = CacheFolder::locate()?;
        cleaned(&folder.path.display().to_string(), folder.clean()?);
    } else {
        let Session { cargo, rules, .. } = &open(&options.common, options.target.as_slice(), Default::default())?;
        let declared = rules.archives(cargo.toolchain.main_platform())?;
        let named = options.archive.iter().map(|name| super::fetch::named(&declared, name));
        for archive in named.collect::<Result<Vec<_>>>()? {
            cleaned(&archive.name, ArchiveStore::locate()?.remove(archive)?);
        }
    }
    Ok(Exit::Passed)
}
