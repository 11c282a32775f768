//! Seeded property tests of labels and globs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::fixture::Fixture;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() }
}

fn data_line(entries: &[String]) -> String {
    format!("data = {}", toml_edit::Array::from_iter(entries))
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    #[cfg(target_os = "linux")]
    fn the_entry_for_a_path_names_exactly_that_path(
        folder in select(&["", "app", "corpus", "tools", "tools/worker", "app/a:[b]", "app/[c]"][..]),
        names in vec(prop_oneof![
            "[a!@:*?\\[\\]{},~$ \n\"'é世\\\\%^-]{1,4}",
            select(&["worker", "cli", "bin", "samples", "x", "build_info.json", "~", "C:", "**", ".git"][..])
                .prop_map(str::to_owned),
        ], 1..3),
    ) {
        use std::os::unix::ffi::OsStringExt;
        // A `%` stands for a byte that is not UTF-8.
        let raw = |name: &String| name.bytes().map(|byte| if byte == b'%' { 0xff } else { byte }).collect();
        let path = Path::new(folder).join(PathBuf::from_iter(names.iter().map(raw).map(std::ffi::OsString::from_vec)));
        let mut fixture = Fixture::new(&[]);
        fixture.package("odd", "app/a:[b]", &[]);
        fixture.package("bracket", "app/[c]", &[]);
        fixture.package("like-a-label", "corpus:x", &[]);
        fixture.declare("corpus", "filegroup.samples.srcs = []");
        prop_assume!(!fixture.place(&path).exists());
        fixture.write(&path, "");
        // Decoys for each character that is taken for a wildcard.
        let last = names.last().unwrap();
        for (at, c) in last.char_indices().filter(|(_, c)| *c != 'z') {
            fixture.write(path.with_file_name(std::ffi::OsString::from_vec(raw(&format!("{}z{}", &last[..at], &last[at + c.len_utf8()..])))), "");
        }
        let rules = fixture.load().unwrap();
        let files = |owner: &str, entry: &str| {
            let resolved = fixture.declare(owner, &data_line(&[entry.to_owned()])).resolve().unwrap();
            fixture.declare(owner, "");
            Vec::from_iter(resolved.files.leaves())
        };
        let entry = rules.entry_for_path("app", &path);
        prop_assert_eq!(files("app", &entry), [&*path]);

        // It keeps its meaning on the way to the workspace's table, and back.
        let label = rules.move_entry(&entry, "app", None).unwrap();
        prop_assert_eq!(files("", &label), [&*path]);
        prop_assert_eq!(rules.move_entry(&label, "", Some("app")), Some(entry));

        // So does a glob in its folder.
        let text = path.with_file_name("only.text");
        fixture.write(&text, "");
        let glob = format!("{}/*.text", rules.entry_for_path("app", path.parent().unwrap()));
        prop_assert_eq!(files("app", &glob), [&*text]);
        prop_assert_eq!(files("", &rules.move_entry(&glob, "app", None).unwrap()), [&*text]);
    }

    #[test]
    fn the_entry_for_a_program_names_exactly_that_program(
        programs in proptest::collection::btree_set((any::<bool>(), select(&["a", "b", "kit"][..])), 1..5),
    ) {
        use data_rules::TargetKind::{Bin, Example};
        let targets: Vec<_> = programs.iter().map(|&(bin, name)| (if bin { Bin } else { Example }, name)).collect();
        let mut fixture = Fixture::new(&[]);
        fixture.package("kit", "tools/kit", &targets);
        let rules = fixture.load().unwrap();
        for program in &fixture.layout.packages.last().unwrap().targets {
            let entry = rules.entry_for_program("app", program);
            let resolved = fixture.declare("app", &data_line(&[entry])).resolve().unwrap();
            prop_assert_eq!(Vec::from_iter(resolved.programs.iter().map(|p| &p.id)), [program]);
        }
    }

    #[test]
    fn any_entry_gives_data_or_an_error_at_its_line(entry in "[a.:/!@*?\\[\\]\\\\é-]{0,8}") {
        let fixture = Fixture::new(&["app/a/é"]);
        if let Err(errors) = fixture.declare("app", &data_line(&[entry])).resolve() {
            prop_assert!(errors.to_string().contains("Cargo.toml:2:"), "{errors}");
        }
    }
}

