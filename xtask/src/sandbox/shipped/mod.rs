//! Running an action on a cluster's worker. The worker has only the files that are sent with the action.
//!
//! The worker runs a copy of this program. In namespaces, the copy puts the files at their local paths and traces the
//! run. It sends back each path that was not found, and the local machine decides which were touches. So neither the
//! content nor the names of undeclared files go to the worker.

mod findings;
mod form;
mod helper;
mod shipment;
mod worker;

pub(crate) use findings::WorkerOutcome;
pub(crate) use form::{COMMAND, FILES, HELPER, ModesAndLinks, ORDER, RESULT, escaped};
pub(crate) use shipment::WorkerUpload;
pub(crate) use worker::work_if_asked;
