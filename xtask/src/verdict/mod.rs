pub(crate) mod advice;
pub(crate) mod event;
pub(crate) mod judge;
pub(crate) mod update;
pub(crate) mod written;
