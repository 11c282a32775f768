//! Works out what one target has to declare, from what a run of the target did.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use data_rules::Tag;

use super::widen::{WiderEntry, widen};
use crate::action::{ActionResult, TouchKind, Touches};
use crate::cargo::git;
use crate::files::slashed;
use crate::plan::Task;
use crate::verdict::Judge;
use crate::verdict::advice::{ManifestAdviser, is_apart};
use crate::verdict::code::CodeFolders;
use crate::verdict::note::{ManifestListKey, Note, SuggestedManifestValue};

/// A value that a target needs in one list of a manifest, such as `data` or `tags`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NeededManifestValue {
    pub(super) key: ManifestListKey,
    pub(super) value: String,
}

/// A target's needs, each with a reason. The reason is a phrase to print after the target's name.
pub(super) type Needs = BTreeMap<NeededManifestValue, String>;

pub(super) struct NeedFinder<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) code: &'a CodeFolders,
    pub(super) task: &'a Task,
}

impl NeedFinder<'_> {
    /// The needs that `result` shows. With `may_hide`, a broken link that the run met is hidden rather than declared.
    pub(super) fn needs(&self, result: &ActionResult, may_hide: bool) -> Needs {
        let layout = &self.judge.sandbox.layout;
        let root = &layout.root;
        let mut touches = result.log.touches.clone();
        // A file that `data_path` refused to give is not logged as a touch, but the test needs it too.
        let not_found = &result.log.hints.not_found;
        let refused = not_found.iter().filter_map(|key| key.strip_prefix(self.judge.rules.workspace_name()).ok());
        let refused = refused.filter(|path| {
            !path.ancestors().any(|above| self.task.action.hidden.get(above) == Some(&data_rules::Node::File))
        });
        let refused = refused.map(|path| root.join(path)).filter(|path| path.exists() && !layout.is_built(path));
        touches.extend(refused.map(|path| (path, TouchKind::Used)));
        if !result.termination.is_success() {
            let unbuilt = result.log.missing.iter().filter(|path| layout.programs.contains_key(&***path));
            touches.extend(unbuilt.map(|path| (path.to_path_buf(), TouchKind::Used)));
        }

        let mut needs = Needs::new();
        let mut apart = BTreeMap::new();
        let is_special = |path: &Path| {
            let mut inside = path.ancestors().take_while(|above| above != root);
            layout.is_built(path)
                || inside.any(|above| *apart.entry(above.to_owned()).or_insert_with(|| is_apart(above)))
        };
        let (special, mut plain) = split(touches, is_special);
        for (path, touch) in special {
            self.advise(&mut needs, &Touches::from([(path, touch)]), may_hide, None);
        }
        let ignored = ignored(root, plain.keys());
        let litter;
        (litter, plain) = split(plain, |path| path.ancestors().any(|above| ignored.contains(above)));
        // A git-ignored file needs no entry of its own if it is inside a folder that is declared anyway.
        let declared = widen(&plain, self.code);
        let is_covered =
            |path: &Path| path.ancestors().any(|above| declared.contains_key(&WiderEntry::Path(above.to_owned())));
        let tops = litter.keys().filter_map(|path| path.ancestors().filter(|above| ignored.contains(*above)).last());
        for path in tops.filter(|path| !is_covered(path)) {
            let why = format!("used {}, which git ignores, so that another checkout may lack it", self.shown(path));
            needs.insert(NeededManifestValue { key: ManifestListKey::OptionalData, value: self.entry(path) }, why);
        }
        for (wide, touches) in widen(&plain, self.code) {
            match wide {
                WiderEntry::Glob(folder, ending) => {
                    let value = format!("{}/*.{ending}", self.entry(&folder));
                    needs.insert(NeededManifestValue { key: ManifestListKey::Data, value }, self.why(&touches));
                }
                WiderEntry::Listed(folder) => {
                    let mut found = Needs::new();
                    let listings = touches.iter().filter(|(_, touch)| **touch == TouchKind::Listed);
                    let listings = listings.map(|(path, touch)| (path.clone(), *touch)).collect();
                    self.advise(&mut found, &listings, may_hide, Some(self.why(&touches)));
                    // The adviser knows only this target's sources, so it may mistake a code folder for a data folder.
                    let why =
                        found.remove(&NeededManifestValue { key: ManifestListKey::Data, value: self.entry(&folder) });
                    needs.extend(why.map(|why| {
                        (NeededManifestValue { key: ManifestListKey::Listed, value: self.entry(&folder) }, why)
                    }));
                    needs.extend(found);
                }
                WiderEntry::Path(path) => {
                    // Listing a folder below `path` is a touch as long as anything in it is neither visible nor hidden.
                    let mut whole = touches.clone();
                    whole.retain(|_, touch| *touch == TouchKind::Listed);
                    let touch = if whole.is_empty() { TouchKind::Used } else { TouchKind::Listed };
                    whole.insert(path, touch);
                    self.advise(&mut needs, &whole, may_hide, Some(self.why(&touches)));
                }
            }
        }

        let host = &self.judge.cargo.toolchain.host;
        for (_, value) in not_found.iter().filter_map(|key| self.adviser().label_for(key, host)) {
            needs.insert(
                NeededManifestValue { key: ManifestListKey::Data, value },
                "asked `data_path` for it".to_owned(),
            );
        }
        for Note { fact, cures } in result.log.lacks.iter().map(|lack| self.adviser().describe(lack)) {
            let cure = cures.and_then(|(_, cures)| cures.into_iter().next());
            // Only a person may decide to turn the sandbox off.
            let cure = cure.filter(|cure| cure.value != Tag::NoSandbox.to_string());
            let why = fact.strip_prefix("it ").unwrap_or(&fact).to_owned();
            needs.extend(
                cure.map(|SuggestedManifestValue { key, value, .. }| (NeededManifestValue { key, value }, why)),
            );
        }
        needs
    }

    fn advise(&self, needs: &mut Needs, touches: &Touches, may_hide: bool, why: Option<String>) {
        let mut adviser = self.adviser();
        adviser.on_touches(touches, may_hide);
        for advice in adviser.finish() {
            let why = match advice.key {
                ManifestListKey::Tags => "runs Cargo, or looks at its files in the build folder".to_owned(),
                ManifestListKey::Hidden => "comes across it, and passes without it".to_owned(),
                _ => why.clone().unwrap_or_else(|| self.why(touches)),
            };
            for value in advice.values {
                needs.entry(NeededManifestValue { key: advice.key, value }).or_insert_with(|| why.clone());
            }
        }
    }

    fn why(&self, touches: &Touches) -> String {
        let (first, touch) = touches.first_key_value().expect("something was touched");
        let more = if touches.len() > 1 { format!(" and {} more", touches.len() - 1) } else { String::new() };
        format!("{} {}{more}", if *touch == TouchKind::Listed { "listed" } else { "used" }, self.shown(first))
    }

    fn adviser(&self) -> ManifestAdviser<'_> {
        self.judge.adviser(self.task)
    }

    fn entry(&self, path: &Path) -> String {
        self.judge.rules.entry_for_path(self.task.subject.package(), path)
    }

    fn shown(&self, path: &Path) -> String {
        slashed(path.strip_prefix(&self.judge.sandbox.layout.root).unwrap_or(path))
    }
}

