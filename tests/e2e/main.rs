//! End-to-end tests: each writes a small workspace, runs the tool in it, and reads what it says.

mod support;

mod cache;
mod sandbox;
mod stamp;
mod workspace;
