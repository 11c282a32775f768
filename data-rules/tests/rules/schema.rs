//! `docs/runfiles.schema.json` gives the reader's verdicts.

use std::collections::BTreeSet;
use std::path::Path;

use data_rules::TargetKind::{Bench, Bin, Doc, Example, Lib, Test};
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use crate::fixture::Fixture;
use crate::validator::is_valid;

const EVERY_KEY: &str = include_str!("every_key.toml");

struct Judges {
    schema: Value,
    fixture: Fixture,
}

impl Judges {
    fn new() -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/runfiles.schema.json");
        let mut fixture = Fixture::new(&[]);
        let targets = [(Lib, "shop"), (Doc, "shop"), (Test, "parser"), (Bin, "x"), (Example, "x"), (Bench, "x")];
        fixture.package("shop", "", &targets);
        fixture.package("compile", "tools/compile", &[(Bin, "compile")]);
        fixture.declare("corpus", "filegroup.samples.srcs = []");
        Self { schema: serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap(), fixture }
    }

    /// Whether the schema and the reader accept it as the root's manifest.
    fn verdicts(&self, manifest: &str) -> (bool, bool) {
        self.fixture.write("Cargo.toml", manifest);
        (is_valid(&self.schema, manifest), self.fixture.load().is_ok())
    }
}

#[test]
fn both_accept_good_manifests() {
    let judges = Judges::new();
    for manifest in [
        EVERY_KEY,
        "[package]\nname = 'shop'\nmetadata.other.anything = 1\n[dependencies]\nx = '1'",
        "[package.metadata.runfiles]",
        "[package.metadata.runfiles]\nlib.timeout = '1h 30m'\ndoc = {}\nbin.x = {}\nexample.x = {}\nbench.x = {}",
        "[package.metadata.runfiles.target.x86_64-pc-windows-msvc]\ndata = []\ntest.parser.tags = ['exclusive']",
        "[workspace.metadata.runfiles]\ntests.data = []\ntarget.'cfg(unix)'.tests.data = []\nfilegroup.a.srcs = []",
        "[workspace.metadata.runfiles.genrule.g]\nouts = ['o']\ncmd = [['a'], ['b', 'c']]\ntimeout = '1s'",
    ] {
        assert_eq!(judges.verdicts(manifest), (true, true), "{manifest}\n{:?}", judges.fixture.load());
    }
}

#[test]
fn both_refuse_bad_values() {
    let judges = Judges::new();
    for (good, bad) in [
        ("\"90s\"", "\"90\""),
        ("\"90s\"", "\"soon\""),
        ("\"shop\"", "\"\""),
        ("requires-network", "network"),
        ("file://llvm", "ftp://llvm"),
        ("[\"file://llvm\"]", "[]"),
        ("ABCDEF", "ABCDE"),
        ("urls = [\"https://example.org/blas-v0-manifest.bz2\"], ", ""),
        ("srcs = [\"samples/*.cl\"]", ""),
        ("outs = [\"gen/kernel$(bits).spv\"]", ""),
        ("[\"gen/kernel$(bits).spv\"]", "[]"),
        ("\"64\"", "\"32\""),
        ("[\"32\", \"64\"]", "[]"),
        ("\"$(SRCS)\"", "[\"$(SRCS)\"]"),
        ("[\"assets\"]", "[1]"),
        ("[package.metadata.runfiles.tests]", "[[package.metadata.runfiles.tests]]"),
    ] {
        assert!(EVERY_KEY.contains(good), "{good}");
        assert_eq!(judges.verdicts(&EVERY_KEY.replacen(good, bad, 1)), (false, false), "{good} as {bad}");
    }
}

#[test]
fn both_refuse_a_negative_number_for_any_key() {
    let judges = Judges::new();
    let document: DocumentMut = EVERY_KEY.parse().unwrap();
    for path in fields(document.as_item()).into_iter().filter(|path| path.len() >= 3) {
        let manifest = with(&document, &path, toml_edit::value(-1));
        assert_eq!(judges.verdicts(&manifest), (false, false), "{path:?}");
    }
}

/// Puts each key that there is, and one that there is not, into each table.
#[test]
fn both_know_the_same_keys_in_each_table() {
    let judges = Judges::new();
    let twins = "[workspace.metadata.runfiles.target.'cfg(unix)']\n[package.metadata.runfiles.lib]";
    let document: DocumentMut = format!("{EVERY_KEY}{twins}").parse().unwrap();
    let mut keys = BTreeSet::from(["unheard-of".to_owned()]);
    property_names(&judges.schema["definitions"], &mut keys);
    let mut tables = 0;
    for path in fields(document.as_item()).into_iter().filter(|path| path.len() >= 3) {
        let Some(known) = closed_table(&judges.schema, &path) else { continue };
        tables += 1;
        for key in &keys {
            let path = [&path[..], std::slice::from_ref(key)].concat();
            judges.fixture.write("Cargo.toml", &with(&document, &path, toml_edit::value(-1)));
            let is_unknown = judges.fixture.load().unwrap_err().to_string().contains(&format!("unknown key `{key}`"));
            assert_eq!(is_unknown, known.get(key).is_none(), "{path:?}");
        }
    }
    assert_eq!(tables, 15);
}

/// The keys that lead to each field below `item`.
fn fields(item: &Item) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for (key, field) in item.as_table_like().into_iter().flat_map(|table| table.iter()) {
        all.push(vec![key.to_owned()]);
        all.extend(fields(field).into_iter().map(|path| [vec![key.to_owned()], path].concat()));
    }
    all
}

fn with(document: &DocumentMut, path: &[String], value: Item) -> String {
    let mut document = document.clone();
    *path.iter().fold(document.as_item_mut(), |item, key| &mut item[key]) = value;
    document.to_string()
}

fn property_names(schema: &Value, names: &mut BTreeSet<String>) {
    names.extend(schema["properties"].as_object().into_iter().flat_map(|all| all.keys().cloned()));
    schema.as_object().into_iter().flat_map(|all| all.values()).for_each(|inner| property_names(inner, names));
}

/// The properties of the table at `path`, if it takes no others.
fn closed_table<'a>(root: &'a Value, path: &[String]) -> Option<&'a Value> {
    let table = path.iter().fold(root, |table, key| {
        let inner = table["properties"].get(key).unwrap_or(&table["additionalProperties"]);
        let reference = inner["$ref"].as_str().or(inner["allOf"][0]["$ref"].as_str());
        reference.map_or(inner, |pointer| root.pointer(&pointer[1..]).unwrap())
    });
    (table["additionalProperties"] == false).then(|| &table["properties"])
}
