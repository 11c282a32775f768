//! Under `path-independent`, passes hold in another worktree, home, Cargo home and build folder, and for another
//! ordinary user, unless they say otherwise.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::fixture::{Origin, TEST, expect_work, git, targets};
use crate::support::{Project, Said, TOOL, can_trace, skipped, succeeds};

const FILES: &str = r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
[workspace.metadata.runfiles]
build = "needed"
path-independent = true
[package.metadata.runfiles.test.placed]
tags = ["path-dependent"]
[package.metadata.runfiles.genrule.where]
outs = ["where.txt"]
cmd = ["sh", "-c", "pwd > $$0", "$(OUTS)"]
[package.metadata.runfiles.test.told]
data = [":where"]
env.WHERE = "$(location :where)"
-- src/lib.rs
//! ```
//! assert!(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).is_absolute());
//! ```
#[test] fn passes() {}
-- tests/placed.rs
#[test] fn is_not_deep() { assert!(!env!("CARGO_MANIFEST_DIR").contains("deep")); }
-- tests/told.rs
#[test] fn is_here() {
    assert_eq!(std::fs::read_to_string(std::env::var("WHERE").unwrap()).unwrap().trim(), env!("CARGO_MANIFEST_DIR"));
}
-- tests/guarded.rs
#[test] fn cannot_write() {
    use std::os::unix::fs::OpenOptionsExt;
    let file = std::env::temp_dir().join("file");
    std::fs::File::options().write(true).create_new(true).mode(0o400).open(&file).unwrap();
    assert!(std::fs::write(file, "").is_ok());
}
"#;

#[test]
fn a_pass_holds_in_another_place_unless_it_depends_on_its_own() {
    let Some(origin) = Origin::passed(FILES) else { return };
    let said = origin.clone_with("").tool(TEST).exits(3);
    assert_eq!(targets(&said, "built", true), ["app::placed", "app::told"], "{said}");
    assert_eq!(said.verdict("app::told")["status"], "passed");
    said.says("app::placed: built: the place of the checkout, or the user, changed");

    let chosen = format!("{TEST} app::doc/app app::guarded");
    git(&origin.project, "worktree add ../tree");
    let tree = origin.project.beside("tree");
    expect_work(&tree, tree.tool(&chosen), &[], &[]);

    let clone = origin.clone_with("");
    let elsewhere = |name| origin.project.outside.join(name);
    ["home", "cargo-home"].into_iter().for_each(|name| fs::create_dir(elsewhere(name)).unwrap());
    let mut command = clone.tool_command(&chosen);
    command
        .env("HOME", elsewhere("home"))
        .env("CARGO_HOME", elsewhere("cargo-home"))
        .env("CARGO_TARGET_DIR", elsewhere("built"));
    expect_work(&clone, Said::by(&mut command), &[], &[]);
}

#[test]
fn ordinary_users_share_a_pass_but_never_with_root() {
    if fs::metadata("/proc/self").unwrap().uid() != 0
        || !succeeds(std::process::Command::new("unshare").args(["-m", "true"]))
    {
        return skipped("only root can act as other users");
    }
    let Some(origin) = can_trace().then(|| Origin::new(FILES)) else { return };
    let sysroot = Said::by(origin.project.command("rustc").args(["--print", "sysroot"])).exits(0).stdout;
    // Root's home may be closed to others, so the toolchain and the tool are shown by mounts that only this command has.
    let as_user = |id: u32, clone: &Project, build: &str| {
        let script = format!(
            r#"set -e
            mkdir -p "$HOME" "$0/toolchain" "$0/cache"; touch "$0/tool"; chmod -R a+rwX "$0/cache"; chmod a+rx "$0"
            chown -hR {id}:{id} . "$HOME"
            mount --bind "{}" "$0/toolchain"; mount --bind "{TOOL}" "$0/tool"
            exec setpriv --reuid {id} --regid {id} --clear-groups "$0/tool" {TEST} --build {build} app::doc/app app::guarded"#,
            sysroot.trim_end()
        );
        let mut command = clone.command("unshare");
        command.args(["-m", "sh", "-c", &script]).arg(&clone.outside).env_clear();
        command.env("PATH", format!("{}/toolchain/bin:/usr/bin:/bin", clone.outside.display()));
        command.env("CARGO_RUNFILES_CACHE_DIR", clone.outside.join("cache"));
        Said::by(command.env("HOME", clone.outside.join(format!("home-{id}"))))
    };
    // These users may be denied FUSE, and then any new name in a folder above the workspace reruns a target.
    let [first, second, third] = [(); 3].map(|()| origin.clone_with(""));
    for id in [60001, 60002] {
        fs::create_dir(first.outside.join(format!("home-{id}"))).unwrap();
    }
    as_user(0, &first, "needed").exits(0);
    let said = as_user(60001, &second, "needed").exits(3).says("app::guarded: built: user changed");
    assert_eq!(targets(&said, "cached", false), ["app::doc/app", "app::guarded"], "{said}");
    let said = as_user(60002, &third, "needed").exits(3);
    assert_eq!(targets(&said, "built", false), ["app::doc/app"], "{said}");

    // Here nothing is compiled again, so the key of the executable decides.
    let kept = origin.clone_with("");
    as_user(60001, &kept, "all").exits(3);
    as_user(0, &kept, "all").exits(0);
    as_user(60001, &kept, "all").exits(3).says("app::guarded: user changed");
}
