//! Sharing results through a real server, `buildbox-casd`, which `RUNFILES_TEST_CASD` names.

#[cfg(feature = "remote-cache")]
mod faults;
#[cfg(feature = "remote-cache")]
mod hosts;
#[cfg(feature = "remote-cache")]
mod messages;
#[cfg(feature = "remote-cache")]
mod privacy;
#[cfg(feature = "remote-cache")]
mod retries;
#[cfg(feature = "remote-cache")]
pub(crate) mod server;
#[cfg(feature = "remote-cache")]
mod sharing;
#[cfg(feature = "remote-cache")]
mod units;

#[cfg(not(feature = "remote-cache"))]
#[test]
fn without_the_feature_the_flag_says_how_to_get_it() {
    let project = super::fixture::package(&[]);
    let said = project.tool("test --remote-cache grpc://127.0.0.1:1").exits(2);
    said.says(r#"features = ["remote-cache"]"#).says("--features remote-cache");
    project.tool("test --remote-executor grpc://127.0.0.1:1").exits(2).says("`--remote-executor` needs the feature");
    let tree = project.cargo(&format!(
        "tree --offline --edges normal --package cargo-runfiles --manifest-path {}",
        crate::support::repository("Cargo.toml").display()
    ));
    tree.exits(0).says("clap").never_says("tonic").never_says("tokio");
    crate::support::skipped("the tests of the remote cache and of remote execution need `--features remote-cache`");
}
