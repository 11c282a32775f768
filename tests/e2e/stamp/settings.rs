//! The `build-info` table in Cargo.toml, and the `BUILD_INFO_*` variables.

use super::fixture::{Fixture, ORIGIN, PUBLISHED, Reader};

#[test]
fn a_forge_and_an_ssh_alias_can_be_named() {
    let fixture = Fixture::committed(Reader::Program);
    let commit = fixture.git("rev-parse HEAD");
    fixture.git("remote set-url origin git@git.example.com:group/sub/shop.git");
    fixture.build().has("commit_url", "None");

    let table = "[workspace.metadata.build-info]\nforges = { 'git.example.com' = 'gitlab' }";
    fixture.project.append("Cargo.toml", &format!("{table}\nssh-aliases = {{ work = 'github.com' }}"));
    let url = format!("https://git.example.com/group/sub/shop/-/commit/{commit}");
    fixture.build().has("commit_url", &url).has("github_commit_url", "None");

    fixture.git("remote set-url origin work:acme/shop.git");
    fixture.build().has("github_commit_url", &format!("{ORIGIN}/commit/{commit}"));

    fixture.git("remote set-url origin https://github.com.example.org/acme/shop");
    fixture.build().has("github_commit_url", "None").has("commit_url", "None");

    // The tree is dirty already, so only a watch on the manifest can notice this.
    let table = "[package.metadata.build-info]\nforges = { 'github.com.example.org' = 'gitea' }";
    fixture.project.append("app/Cargo.toml", table);
    fixture.build().has("commit_url", &format!("https://github.com.example.org/acme/shop/commit/{commit}"));
}

#[test]
fn a_mistake_in_the_table_fails_the_build() {
    let fixture = Fixture::committed(Reader::Program);
    let manifest = fixture.project.read("app/Cargo.toml");
    for (line, culprit) in
        [("forgs = {}", "forgs"), ("forges = { a = 'gitlub' }", "gitlub"), ("record = ['hots']", "hots")]
    {
        fixture.project.write("app/Cargo.toml", format!("{manifest}[package.metadata.build-info]\n{line}\n"));
        fixture.cargo("build").exits(101).says(culprit).says("build-info");
    }
}

#[test]
fn variables_supply_what_a_build_without_git_lacks() {
    let mut fixture = Fixture::new(Reader::Program);
    fixture.build().has("github_commit_url", "None");
    let commit = "0123456789abcdef0123456789abcdef01234567";
    fixture.variables.insert("BUILD_INFO_COMMIT", commit.into());
    fixture.build().has("github_commit_url", &format!("{PUBLISHED}/commit/{commit}"));
    fixture.variables.insert("BUILD_INFO_REMOTE", "git@github.com:acme/shop.git".into());
    fixture.build().has("github_commit_url", &format!("{ORIGIN}/commit/{commit}"));
    fixture.variables.insert("BUILD_INFO_COMMIT", "not a commit".into());
    fixture.cargo("build").exits(101).says("BUILD_INFO_COMMIT");
}

#[test]
fn missing_git_data_fails_the_build_on_request() {
    let mut fixture = Fixture::new(Reader::Program);
    fixture.build();
    fixture.variables.insert("BUILD_INFO_REQUIRE_GIT", "1".into());
    fixture.cargo("build").exits(101).says("BUILD_INFO_COMMIT");
    fixture.variables.clear();
    fixture.project.append("app/Cargo.toml", "[package.metadata.build-info]\nrequire-git = true");
    fixture.cargo("build").exits(101).says("BUILD_INFO_COMMIT");
    fixture.git("init");
    fixture.commit();
    fixture.build().has("git_commit", &fixture.git("rev-parse HEAD"));
}

#[test]
fn a_stamp_that_is_switched_off_is_constant() {
    let mut fixture = Fixture::committed(Reader::Program);
    fixture.variables.insert("BUILD_INFO_STAMP", "0".into());
    fixture.build().has("git_commit", "").has("git_remote_url", "").has("github_commit_url", "None");
    fixture.project.append("notes.txt", "More.");
    fixture.commit();
    assert_eq!(fixture.build().compiled, [""; 0]);
    fixture.variables.clear();
    fixture.build().has("git_commit", &fixture.git("rev-parse HEAD"));
}

#[test]
fn the_place_and_time_are_recorded_on_request() {
    let mut fixture = Fixture::committed(Reader::Program);
    fixture.variables.extend([("SOURCE_DATE_EPOCH", "1234567890".into()), ("USER", "builder".into())]);
    fixture.project.append("Cargo.toml", "[workspace.metadata.build-info]\nrecord = ['workspace', 'time']");
    let stamp = fixture.build();
    stamp.has("unsafe_workspace", fixture.project.root.to_str().unwrap()).has("seconds_since_epoch", "1234567890");
    stamp.has("host", "").has("user", "");
    fixture.variables.insert("BUILD_INFO_RECORD", "host,user".into());
    assert_ne!(fixture.build().has("user", "builder").fields["host"], "");
}
