//! Reads a repository with libgit2, which opens neither reftable nor SHA-256 repositories.

use std::path::{Path, PathBuf};

use git2::{DescribeFormatOptions, DescribeOptions, ErrorCode, ObjectType, Oid, Repository, StatusOptions};

use super::{ABBREVIATION, Commit, Entry, Folders, Reader, Tree, path_from, text};

pub(super) struct Library {
    repository: Repository,
    root: PathBuf,
    folders: Folders,
}

impl Library {
    pub(super) fn open(root: &Path) -> Result<Self, String> {
        let repository = Repository::open(root).map_err(message)?;
        let folders = Folders { own: repository.path().to_owned(), common: repository.commondir().to_owned() };
        Ok(Self { repository, root: root.to_owned(), folders })
    }

    /// Lists the files of `HEAD`. `git2::Tree::walk` is not used, as it stops at a folder whose name is not UTF-8.
    fn files(&self) -> Result<Tree, git2::Error> {
        let mut files = Tree::new();
        let mut pending = vec![(PathBuf::new(), self.repository.head()?.peel_to_tree()?.id())];
        while let Some((folder, id)) = pending.pop() {
            for entry in &self.repository.find_tree(id)? {
                let path = folder.join(path_from(entry.name_bytes()));
                if entry.kind() == Some(ObjectType::Tree) {
                    pending.push((path, entry.id()));
                } else {
                    files.insert(path, Entry { mode: entry.filemode(), id: entry.id().to_string() });
                }
            }
        }
        Ok(files)
    }
}

impl Reader for Library {
    fn folders(&self) -> &Folders {
        &self.folders
    }

    fn head_ref(&self) -> Option<String> {
        self.repository.find_reference("HEAD").ok()?.symbolic_target_bytes().map(text)
    }

    fn commit(&self) -> Result<Option<Commit>, String> {
        let commit = match self.repository.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => return Ok(None),
            head => head.and_then(|head| head.peel_to_commit()).map_err(message)?,
        };
        let author = commit.author();
        Ok(Some(Commit {
            id: commit.id().to_string(),
            author: format!("{} <{}>", text(author.name_bytes()), text(author.email_bytes())),
            seconds: commit.time().seconds(),
        }))
    }

    fn describe(&self) -> Result<String, String> {
        let mut format = DescribeFormatOptions::new();
        format.abbreviated_size(ABBREVIATION as u32);
        self.repository
            .describe(DescribeOptions::new().describe_tags().show_commit_oid_as_fallback(true))
            .and_then(|description| description.format(Some(&format)))
            .map_err(message)
    }

    fn tree(&self) -> Result<Tree, String> {
        self.files().map_err(message)
    }

    fn suspects(&self) -> Result<Vec<PathBuf>, String> {
        let mut options = StatusOptions::new();
        options.include_untracked(false).exclude_submodules(true);
        let statuses = self.repository.statuses(Some(&mut options)).map_err(message)?;
        // libgit2 takes the files outside a sparse checkout for deleted.
        let index = self.repository.index().map_err(message)?;
        let skipped: std::collections::BTreeSet<_> = index
            .iter()
            .filter(|entry| entry.flags_extended & git2::IndexEntryExtendedFlag::SKIP_WORKTREE.bits() != 0)
            .map(|entry| entry.path)
            .collect();
        Ok(statuses
            .iter()
            .filter(|entry| !skipped.contains(entry.path_bytes()))
            .map(|entry| path_from(entry.path_bytes()))
            .collect())
    }

    fn hash(&self, path: &Path) -> Option<String> {
        Oid::hash_file(ObjectType::Blob, self.root.join(path)).ok().map(|id| id.to_string())
    }

    fn upstream(&self, branch: &str) -> Option<String> {
        let name = self.repository.branch_upstream_name(&format!("refs/heads/{branch}"));
        name.ok().map(|name| text(&name))
    }

    fn setting(&self, key: &str) -> Option<String> {
        self.repository.config().ok()?.get_string(key).ok()
    }

    fn remote_names(&self) -> Result<Vec<String>, String> {
        Ok(self.repository.remotes().map_err(message)?.iter_bytes().map(text).collect())
    }

    fn remote_url(&self, name: &str) -> Option<String> {
        Some(text(self.repository.find_remote(name).ok()?.url_bytes()))
    }
}

fn message(error: git2::Error) -> String {
    error.message().to_owned()
}
