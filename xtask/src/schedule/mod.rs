//! Deciding which job runs when. This module knows nothing of what a job does.

mod graph;
mod scheduler;
mod signals;

pub(crate) use graph::JobGraph;
pub(crate) use scheduler::{Scheduler, SlotCounts, SlotDemand};
pub(crate) use signals::InterruptGuard;
