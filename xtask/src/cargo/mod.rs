//! Everything that we ask of Cargo: the workspace, builds, and what it would run.

mod build;
mod build_line;
pub(crate) mod config;
mod config_argument;
mod context;
mod dep_info;
pub(crate) mod diagnostics;
mod environment;
mod given_command;
mod graph;
mod launched;
mod launcher;
mod memo;
pub(crate) mod observation;
pub(crate) mod options;
mod package;
mod package_key;
mod partial;
mod programs;
mod progress;
mod record;
mod recordings;
mod references;
mod rehearsal;
pub(crate) mod script_output;
mod sources;
mod stand_in;
mod supervision;
mod toolchain;
mod unit_folders;
mod unit_variables;
pub(crate) mod units;
mod workspace;

pub(crate) use build::{Artifact, BuildOutputs, without_kind};
pub(crate) use build_line::BuildCommandLine;
pub(crate) use config::Config;
pub(crate) use context::Cargo;
pub(crate) use dep_info::{DepInfo, is_up_to_date};
pub(crate) use environment::{
    HEADER_VARIABLE, LIBRARY_PATH, WATCH_VARIABLE, find_program, forget_chosen_toolchain, git, picked, search_path,
    set_search_path, steers_cargo,
};
pub(crate) use graph::DependencyGraph;
pub(crate) use launcher::Launcher;
pub(crate) use memo::FORMAT as MEMO;
pub(crate) use observation::UnitObserver;
pub(crate) use package_key::PackageKey;
pub(crate) use partial::{CargoTestArgs, PartialBuild, PartialBuildStatus};
pub(crate) use programs::{BuiltProgram, ProgramBuilder, ProgramKey};
pub(crate) use record::Invocation;
#[cfg(target_os = "linux")]
pub(crate) use record::is_never_given;
pub(crate) use rehearsal::Rehearsal;
pub(crate) use sources::{FilesCargoReads, add_listing, add_sources};
pub(crate) use stand_in::record_if_asked;

pub(crate) use toolchain::Toolchain;
pub(crate) use unit_folders::{fingerprint_of, has_cargos_hash, is_of_a_unit, markers_in};
pub(crate) use unit_variables::{VariableVisibility, job_variables_among, tells_how_we_started};
pub(crate) use units::{Unit, UnitId};
pub(crate) use workspace::{Workspace, argument_for, relative};
