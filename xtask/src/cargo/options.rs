//! Cargo's own options, taken from our command line and handed on unchanged.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum};

/// Options that every command takes.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Cargo options")]
pub(crate) struct CommonOptions {
    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub(crate) manifest_path: Option<PathBuf>,
    /// Folder for all built files
    #[arg(long, value_name = "DIR")]
    pub(crate) target_dir: Option<PathBuf>,
    /// Override a value of Cargo's configuration
    #[arg(long, value_name = "KEY=VALUE|PATH")]
    pub(crate) config: Vec<String>,
    /// Leave Cargo.lock as it is
    #[arg(long)]
    pub(crate) locked: bool,
    /// Do not use the network
    #[arg(long)]
    pub(crate) offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    pub(crate) frozen: bool,
    /// Unstable flags for Cargo
    #[arg(short = 'Z', value_name = "FLAG")]
    pub(crate) unstable: Vec<String>,
    /// Print only failures and the summary
    #[arg(short, long, conflicts_with = "verbose")]
    pub(crate) quiet: bool,
    /// Print more, the output of passing tests included
    #[arg(short, long, action = ArgAction::Count)]
    pub(crate) verbose: u8,
    /// When to use colour
    #[arg(long, value_name = "WHEN", env = "CARGO_TERM_COLOR", hide_env = true)]
    pub(crate) color: Option<Colour>,
    /// Whether each of the compiler's diagnostics takes one line.
    #[arg(skip)]
    pub(crate) is_short: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Colour {
    Auto,
    Always,
    Never,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Package selection")]
pub(crate) struct PackageFlags {
    /// A package to select
    #[arg(short, long, value_name = "SPEC")]
    pub(crate) package: Vec<String>,
    /// Every package in the workspace
    #[arg(long, alias = "all")]
    pub(crate) workspace: bool,
    /// A package to leave out of --workspace
    #[arg(long, value_name = "SPEC")]
    pub(crate) exclude: Vec<String>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Feature selection")]
pub(crate) struct FeatureFlags {
    /// Features to activate, separated by spaces or commas
    #[arg(short = 'F', long)]
    pub(crate) features: Vec<String>,
    /// Activate all features
    #[arg(long)]
    pub(crate) all_features: bool,
    /// Do not activate the `default` feature
    #[arg(long)]
    pub(crate) no_default_features: bool,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Target selection")]
pub(crate) struct TargetFlags {
    /// The library
    #[arg(long)]
    pub(crate) lib: bool,
    /// The binary of this name
    #[arg(long, value_name = "NAME")]
    pub(crate) bin: Vec<String>,
    /// All binaries
    #[arg(long)]
    pub(crate) bins: bool,
    /// The example of this name
    #[arg(long, value_name = "NAME")]
    pub(crate) example: Vec<String>,
    /// All examples
    #[arg(long)]
    pub(crate) examples: bool,
    /// The integration test of this name
    #[arg(long, value_name = "NAME")]
    pub(crate) test: Vec<String>,
    /// All targets that have `test = true`
    #[arg(long)]
    pub(crate) tests: bool,
    /// The bench of this name
    #[arg(long, value_name = "NAME")]
    pub(crate) bench: Vec<String>,
    /// All targets that have `bench = true`
    #[arg(long)]
    pub(crate) benches: bool,
    /// All targets but doctests
    #[arg(long)]
    pub(crate) all_targets: bool,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Compilation options")]
pub(crate) struct CompilationFlags {
    /// Build with the release profile
    #[arg(short, long, conflicts_with = "profile")]
    pub(crate) release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME")]
    pub(crate) profile: Option<String>,
    /// Build for this target triple
    #[arg(long, value_name = "TRIPLE")]
    pub(crate) target: Vec<String>,
    /// How many compilers, and how many targets, run at once [default: one for each CPU]
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, value_parser = jobs)]
    pub(crate) jobs: Option<usize>,
    /// Ignore `rust-version` in packages
    #[arg(long)]
    pub(crate) ignore_rust_version: bool,
    /// Write Cargo's report of build times
    #[arg(long)]
    pub(crate) timings: bool,
    /// Print Cargo's report of future incompatibilities
    #[arg(long)]
    pub(crate) future_incompat_report: bool,
}

/// What to build, and how.
#[derive(Args, Clone, Debug, Default)]
pub(crate) struct BuildSelection {
    #[command(flatten)]
    pub(crate) packages: PackageFlags,
    #[command(flatten)]
    pub(crate) targets: TargetFlags,
    #[command(flatten)]
    pub(crate) features: FeatureFlags,
    #[command(flatten)]
    pub(crate) compilation: CompilationFlags,
}

pub(crate) fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Reads `--jobs` as Cargo does: a negative number counts down from the number of CPUs.
fn jobs(text: &str) -> Result<usize, String> {
    match text.parse::<isize>() {
        Ok(count) if count > 0 => Ok(count.unsigned_abs()),
        Ok(count) if count < 0 => Ok(cpus().saturating_add_signed(count).max(1)),
        _ if text == "default" => Ok(cpus()),
        _ => Err("expected a number other than 0, or `default`".to_owned()),
    }
}

/// A command line under construction.
#[derive(Clone, Debug, Default)]
pub(crate) struct CargoArgs(pub(crate) Vec<OsString>);

impl CargoArgs {
    pub(crate) fn of(words: &[&str]) -> Self {
        Self(words.iter().map(OsString::from).collect())
    }

    /// The bytes of each word.
    pub(super) fn words(&self) -> Vec<Vec<u8>> {
        self.0.iter().map(|word| word.as_encoded_bytes().to_vec()).collect()
    }

    pub(crate) fn flag(mut self, name: &str, given: bool) -> Self {
        self.0.extend(given.then(|| name.into()));
        self
    }

    pub(crate) fn each<T: Into<OsString>>(mut self, name: &str, values: impl IntoIterator<Item = T>) -> Self {
        self.0.extend(values.into_iter().flat_map(|value| [name.into(), value.into()]));
        self
    }

    pub(crate) fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }
}

impl CommonOptions {
    /// The options that every Cargo command takes.
    pub(crate) fn line(&self) -> CargoArgs {
        CargoArgs::default()
            .each("--manifest-path", &self.manifest_path)
            .each("--config", &self.config)
            .each("-Z", &self.unstable)
            .flag("--locked", self.locked)
            .flag("--offline", self.offline)
            .flag("--frozen", self.frozen)
    }

    /// Like [`CommonOptions::line`], but for printing: the values of `--config` that may be private are left out.
    pub(crate) fn shown_line(&self) -> CargoArgs {
        let config = self.config.iter().map(|argument| super::config_argument::shown(argument)).collect();
        Self { config, ..self.clone() }.line()
    }

    /// The options that make Cargo print JSON messages for the tool, and rendered diagnostics for the user.
    pub(super) fn messages(&self) -> CargoArgs {
        CargoArgs::of(&["--message-format=json-render-diagnostics"])
            .flag("--message-format=json-diagnostic-short", self.is_short)
    }

    /// The options that say how much Cargo prints.
    pub(crate) fn display(&self) -> CargoArgs {
        let colour = self.color.and_then(|colour| colour.to_possible_value());
        CargoArgs::default()
            .flag("--quiet", self.quiet)
            .flag("-v", self.verbose > 0)
            .flag("-v", self.verbose > 1)
            .each("--color", colour.as_ref().map(|value| value.get_name()))
    }
}

impl PackageFlags {
    pub(crate) fn line(&self) -> CargoArgs {
        CargoArgs::default()
            .each("--package", &self.package)
            .flag("--workspace", self.workspace)
            .each("--exclude", &self.exclude)
    }
}

impl FeatureFlags {
    pub(crate) fn line(&self) -> CargoArgs {
        CargoArgs::default()
            .each("--features", &self.features)
            .flag("--all-features", self.all_features)
            .flag("--no-default-features", self.no_default_features)
    }
}

impl TargetFlags {
    pub(crate) fn line(&self) -> CargoArgs {
        self.programs_line().flag("--lib", self.lib).flag("--all-targets", self.all_targets).then(self.tests_line())
    }

    pub(crate) fn programs_line(&self) -> CargoArgs {
        CargoArgs::default()
            .each("--bin", &self.bin)
            .flag("--bins", self.bins)
            .each("--example", &self.example)
            .flag("--examples", self.examples)
    }

    pub(crate) fn tests_line(&self) -> CargoArgs {
        CargoArgs::default()
            .each("--test", &self.test)
            .flag("--tests", self.tests)
            .each("--bench", &self.bench)
            .flag("--benches", self.benches)
    }
}

impl CompilationFlags {
    pub(crate) fn line(&self) -> CargoArgs {
        CargoArgs::default()
            .flag("--release", self.release)
            .each("--profile", &self.profile)
            .each("--target", &self.target)
            .each("--jobs", self.jobs.map(|jobs| jobs.to_string()))
            .flag("--ignore-rust-version", self.ignore_rust_version)
            .flag("--timings", self.timings)
            .flag("--future-incompat-report", self.future_incompat_report)
    }
}

impl BuildSelection {
    /// The options that select packages and their features.
    pub(crate) fn scope(&self) -> CargoArgs {
        self.packages.line().then(self.features.line())
    }

    pub(crate) fn line(&self) -> CargoArgs {
        self.packages.line().then(self.targets.line()).then(self.features.line()).then(self.compilation.line())
    }
}