fn split(touches: Touches, mut is_first: impl FnMut(&Path) -> bool) -> (Touches, Touches) {
    touches.into_iter().partition(|(path, _)| is_first(path))
}

/// Returns the `paths`, and their parent folders, that git ignores. The result is empty without git.
fn ignored<'p>(root: &Path, paths: impl Iterator<Item = &'p PathBuf>) -> BTreeSet<PathBuf> {
    let asked: BTreeSet<_> = paths.flat_map(|path| path.ancestors().take_while(|above| *above != root)).collect();
    let check_ignore = |arguments: [&str; 2]| {
        let mut git = git();
        git.arg("check-ignore").args(arguments).current_dir(root).stderr(Stdio::null());
        git
    };
    // If git ignores the whole workspace, as when it is unpacked inside another repository, no file counts as ignored.
    let is_tracked = || check_ignore(["-q", "Cargo.toml"]).status().is_ok_and(|status| status.code() == Some(1));
    if asked.is_empty() || !is_tracked() {
        return BTreeSet::new();
    }
    let answer = tempfile::tempfile().and_then(|mut list| {
        let text: Vec<u8> =
            asked.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"].concat()).collect();
        list.write_all(&text).and_then(|()| std::io::Seek::rewind(&mut list))?;
        check_ignore(["-z", "--stdin"]).stdin(list).output()
    });
    let answer = answer.map(|output| output.stdout).unwrap_or_default();
    let named: BTreeSet<_> = answer.split(|byte| *byte == 0).collect();
    asked.into_iter().filter(|path| named.contains(path.as_os_str().as_encoded_bytes())).map(Path::to_owned).collect()
}
