//! Times the installed tool against the commands that it stands in for. `docs/design/performance.md` gives the method.

mod archive;
#[cfg(feature = "remote-cache")]
mod cluster;
mod disk;
mod history;
mod measure;
mod memory;
mod rows;
mod server;
mod shell;
mod survey;
mod table;
mod work;
mod workspace;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::history::{History, HistoryRow, Tester};
use crate::rows::Row;
use crate::server::Server;
use crate::shell::Shell;
use crate::survey::{Adoption, Trial};

/// Time cargo-runfiles against other commands, and print a Markdown table
#[derive(Parser)]
struct Options {
    /// Also measure this workspace; may be repeated
    #[arg(long, value_name = "DIR")]
    workspace: Vec<PathBuf>,
    /// Measure instead the last commits of this clone, against a kept build folder and the compile caches on PATH; may be repeated
    #[arg(long, value_name = "DIR", conflicts_with_all = ["workspace", "prepare", "large"])]
    history: Vec<PathBuf>,
    /// Instead, adopt the tool in a copy of each project in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["history", "workspace", "prepare", "cache_server", "large"])]
    adopt: Option<PathBuf>,
    /// How many commits `--history` measures
    #[arg(long, value_name = "N", default_value = "20")]
    commits: NonZeroUsize,
    /// Compare `--history` only with this peer; may be repeated
    #[arg(long, value_name = "NAME", requires = "history")]
    peer: Vec<Tester>,
    /// Measure only this row, this family of rows, or this project of `--adopt`; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Timed runs of each side of a row
    #[arg(long, value_name = "N", default_value = "7")]
    runs: NonZeroUsize,
    /// Measure this executable instead of installing a release build
    #[arg(long, value_name = "PATH")]
    tool: Option<PathBuf>,
    /// Also measure the remote cache, against this `buildbox-casd` executable
    #[arg(long, value_name = "PATH")]
    cache_server: Option<PathBuf>,
    /// Measure instead remote execution, against this `buildbox-casd` executable
    #[cfg(feature = "remote-cache")]
    #[arg(long, value_name = "PATH", conflicts_with_all = ["history", "workspace", "prepare", "cache_server", "large"])]
    executor: Option<PathBuf>,
    /// Compare 1,000 targets with 100, instead of 100 with 10
    #[arg(long)]
    large: bool,
    /// Generate and build the workspaces, and measure nothing
    #[arg(long)]
    prepare: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let mut shell = Shell::new()?;
    if !options.history.is_empty() {
        return replay(&options, &mut shell);
    }
    if let Some(folder) = &options.adopt {
        return adopt(&options, &mut shell, folder);
    }
    #[cfg(feature = "remote-cache")]
    if let Some(program) = &options.executor {
        return execute(&options, &mut shell, &std::path::absolute(program)?);
    }
    let rows = select(&options, &shell)?;

    let mut built = Vec::new();
    for workspace in rows.iter().flat_map(|row| [&row.subject.workspace, &row.baseline.workspace]) {
        if !built.contains(&workspace) {
            eprintln!("building {}", workspace.root(&shell).display());
            workspace.prepare(&shell)?;
            built.push(workspace);
        }
    }
    if options.prepare {
        return Ok(ExitCode::SUCCESS);
    }