#[test]
fn globs_agree_with_a_naive_matcher() {
    let folders = ["", "a/", "ab/", "a/a/", "a/.b/", "a/a/ab/"];
    let names = ["b", "ba", "aab", ".a", "世b"];
    let files: Vec<_> = folders.iter().flat_map(|dir| names.map(|name| format!("d/{dir}{name}"))).collect();
    let fixture = Fixture::new(&[]);
    for file in &files {
        fixture.write(format!("app/{file}"), "");
    }
    let glob = "d(/(\\*\\*|\\*|\\*?((a|b|世|\\?|\\[ab\\]|\\[!a\\])\\*?){1,2})){1,3}";
    proptest!(config(600), |(wanted in vec(glob, 1..3), unwanted in vec(glob, 0..3), grouped: bool)| {
        let hit = |globs: &[String], file: &str| globs.iter().any(|glob| covers(&split(glob), &split(file)));
        let kept = files.iter().filter(|file| hit(&wanted, file) && !hit(&unwanted, file));
        let expected: BTreeSet<_> = kept.map(|file| Path::new("app").join(file)).collect();

        // Entries that give nothing are errors, and are tested elsewhere.
        let gives = |glob: &String| expected.iter().any(|file| hit(std::slice::from_ref(glob), &file.to_string_lossy()[4..].replace('\\', "/")));
        let wanted: Vec<_> = wanted.iter().filter(|glob| gives(glob)).cloned().collect();
        let mut entries = if grouped { vec![":g".to_owned()] } else { wanted.clone() };
        entries.extend(unwanted.iter().map(|glob| format!("!{glob}")));
        let group = data_line(&wanted).replacen("data", "filegroup.g.srcs", 1);
        let resolved = fixture.declare("app", &format!("{}\n{group}", data_line(&entries))).resolve().unwrap();
        let found: BTreeSet<_> = resolved.files.leaves().filter(|leaf| fixture.place(leaf).is_file()).collect();
        prop_assert_eq!(found, expected);
    });
}

/// So many globs share their walks, and have themselves and the folder's names indexed.
#[test]
fn many_globs_each_match_what_they_would_alone() {
    let folders = ["", "7/", "a/", "a/12/"];
    let files: Vec<_> = folders
        .iter()
        .flat_map(|dir| (0..if dir.is_empty() { 200 } else { 20 }).map(move |n| format!("d/{dir}{n}.{}", n % 3)))
        .collect();
    let fixture = Fixture::new(&[]);
    for file in &files {
        fixture.write(format!("app/{file}"), "");
    }
    let glob = "d/(\\*\\*/|\\*/)?(\\*?1?[0-9][.?]?\\*|\\*[0-9]\\.[012]|1?[0-9]\\.[012]|\\?|\\*\\[12\\])";
    proptest!(config(12), |(wanted in vec(glob, 80), unwanted in vec("d/(\\*\\*/)?\\*?[1-9][0-9]\\.?\\*", 0..20), grouped: bool)| {
        let hit = |glob: &String, file: &str| covers(&split(glob), &split(file));
        let kept: Vec<_> = files.iter().filter(|file| !unwanted.iter().any(|glob| hit(glob, file))).collect();
        let gives = |glob| BTreeSet::from_iter(kept.iter().filter(|file| hit(glob, file)).map(|file| Path::new("app").join(file)));
        let (wanted, expected): (Vec<_>, Vec<_>) =
            wanted.iter().map(|glob| (glob.clone(), gives(glob))).filter(|(_, files)| !files.is_empty()).unzip();

        // A filegroup with a `!` pattern has a walk of its own.
        let groups = wanted.iter().enumerate().map(|(n, glob)| format!("\nfilegroup.g{n}.srcs = ['{glob}'{}]", if n % 8 == 0 { "" } else { ", '!none'" }));
        let mut entries = if grouped { (0..wanted.len()).map(|n| format!(":g{n}")).collect() } else { wanted.clone() };
        entries.extend(unwanted.iter().map(|glob| format!("!{glob}")));
        let resolved = fixture.declare("app", &(data_line(&entries) + &groups.collect::<String>())).resolve().unwrap();
        let found = |reason: &data_rules::DataProvenance| BTreeSet::from_iter(reason.files.leaves().filter(|leaf| fixture.place(leaf).is_file()));
        prop_assert_eq!(Vec::from_iter(resolved.reasons.iter().map(found)), expected);
    });
}

