use super::*;

/// Creates the target of each entry, and writes a runfiles manifest of the entries at `path`.
fn listed(dir: &Scratch, path: &str, entries: &[(&str, &str)]) -> Runfiles {
    let mut text = format!("_cargo_runfiles {}\n", dir.write("index", INDEX).display());
    for (key, target) in entries {
        if !dir.at(target).exists() {
            dir.write(target, "");
        }
        text += &format!("{key} {}\n", dir.at(target).display());
    }
    Runfiles::new(Inputs { manifest_file: Some(dir.write(path, text + "shop/__init__.py \n")), ..Inputs::default() })
}

#[test]
fn a_manifest_alone_resolves_files_and_folders() {
    let dir = Scratch::new();
    dir.write("ws/whole/deep/x", "");
    dir.write("ws/app/secret", "");
    let entries =
        [("shop/app/app", "store/1f/app"), ("shop/app/data/a.txt", "ws/app/data/a.txt"), ("shop/whole", "ws/whole")];
    let runfiles = listed(&dir, "m", &entries);
    let derived = [
        ("shop", "ws"),
        ("shop/app", "ws/app"),
        ("shop/app/data", "ws/app/data"),
        ("shop/whole/deep/x", "ws/whole/deep/x"),
    ];
    for (key, target) in entries.into_iter().chain(derived) {
        assert_eq!(find(&runfiles, key).unwrap(), dir.at(target));
    }
    for key in ["shop/app/secret", "shop/ap", "shop/whole/no", "shop/__init__.py"] {
        missing(find(&runfiles, key));
    }
    assert!(missing(runfiles.root()).contains("only the manifest"));
    assert_eq!(runfiles.locate("shop/new/x".as_ref()).unwrap(), dir.at("ws/new/x"));

    let command = runfiles.command("shop/app/app".as_ref()).unwrap();
    assert_eq!(passed(&command, "RUNFILES_MANIFEST_FILE"), Some(dir.at("m")));
    assert_eq!(passed(&command, "RUNFILES_DIR"), None);

    // The manifest has been read, and is not read again.
    fs::remove_file(dir.at("m")).unwrap();
    assert_eq!(here(&runfiles, "app", "data").unwrap(), dir.at("ws/app/data"));
}

#[test]
fn our_tree_beats_the_manifest_beside_it() {
    let dir = Scratch::new();
    let file = dir.tree("x.runfiles");
    let entries = [("shop/app/a.txt", "ws/a.txt"), ("shop/b", "ws/b")];
    let runfiles = listed(&dir, "x.runfiles_manifest", &entries);
    assert_eq!(find(&runfiles, "shop/app/a.txt").unwrap(), file);
    missing(find(&runfiles, "shop/b"));
}

#[test]
fn an_unfilled_bazel_tree_uses_its_manifest() {
    let dir = Scratch::new();
    let by_manifest = listed(&dir, "x.runfiles/MANIFEST", &[("shop/b", "ws/b")]);
    for runfiles in [by_manifest, Runfiles::new(dir.named("x.runfiles"))] {
        assert_eq!(find(&runfiles, "shop/b").unwrap(), dir.at("ws/b"));
    }
}

#[cfg(unix)]
mod escaping {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::key::{Key, os_string};
    use crate::manifest::Manifest;

    fn name() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop::sample::select(&b" \n\r\\snb\xc3\xa9\xff"[..]), 1..8)
    }

    /// A line as Bazel writes it.
    fn line(key: &[u8], target: &[u8]) -> Vec<u8> {
        if !key.contains(&b' ') && !key.contains(&b'\n') && !target.contains(&b'\n') {
            return [key, b" ", target, b"\n"].concat();
        }
        let escape = |text: &[u8], space: &[u8]| -> Vec<u8> {
            let escaped = text.iter().flat_map(|&byte| match byte {
                b' ' => space.to_vec(),
                b'\n' => b"\\n".to_vec(),
                b'\\' => b"\\b".to_vec(),
                _ => vec![byte],
            });
            escaped.collect()
        };
        [&b" "[..], &escape(key, b"\\s"), b" ", &escape(target, b" "), b"\n"].concat()
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn any_name_survives(entries in prop::collection::btree_map(name(), name(), 1..6)) {
            let text: Vec<u8> = entries.iter().flat_map(|(key, to)| line(key, to)).collect();
            let manifest = Manifest::parse(&text);
            for (key, target) in &entries {
                let key = Key::default().join(os_string(key).as_ref()).unwrap();
                prop_assert_eq!(manifest.resolve(&key), Some(PathBuf::from(os_string(target))));
            }
        }
    }
}
