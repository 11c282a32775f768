//! Finds out whether a test executable uses Rust's libtest harness. Cargo's metadata does not say.

use data_rules::{TargetId, TargetKind};
use toml_edit::{DocumentMut, Item};

use crate::cargo::{Cargo, Invocation};

/// The index at which libtest's arguments start in the command of the target `id`. `None` if it has another harness.
pub(super) fn first_argument(cargo: &Cargo, id: &TargetId, invocation: &Invocation) -> Option<usize> {
    let executable = invocation.executable.as_ref()?;
    let text =
        std::fs::read_to_string(cargo.workspace.root.join(&cargo.workspace.member(&id.package).manifest)).ok()?;
    let position = invocation.command.iter().position(|word| word == executable)?;
    (!has_custom_harness(&text.parse().ok()?, id)).then_some(position + 1)
}

/// Whether the package's `manifest` gives the target `id` the key `harness = false`.
pub(crate) fn has_custom_harness(manifest: &DocumentMut, id: &TargetId) -> bool {
    let is_off = |table: &Item| table.get("harness").and_then(Item::as_bool) == Some(false);
    let list = match id.kind {
        TargetKind::Lib | TargetKind::Doc => return manifest.get("lib").is_some_and(is_off),
        TargetKind::Bin => "bin",
        TargetKind::Test => "test",
        TargetKind::Bench => "bench",
        TargetKind::Example => "example",
    };
    let mut tables = (0..).map_while(|index| manifest.get(list)?.get(index));
    tables.any(|table| table.get("name").and_then(Item::as_str) == Some(&id.name) && is_off(table))
}
