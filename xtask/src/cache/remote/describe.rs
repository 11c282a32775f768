//! Our actions and passes as the API's `Action`, `Command` and `ActionResult`. docs/remote-cache.md gives the format.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};

use anyhow::Result;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::protobuf;
use prost::Message;

use super::tree::{Draft, Encoder, Known};
use crate::cache::entry::{ActionCacheEntry, Content, Saved};
use crate::cache::key::{self, KeyedAction};
use crate::cache::merkle::{Item, MerkleStore};
use crate::cache::places::Places;
use crate::cas::{Blob, Digest};
use crate::files::slashed;
use crate::reapi::Made;

/// Starts every salt. Raised whenever a message, an [`ActionCacheEntry`] or an inventory changes its shape.
const FORMAT: &str = "cargo-runfiles remote-v3";
/// How many states of the host keep their own pass under one key.
const SLOTS: usize = 8;
/// What every action makes, from its working folder, sorted.
const OUTPUT_PATHS: [&str; 3] = [OUTPUTS, PASS, USED];
const OUTPUTS: &str = ".cargo-runfiles/outputs";
const PASS: &str = ".cargo-runfiles/pass";
const USED: &str = ".cargo-runfiles/used";

/// An action's digest, and the messages that the server has to hold before its result.
pub(super) struct Described {
    pub(super) digest: Blob,
    pub(super) made: Made,
}

/// A server keeps one result for an action, so each key has several, which differ only in their salts.
pub(super) type Slots = [Described; SLOTS];

/// The input root has a folder for each place, such as `workspace` and `target`, so that it is the same in any checkout.
pub(super) fn slots(keyed: &KeyedAction<'_>, places: &Places, trees: &MerkleStore, known: &Known) -> Slots {
    let (action, key) = (keyed.action, keyed.key);
    let (mut draft, text) = (Draft::default(), |word: &OsStr| places.portable(word));
    for (path, item) in key::files(trees, key) {
        draft.insert(&places.in_input_root(path.as_ref()), &item, trees);
    }
    for folder in action.sources.folders.iter().chain([&action.cwd]) {
        draft.insert(&places.in_input_root(folder), &trees.folder::<&str>([]), trees);
    }
    let input_root = Encoder { trees, known, on_message: &mut drop }.encode(&draft, 0);

    let public = action.env.iter().filter(|(name, _)| !action.private.contains(*name));
    let variables: BTreeMap<_, _> = public.map(|(name, value)| (text(name), text(value))).collect();
    let variable = |(name, value)| api::command::EnvironmentVariable { name, value };
    let command = api::Command {
        arguments: arguments(&action.commands, &text),
        environment_variables: variables.into_iter().map(variable).collect(),
        output_paths: OUTPUT_PATHS.map(String::from).into(),
        working_directory: slashed(&places.in_input_root(&action.cwd)),
        ..Default::default()
    };
    let timeout = action.timeout.map(|limit| protobuf::Duration {
        seconds: limit.as_secs().try_into().unwrap_or(i64::MAX),
        nanos: limit.subsec_nanos().cast_signed(),
    });
    // The key covers all that these messages cannot say, so equal digests mean equal inputs.
    std::array::from_fn(|slot| described(&command, input_root, timeout, &format!("{key} {slot}")))
}

/// The action under which the inventory of a target's last upload is kept. It is never run.
pub(super) fn inventory(keyed: &KeyedAction<'_>) -> Described {
    let workspace = keyed.action.trees.first().map_or("", |(_, tree)| &tree.workspace_name);
    named("inventory", &[workspace, &keyed.name()])
}

/// The action under which a record is kept, as its standard output. It is never run.
pub(super) fn record(name: Digest) -> Described {
    named("record", &[&name.to_string()])
}

fn named(kind: &str, words: &[&str]) -> Described {
    let arguments = [env!("CARGO_PKG_NAME"), kind].iter().chain(words).map(|word| (*word).to_owned()).collect();
    described(&api::Command { arguments, ..Default::default() }, Blob::of(&[]), None, kind)
}

