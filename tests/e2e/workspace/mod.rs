//! Staging, exporting, running and querying.
