//! Finds the declared files that `cargo package` would leave out, and why.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use data_rules::{NeededDataEntry, Node, Rules, TargetId};
use toml_edit::DocumentMut;

use crate::cargo::{Cargo, git};

/// The result of `check --packaged` for one member.
pub(crate) struct PackagingAudit {
    pub(crate) package: String,
    /// The member's folder, from the workspace root.
    pub(crate) folder: PathBuf,
    /// What the packaged crate would lack. `None` if the member has `publish = false`.
    pub(crate) contents: Option<PackagedContents>,
}

#[derive(Default)]
pub(crate) struct PackagedContents {
    pub(crate) omissions: Vec<OmittedFiles>,
    /// Targets that declare data but are themselves left out of the crate, so that their data is not needed.
    pub(crate) absent_targets: BTreeSet<TargetId>,
    /// Entries that name archives or made files. A packaged crate never contains those.
    pub(crate) supplied: BTreeSet<String>,
}

/// The files of one entry that `cargo package` leaves out for one cause.
pub(crate) struct OmittedFiles {
    pub(crate) need: NeededDataEntry,
    pub(crate) cause: OmissionCause,
    /// The omitted files, from the workspace root. A program is represented by its root source file.
    pub(crate) files: BTreeSet<PathBuf>,
    /// A few paths, from the package's folder, that cover `files`. Files outside the package are not covered.
    pub(crate) covers: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OmissionCause {
    /// The entry names a program of another member.
    ForeignProgram,
    Outside,
    /// The file is in this folder, which has a `Cargo.toml` of its own. The path starts at the workspace root.
    NestedPackage(PathBuf),
    /// The file is in `.git`, or in the package's `target` folder.
    Reserved,
    EmptyFolder,
    DanglingLink,
    NotIncluded(PackagingKeyTable),
    IgnoredByGit,
    /// The path has a name that starts with a dot. Cargo skips such paths unless git tracks the package.
    Dotfile(PackagingKeyTable),
    Excluded(PackagingKeyTable),
}

/// The table that holds a package's `include` or `exclude`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PackagingKeyTable {
    Package,
    Workspace,
}

pub(crate) fn audit(cargo: &Cargo, rules: &Rules) -> Result<Vec<PackagingAudit>> {
    let audits = cargo.workspace.members.iter().map(|member| {
        let contents = member.is_published.then(|| contents(cargo, rules, &member.name)).transpose()?;
        Ok(PackagingAudit { package: member.name.clone(), folder: member.folder.clone(), contents })
    });
    audits.collect()
}

fn contents(cargo: &Cargo, rules: &Rules, name: &str) -> Result<PackagedContents> {
    let needs = rules.needs(name);
    let mut contents = PackagedContents::default();
    if needs.is_empty() {
        return Ok(contents);
    }
    let package = Package::open(cargo, name)?;
    let source = |id: &TargetId| cargo.workspace.source_of(id);
    let mut seen = BTreeSet::new();
    for need in needs {
        if let Some(id) = need.target.as_ref().filter(|id| !package.holds(&source(id))) {
            contents.absent_targets.insert(id.clone());
            continue;
        }
        let reason = &need.reason;
        // Several targets, and several runs of a genrule, can lead to one entry.
        if !seen.insert((reason.manifest.clone(), reason.table.clone(), reason.entry.clone())) {
            continue;
        }
        if !reason.archives.is_empty() || !reason.made.is_empty() {
            contents.supplied.insert(reason.entry.clone());
        }
        let (own, foreign): (Vec<_>, Vec<_>) = reason.programs.iter().partition(|id| id.package == name);
        let files = reason.files.leaves().chain(own.into_iter().map(source)).filter(|file| !package.holds(file));
        let files = files.map(|file| (package.cause(&file), file));
        let mut lost = BTreeMap::<_, BTreeSet<_>>::new();
        for (cause, file) in files.chain(foreign.into_iter().map(|id| (OmissionCause::ForeignProgram, source(id)))) {
            lost.entry(cause).or_default().insert(file);
        }
        for (cause, files) in lost {
            let covers = package.covers(&need, &cause, &files);
            contents.omissions.push(OmittedFiles { need: need.clone(), cause, files, covers });
        }
    }
    Ok(contents)
}

/// A member as `cargo package` sees it. Paths are taken from the workspace root.
struct Package<'a> {
    root: &'a Path,
    folder: &'a Path,
    /// The files that `cargo package` includes, from the package's folder.
    listed: BTreeSet<PathBuf>,
    include: Option<PackagingKeyTable>,
    exclude: PackagingKeyTable,
    /// The paths that git ignores, from the package's folder. `None` unless git tracks the package's manifest.
    ignored: OnceCell<Option<BTreeSet<PathBuf>>>,
}