/// It names every blob of the pass, so that the server keeps them together.
pub(super) fn result(key: Digest, pass: &ActionCacheEntry, made: &mut Made) -> Result<api::ActionResult> {
    let file =
        |path: &str, blob: Blob| api::OutputFile { path: path.into(), digest: Some(blob.into()), ..Default::default() };
    let tree = tree(&pass.saved, made);
    let tree_digest = Some(made.add(tree.encode_to_vec()).into());
    Ok(api::ActionResult {
        output_files: vec![file(PASS, made.add(postcard::to_stdvec(&(key, pass))?)), file(USED, pass.used)],
        output_directories: vec![api::OutputDirectory { path: OUTPUTS.into(), tree_digest, ..Default::default() }],
        stdout_digest: Some(pass.output.into()),
        ..Default::default()
    })
}

/// The blobs of a [`result`] that hold the key with the pass, and the host's files that it used.
pub(super) fn records(result: &api::ActionResult) -> Option<[Blob; 2]> {
    let file = |path| Blob::named(result.output_files.iter().find(|file| file.path == path)?.digest.as_ref());
    (result.exit_code == 0).then_some([file(PASS)?, file(USED)?])
}

fn described(command: &api::Command, input_root: Blob, timeout: Option<protobuf::Duration>, salt: &str) -> Described {
    let mut made = Made::default();
    let action = api::Action {
        command_digest: Some(made.add(command.encode_to_vec()).into()),
        input_root_digest: Some(input_root.into()),
        salt: format!("{FORMAT} {salt}").into(),
        timeout,
        ..Default::default()
    };
    Described { digest: made.add(action.encode_to_vec()), made }
}

/// Several commands become one for a shell, which gets each word as a parameter and so reads none as code.
fn arguments(commands: &[Vec<OsString>], text: &dyn Fn(&OsStr) -> String) -> Vec<String> {
    let words = commands.iter().flatten().map(|word| text(word));
    if commands.len() == 1 {
        return words.collect();
    }
    let mut parameters = (1..).map(|number| format!("\"${{{number}}}\""));
    let lines = commands.iter().map(|words| parameters.by_ref().take(words.len()).collect::<Vec<_>>().join(" "));
    let script = lines.collect::<Vec<_>>().join(" && ");
    ["/bin/sh", "-c", &script, "sh"].map(String::from).into_iter().chain(words).collect()
}

/// Each folder is also `made` as a blob of its own, without which buildbox-casd gives no result.
fn tree(saved: &Saved, made: &mut Made) -> api::Tree {
    let (trees, mut draft, mut children) = (MerkleStore::default(), Draft::default(), Vec::new());
    for (path, content) in &saved.0 {
        let item = match *content {
            Content::File { blob: Blob { digest, size }, is_executable } => {
                Item::File { digest, size, permissions: if is_executable { 0o755 } else { 0o644 } }
            }
            // It has no relative form. The pass itself holds it.
            Content::Link(ref text) if text.is_absolute() => continue,
            Content::Link(ref text) => Item::Link(text.clone()),
            Content::Folder => trees.folder::<&str>([]),
        };
        draft.insert(path, &item, &trees);
    }
    Encoder { trees: &trees, known: &Known::new(), on_message: &mut |message| children.push(message) }
        .encode(&draft, 0);
    let mut seen = HashSet::new();
    children.retain(|folder| seen.insert(made.add(folder.encode_to_vec())));
    api::Tree { root: children.pop(), children }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn several_commands_run_in_order_until_one_fails_and_their_words_stay_text() {
        let commands: [&[&str]; 4] =
            [&["echo", "$HOME", "a  b", "1", "2", "3", "4", "5"], &["echo", "; *"], &["false"], &["echo", "late"]];
        let commands = commands.map(|words| words.iter().map(OsString::from).collect());
        let words = arguments(&commands, &|word| word.display().to_string());
        let output = std::process::Command::new(&words[0]).args(&words[1..]).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"$HOME a  b 1 2 3 4 5\n; *\n"[..]));
    }
}
