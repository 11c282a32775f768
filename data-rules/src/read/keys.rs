//! The keys of every table. The reader and the editors' schema both match on these, so neither can miss one.

use crate::syntax::keys;

keys! {
    /// What every table of settings takes.
    pub(super) enum SettingKey {
        /// The files, folders, globs and labels that the target needs. An entry that starts with `!` takes some out.
        Data = "data",
        /// Paths and globs that are data if they exist, such as files that git ignores. An entry may match nothing.
        OptionalData = "optional-data",
        /// Folders that it walks. It sees all in them, but a file's content counts only if it looks at that file.
        Listed = "listed",
        /// Paths, globs, host paths and variables (`$NAME`, `$PREFIX*`, `$*`) that are withheld on purpose.
        Hidden = "hidden",
        /// Variables to set. `$(location X)` is the path of an entry, and `$$` is a dollar sign.
        Env = "env",
        /// Variables to pass on from the caller.
        EnvInherit = "env-inherit",
        /// Paths outside the workspace that may be read. They may be missing.
        HostPaths = "host-paths",
        /// How long it may run, such as `90s` or `1h 30m`. There is no limit by default.
        Timeout = "timeout",
        /// How often a failing target is run again. A late pass is reported as flaky.
        Retries = "retries",
        /// Into how many runs its tests are split. They run side by side, and are reported as one target.
        Shards = "shards",
        /// Demands on how it is run.
        Tags = "tags",
        /// The target is skipped unless these are there.
        Requires = "requires",
    }

    /// What `runfiles` takes besides settings and the tables of single targets.
    pub(super) enum SectionKey {
        /// For every unit test, integration test, doctest and bench.
        Tests = "tests",
        /// Tables for one platform, by `cfg(…)` or triple.
        Target = "target",
        /// Lists of entries that others name as `:NAME`.
        Filegroup = "filegroup",
        /// Commands that make files, which others name as `:NAME`.
        Genrule = "genrule",
        /// The first part of a runfiles path; `_main` by default.
        Name = "name",
        /// What `test` builds: `all`, as by default, or only what is `needed`.
        Build = "build",
        /// Whether results hold in checkouts at other paths; `false` by default.
        PathIndependent = "path-independent",
        /// Variables that no build script or macro gets: `NAME`, `PREFIX*`, or `@ci` for those that name a job or a terminal.
        HiddenFromBuilds = "hidden-from-builds",
        /// Packages whose build cannot be cached, and for which that is neither a warning nor an error.
        AllowUncacheable = "allow-uncacheable",
        /// Pinned downloads that others name as `@NAME`.
        Archive = "archive",
    }

    /// What `requires` takes.
    pub(super) enum RequiresKey {
        /// Programs on `PATH`.
        Programs = "programs",
        /// Paths that exist.
        Paths = "paths",
        /// Variables that are set.
        Env = "env",
    }

    pub(super) enum FilegroupKey {
        /// The entries that the filegroup stands for.
        Srcs = "srcs",
        /// The packages that may name it, such as `//app` or `//tools/...`. By default all may.
        Visibility = "visibility",
    }

    /// What a genrule takes besides [some settings](Setting::suits_genrule).
    pub(super) enum GenruleKey {
        /// The entries that it reads; `$(SRCS)` lists them.
        Srcs = "srcs",
        /// The programs and other entries that it runs.
        Tools = "tools",
        /// What it writes, below the manifest's folder. A trailing `/` means a folder.
        Outs = "outs",
        /// A program and its arguments, with no shell. A list of such lists runs in order.
        Cmd = "cmd",
        /// The values of variables, used as `$(NAME)`. It runs once for each combination.
        Matrix = "matrix",
        /// The packages that may name it, such as `//app` or `//tools/...`. By default all may.
        Visibility = "visibility",
    }

    pub(super) enum ArchiveKey {
        /// Mirrors, in order: `https://`, `http://` or `file://`.
        Urls = "urls",
        /// The digest of the downloaded file.
        Sha256 = "sha256",
        /// The folder inside that becomes its top.
        StripPrefix = "strip-prefix",
        /// `false` keeps the one downloaded file as it is.
        Extract = "extract",
        /// With `extract = false`, lets the file be run.
        Executable = "executable",
        /// A file with the names of its members, one a line.
        Manifest = "manifest",
        /// What it holds.
        Description = "description",
        /// The terms of its use.
        License = "license",
        /// Links, by their titles.
        References = "references",
        /// What to use instead. It warns on use.
        Deprecated = "deprecated",
        /// The packages that may name it, such as `//app` or `//tools/...`. By default all may.
        Visibility = "visibility",
        /// Replaces keys on one platform, by `cfg(…)` or triple.
        Target = "target",
    }
}

/// Which `runfiles` table a key stands in.
#[derive(Clone, Copy)]
pub(super) struct TableSection {
    pub(super) of_package: bool,
    /// Whether it is the twin for a platform.
    pub(super) is_twin: bool,
}

impl SettingKey {
    pub(super) fn suits_genrule(self) -> bool {
        !matches!(self, Self::Data | Self::OptionalData | Self::Listed | Self::Retries | Self::Shards | Self::Requires)
    }
}

impl SectionKey {
    pub(super) fn suits(self, section: TableSection) -> bool {
        match self {
            Self::Tests => true,
            Self::Target | Self::Filegroup | Self::Genrule => !section.is_twin,
            Self::Name
            | Self::Build
            | Self::PathIndependent
            | Self::HiddenFromBuilds
            | Self::AllowUncacheable
            | Self::Archive => !section.is_twin && !section.of_package,
        }
    }
}

impl GenruleKey {
    pub(super) const REQUIRED: [Self; 2] = [Self::Outs, Self::Cmd];
}

impl ArchiveKey {
    /// Whether an archive's `manifest` takes it.
    pub(super) fn suits_download(self) -> bool {
        matches!(self, Self::Urls | Self::Sha256)
    }

    pub(super) fn suits_twin(self) -> bool {
        !matches!(self, Self::Target | Self::Visibility)
    }
}
