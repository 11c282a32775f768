//! The commit that a binary was built from, with a link to it.
//!
//! Call `build_info::stamp()` in `build.rs` (with the feature `stamp` or `stamp-lite`), and
//! [`embed!`] once in `main.rs`. Any crate linked into the binary can then ask:
//!
//! ```
//! match build_info::github_commit_url() {
//!     Some(url) => println!("built from {url}"),
//!     None => println!("built from an unknown commit"),
//! }
//! ```

mod describe;
mod embedded;
mod message;
mod remote;
#[cfg(feature = "stamp-lite")]
mod stamp;

pub use embedded::{Error, get};
pub use message::BuildInfo;
#[cfg(feature = "stamp-lite")]
pub use stamp::stamp;

/// The link to this binary's commit, if its remote is on GitHub.
///
/// It is `None` without [`embed!`], as in a library's tests.
pub fn github_commit_url() -> Option<String> {
    get().ok()?.github_commit_url()
}

/// The link to this binary's commit on GitHub, GitLab, Bitbucket, Codeberg or a forge named in `Cargo.toml`.
pub fn commit_url() -> Option<String> {
    get().ok()?.commit_url()
}

/// The link to `commit`, given a remote on GitHub, GitLab, Bitbucket or Codeberg in any of git's spellings.
///
/// ```
/// let url = build_info::commit_url_for("git@gitlab.com:group/inner/app.git", "1a2b3c4");
/// assert_eq!(url.as_deref(), Some("https://gitlab.com/group/inner/app/-/commit/1a2b3c4"));
/// ```
pub fn commit_url_for(remote: impl AsRef<str>, commit: impl AsRef<str>) -> Option<String> {
    let remote = remote::Remote::parse(remote.as_ref())?;
    remote.commit_url(remote.public_forge()?, commit.as_ref())
}

/// For [`embed!`] and for `cargo-runfiles`, which is released together with this crate. Not stable.
#[doc(hidden)]
pub mod __tool {
    pub use crate::embedded::{SECTION_NAMES, frame, register, unframe};
    #[cfg(feature = "stamp-lite")]
    pub use crate::stamp::{Described, describe_folder};

    /// The message in protobuf's binary form.
    pub fn encode(info: &crate::BuildInfo) -> Vec<u8> {
        prost::Message::encode_to_vec(info)
    }
}
