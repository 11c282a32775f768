//! Memory grows with lists plus files, and not with lists times files.
//!
//! This is a program of its own with one test, as it counts all that the process allocates.

use std::alloc::{GlobalAlloc, Layout as Allocation, System};
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use data_rules::{Layout, Package, Platform, Rules, TargetId, TargetKind, TargetRole};

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, allocation: Allocation) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(allocation.size(), Relaxed) + allocation.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(allocation) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, allocation: Allocation) {
        IN_USE.fetch_sub(allocation.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, allocation) }
    }
}

/// What the manifest says once, and what it says for each list. `$N` is the number of the list, and `$ALL` names the
/// filegroups of all numbers. Each number has a test `t$N`, and three files: `cases/$N/in.txt` and `flat/$N.{txt,json}`.
const SHAPES: [(&str, &str); 10] = [
    ("test.t0.data = [$ALL]", "filegroup.g$N.srcs = ['cases/**/*.txt', '!cases/$N/in.txt']"),
    ("test.t0.data = [$ALL]", "filegroup.g$N.srcs = ['flat', '!flat/$N.txt']"),
    ("test.t0.data = [$ALL]", "filegroup.g$N.srcs = ['flat/*.txt']"),
    ("test.t0.data = [$ALL, '!flat/0.*']", "filegroup.g$N.srcs = ['flat/*.txt', 'flat/$N.json']"),
    (
        "test.t0.data = [':top']\nfilegroup.top.srcs = [$ALL]\nfilegroup.base.srcs = ['flat']",
        "filegroup.g$N.srcs = [':base', '!flat/$N.*']",
    ),
    ("test.t0 = { data = [$ALL], hidden = ['flat/0.txt'] }", "filegroup.g$N.srcs = ['flat', 'cases/$N']"),
    ("", "test.t$N.data = ['flat/*', '!flat/$N.txt']"),
    ("tests.data = ['flat/*.txt']", "test.t$N.data = ['flat/$N.json']"),
    ("tests.data = ['flat']", "test.t$N.hidden = ['flat/$N.txt']"),
    ("tests.data = ['flat']", "test.t$N.hidden = ['flat/*.json', '!flat/$N.json']"),
];

/// The most bytes in use while `count` lists of one shape are checked, and what each target gets is held.
fn peak((once, each): (&str, &str), count: usize) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let all = Vec::from_iter((0..count).map(|number| format!("':g{number}'"))).join(", ");
    let mut manifest = format!("[package.metadata.runfiles]\n{}\n", once.replace("$ALL", &all));
    let mut targets = Vec::new();
    for number in 0..count {
        for file in [format!("cases/{number}/in.txt"), format!("flat/{number}.txt"), format!("flat/{number}.json")] {
            fs::create_dir_all(root.join(&file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        manifest += &(each.replace("$N", &number.to_string()) + "\n");
        targets.push(TargetId { package: "app".into(), kind: TargetKind::Test, name: format!("t{number}") });
    }
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    let package = Package { name: "app".into(), folder: "".into(), targets: targets.clone() };
    let platform = Platform::new("x86_64-unknown-linux-gnu".into(), Vec::new());

    let before = IN_USE.load(Relaxed);
    PEAK.store(before, Relaxed);
    let rules = Rules::load(Layout { root, build_folders: Vec::new(), packages: vec![package] }).unwrap();
    rules.check(&platform).unwrap();
    let resolve = |target| rules.resolve(target, TargetRole::Test, &platform, &|_, _| Vec::new()).unwrap();
    let resolved: Vec<_> = targets.iter().map(resolve).collect();
    assert!(resolved[0].files.file_count() >= count - 1);
    PEAK.load(Relaxed) - before
}

#[test]
fn four_times_the_lists_and_the_files_do_not_take_sixteen_times_the_memory() {
    for shape in SHAPES {
        let [small, large] = [100, 400].map(|count| peak(shape, count));
        assert!(large < 8 * small, "{small} bytes, and then {large}, for {shape:?}");
    }
}
