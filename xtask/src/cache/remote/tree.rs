//! Trees of files as the API's `Directory` messages, in their canonical form.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use prost::Message;

use crate::cache::merkle::{InputState, MerkleStore};
use crate::cas::{BlobId, Digest};
use crate::util::once_map::OnceMap;

/// A folder that is being put together. Its names are unique and sorted by their UTF-8, as the API asks.
#[derive(Default)]
pub(super) struct DirectoryBuilder(BTreeMap<String, Node>);

enum Node {
    Closed(InputState),
    Open(DirectoryBuilder),
}

/// Turns each [`DirectoryBuilder`] into the `Directory` message of the API.
pub(super) struct Encoder<'a> {
    pub(super) trees: &'a MerkleStore,
    pub(super) known: &'a DirectoryBlobs,
    /// Is called with each message that is not in `known`. The messages of subfolders come before their parent's.
    pub(super) on_message: &'a mut dyn FnMut(api::Directory),
}

/// The blob of the encoded `Directory` for each listing's digest and depth. Many actions share the large listings.
pub(super) type DirectoryBlobs = OnceMap<(Digest, usize), BlobId>;

impl DirectoryBuilder {
    /// Puts `item` at `path` from the top. Two folders at one path are merged.
    pub(super) fn insert(&mut self, path: &Path, item: &InputState, trees: &MerkleStore) {
        let mut names = path.components().filter(|part| matches!(part, Component::Normal(_)));
        let Some(name) = names.next() else {
            if let InputState::Folder(digest) = item {
                for (name, item) in trees.get(*digest).unwrap_or_default().iter() {
                    self.insert(name.as_ref(), item, trees);
                }
            }
            return;
        };
        let name = name.as_os_str().to_string_lossy().into_owned();
        let rest = names.collect::<std::path::PathBuf>();
        let is_last = rest.as_os_str().is_empty();
        if is_last && !(self.0.contains_key(&name) && matches!(item, InputState::Folder(_))) {
            self.0.entry(name).or_insert_with(|| Node::Closed(item.clone()));
            return;
        }
        let node = self.0.entry(name).or_insert_with(|| Node::Open(Self::default()));
        if let Node::Closed(closed) = node {
            let mut opened = Self::default();
            opened.insert(Path::new(""), closed, trees);
            *node = Node::Open(opened);
        }
        if let Node::Open(inner) = node {
            inner.insert(&rest, item, trees);
        }
    }
}

impl Encoder<'_> {
    /// `depth` is how far `builder` lies below the root of the file system.
    pub(super) fn encode(&mut self, builder: &DirectoryBuilder, depth: usize) -> BlobId {
        let mut message = api::Directory::default();
        for (name, node) in &builder.0 {
            let name = name.clone();
            let folder = match node {
                Node::Open(inner) => self.encode(inner, depth + 1),
                Node::Closed(InputState::Folder(digest)) => self.listing(*digest, depth + 1),
                &Node::Closed(InputState::File { digest, size, permissions }) => {
                    let digest = Some(BlobId { digest, size }.into());
                    let is_executable = permissions & 0o100 != 0;
                    message.files.push(api::FileNode { name, digest, is_executable, node_properties: None });
                    continue;
                }
                Node::Closed(InputState::Link(text)) => {
                    // Servers may refuse an absolute target.
                    let target = match text.strip_prefix("/") {
                        Ok(rest) => Path::new(&"../".repeat(depth)).join(rest),
                        Err(_) => text.to_path_buf(),
                    };
                    let target = target.to_string_lossy().into_owned();
                    message.symlinks.push(api::SymlinkNode { name, target, node_properties: None });
                    continue;
                }
                Node::Closed(_) => continue,
            };
            message.directories.push(api::DirectoryNode { name, digest: Some(folder.into()) });
        }
        let blob = BlobId::of(&message.encode_to_vec());
        (self.on_message)(message);
        blob
    }

    fn listing(&mut self, digest: Digest, depth: usize) -> BlobId {
        self.known.get((digest, depth), || {
            let mut builder = DirectoryBuilder::default();
            builder.insert(Path::new(""), &InputState::Folder(digest), self.trees);
            self.encode(&builder, depth)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_merge_into_sorted_messages_whatever_the_order() {
        let trees = MerkleStore::default();
        let file =
            |text: &str| InputState::File { digest: Digest::of_bytes(text.as_bytes()), size: 1, permissions: 0o755 };
        let mut parts = [
            (
                "/w",
                trees
                    .folder([("a", trees.folder([("é", file("1")), ("b", file("2"))])), ("gone", InputState::Missing)]),
            ),
            ("/w/a/B", file("3")),
            ("/w/a/b", file("2")),
            ("/w/a/link", InputState::Link(Path::new("/usr/bin").into())),
        ];
        let mut roots = Vec::new();
        for _ in 0..parts.len() {
            parts.rotate_left(1);
            let mut builder = DirectoryBuilder::default();
            let mut messages = Vec::new();
            parts.iter().for_each(|(path, item)| builder.insert(path.as_ref(), item, &trees));
            let on_message = &mut |message| messages.push(message);
            roots.push(Encoder { trees: &trees, known: &DirectoryBlobs::new(), on_message }.encode(&builder, 0));

            let [a, w, _] = &messages[..] else { panic!("{messages:?}") };
            assert_eq!(a.files.iter().map(|file| &file.name).collect::<Vec<_>>(), ["B", "b", "é"]);
            assert!(a.files[0].is_executable && w.files.is_empty());
            assert_eq!(a.symlinks[0].target, "../../usr/bin");
            assert_eq!(w.directories[0].digest, Some(BlobId::of(&a.encode_to_vec()).into()));
        }
        assert!(roots.iter().all(|root| *root == roots[0]));
    }
}
