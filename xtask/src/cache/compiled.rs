//! What a unit in the build folder was made from: its observation, turned into inputs that hold in any checkout.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::discovered::{self, DiscoveredInputs};
use super::input::{Input, Now, can_be_input, is_folder};
use super::unit_site::{UnitSite, real_paths};
use crate::cargo::observation::{Look, Observation, Stamp, is_from_manifest};
use crate::cargo::{Cargo, DepInfo, Unit, has_cargos_hash};
use crate::cas::{Bytes, Digest, seal, unseal};
use crate::files::{self, FileKind, FileStat};

/// Ends the name of the file in which a [`Compiled`] is kept.
const KEPT_ENDING: &str = ".compiled-v2";
/// The loader and the C library read these without a call of `getenv`.
const ALWAYS_READ: [&str; 2] = ["PATH", "LD_PRELOAD"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct UnitInputs {
    pub(super) own: DiscoveredInputs,
    /// The `DiscoveredInputs` of the toolchain and the host. Many units have the same, so they are seldom decoded.
    pub(super) host: Bytes,
}

/// It is kept beside the unit's files, for as long as Cargo takes those for fresh.
#[derive(Serialize, Deserialize)]
pub(super) struct Compiled {
    stamp: Option<Stamp>,
    place: Digest,
    options: Digest,
    /// Or why they are not known, in words that follow the unit's name.
    pub(super) inputs: Result<(UnitInputs, UnitSite), String>,
    pub(super) code: Code,
}

/// What a unit's code, with that of the units below it, may do where it runs in a build.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Code {
    /// Whether it goes through all variables, which takes no `getenv`.
    lists_variables: bool,
    /// Whether that of a macro among it does.
    macro_lists_variables: bool,
}

/// What is known of a unit before it is looked at.
pub(super) struct Context<'a> {
    pub(super) cargo: &'a Cargo,
    pub(super) unit: &'a Unit,
    pub(super) options: Digest,
    pub(super) now: Now<'a>,
    /// That of its dependencies.
    pub(super) below: Code,
    /// Whether a file in the build folder is one of theirs, though its name has no hash.
    pub(super) is_theirs: &'a dyn Fn(&Path) -> bool,
}

impl Code {
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            lists_variables: self.lists_variables || other.lists_variables,

            macro_lists_variables: self.macro_lists_variables || other.macro_lists_variables,
        }
    }
}

impl Compiled {
    /// `None` if nobody watched the unit as it was last made.
    pub(super) fn of(context: &Context<'_>) -> Option<Self> {
        let (id, stamp) = (&context.unit.id, Stamp::of(&context.unit.id));
        let (waiting, file) = (Observation::file(id), id.beside(KEPT_ENDING));
        if let Some(seen) = Observation::waiting(id).filter(|seen| seen.setting == context.cargo.setting()) {
            let compiled = Self::new(&seen, context);
            // What cannot be written is worked out again. That a unit wrote in the workspace has to stay known.
            if seal(&compiled).and_then(|bytes| files::publish(&file, &bytes)).is_ok() && seen.wrote.is_none() {
                let _ = fs::remove_file(waiting);
            }
            return Some(compiled);
        }
        let kept: Self = unseal(&fs::read(file).ok()?)?;
        (stamp.is_some() && (kept.stamp, kept.place, kept.options) == (stamp, context.cargo.place(), context.options))
            .then_some(kept)
    }

    fn new(seen: &Observation, context: &Context<'_>) -> Self {
        let (unit, below) = (context.unit, context.below);
        let mut sources =
            seen.paths.keys().filter(|path| !unit.id.is_script() && path.extension() == Some("rs".as_ref()));
        let lists_variables =
            below.lists_variables || sources.any(|file| lists_variables(&fs::read(&**file).unwrap_or_default()));
        let own = Code { lists_variables, macro_lists_variables: unit.is_macro() && lists_variables };
        // The code of a script is not linked into its package.
        let code = if unit.id.is_script() { Code::default() } else { below.and(own) };
        Self {
            stamp: seen.stamp,
            place: context.cargo.place(),
            options: context.options,
            inputs: inputs(seen, context),
            code,
        }
    }
}

/// The variables that a unit was seen to read when it last ran. `None` if it was not observed, or may have read any.
pub(crate) fn variables_read_by(id: &crate::cargo::UnitId) -> Option<BTreeSet<OsString>> {
    // Only that of a unit which wrote in the workspace is left waiting.
    if let Some(seen) = Observation::waiting(id).filter(|seen| seen.wrote.is_some() && seen.lost.is_none()) {
        return (!seen.reads_any_variable).then_some(seen.variables);
    }
    let kept: Compiled = unseal(&fs::read(id.beside(KEPT_ENDING)).ok()?)?;
    let inputs = kept.inputs.ok().filter(|_| kept.stamp == Stamp::of(id))?.0.own.0;
    let is_known = !inputs.contains_key(&Input::VariableNames);
    is_known.then(|| {
        inputs
            .into_keys()
            .filter_map(|input| if let Input::Variable(name) = input { Some(name) } else { None })
            .collect()
    })
}