impl<'a> Package<'a> {
    fn open(cargo: &'a Cargo, name: &str) -> Result<Self> {
        let member = cargo.workspace.member(name);
        let read = || Ok::<DocumentMut, anyhow::Error>(fs::read_to_string(&member.manifest)?.parse()?);
        let manifest = read().with_context(|| format!("cannot read {}", member.manifest.display()))?;
        let owner = |key| match manifest.get("package")?.get(key)?.as_array() {
            Some(patterns) => (!patterns.is_empty()).then_some(PackagingKeyTable::Package),
            None => Some(PackagingKeyTable::Workspace),
        };
        Ok(Self {
            root: &cargo.workspace.root,
            folder: &member.folder,
            listed: cargo.packaged_files(name)?,
            include: owner("include"),
            exclude: owner("exclude").unwrap_or(PackagingKeyTable::Package),
            ignored: OnceCell::new(),
        })
    }

    fn inside<'p>(&self, file: &'p Path) -> Option<&'p Path> {
        file.strip_prefix(self.folder).ok().filter(|own| !own.starts_with(".."))
    }

    fn holds(&self, file: &Path) -> bool {
        self.inside(file).is_some_and(|own| self.listed.contains(own))
    }

    /// Why Cargo leaves `file` out. Cargo gives no reasons, so its rules are tried here in their order of precedence.
    fn cause(&self, file: &Path) -> OmissionCause {
        let Some(own) = self.inside(file) else { return OmissionCause::Outside };
        let mut folders = file.ancestors().skip(1).take_while(|above| *above != self.folder);
        if let Some(nested) = folders.find(|above| self.root.join(above).join("Cargo.toml").is_file()) {
            return OmissionCause::NestedPackage(nested.to_owned());
        }
        if own.starts_with("target") || own.iter().any(|name| name == ".git") {
            return OmissionCause::Reserved;
        }
        match self.root.join(file).metadata() {
            Err(_) => return OmissionCause::DanglingLink,
            Ok(found) if found.is_dir() => return OmissionCause::EmptyFolder,
            Ok(_) => {}
        }
        if let Some(owner) = self.include {
            return OmissionCause::NotIncluded(owner);
        }
        match self.ignored.get_or_init(|| ignored_by_git(&self.root.join(self.folder))) {
            Some(ignored) if own.ancestors().any(|path| ignored.contains(path)) => OmissionCause::IgnoredByGit,
            None if own.iter().any(is_dotted) => OmissionCause::Dotfile(self.exclude),
            _ => OmissionCause::Excluded(self.exclude),
        }
    }

    /// The paths to suggest in `include` or `exclude`, so that `cargo package` keeps `files`. Some may be folders.
    fn covers(&self, need: &NeededDataEntry, cause: &OmissionCause, files: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        const MOST: usize = 5;
        let is_whole = |own: &&Path| {
            let node = need.reason.files.get(&self.folder.join(own));
            !own.as_os_str().is_empty() && matches!(node, Some(Node::Folder(folder)) if folder.whole)
        };
        let files = files.iter().filter_map(|file| self.inside(file));
        let mut covers: BTreeSet<PathBuf> = match cause {
            OmissionCause::NotIncluded(_) => {
                files.map(|own| own.ancestors().filter(is_whole).last().unwrap_or(own).into()).collect()
            }
            // Cargo does not look for exceptions inside a folder whose name starts with a dot.
            OmissionCause::Dotfile(_) => {
                let dotted = files.flat_map(Path::ancestors).filter(|path| path.file_name().is_some_and(is_dotted));
                return dotted.map(Path::to_owned).collect();
            }
            _ => return files.map(Path::to_owned).collect(),
        };
        let mut depth = covers.iter().map(|path| path.iter().count()).max().unwrap_or_default();
        while covers.len() > MOST && depth > 1 {
            depth -= 1;
            covers = covers.iter().map(|path| path.iter().take(depth).collect()).collect();
        }
        covers
    }
}

fn is_dotted(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn ignored_by_git(folder: &Path) -> Option<BTreeSet<PathBuf>> {
    let list = |arguments: &[&str]| {
        let mut git = git();
        git.args(["ls-files", "-z"]).args(arguments).current_dir(folder);
        git.stdin(Stdio::null()).output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
    };
    list(&["--error-unmatch", "Cargo.toml"])?;
    let ignored = list(&["--others", "--ignored", "--exclude-standard", "--directory"])?;
    Some(String::from_utf8_lossy(&ignored).split_terminator('\0').map(PathBuf::from).collect())
}
