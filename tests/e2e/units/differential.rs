//! After any edits, and after a kill at any moment, `cached build` gives the program that a clean `cargo build` gives.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use super::fixture::{choose_native_library, clone_at, output_of, printed, program, work};
use crate::differential::{Random, setting};
use crate::support::{Project, Said, cargo};

const PLACES: [&str; 3] = ["w", "deep/other", "with space"];
const VARIABLES: [&str; 4] = ["FOR_MACRO", "FOR_SCRIPT", "FOR_DOWNLOAD", "COMPILED_IN"];
const SOURCES: [&str; 3] =
    [r#""e0""#, r#"env!("CARGO_MANIFEST_DIR")"#, r#"concat!(env!("OUT_DIR"), " ", env!("UNREAD"))"#];

/// Everything that an edit can change. Each field is the position of a value among the few that it can have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Inputs {
    /// The files that the macro and the script read, and the one that the script only hands on.
    files: [usize; 3],
    /// Whether the folders that the macro and the script list have a second entry.
    folders: [usize; 2],
    variables: [usize; 4],
    source: usize,
    native_library: usize,
    flags: usize,
    place: usize,
}

struct Walk {
    project: Project,
    random: Random,
    inputs: Inputs,
    is_path_independent: bool,
    /// What a clean build has printed, for each set of inputs so far.
    expected: HashMap<Inputs, String>,
    /// How many units were compiled and restored in all.
    work: [u64; 2],
}

#[test]
fn a_restored_program_prints_what_a_clean_build_prints() {
    in_two_walks("edits", setting("RUNFILES_TEST_UNIT_EDITS").unwrap_or(40), |walk| {
        walk.edit();
        walk.build_and_compare();
    });
}

#[test]
fn a_kill_at_any_moment_leaves_no_wrong_file() {
    in_two_walks("kills", setting("RUNFILES_TEST_KILLS").unwrap_or(10), |walk| {
        walk.edit();
        walk.kill_a_build();
        // The next build gets the half-made build folder, or only the cache. The edit may be undone first.
        match walk.random.below(3) {
            0 => _ = fs::remove_dir_all(walk.project.root.join("target")),
            1 => walk.edit(),
            _ => {}
        }
        walk.build_and_compare();
    });
}

/// Takes `count` steps in all, half of them in each of two workspaces.
fn in_two_walks(what: &str, count: usize, step: impl Fn(&mut Walk) + Sync) {
    let first_seed: u64 = setting("RUNFILES_TEST_SEED").unwrap_or(0);
    let walk = |project: Project, seed: u64| {
        let mut walk = Walk {
            project,
            random: Random(seed),
            inputs: Inputs::default(),
            is_path_independent: false,
            expected: HashMap::new(),
            work: [0, 0],
        };
        walk.build_and_compare();
        (0..count.div_ceil(2)).for_each(|_| step(&mut walk));
        let [compiled, restored] = walk.work;
        // Not `eprintln!`, which the harness would swallow.
        let _ = writeln!(
            std::io::stderr(),
            "units, seed {seed}: {} {what}, {compiled} compiled, {restored} restored",
            count.div_ceil(2)
        );
        assert!(restored > 0, "no unit was restored");
    };
    let projects = [program(), program()].into_iter().flatten();
    std::thread::scope(|scope| {
        projects.zip(first_seed..).for_each(|(project, seed)| _ = scope.spawn(move || walk(project, seed)))
    });
}

impl Walk {
    /// Changes one input. The build folder is kept, or the checkout is made anew.
    fn edit(&mut self) {
        let Self { inputs, random, .. } = self;
        let before = *inputs;
        let kind = random.below(14);
        let (value, count) = match kind {
            0..3 => (&mut inputs.files[kind], 2),
            3..5 => (&mut inputs.folders[kind - 3], 2),
            5..9 => (&mut inputs.variables[kind - 5], 2),
            9 => (&mut inputs.source, SOURCES.len()),
            10 => (&mut inputs.native_library, 2),
            11 => (&mut inputs.flags, 3),
            _ => (&mut inputs.place, PLACES.len()),
        };
        // Going back to the first value makes a walk meet earlier inputs again, which is when units are restored.
        *value = if *value > 0 && random.below(3) > 0 { 0 } else { (*value + 1) % count };
        self.is_path_independent ^= random.below(10) == 0;
        if random.below(2) == 0 || inputs.place != before.place {
            self.project = clone_at(&self.project, PLACES[self.inputs.place]);
        }
        self.write_inputs();
    }

