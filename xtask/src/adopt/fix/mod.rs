//! Working out the declarations that a workspace's tests need, and checking them before any is written.

mod needs;
mod place;
mod proposal;
mod prune;
mod renames;
mod repair;
mod rounds;
mod step;
mod unused;
mod widen;

pub(crate) use proposal::{Proposal, propose};
pub(crate) use repair::{CleanupEdit, DeclarationCleanup, load};
pub(crate) use rounds::FixRounds;
