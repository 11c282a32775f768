//! The table of repository states. After each change the stamp has to be what git itself says.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, panic, thread};

use super::fixture::{Fixture, ORIGIN, PUBLISHED, Reader, Stamp};
use crate::support::{Said, repository, skipped};
use Reader::{Both, Git2, Neither, Program};
use Step::{Check, CheckUnknown, Commit, Edit, Enter, Git, GitIfAble, Origin, Remove, Revert, Run};

enum Step {
    Git(&'static str),
    /// A command that an old git lacks; the row is then skipped.
    GitIfAble(&'static str),
    /// Commits whatever there is, or nothing.
    Commit,
    /// Points `origin` to GitHub.
    Origin,
    Edit(&'static str),
    Remove(&'static str),
    /// Writes back what was there before `Edit` or `Remove`, without git.
    Revert(&'static str),
    Enter(&'static str),
    /// Builds, and compares the stamp with git's answers. The text names the state.
    Check(&'static str),
    /// Builds, and expects no git facts.
    CheckUnknown(&'static str),
    Run(fn(&mut Fixture)),
}

const INIT: Step = Git("init");
/// One run for each reader.
const EACH: &[Reader] = &[Program, Git2];
/// For the formats that libgit2 cannot open.
const WITH_PROGRAM: &[Reader] = &[Program, Both];

#[rustfmt::skip]
const TABLE: &[(&str, &[Reader], &[Step])] = &[
    ("commits", &[Program, Git2, Both], &[
        INIT, Origin, CheckUnknown("an empty repository"),
        Commit, Check("the first commit"),
        Commit, Check("a new commit"),
        Git("pack-refs --all"), Check("packed refs"),
        Commit, Check("a commit after packing"),
    ]),
    ("branches and tags", EACH, &[
        INIT, Origin, Commit, Commit, Check("the start"),
        Git("tag v1 HEAD~"), Check("a new tag"),
        Git("tag --annotate --message two release/v2"), Check("an annotated tag in a folder"),
        Git("switch --create topic/\"quoted\""), Git("pack-refs --all"), Check("a packed branch in a folder"),
        Commit, Check("a commit on it"),
        Git("switch --detach"), Check("a detached HEAD"),
        Git("switch --detach main~"), Check("a moved detached HEAD"),
    ]),
    ("edits", EACH, &[
        INIT, Origin, Commit, Check("the start"),
        Edit("app/notes.txt"), Check("an edit in the package"),
        Revert("app/notes.txt"), Check("a revert in the package"),
        Edit("links/src/lib.rs"), Check("an edit in a path dependency"),
        Revert("links/src/lib.rs"), Check("a revert in a path dependency"),
        Edit("notes.txt"), Check("an edit elsewhere"),
        Edit("links/notes.txt"), Revert("notes.txt"), Check("one edit in place of another"),
        Revert("links/notes.txt"), Check("a revert elsewhere"),
        Remove("notes.txt"), Check("a file gone"),
        Revert("notes.txt"), Edit("untracked.txt"), Check("the file back, and an untracked one"),
        Commit, Check("a file added"),
        Edit("untracked.txt"), Git("add --all"), Check("a staged edit of the added file"),
        Commit, Check("the edit committed"),
        Git("mv notes.txt moved.txt"), Check("a file moved away"),
        Git("mv moved.txt notes.txt"), Check("a file moved back with its old time"),
    ]),
    ("remotes", EACH, &[
        INIT, Commit, Check("no remote"),
        Git("remote add fork https://github.com/fork/shop"), Check("an only remote"),
        Origin, Check("origin among others"),
        Git("config remote.origin.url https://github.com/moved/shop"), Check("a changed remote"),
        Git("update-ref refs/remotes/fork/main HEAD"), Git("branch --set-upstream-to fork/main"), Check("an upstream"),
        Git("config url.https://github.com/mirror/.insteadOf https://github.com/fork/"), Check("insteadOf"),
    ]),
    ("a linked worktree", EACH, &[
        INIT, Origin, Commit, Git("worktree add ../linked"), Enter("linked"), Check("the start"),
        Commit, Check("a commit"),
        Git("pack-refs --all"), Git("tag v1"), Check("packed refs and a tag"),
        Commit, Check("a commit after packing"),
    ]),
    ("a shallow clone", EACH, &[
        INIT, Commit, Git("tag v1"), Commit, Git("clone --no-local --depth 1 . ../shallow"),
        Enter("shallow"), Origin, Check("the start"),
        Commit, Check("a commit"),
    ]),
    ("a submodule", EACH, &[
        INIT, Commit, Enter("outer"), INIT, Git("submodule add ../w inner"), Commit,
        Git("remote add origin https://github.com/acme/outer"), Enter("outer/inner"), Origin, Check("the start"),
        Commit, Check("a commit"),
        Edit("notes.txt"), Check("an edit"),
    ]),
    ("reftable", WITH_PROGRAM, &[
        GitIfAble("init --ref-format=reftable"), Origin, Commit, Check("the start"),
        Commit, Check("a commit"),
        Git("tag v1"), Check("a tag"),
    ]),
    ("SHA-256", WITH_PROGRAM, &[
        GitIfAble("init --object-format=sha256"), Origin, Commit, Check("the start"),
        Commit, Check("a commit"),
    ]),
    ("a format that the reader cannot open", &[Git2], &[
        GitIfAble("init --object-format=sha256"), Origin, Commit, CheckUnknown("the start"),
    ]),
    ("no reader", &[Neither], &[INIT, Origin, Commit, CheckUnknown("the start")]),
    ("no repository", EACH, &[CheckUnknown("the start"), INIT, Commit, Check("a repository made later")]),
    ("untracked in an unrelated repository", EACH, &[
        Enter(""), INIT, Origin, Git("commit --allow-empty --message unrelated"), Enter("w"), CheckUnknown("the start"),
    ]),
    ("cargo install --git", EACH, &[INIT, Commit, Run(install_from_git)]),
    ("cargo package", EACH, &[INIT, Commit, Run(unpack_in_an_unrelated_repository)]),
];

#[test]
fn the_stamp_is_what_git_says_in_every_state() {
    let rows_of = |readers: &[Reader]| {
        let mut failed = Vec::new();
        for (row, able, steps) in TABLE {
            for &reader in able.iter().filter(|reader| readers.contains(reader)) {
                let name = format!("{row}, {reader:?}");
                if panic::catch_unwind(|| follow(&name, reader, steps)).is_err() {
                    failed.push(name);
                }
            }
        }
        failed
    };
    // Each feature has a build folder, so the two need not wait for each other.
    let failed = thread::scope(|scope| {
        let lite = scope.spawn(|| rows_of(&[Program, Neither]));
        [rows_of(&[Git2, Both]), lite.join().unwrap()].concat()
    });
    assert!(failed.is_empty(), "these rows failed: {failed:#?}");
}

fn follow(row: &str, reader: Reader, steps: &[Step]) {
    let mut fixture = Fixture::new(reader);
    let mut originals = BTreeMap::new();
    let mut library_is_built = false;
    for step in steps {
        match *step {
            Git(arguments) => drop(fixture.git(arguments)),
            GitIfAble(arguments) => {
                if fixture.ask_git(arguments).is_none() {
                    return skipped(&format!("{row}: this git is too old for `git {arguments}`"));
                }
            }
            Commit => fixture.commit(),
            Origin => drop(fixture.git(&format!("config remote.origin.url {ORIGIN}"))),
            Edit(path) => {
                let text = fs::read_to_string(fixture.project.root.join(path)).unwrap_or_default();
                fixture.project.write(path, format!("{text}// edited\n"));
                originals.insert(path, text);
            }
            Remove(path) => {
                originals.insert(path, fixture.project.read(path));
                fs::remove_file(fixture.project.root.join(path)).unwrap();
            }
            Revert(path) => fixture.project.write(path, &originals[path]),
            Enter(folder) => fixture.enter(folder),
            Run(scenario) => scenario(&mut fixture),
            Check(state) | CheckUnknown(state) => {
                let state = format!("{row}: {state}");
                let stamp = fixture.build();
                let expected = if matches!(step, Check(_)) { asked_of_git(&fixture) } else { unknown() };
                let found: Fields = expected.keys().map(|&name| (name, stamp.fields[name].clone())).collect();
                assert_eq!(found, expected, "{state}");
                if library_is_built {
                    assert!(stamp.compiled.iter().all(|name| name == "app"), "{state}: {:?}", stamp.compiled);
                } else {
                    assert!(stamp.compiled.iter().any(|name| name == "links"), "{state}: an earlier build was reused");
                }
                library_is_built = true;

                // This also shows that the next state is noticed, and not met by a script that always runs.
                fixture.ask_git("status");
                assert_eq!(fixture.build().compiled, [""; 0], "{state}: compiled again after `git status`");
            }
        }
        if matches!(step, Edit("links/src/lib.rs") | Revert("links/src/lib.rs")) {
            library_is_built = false;
        }
    }
}

type Fields = BTreeMap<&'static str, String>;

fn asked_of_git(fixture: &Fixture) -> Fields {
    let commit = fixture.git("rev-parse HEAD");
    let dirty = !fixture.git("diff --name-only --no-renames --diff-filter=a HEAD").is_empty();
    let branch = fixture.git("branch --show-current");
    let remotes = fixture.git("remote");
    let remotes: Vec<_> = remotes.lines().collect();
    let remote = fixture.ask_git(&format!("config branch.{branch}.remote")).or(match remotes[..] {
        [] => None,
        [only] => Some(only.to_owned()),
        _ => Some("origin".to_owned()),
    });
    let url = remote.map_or(PUBLISHED.to_owned(), |name| fixture.git(&format!("remote get-url {name}")));
    Fields::from([
        ("github_commit_url", format!("{url}/commit/{commit}")),
        ("short_revision", format!("{}{}", &commit[..7], if dirty { "*" } else { "" })),
        ("git_commit", commit),
        ("repo_dirty", dirty.to_string()),
        ("git_describe", fixture.git("describe --tags --always")),
        ("git_branch", branch),
        ("git_tracking", fixture.ask_git("rev-parse --abbrev-ref @{upstream}").unwrap_or_default()),
        ("git_remote_url", url),
        ("git_commit_author", fixture.git("log -1 --format=%an%x20<%ae>")),
        ("git_commit_seconds_since_epoch", fixture.git("log -1 --format=%ct")),
    ])
}

fn unknown() -> Fields {
    let fields = [("github_commit_url", "None"), ("short_revision", "None"), ("git_commit", ""), ("git_describe", "")];
    let fields = fields.into_iter().chain([("repo_dirty", "false"), ("package_name", "app")]);
    fields.map(|(name, value)| (name, value.to_owned())).collect()
}

/// In Cargo's checkout `origin` is Cargo's cache, and `.cargo-ok` is untracked.
fn install_from_git(fixture: &mut Fixture) {
    // Downloads whatever the offline install needs.
    fixture.build();
    fixture.git("clone --bare . ../served/acme/shop");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let url = format!("git://{address}/acme/shop");
    let done = AtomicBool::new(false);
    let fetched = thread::scope(|scope| {
        scope.spawn(|| {
            for stream in listener.incoming().take_while(|_| !done.load(Ordering::SeqCst)) {
                let socket = OwnedFd::from(stream.unwrap());
                let mut daemon = fixture.command("git", "daemon --inetd --export-all --log-destination=none");
                daemon.arg(format!("--base-path={}", fixture.project.outside.join("served").display()));
                daemon.stdin(socket.try_clone().unwrap()).stdout(socket).status().unwrap();
            }
        });
        // Asking for a package that is not there makes Cargo clone and stop, short of asking any registry.
        let fetched = fixture.cargo(&format!("install --git {url} absent --config net.git-fetch-with-cli=false"));
        done.store(true, Ordering::SeqCst);
        TcpStream::connect(address).unwrap();
        fetched
    });
    fetched.says("could not find `absent`");
    fixture.cargo(&format!("install --git {url} app --offline --locked --debug --root ../installed")).exits(0);
    Stamp::printed_by(&fixture.project.outside.join("installed/bin/app"))
        .has("git_commit", &fixture.git("rev-parse HEAD"))
        .has("git_describe", &fixture.git("describe --tags --always"))
        .has("git_remote_url", &url)
        .has("repo_dirty", "false");
}

fn unpack_in_an_unrelated_repository(fixture: &mut Fixture) {
    let commit = fixture.git("rev-parse HEAD");
    let links = fixture.project.root.join("links");
    let lock = fixture.project.read("Cargo.lock");
    fixture.cargo("package -p app --offline --no-verify --exclude-lockfile --target-dir ../packed").exits(0);

    fixture.enter("unrelated");
    Said::by(&mut fixture.command("tar", "-xzf ../packed/package/app-1.2.3.crate")).exits(0);
    let library = repository("build-info");
    let patches = format!("links.path = {links:?}\ncargo-runfiles-build-info.path = {library:?}\n");
    fixture.project.write(".cargo/config.toml", format!("[patch.crates-io]\n{patches}"));
    fixture.project.write("app-1.2.3/Cargo.lock", lock);
    fixture.git("init");
    fixture.git("remote add origin https://github.com/acme/unrelated");
    fixture.commit();
    fixture.git("tag unrelated");

    fixture.enter("unrelated/app-1.2.3");
    let stamp = fixture.build_with("--offline");
    stamp.has("git_commit", &commit).has("repo_dirty", "false").has("git_branch", "");
    stamp.has("github_commit_url", &format!("{PUBLISHED}/commit/{commit}"));
    assert_ne!(stamp.fields["git_describe"], "unrelated");
    fixture.commit();
    assert_eq!(fixture.build_with("--offline").compiled, [""; 0]);
}
