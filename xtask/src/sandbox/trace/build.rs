//! The helper that runs Cargo, tells which unit each of its descendants works for, and refuses the unwanted units.
//!
//! Cargo's own arguments and variables are the user's, so nothing of this is in its fingerprints.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, set_parent_process_death_signal};

use super::enforce::{Pending, Ruling};
use super::follow::{Observer, Waiting, follow_until};
use super::tracee::{Call, Tracee};
use super::unit::{Ground, Watch};
use super::{filter, request};
use crate::action::{Env, Termination};
use crate::cargo::UnitId;
use crate::cargo::observation::{Brief, STARTED};
use crate::cargo::units::expand_argfile;
use crate::sandbox::{preload, process};

struct Build<'a> {
    ground: Ground<'a>,
    cargo: Option<Tracee>,
    preload: Option<File>,
    /// The first process of the unit that each thread works for; `None` for Cargo's own.
    owners: HashMap<Tracee, Option<Tracee>>,
    units: HashMap<Tracee, Watch>,
    /// Cargo was told to keep going only for the sake of refusals.
    has_failed: bool,
    /// Whether a unit has failed that ran something which does not work under a tracer.
    is_in_the_way: bool,
}

/// Runs `command`, and returns the status to exit with. It is `None` where a Cargo that is not traced has to tell.
pub(in crate::sandbox) fn observe_build(brief: &Brief, command: Command) -> Result<Option<u8>> {
    let (mut answer, mut tell) = io::pipe()?;
    // A daemon that the build starts, such as sccache, needs its tracer for as long as it lives. So that is a child.
    if process::unix::fork()?.is_some() {
        drop(tell);
        let mut said = Vec::new();
        answer.read_to_end(&mut said)?;
        return postcard::from_bytes(&said).context("the observer of the build has died");
    }
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let (owners, units) = Default::default();
    let mut build = Build {
        ground: Ground::new(brief),
        cargo: None,
        preload: preload::library_in_memory(),
        owners,
        units,
        has_failed: false,
        is_in_the_way: false,
    };
    // Cargo looks at thousands of files to find that it has nothing to do, so where we can, only its children are filtered.
    let prepare = if cfg!(target_arch = "x86_64") { filter::allow } else { filter::install };
    let ended = Waiting::with(command, prepare).and_then(|cargo| {
        build.cargo = Some(cargo.tracee);
        build.owners.insert(cargo.tracee, None);
        cargo.follow(&mut build)
    });
    let status = match ended {
        _ if build.is_in_the_way => {
            let _ = io::stderr()
                .write_all(b"note: that may have failed for being observed, so the build starts again unobserved\n");
            None
        }
        Ok(Termination::Exited(status)) => Some(status as u8),
        Ok(Termination::Signalled(signal)) => Some(128 + signal as u8),
        _ => None,
    };
    set_parent_process_death_signal(None)?;
    let _ = rustix::process::setsid();
    process::close_stderr();
    process::finish();
    tell.write_all(&postcard::to_stdvec(&status)?)?;
    drop(tell);
    build.units.clear();
    follow_until(None, &mut build)?;
    std::process::exit(0)
}

