//! Whatever happens to the cache's folder, verdicts stay right.

use std::fs;

use super::fixture::{
    HOLD, Held, backend_works, cache, expect_ran, files_in, human, in_own_namespace, json, package, ran,
};
use crate::support::{Project, Said, TOOL, has_namespaces};

const ID: &str = "app::echo";
const SAVED: &str = "target/runfiles/outputs/app.echo/deep/copy";

/// One test that prints its data and the time, and saves a copy of the data.
fn echo() -> Project {
    let body = r#"let data = fs::read_to_string("data.txt").unwrap();
        println!("read {} at <{:?}>", data.lines().next().unwrap(), std::time::SystemTime::now());
        let outputs = env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap();
        fs::create_dir(format!("{outputs}/deep")).unwrap();
        fs::write(format!("{outputs}/deep/copy"), &data).unwrap();
        assert!(!data.contains("bad"));"#;
    package(&[("echo", "data = ['data.txt']", body)])
}

fn stored(project: &Project) -> Vec<std::path::PathBuf> {
    ["results-v1", "blobs-v1"].iter().flat_map(|bucket| files_in(&cache(project).join(bucket))).collect()
}

fn time_printed(said: &Said) -> String {
    let printed = format!("{}{}", said.stdout, said.stderr);
    printed.split_once(" at <").unwrap().1.split_once('>').unwrap().0.to_owned()
}

#[test]
fn replay_no_cache_and_clean() {
    if !backend_works() {
        return;
    }
    let project = echo();
    let run = || project.tool(&human("-- --nocapture")).exits(0);
    let without_cache = || project.tool(&human("--no-cache -- --nocapture")).exits(0).never_says("(cached)");
    without_cache();
    assert!(stored(&project).is_empty());

    let first = time_printed(&run().never_says("(cached)").never_says("explain:"));
    assert_ne!(time_printed(&without_cache()), first);
    fs::remove_dir_all(project.root.join("target/runfiles/outputs")).unwrap();
    assert_eq!(time_printed(&run().says("(cached)")), first);
    assert_eq!(project.read(SAVED), "first\n");
    assert!(cache(&project).join("CACHEDIR.TAG").is_file());

    // The replayed copy is the user's to change.
    project.write(SAVED, "scribble");
    run().says("(cached)");
    assert_eq!(project.read(SAVED), "first\n");

    project.write("data.txt", "second\n");
    project.tool(&human("--explain -- --nocapture")).exits(0).says("explain: app::echo: data data.txt changed");

    project.write("../cache/mine.txt", "not the tool's");
    project.tool("clean").exits(0).says("freed");
    assert!(stored(&project).is_empty());
    assert_eq!(project.read("../cache/mine.txt"), "not the tool's");
    run().never_says("(cached)");
    run().says("(cached)");
}

#[test]
fn damage_is_a_miss() {
    if !backend_works() {
        return;
    }
    let project = echo();
    let run = || {
        let said = project.tool(&json("")).exits(0);
        assert_eq!(project.read(SAVED), "first\n");
        fs::remove_file(project.root.join(SAVED)).unwrap();
        said
    };
    run();
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.last_chunk_mut::<2>().unwrap()[0] ^= 1,
        |bytes| bytes.clear(),
    ];
    for bucket in ["results-v1", "blobs-v1", "workspaces-v1", "last-runs-v1"] {
        for damage in damages {
            let files = files_in(&cache(&project).join(bucket));
            assert!(!files.is_empty(), "{bucket}");
            for file in files {
                let mut bytes = fs::read(&file).unwrap();
                if bytes.len() > 1 {
                    damage(&mut bytes);
                    fs::write(file, bytes).unwrap();
                }
            }
            // What is remembered of a workspace can be worked out again.
            let holds_passes = matches!(bucket, "results-v1" | "blobs-v1");
            expect_ran(&run(), if holds_passes { &[ID] } else { &[] }, &format!("damage to {bucket}"));
            expect_ran(&run(), &[], &format!("mending {bucket}"));
        }
    }
    fs::remove_dir_all(cache(&project).join("blobs-v1")).unwrap();
    expect_ran(&run(), &[ID], "the loss of its blobs");

    // A good entry under the name of another key is no answer to that key.
    let entries = || files_in(&cache(&project).join("results-v1"));
    let first = entries();
    project.write("data.txt", "second\n");
    project.tool(&json("")).exits(0);
    let second = entries().into_iter().find(|entry| !first.contains(entry)).unwrap();
    first.iter().for_each(|entry| _ = fs::copy(&second, entry).unwrap());
    project.write("data.txt", "first\n");
    expect_ran(&run(), &[ID], "a misplaced entry");
}

