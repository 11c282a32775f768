//! Prints the progress and warnings of fetching archives, and the answers of `query archives`.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use data_rules::Archive;
use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};

use super::console::{printable, status};
use crate::inputs::fetch::{FetchStep, Progress};

/// Returns a callback that prints a fetcher's progress from any thread. If `quiet` is set, it prints only warnings.
pub(crate) fn listener(quiet: bool) -> impl Fn(Progress) + Send + Sync {
    let display = Mutex::new(DownloadDisplay::default());
    move |progress| {
        if !quiet || matches!(progress.step, FetchStep::Deprecated(_) | FetchStep::Warning(_)) {
            display.lock().unwrap_or_else(PoisonError::into_inner).show(progress);
        }
    }
}

#[derive(Default)]
struct DownloadDisplay {
    all: MultiProgress,
    bars: HashMap<String, ProgressBar>,
    warned: HashSet<String>,
}

impl DownloadDisplay {
    fn show(&mut self, Progress { archive, step }: Progress) {
        if let Some(bar) = self.bars.get(&archive) {
            if let FetchStep::Received(bytes) = step {
                return bar.set_position(bytes);
            }
            bar.finish_and_clear();
            self.bars.remove(&archive);
        }
        let name = printable(&archive);
        let warn = |text: &str| self.all.suspend(|| super::warning(&printable(text)));
        let tell = |verb, text: &str| self.all.suspend(|| status(verb, &printable(text)));
        match step {
            FetchStep::Deprecated(advice) => {
                if self.warned.insert(archive) {
                    warn(&format!("the archive `{name}` is deprecated: {advice}"));
                }
            }
            FetchStep::Warning(text) => {
                if self.warned.insert(text.clone()) {
                    self.all.suspend(|| super::warning(&text));
                }
            }
            FetchStep::Waiting => tell("Blocking", &format!("waiting for another run to fetch {name}")),
            FetchStep::Downloading { url, size } => {
                tell("Fetching", &format!("{name} from {url}"));
                self.bars.insert(archive, self.all.add(bar(size).with_message(name)));
            }
            FetchStep::Retrying { url, why, wait } => {
                let pause = if wait.as_millis() < 500 { String::new() } else { format!("; waiting {wait:.0?}") };
                warn(&format!("{url}: {why}{pause}"));
            }
            FetchStep::Unpacking => tell("Unpacking", &name),
            FetchStep::Received(_) | FetchStep::Ended => {}
        }
    }
}

fn bar(size: Option<u64>) -> ProgressBar {
    let amount = if size.is_some() { "[{bar:25}] {bytes}/{total_bytes}" } else { "{bytes}" };
    let style =
        ProgressStyle::with_template(&format!("{{prefix:>12.cyan.bold}} {amount}, {{bytes_per_sec}}: {{wide_msg}}"));
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    size.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_prefix("Downloading")
}

/// Prints an archive's name, state and description. `size` is `None` if the archive is not installed.
pub(crate) fn describe(archive: &Archive, size: Option<u64>) {
    let state = size.map_or("not installed".to_owned(), |size| format!("installed, {}", HumanBytes(size)));
    let facts =
        [("description", &archive.description), ("license", &archive.license), ("deprecated", &archive.deprecated)];
    let facts = facts.into_iter().filter_map(|(label, text)| Some(format!("{label}: {}", text.as_ref()?)));
    let references = archive.references.iter().map(|(title, link)| format!("reference: {title}: {link}"));
    let lines: String = facts.chain(references).map(|line| format!("    {}\n", printable(line.trim_end()))).collect();
    super::data(format!("{} ({state})\n{lines}", printable(&archive.name)));
}

pub(crate) fn member(name: &str) {
    super::data(format!("{}\n", printable(name)));
}
