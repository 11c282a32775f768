//! Judges a result: its status, its touches and the advice for the manifest. Also has the events for reporters.

pub(crate) mod advice;
pub(crate) mod causes;
pub(crate) mod code;
pub(crate) mod event;
mod judge;
pub(crate) mod note;
pub(crate) mod overview;
pub(crate) mod uncacheable;
mod unfinished;
pub(crate) mod update;
pub(crate) mod written;

pub(crate) use judge::Judge;
