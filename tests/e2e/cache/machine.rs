//! The settings, the devices and the clock of the machine are inputs of the tests that use them.
#![cfg(target_os = "linux")]

use crate::sandbox::fixture::{in_own_namespace, target, workspace};
use crate::support::{Project, Said, backends, has_namespaces, succeeds, tells_names};

/// For each of the targets with these `names`: its status, or `cached`.
fn outcomes<const N: usize>(said: &Said, names: [&str; N]) -> [String; N] {
    names.map(|name| match said.verdict(&format!("app::{name}")) {
        verdict if verdict["cached"] == true => "cached".to_owned(),
        verdict => verdict["status"].as_str().unwrap().to_owned(),
    })
}

#[test]
fn a_link_into_proc_self_does_not_differ_in_each_run() {
    let project = workspace();
    std::os::unix::fs::symlink("/proc/self/mounts", project.outside.join("mtab")).unwrap();
    target(&project, "mounts", "", r#"fs::read("../../mtab").unwrap();"#);
    target(&project, "prints", "", r#"fs::write("/dev/stderr", "aside").unwrap();"#);
    for backend in backends() {
        let run = || project.tool(&format!("test --sandbox {backend} --explain --message-format json")).exits(0);
        run();
        let said = run();
        assert_eq!(outcomes(&said, ["mounts", "prints"]), ["cached"; 2], "{said}");
    }
}

#[test]
fn a_file_in_etc_counts_for_the_tests_that_read_it() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    // What the user cannot read is left out.
    let _ = project.command("cp").args(["-a", "/etc", "../etc"]).output();
    target(&project, "reads", "", r#"assert_ne!(fs::read_to_string("/etc/shop.conf").unwrap(), "bad");"#);
    target(&project, "idle", "", "");
    project.add("-- ../etc/shop.conf\n-- ../mounted");
    // In a container the file may be a mount, which no overlay of an ordinary user can have below it.
    let as_mount = "mount --bind ../mounted /etc/shop.conf";
    let as_user = format!("{as_mount} && set -- unshare --map-user=1000 --map-group=1000 \"$@\"");
    for (file, more) in [("../etc/shop.conf", "true"), ("../mounted", as_mount), ("../mounted", &as_user)] {
        for backend in backends() {
            let run = |text: &str| {
                project.write(file, text);
                let first = format!("mount --bind ../etc /etc && {more}");
                let arguments = format!("test --sandbox {backend} --explain --message-format json");
                Said::by(&mut in_own_namespace(&project, &first, &arguments))
            };
            run("good").exits(0);
            for (text, expected) in [("good", "cached"), ("bad", "failed")] {
                let said = run(text);
                assert_eq!(outcomes(&said, ["reads", "idle"]), [expected, "cached"], "after `{more}`: {said}");
            }
        }
    }
}

#[test]
fn whether_a_device_exists_counts_for_the_tests_that_look() {
    if !has_namespaces() || !tells_names() {
        return;
    }
    let project = workspace();
    target(&project, "looks", "", r#"assert!(!Path::new("/dev/shop-gpu").exists());"#);
    target(&project, "idle", "", r#"fs::write("/dev/null", "").unwrap();"#);
    project.add("-- ../dev/null\n-- ../dev/fuse\n-- ../dev/urandom");
    let first =
        "for name in null fuse urandom; do mount --bind /dev/$name ../dev/$name; done && mount --rbind ../dev /dev";
    for backend in backends() {
        let run = || {
            Said::by(&mut in_own_namespace(&project, first, &format!("test --sandbox {backend} --message-format json")))
        };
        run().exits(0);
        assert_eq!(outcomes(&run(), ["looks", "idle"]), ["cached", "cached"]);
        project.write("../dev/shop-gpu", "");
        assert_eq!(outcomes(&run(), ["looks", "idle"]), ["failed", "cached"]);
        std::fs::remove_file(project.outside.join("dev/shop-gpu")).unwrap();
    }
}

/// A library that moves the time of day by the hours in the file `hours` beside it.
fn clock_mover(project: &Project) -> std::path::PathBuf {
    let source = r#"#include <stdio.h>
        #include <time.h>
        #include <unistd.h>
        #include <sys/syscall.h>
        int clock_gettime(clockid_t clock, struct timespec *time) {
            int hours = 0, result = syscall(SYS_clock_gettime, clock, time);
            FILE *file = clock == CLOCK_REALTIME && getppid() == OWNER ? fopen(HOURS, "r") : NULL;
            if (file) { fscanf(file, "%d", &hours); fclose(file); }
            time->tv_sec += hours * 3600;
            return result;
        }"#;
    project.write("../clock/mover.c", source);
    let names = [format!("-DOWNER={}", std::process::id()), format!("-DHOURS={:?}", project.outside.join("hours"))];
    assert!(succeeds(project.command("cc").args(names).args([
        "-shared",
        "-fPIC",
        "-o",
        "../clock/mover.so",
        "../clock/mover.c"
    ])));
    project.outside.join("clock/mover.so")
}

#[test]
fn a_pass_that_read_the_clock_is_believed_for_a_day() {
    let project = workspace();
    target(&project, "dated", "", "std::time::SystemTime::now();");
    target(&project, "timed", "", "std::time::Instant::now();");
    let mover = clock_mover(&project);
    for backend in backends() {
        let after = |hours: &str| {
            project.write("../hours", hours);
            let mut command =
                project.tool_command(&format!("test --sandbox {backend} --explain --message-format json"));
            Said::by(command.env("LD_PRELOAD", &mover)).exits(0)
        };
        after("0");
        assert_eq!(outcomes(&after("23"), ["dated", "timed"]), ["cached", "cached"]);
        assert_eq!(outcomes(&after("25").says("more than 24 hours old"), ["dated", "timed"]), ["passed", "cached"]);
    }
}

#[test]
fn a_file_in_the_place_of_an_undeclared_folder_ends_a_pass() {
    for backend in backends() {
        let project = workspace();
        project.add("-- app/local/note");
        let body = r#"assert_eq!(fs::read("local/override").unwrap_err().kind(), std::io::ErrorKind::NotFound);"#;
        target(&project, "looks", "", body);
        let tool = || project.tool(&format!("test --sandbox {backend}"));
        tool().exits(0);
        tool().exits(0).says("(cached)");
        std::fs::remove_dir_all(project.root.join("app/local")).unwrap();
        project.write("app/local", "");
        tool().exits(3);
    }
}
