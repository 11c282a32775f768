//! End-to-end tests: each writes a small workspace, runs the tool in it, and reads what it says.

mod support;

mod adopt;
mod archives;
mod cache;
mod ci;
mod cluster;
mod daily;
mod differential;
mod genrules;
mod manual;
mod needed;
mod nextest;
mod sandbox;
mod shards;
mod stamp;
mod units;
mod workspace;
