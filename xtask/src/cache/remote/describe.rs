//! Our actions and passes as the API's `Action`, `Command` and `ActionResult`. docs/design/formats.md gives the format.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use prost::Message;

use super::shared_pass::BlurredPass;
use super::tree::{DirectoryBlobs, DirectoryBuilder, Encoder};
use crate::cache::blur;
use crate::cache::entry::ActionCacheEntry;
use crate::cache::key::KeyedAction;
use crate::cache::merkle::{InputState, MerkleStore};
use crate::cas::{BlobId, Digest, SavedFile, SavedOutputs};
use crate::reapi::InMemoryBlobs;

/// The prefix of every salt. Raise it whenever a message, an [`ActionCacheEntry`] or an inventory changes its format.
const FORMAT: &str = "cargo-runfiles remote-v4";
/// The most passes that the server keeps under one key. Each pass is for a different state of the host.
const SLOTS: usize = 8;
/// The output paths of each API action that holds a pass, relative to its working folder and sorted.
const OUTPUT_PATHS: [&str; 3] = [OUTPUTS, PASS, USED];
const OUTPUTS: &str = ".cargo-runfiles/outputs";
const PASS: &str = ".cargo-runfiles/pass";
const USED: &str = ".cargo-runfiles/used";

/// An action's digest, and the messages that the server has to hold before its result.
pub(super) struct ActionMessages {
    pub(super) digest: BlobId,
    pub(super) made: InMemoryBlobs,
}

/// The API actions of one key, which differ only in their salts. A server keeps only one result for each action.
pub(super) type Slots = [ActionMessages; SLOTS];

/// The actions under which the passes of a key are kept. They are never run.
///
/// The actions omit the real command and variables, which may come from the user's shell or personal configuration.
pub(super) fn slots(keyed: &KeyedAction<'_>) -> Slots {
    let command =
        api::Command { output_paths: OUTPUT_PATHS.map(String::from).into(), ..command("pass", &[&keyed.action.name]) };
    let name = blur::public_name(keyed.key);
    std::array::from_fn(|slot| described(&command, &format!("{name} {slot}")))
}

/// The action under which the inventory of a target's last upload is kept. It is never run.
pub(super) fn inventory(keyed: &KeyedAction<'_>) -> ActionMessages {
    let workspace = keyed.action.trees.first().map_or("", |(_, tree)| &tree.workspace_name);
    named("inventory", &[workspace, &keyed.name()])
}

/// The API action whose standard output holds the record with this `name`. The action is never run.
pub(super) fn record(name: Digest) -> ActionMessages {
    named("record", &[&name.to_string()])
}

/// The API's result for a `record`. It names the `blobs` that the record refers to, so that the server keeps them together.
pub(super) fn record_result(record: BlobId, blobs: &[BlobId]) -> api::ActionResult {
    let file = |blob: &BlobId| api::OutputFile {
        path: format!("{OUTPUTS}/{}", blob.digest),
        digest: Some((*blob).into()),
        ..Default::default()
    };
    let output_files = BTreeSet::from_iter(blobs).into_iter().map(file).collect();
    api::ActionResult { stdout_digest: Some(record.into()), output_files, ..Default::default() }
}

fn named(kind: &str, words: &[&str]) -> ActionMessages {
    described(&command(kind, words), kind)
}

fn command(kind: &str, words: &[&str]) -> api::Command {
    let arguments = [env!("CARGO_PKG_NAME"), kind].iter().chain(words).map(|word| (*word).to_owned()).collect();
    api::Command { arguments, ..Default::default() }
}

/// The API's result for a `pass`. The result names every blob of the pass, so that the server keeps them together.
pub(super) fn result(key: Digest, pass: &ActionCacheEntry, made: &mut InMemoryBlobs) -> Result<api::ActionResult> {
    let file = |path: &str, blob: BlobId| api::OutputFile {
        path: path.into(),
        digest: Some(blob.into()),
        ..Default::default()
    };
    let tree = tree(&pass.saved, made);
    let tree_digest = Some(made.add(tree.encode_to_vec()).into());
    Ok(api::ActionResult {
        output_files: vec![
            file(PASS, made.add(postcard::to_stdvec(&BlurredPass::new(key, pass))?)),
            file(USED, pass.used),
        ],
        output_directories: vec![api::OutputDirectory { path: OUTPUTS.into(), tree_digest, ..Default::default() }],
        stdout_digest: Some(pass.output.blob.into()),
        ..Default::default()
    })
}

/// The two blobs of a [`result`] that hold the [`BlurredPass`] and the list of host inputs that the pass used.
pub(super) fn records(result: &api::ActionResult) -> Option<[BlobId; 2]> {
    let file = |path| BlobId::named(result.output_files.iter().find(|file| file.path == path)?.digest.as_ref());
    (result.exit_code == 0).then_some([file(PASS)?, file(USED)?])
}

fn described(command: &api::Command, salt: &str) -> ActionMessages {
    let mut made = InMemoryBlobs::default();
    let action = api::Action {
        command_digest: Some(made.add(command.encode_to_vec()).into()),
        input_root_digest: Some(BlobId::of(&[]).into()),
        salt: format!("{FORMAT} {salt}").into(),
        ..Default::default()
    };
    ActionMessages { digest: made.add(action.encode_to_vec()), made }
}

/// The API's tree of the `saved` files. Each folder is also added to `made`, or buildbox-casd would give no result.
fn tree(saved: &SavedOutputs, made: &mut InMemoryBlobs) -> api::Tree {
    let trees = MerkleStore::default();
    let mut draft = DirectoryBuilder::default();
    let mut children = Vec::new();
    for (path, content) in &saved.0 {
        let item = match *content {
            SavedFile::File { content, is_executable } => {
                let BlobId { digest, size } = content.blob;
                InputState::File { digest, size, permissions: if is_executable { 0o755 } else { 0o644 } }
            }
            // An absolute link has no relative form here. The stored pass itself holds the link.
            SavedFile::Link(ref text) if text.is_absolute() => continue,
            SavedFile::Link(ref text) => InputState::Link(text.clone()),
            SavedFile::Folder => trees.folder::<&str>([]),
        };
        draft.insert(path, &item, &trees);
    }
    Encoder { trees: &trees, known: &DirectoryBlobs::new(), on_message: &mut |message| children.push(message) }
        .encode(&draft, 0);
    let mut seen = HashSet::new();
    children.retain(|folder| seen.insert(made.add(folder.encode_to_vec())));
    api::Tree { root: children.pop(), children }
}