    let start = |program: &PathBuf| Server::start(program, &shell.folder.join("server"));
    shell.server = options.cache_server.as_ref().map(start).transpose()?;
    eprintln!("installing the tool");
    shell.install(options.tool.as_deref(), shell.server.is_some())?;
    println!("{}", table::HEADER);
    let mut status = ExitCode::SUCCESS;
    for row in &rows {
        match measure::row(row, &shell, options.runs) {
            Ok(figures) => println!("{}", table::line(row, &figures)),
            Err(error) => {
                eprintln!("error: {}: {error:#}", row.name);
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

fn replay(options: &Options, shell: &mut Shell) -> Result<ExitCode> {
    let names = HistoryRow::ALL.map(HistoryRow::name);
    let is_known = |name: &String| names.contains(&&**name);
    ensure!(options.only.iter().all(is_known), "with `--history`, the rows are {}", names.join(", "));
    eprintln!("installing the tool");
    shell.install(options.tool.as_deref(), options.cache_server.is_some())?;
    let start = |program: &PathBuf| Server::start(program, &shell.folder.join("server"));
    shell.server = options.cache_server.as_ref().map(start).transpose()?;
    println!("{}", history::HEADER);
    let peers = if options.peer.is_empty() { Tester::available_peers(shell) } else { options.peer.clone() };
    let mut all_agree = true;
    for repository in &options.history {
        let context = || format!("cannot replay {}", repository.display());
        let mut history = History::new(shell, repository, options.commits).with_context(context)?;
        let is_chosen = |row: &HistoryRow| match &options.only[..] {
            [] => *row != HistoryRow::Remote || shell.server.is_some(),
            names => names.iter().any(|name| name == row.name()),
        };
        for row in HistoryRow::ALL.into_iter().filter(is_chosen) {
            let (line, agree) = history.measure(row, &peers, options.runs).with_context(context)?;
            println!("{line}");
            all_agree &= agree;
        }
    }
    Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn adopt(options: &Options, shell: &mut Shell, folder: &Path) -> Result<ExitCode> {
    let name = |project: &Path| project.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut projects = survey::projects(folder)?;
    for only in &options.only {
        ensure!(projects.iter().any(|project| name(project) == *only), "{} has no project `{only}`", folder.display());
    }
    projects.retain(|project| options.only.is_empty() || options.only.contains(&name(project)));
    eprintln!("installing the tool");
    shell.install(options.tool.as_deref(), false)?;
    println!("{}", survey::HEADER);
    let mut trials = Vec::new();
    for project in &projects {
        let trial = Trial::run(shell, project).with_context(|| format!("cannot try {}", project.display()))?;
        println!("{}", survey::line(&name(project), &trial));
        if let Some(adoption) = trial.adoption() {
            adoption.notes.iter().for_each(|note| eprintln!("note: {note}"));
            adoption.kept.iter().for_each(|kept| eprintln!("the copy and the logs are in {}", kept.display()));
        }
        trials.push(trial);
    }
    println!("\n{}", survey::totals(&trials));
    ensure!(trials.iter().any(|trial| trial.adoption().is_some()), "every project was left out");
    let all_are_green = trials.iter().filter_map(Trial::adoption).all(Adoption::is_green);
    Ok(if all_are_green { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(feature = "remote-cache")]
fn execute(options: &Options, shell: &mut Shell, program: &Path) -> Result<ExitCode> {
    let names = cluster::ROWS.map(|(name, _)| name);
    ensure!(
        options.only.iter().all(|name| names.contains(&&**name)),
        "with `--executor`, the rows are {}",
        names.join(", ")
    );
    eprintln!("installing the tool");
    shell.install(options.tool.as_deref(), true)?;
    println!("{}", cluster::HEADER);
    for (name, row) in
        cluster::ROWS.iter().filter(|(name, _)| options.only.is_empty() || options.only.iter().any(|only| only == name))
    {
        let cells = cluster::Cluster::start(shell, program).and_then(|cluster| row(&cluster, options.runs));
        println!("| `{name}` | {} |", cells.context(*name)?);
    }
    Ok(ExitCode::SUCCESS)
}

fn select(options: &Options, shell: &Shell) -> Result<Vec<Row>> {
    let mut rows = rows::targets::rows();
    if shell.has_nextest() {
        rows.push(rows::targets::nextest());
    } else {
        eprintln!("nextest is not installed, so its row is left out");
    }
    rows.extend(options.cache_server.as_ref().map(|_| rows::targets::remote()));
    rows.extend(rows::files::rows());
    rows.extend(rows::scale::rows(options.large));
    rows.extend(rows::archives::rows());
    for folder in &options.workspace {
        ensure!(folder.join("Cargo.toml").is_file(), "{} has no Cargo.toml", folder.display());
        let root = folder.canonicalize().with_context(|| format!("cannot resolve {}", folder.display()))?;
        rows.extend(rows::given::rows(root));
    }
    for name in &options.only {
        ensure!(
            rows.iter().any(|row| row.is_named(name)),
            "no row or family is named `{name}`; the rows are {}",
            rows.iter().map(|row| row.name.as_str()).collect::<Vec<_>>().join(", ")
        );
    }
    rows.retain(|row| options.only.is_empty() || options.only.iter().any(|name| row.is_named(name)));
    Ok(rows)
}