#[test]
fn nested_filegroups_agree_with_plain_sets() {
    let fixture = Fixture::new(&["app/d/0", "app/d/1", "app/d/2", "app/d/3", "app/d/4", "app/d/5"]);
    // An entry: whether it has a `!`, whether it names an earlier filegroup, and which file or filegroup.
    let entry = (proptest::bool::weighted(0.2), proptest::bool::weighted(0.6), 0..60_usize);
    proptest!(config(300), |(groups in vec(vec(entry.clone(), 1..5), 2..12), also in 0..60_usize)| {
        let mut sets = Vec::<BTreeSet<usize>>::new();
        let mut text = String::new();
        for (n, entries) in groups.iter().enumerate() {
            let mut lines = Vec::new();
            let mut sides = [BTreeSet::new(), BTreeSet::new()];
            for &(is_excluded, is_group, which) in entries {
                let (name, files) = match which.checked_rem(n).filter(|_| is_group) {
                    Some(group) => (format!(":g{group}"), sets[group].clone()),
                    None => (format!("d/{}", which % 6), [which % 6].into()),
                };
                lines.push(if is_excluded { format!("!{name}") } else { name });
                sides[usize::from(is_excluded)].extend(files);
            }
            sets.push(&sides[0] - &sides[1]);
            text += &data_line(&lines).replacen("data", &format!("\nfilegroup.g{n}.srcs"), 1);
        }
        let named = [also % sets.len(), sets.len() - 1];
        let resolved = fixture.declare("app", &(data_line(&named.map(|n| format!(":g{n}"))) + &text)).resolve().unwrap();
        let expected = named.iter().filter(|n| !sets[**n].is_empty());
        let expected = expected.map(|n| Vec::from_iter(sets[*n].iter().map(|file| PathBuf::from(format!("app/d/{file}")))));
        prop_assert_eq!(Vec::from_iter(resolved.reasons.iter().map(|reason| Vec::from_iter(reason.files.leaves()))), Vec::from_iter(expected));
    });
}

fn split(path: &str) -> Vec<&str> {
    path.split('/').collect()
}

/// Whether the glob matches the file or a folder above it.
fn covers(glob: &[&str], path: &[&str]) -> bool {
    match (glob, path) {
        ([], _) => true,
        (_, []) => false,
        (["**", rest @ ..], _) => covers(rest, path) || covers(glob, &path[1..]),
        ([first, rest @ ..], [name, below @ ..]) => fits(first, name) && covers(rest, below),
    }
}

fn fits(glob: &str, name: &str) -> bool {
    let mut glob_rest = glob.chars();
    let mut name_rest = name.chars();
    match (glob_rest.next(), name_rest.next()) {
        (Some('*'), next) => fits(glob_rest.as_str(), name) || (next.is_some() && fits(glob, name_rest.as_str())),
        (Some('['), Some(next)) => {
            let (class, rest) = glob_rest.as_str().split_once(']').unwrap();
            class.contains(next) != class.starts_with('!') && fits(rest, name_rest.as_str())
        }
        (Some(own), Some(next)) => (own == '?' || own == next) && fits(glob_rest.as_str(), name_rest.as_str()),
        (own, next) => own == next,
    }
}
