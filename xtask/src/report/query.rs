//! Prints the answers of `query`.

use std::fmt::Write as _;
use std::rc::Rc;

use data_rules::{DataProvenance, DependencyData, ResolvedDeclarations};

use super::console::{printable, shown};
use crate::action::{TestOrGenruleId, absolute};
use crate::cargo::PackageKey;

/// Prints each entry that applies to a target, with its place in a manifest, and below it the files that it gives.
pub(crate) fn data(resolved: &ResolvedDeclarations, dependencies: &[(&PackageKey, Rc<DependencyData>)]) {
    let mut text = String::new();
    for reason in &resolved.reasons {
        let _ = writeln!(text, "{}", why(reason));
        let programs = resolved.programs.iter().filter(|program| reason.programs.contains(&program.id));
        text.extend(programs.map(|program| format!("    {} (built from {})\n", shown(&program.path), program.id)));
        text.extend(reason.made.iter().map(|file| format!("    {} (made from {})\n", shown(&file.path), file.origin)));
        text.extend(reason.archives.iter().map(|name| format!("    (what it names in the archive @{name})\n")));
        let files = reason.files.leaves().filter(|path| resolved.files.get(path).is_some());
        text.extend(files.map(|path| format!("    {}\n", shown(&path))));
    }
    for (PackageKey { name, .. }, data) in dependencies {
        let _ = writeln!(text, "the `data` of the dependency {name}");
        text.extend(data.files.leaves().map(|path| format!("    {name}/{}\n", shown(&path))));
    }
    text.extend(resolved.listed.leaves().map(|path| format!("listed: {}\n", shown(&path))));
    text.extend(resolved.hidden_on_host.paths.iter().map(|path| format!("hidden: {}\n", shown(&absolute(path)))));
    text.extend(resolved.hidden_on_host.variables.iter().map(|name| format!("hidden: ${name}\n")));
    text.extend(resolved.hidden.leaves().map(|path| format!("hidden: {}\n", shown(&path))));
    text.extend(resolved.host_paths.iter().map(|path| format!("host path: {}\n", shown(&absolute(path)))));
    let variables = resolved.env.keys().chain(&resolved.env_inherit);
    text.extend(variables.map(|name| format!("variable: {}\n", printable(name))));
    text.extend(resolved.tags.iter().map(|tag| format!("tag: {tag}\n")));
    super::data(text);
}

/// Prints each target or genrule that gets the queried path, and below it the entries that give it that path.
pub(crate) fn users(users: &[(TestOrGenruleId, Vec<DataProvenance>)]) {
    let lines = |(id, reasons): &(TestOrGenruleId, Vec<DataProvenance>)| {
        format!("{id}\n{}", reasons.iter().map(|reason| format!("    {}\n", why(reason))).collect::<String>())
    };
    super::data(users.iter().map(lines).collect::<String>());
}

fn why(reason: &DataProvenance) -> String {
    let through: String = reason.via.iter().map(|step| format!(", through {}", printable(step))).collect();
    format!("{:?} at {}:{} in [{}]{through}", reason.entry, shown(&reason.manifest), reason.line, reason.table)
}