    /// Writes only the files that differ, and sets their times back, so that Cargo notices nothing.
    fn write_inputs(&self) {
        let Self { project, inputs, .. } = self;
        let write = |path: &str, text: String| {
            if fs::read_to_string(project.root.join(path)).ok().as_ref() != Some(&text) {
                project.write(path, text);
                let file = fs::File::options().write(true).open(project.root.join(path)).unwrap();
                file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
            }
        };
        for ((path, letter), value) in [("macro/file.txt", 'm'), ("script/file.txt", 's'), ("script/unread.txt", 'u')]
            .into_iter()
            .zip(inputs.files)
        {
            write(path, format!("{letter}{value}\n"));
        }
        for (path, value) in ["macro/folder/b", "script/folder/b"].into_iter().zip(inputs.folders) {
            if value == 0 { drop(fs::remove_file(project.root.join(path))) } else { write(path, String::new()) }
        }
        write("src/edited.rs", format!("pub const TEXT: &str = {};\n", SOURCES[inputs.source]));
        choose_native_library(project, inputs.native_library);
    }

    fn with_variables(&self, mut command: Command) -> Command {
        let set = VARIABLES.into_iter().zip(self.inputs.variables).filter(|(_, value)| *value > 0);
        command.envs(set.map(|(name, _)| (name, format!("value-of-{name}"))));
        command.env("RUSTFLAGS", ["", "--cfg flag", "-C opt-level=1"][self.inputs.flags]);
        command.env("CARGO_RUNFILES_PATH_INDEPENDENT", self.is_path_independent.to_string());
        command
    }

    fn build_and_compare(&mut self) {
        let said = Said::by(&mut self.with_variables(self.project.tool_command("cached build"))).exits(0);
        self.work = [0, 1].map(|kind| self.work[kind] + work(&said)[kind]);
        if !self.expected.contains_key(&self.inputs) {
            self.expected.insert(self.inputs, self.clean_build());
        }
        let Self { inputs, is_path_independent, .. } = &*self;
        assert_eq!(printed(&self.project), self.expected[inputs], "{inputs:?}, {is_path_independent}: {said}");
    }

    /// What the program prints after plain Cargo has built it from nothing, as if that were in the usual build folder.
    fn clean_build(&self) -> String {
        let folder = self.project.outside.join("clean");
        let _ = fs::remove_dir_all(&folder);
        Said::by(self.with_variables(self.project.command(cargo())).args(["build", "--target-dir"]).arg(&folder))
            .exits(0);
        output_of(&folder.join("debug/app"))
            .replace(folder.to_str().unwrap(), self.project.root.join("target").to_str().unwrap())
    }

    /// Starts a build, and kills either the tool alone or all of its processes while it is still running.
    fn kill_a_build(&mut self) {
        let mut longest = Duration::from_millis(1000);
        loop {
            let mut command = self.with_variables(self.project.tool_command("cached build"));
            let started = Instant::now();
            let mut child = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
            let delay = longest.mul_f64(self.random.below(1000) as f64 / 1000.0);
            while started.elapsed() < delay && child.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
            if child.try_wait().unwrap().is_none() {
                let victim = format!("{}{}", self.random.pick(&["", "-"]), child.id());
                Said::by(self.project.command("bash").args(["-c", &format!("kill -KILL -- {victim}")]));
                if child.wait().unwrap().code().is_none() {
                    return wait_for_group(child.id());
                }
            }
            longest = started.elapsed();
            fs::remove_dir_all(self.project.root.join("target")).unwrap();
        }
    }
}

/// Waits until each process of a killed build has ended or is a zombie.
fn wait_for_group(group: u32) {
    let is_member = |stat: String| {
        let fields: Vec<_> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
        fields[0] != "Z" && fields.get(2) == Some(&&*group.to_string())
    };
    let stats = || {
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read_to_string(entry.path().join("stat")).ok())
    };
    let started = Instant::now();
    while stats().any(is_member) {
        assert!(started.elapsed() < Duration::from_secs(60), "a process outlives its killed build");
        std::thread::sleep(Duration::from_millis(5));
    }
}