#[test]
fn the_least_recently_used_are_evicted() {
    if !backend_works() {
        return;
    }
    let project = echo();
    let with_limit = |limit| Said::by(project.tool_command(&json("")).env("CARGO_RUNFILES_CACHE_LIMIT", limit));
    let is_hit = |state: usize| {
        project.write("data.txt", format!("{state}\n{}", "x".repeat(200 << 10)));
        let said = with_limit("1M").exits(0);
        let size: u64 = files_in(&cache(&project)).iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(size <= 1 << 20, "the cache holds {size} bytes");
        ran(&said).is_empty()
    };
    assert!(!is_hit(0));
    for state in 1..8 {
        assert!(!is_hit(state));
        assert!(is_hit(0), "the result in use was evicted for state {state}");
    }
    assert!(is_hit(7));
    assert!(!is_hit(1));
    with_limit("plenty").exits(2).says("CARGO_RUNFILES_CACHE_LIMIT");
}

#[test]
fn a_read_only_cache_still_answers() {
    if !has_namespaces() {
        return;
    }
    let project = echo();
    expect_ran(&in_own_namespace(&project, "true", &json("")).exits(0), &[ID], "nothing");
    let read_only = || in_own_namespace(&project, "mount --bind -o ro ../cache ../cache", &json(""));
    expect_ran(&read_only().exits(0), &[], "making the cache read-only");
    project.write("data.txt", "second\n");
    for _ in 0..2 {
        let said = read_only().exits(0);
        expect_ran(&said, &[ID], "a change");
        assert_eq!(said.events("warning").len(), 1, "{said}");
        assert_eq!(project.read(SAVED), "second\n");
    }
    project.write("data.txt", "bad\n");
    read_only().exits(3);
    let unevicted = in_own_namespace(&project, "mount --bind -o ro ../cache ../cache", &json("--no-cache")).exits(3);
    assert_eq!(unevicted.events("warning").len(), 1, "{unevicted}");
}

#[test]
fn a_full_disk_costs_a_warning() {
    if !has_namespaces() {
        return;
    }
    let project = echo();
    let data = "x\n".repeat(200 << 10);
    project.write("data.txt", &data);
    fs::create_dir(cache(&project)).unwrap();
    // The disk fills in the middle of a blob. Its contents are copied out, as the mount ends with the script.
    let script = r#"set -e; mount -t tmpfs -o size=128k tmpfs ../cache; "$@"; cp -r ../cache ../left"#;
    let mut command = project.command("unshare");
    let said = Said::by(command.args(["-rm", "sh", "-c", script, "sh", TOOL]).args(json("").split_whitespace()));
    assert_eq!(said.events("warning").len(), 1, "{said}");
    said.exits(0).says("No space left");
    assert_eq!(project.read(SAVED), data);

    fs::rename(project.outside.join("left"), cache(&project)).unwrap();
    for expected in [&[ID][..], &[]] {
        expect_ran(&in_own_namespace(&project, "true", &json("")).exits(0), expected, "a full disk");
        assert_eq!(project.read(SAVED), data);
    }
}

#[test]
fn a_kill_and_two_runs_at_once() {
    if !backend_works() {
        return;
    }
    let project = package(&[("holds", "data = ['data.txt']", HOLD)]);
    Held::start(&project, &json("")).pass();

    project.write("data.txt", "second\n");
    let mut killed = Held::start(&project, &json(""));
    killed.tool.kill().unwrap();
    assert_eq!(killed.finish().code, None);

    // Both start their test, so the killed run left no result, and neither waits for the other.
    let both = [(); 2].map(|()| Held::start(&project, &json("")));
    both.iter().for_each(Held::release);
    for held in both {
        assert!(held.finish().exits(0).events("warning").is_empty());
    }
    expect_ran(&project.tool(&json("")).exits(0), &[], "two runs at once");
    project.write("data.txt", "first\n");
    expect_ran(&project.tool(&json("")).exits(0), &[], "going back to before the kill");

    // Emptying the cache under a run does the run no harm.
    project.write("data.txt", "third\n");
    let held = Held::start(&project, &json(""));
    project.tool("clean").exits(0);
    held.pass();
    expect_ran(&project.tool(&json("")).exits(0), &[], "a clean in mid-run");
}
