//! A run on a worker of a cluster, which has nothing of ours but what is sent along.
//!
//! The worker runs a copy of this program. That lays the files out at the paths that they have here, in namespaces, and
//! traces the run. It sends back each path that was not found, and this machine tells which of them were touches. So
//! neither the content nor the names of undeclared files go to the worker.

mod findings;
mod form;
mod helper;
mod shipment;
mod worker;

pub(crate) use findings::Returned;
pub(crate) use form::{COMMAND, Extras, FILES, HELPER, ORDER, RESULT, escaped};
pub(crate) use shipment::Shipment;
pub(crate) use worker::work_if_asked;