fn inputs(seen: &Observation, context: &Context<'_>) -> Result<(UnitInputs, UnitSite), String> {
    let (now, places) = (context.now, context.now.places);
    let changed = |path: &Path| format!("used {}, which changed meanwhile", places.shown(path));
    if let Some(why) =
        seen.lost.clone().or(seen.wrote.as_ref().map(|path| format!("wrote {} as it was built", places.shown(path))))
    {
        return Err(why);
    }
    let is_released = context.cargo.toolchain.is_released();
    let mut inputs = variables(seen, context)?;
    let mut paths = seen.paths.iter().peekable();
    while let Some((path, look)) = paths.next() {
        let found = FileStat::of(path).ok();
        let is_way = || places.is_on_the_way(path) && *look != Look::Listed;
        let leads_on = |(next, look): &(&files::RawPath, &Look)| next.starts_with(&**path) && **look != Look::Missing;
        let kind = match (look, found) {
            _ if is_way() || (context.is_theirs)(path) => continue,
            (Look::Missing, None) => Input::Kind,
            (Look::Missing, Some(_)) | (_, None) => return Err(changed(path)),
            (_, Some(found)) if seen.identities.get(path) != Some(&found.identity) => return Err(changed(path)),
            (Look::Found, _) if is_folder(path) && paths.peek().is_some_and(leads_on) => continue,
            (Look::Found, _) if is_folder(path) => Input::Kind,
            (_, Some(found)) if found.kind() == FileKind::File && is_released && places.spot(path).is_of_compiler() => {
                Input::Size
            }
            (_, Some(found)) if matches!(found.kind(), FileKind::File | FileKind::Folder | FileKind::Link) => {
                Input::Content
            }
            _ => return Err(format!("used {}, which is a socket, FIFO or device", places.shown(path))),
        };
        inputs.extend(discovered::around(path, kind, now));
    }
    let printed = context.unit.id.is_script().then(|| fs::read(context.unit.id.printed()).unwrap_or_default());
    // Cargo refuses such a line where the package has no target for it.
    inputs.extend(printed.and_then(|text| memmem::find(&text, b"rustc-link-arg-")).map(|_| Input::Targets));

    let is_of_host = |input: &Input| input.spot().is_some_and(|spot| !spot.is_near() && !spot.is_among_downloads());
    let (host, own): (Vec<_>, Vec<_>) = inputs.into_iter().partition(is_of_host);
    let settled = |inputs| DiscoveredInputs::of(inputs, Some(seen.started), now).map_err(|path| changed(&path));
    let own = settled(own)?;
    let host = settled(host)?;
    let site = UnitSite::of(context.unit, &own, real_paths(&host, places), now);
    Ok((UnitInputs { own, host: Bytes(host.encoded()) }, site))
}

fn variables(seen: &Observation, context: &Context<'_>) -> Result<BTreeSet<Input>, String> {
    let Context { unit, below, now, .. } = context;
    let lists = if unit.id.is_script() { below.lists_variables } else { below.macro_lists_variables };
    let compiled_in =
        (!unit.id.is_script()).then(|| DepInfo::of(&unit.id.marker)).flatten().unwrap_or_default().variables;
    let others = compiled_in.iter().map(String::as_str).chain(ALWAYS_READ).map(OsString::from);
    let mut names: BTreeSet<_> = seen.variables.iter().cloned().chain(others).collect();
    let reads_any = lists || seen.reads_any_variable;
    names.extend(now.user.keys().chain(seen.environment.keys()).filter(|_| reads_any).cloned());
    names.retain(|name| can_be_input(name));
    // The command that built it need not have been this one.
    for name in &names {
        let value = if is_from_manifest(name) { unit.env.get(name) } else { now.user.get(name) };
        if value.map(|value| Digest::of_bytes(value.as_encoded_bytes())).as_ref() != seen.environment.get(name) {
            return Err(format!("was made with another {}", name.display()));
        }
    }
    Ok(names.into_iter().map(Input::Variable).chain(reads_any.then_some(Input::VariableNames)).collect())
}

/// Whether Rust code calls `std::env::vars` or `vars_os`, by the path or through an import.
fn lists_variables(source: &[u8]) -> bool {
    let holds = |part: &str| memmem::find(source, part.as_bytes()).is_some();
    let is_called =
        |at: usize| at > 0 && matches!(source[at - 1], b' ' | b'(' | b'\t') && !source[..at].ends_with(b"fn ");
    holds("env::vars")
        || (holds("env::") && ["vars(", "vars_os("].iter().any(|call| memmem::find_iter(source, call).any(is_called)))
}

/// Whether `file` may be one that `unit` makes, going by a name without a hash.
pub(super) fn is_made_by(unit: &Unit, file: &Path) -> bool {
    let marker = &unit.id.marker;
    let stem = file.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    !marker.file_name().is_some_and(has_cargos_hash)
        && file.parent() == marker.parent()
        && [Some(stem), stem.strip_prefix("lib")].contains(&Some(unit.crate_name()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn code_that_goes_through_the_environment_is_found() {
        for source in ["std::env::vars()", "env::vars_os()", "use std::env::{var, vars}; for _ in vars() {}"] {
            assert!(super::lists_variables(source.as_bytes()), "{source}");
        }
        for source in ["env::var(\"A\"); self.vars(); type_vars()", "use std::env::var; fn vars() {}", "(vars())"] {
            assert!(!super::lists_variables(source.as_bytes()), "{source}");
        }
    }
}
