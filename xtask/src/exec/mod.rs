pub(crate) mod listed;
pub(crate) mod runner;
