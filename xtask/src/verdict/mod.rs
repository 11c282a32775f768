//! A result judged: its status, what it touched, what to write, and the events that reporters print.

pub(crate) mod advice;
pub(crate) mod code;
pub(crate) mod event;
mod judge;
pub(crate) mod note;
mod unfinished;
pub(crate) mod update;
pub(crate) mod written;

pub(crate) use judge::Judge;