impl Observer for Build<'_> {
    fn call(&mut self, tracee: Tracee, call: &Call) -> io::Result<Option<Pending>> {
        let number = call.number as libc::c_long;
        let owner = self.owner(tracee);
        let is_launch = number == libc::SYS_execve
            && owner.is_none_or(|first| self.units.get(&first).is_some_and(|watch| !watch.has_started()));
        if number == libc::SYS_io_uring_setup {
            // A ring opens files with no call that we could see. Programs fall back where it is missing.
            return Ruling { refusal: Some(Errno::NOSYS), ..Ruling::default() }.enforce(tracee);
        }
        let pending = if is_launch { self.launch(tracee, call)? } else { None };
        if let Some(watch) = self.owner(tracee).and_then(|first| self.units.get_mut(&first)) {
            if [libc::SYS_faccessat, libc::SYS_faccessat2].contains(&number)
                && call.arguments[0] as i32 == filter::TELLS
            {
                watch.read_variable(tracee, tracee.path(call.arguments[1])?.into());
            } else {
                request::read(tracee, call)?.into_iter().for_each(|asked| watch.asked(&mut self.ground, tracee, asked));
            }
        }
        Ok(pending)
    }

    fn lose(&mut self, tracee: Tracee, error: &io::Error) {
        if let Some(watch) = self.owner(tracee).and_then(|first| self.units.get_mut(&first)) {
            watch.lose(format!("ran a process whose paths could not be read: {error}"));
        }
    }

    fn started(&mut self, tracee: Tracee) {
        if Some(tracee) == self.cargo {
            self.tell("");
        }
        if let Some(watch) = self.owner(tracee).and_then(|first| self.units.get_mut(&first))
            && let Err(error) = watch.started(&mut self.ground, tracee)
        {
            self.lose(tracee, &error);
        }
    }

    fn spawned(&mut self, parent: Tracee) {
        if let Some(child) = parent.event().ok().and_then(Pid::from_raw) {
            let owner = self.owner(parent);
            // The child may have come first, and become a unit since.
            let known = self.owners.entry(Tracee(child)).or_default();
            *known = owner.or(known.filter(|first| first.0 == child));
        }
    }

    #[cfg(target_arch = "x86_64")]
    fn is_born(&mut self, tracee: Tracee) {
        if self.owner(tracee).is_none() && tracee.origin() == self.cargo.map(|cargo| (cargo, true)) {
            // Without the filter it is neither refused nor observed.
            let _ = filter::install_in(tracee);
        }
    }

    /// The observation is written before Cargo can tell the tool that the unit has ended.
    fn is_exiting(&mut self, tracee: Tracee) {
        match self.units.remove(&tracee).filter(Watch::has_started) {
            Some(watch) if tracee.event().is_ok_and(|status| status == 0) => watch.write_down(&self.ground),
            Some(watch) => (self.has_failed, self.is_in_the_way) = (true, self.is_in_the_way || watch.minds_tracer),
            None => {}
        }
    }

    fn ended(&mut self, tracee: Tracee) {
        self.owners.remove(&tracee);
        self.units.remove(&tracee);
    }
}

impl Build<'_> {
    fn tell(&self, package: &str) {
        if self.ground.brief.wanted.is_some() {
            // It fails only if the tool has gone.
            let _ = io::stderr().write_all(format!("{STARTED}{package}\n").as_bytes());
        }
    }

    fn owner(&mut self, tracee: Tracee) -> Option<Tracee> {
        if let Some(known) = self.owners.get(&tracee) {
            return *known;
        }
        // It has stopped before the news of its birth came.
        let owner = tracee.origin().and_then(|(origin, _)| self.owner(origin));
        *self.owners.entry(tracee).or_insert(owner)
    }

    /// Rules on a program that Cargo is starting. It comes here once for each folder of `PATH` that is tried.
    fn launch(&mut self, tracee: Tracee, call: &Call) -> io::Result<Option<Pending>> {
        let command: Vec<_> = tracee.words(call.arguments[1])?.into_iter().map(|(_, word)| word).collect();
        let (command, mut variables) = (expand_argfile(&command), tracee.words(call.arguments[2])?);
        let env: Env = variables.iter().filter_map(|(_, entry)| name_and_value(entry)).collect();
        let Some(id) = UnitId::of(&command, &env) else { return Ok(None) };
        if self.ground.brief.wanted.as_ref().is_some_and(|wanted| self.has_failed || !wanted.contains(&id)) {
            return Ruling { refusal: Some(Errno::CANCELED), ..Ruling::default() }.enforce(tracee);
        }
        let described = |name| env.get(OsStr::new(name)).map(|value| value.to_string_lossy()).unwrap_or_default();
        self.tell(&format!("{} v{}", described("CARGO_PKG_NAME"), described("CARGO_PKG_VERSION")));
        tracee.report_exit()?;
        self.owners.insert(tracee, Some(tracee));
        self.units.entry(tracee).or_insert_with(|| Watch::new(&self.ground, id, &command, &env));

        let Some(library) = &self.preload else { return Ok(None) };
        let mut entry = OsString::from("LD_PRELOAD=");
        entry.extend(env.get(OsStr::new("LD_PRELOAD")).into_iter().flat_map(|users| [&**users, ":".as_ref()]));
        variables.retain(|(_, other)| !other.as_bytes().starts_with(b"LD_PRELOAD="));
        entry.push(format!("/proc/{}/fd/{}", crate::util::procfs::own_listed_id(), library.as_raw_fd()));
        Pending::with_variables(tracee, variables.into_iter().map(|(address, _)| address), &entry).map(Some)
    }
}

fn name_and_value(entry: &OsStr) -> Option<(OsString, OsString)> {
    let mut parts = entry.as_bytes().splitn(2, |byte| *byte == b'=').map(|part| OsStr::from_bytes(part).to_owned());
    parts.next().zip(parts.next())
}
