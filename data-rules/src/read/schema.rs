//! Writes `docs/runfiles.schema.json` from the [keys](super::keys) that the reader takes.
//!
//! The schema refuses nothing that the reader accepts. Only the reader checks what needs the workspace, such as labels.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::keys::{ArchiveKey, FilegroupKey, GenruleKey, RequiresKey, SectionKey, SettingKey, TableSection};
use crate::model::settings::{MOST_RETRIES, MOST_SHARDS};
use crate::syntax::Keyword;
use crate::{BuildScope, Tag, TargetKind};

#[test]
fn the_committed_schema_is_the_generated_one() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/runfiles.schema.json");
    let mut schema = schema();
    schema.sort_all_objects();
    let generated = format!("{schema:#}\n");
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    let committed = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    assert!(committed == generated, "docs/runfiles.schema.json is stale: run this test with UPDATE_EXPECT=1");
}

type Properties = Map<String, Value>;

fn schema() -> Value {
    // Tombi, a TOML language server, refuses a table's unknown keys unless the schema allows them.
    let holding =
        |key: &str, inner| json!({ "type": "object", "properties": { key: inner }, "additionalProperties": true });
    let owner = |name| holding("metadata", holding("runfiles", reference(name)));
    let mut definitions = properties(|_| true, setting);
    definitions.extend(
        [
            ("package", section(TableSection { of_package: true, is_twin: false })),
            ("workspace", section(TableSection { of_package: false, is_twin: false })),
            ("settings", table(settings(|_| true))),
            ("filegroup", required(table(properties(|_| true, filegroup)), &[FilegroupKey::Srcs.name()])),
            ("genrule", genrule_table()),
            ("archive", table(properties(|_| true, archive))),
        ]
        .map(|(name, schema)| (name.to_owned(), schema)),
    );
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Generated from data-rules/src/read/keys.rs. Do not edit.",
        "title": "The runfiles tables of Cargo.toml",
        "type": "object",
        "properties": { "package": owner("package"), "workspace": owner("workspace") },
        "additionalProperties": true,
        "definitions": definitions,
    })
}

fn section(section: TableSection) -> Value {
    let mut all = settings(|_| true);
    all.extend(properties(
        |key: SectionKey| key.suits(section),
        |key| match key {
            SectionKey::Tests => wrapped("settings"),
            SectionKey::Target => map_of(self::section(TableSection { is_twin: true, ..section })),
            SectionKey::Filegroup | SectionKey::Genrule | SectionKey::Archive => map_of(reference(key.name())),
            SectionKey::Name => json!({ "type": "string", "minLength": 1 }),
            SectionKey::Build => json!({ "type": "string", "enum": BuildScope::names() }),
            SectionKey::PathIndependent => json!({ "type": "boolean" }),
            SectionKey::HiddenFromBuilds | SectionKey::AllowUncacheable => strings(),
        },
    ));
    for kind in TargetKind::ALL.iter().filter(|_| section.of_package) {
        let mut schema = if kind.is_named() { map_of(reference("settings")) } else { wrapped("settings") };
        schema["description"] = json!(match kind {
            TargetKind::Lib => "For the library's unit tests.",
            TargetKind::Doc => "For the library's doctests.",
            TargetKind::Bin => "For one binary and its unit tests, by its name.",
            TargetKind::Example => "For one example and its unit tests, by its name.",
            TargetKind::Test => "For one integration test, by its name.",
            TargetKind::Bench => "For one bench, by its name.",
        });
        all.insert(kind.name().to_owned(), schema);
    }
    table(all)
}

fn settings(keep: impl Fn(SettingKey) -> bool) -> Properties {
    SettingKey::names_where(keep).into_iter().map(|name| (name.to_owned(), reference(name))).collect()
}

fn setting(key: SettingKey) -> Value {
    match key {
        SettingKey::Data
        | SettingKey::OptionalData
        | SettingKey::Listed
        | SettingKey::Hidden
        | SettingKey::EnvInherit
        | SettingKey::HostPaths => strings(),
        SettingKey::Env => map_of(string()),
        SettingKey::Timeout => json!({ "type": "string", "pattern": "[0-9].*[^0-9.]" }),
        SettingKey::Retries => json!({ "type": "integer", "minimum": 0, "maximum": MOST_RETRIES }),
        SettingKey::Shards => json!({ "type": "integer", "minimum": 1, "maximum": MOST_SHARDS }),
        SettingKey::Tags => list_of(json!({ "type": "string", "enum": Tag::names() })),
        SettingKey::Requires => table(properties(|_| true, requirement)),
    }
}

fn requirement(key: RequiresKey) -> Value {
    match key {
        RequiresKey::Programs | RequiresKey::Paths | RequiresKey::Env => strings(),
    }
}

fn filegroup(key: FilegroupKey) -> Value {
    match key {
        FilegroupKey::Srcs | FilegroupKey::Visibility => strings(),
    }
}

fn genrule_table() -> Value {
    let mut all = properties(|_| true, genrule);
    all.extend(settings(SettingKey::suits_genrule));
    required(table(all), &GenruleKey::REQUIRED.map(Keyword::name))
}

fn genrule(key: GenruleKey) -> Value {
    match key {
        GenruleKey::Srcs | GenruleKey::Tools | GenruleKey::Visibility => strings(),
        GenruleKey::Outs => filled(strings()),
        GenruleKey::Cmd => json!({ "anyOf": [filled(strings()), filled(list_of(filled(strings())))] }),
        GenruleKey::Matrix => map_of(json!({ "type": "array", "items": string(), "minItems": 1, "uniqueItems": true })),
    }
}

fn archive(key: ArchiveKey) -> Value {
    let is_download = ArchiveKey::suits_download;
    match key {
        ArchiveKey::Urls => filled(list_of(json!({ "type": "string", "pattern": "^(https?|file)://." }))),
        ArchiveKey::Sha256 => json!({ "type": "string", "pattern": "^[0-9a-fA-F]{64}$" }),
        ArchiveKey::StripPrefix | ArchiveKey::Description | ArchiveKey::License | ArchiveKey::Deprecated => string(),
        ArchiveKey::Extract | ArchiveKey::Executable => json!({ "type": "boolean" }),
        ArchiveKey::Manifest => required(table(properties(is_download, archive)), &Keyword::names_where(is_download)),
        ArchiveKey::References => map_of(string()),
        ArchiveKey::Visibility => strings(),
        ArchiveKey::Target => map_of(table(properties(ArchiveKey::suits_twin, archive))),
    }
}

fn properties<K: Keyword>(keep: impl Fn(K) -> bool, shape: impl Fn(K) -> Value) -> Properties {
    let property = |key: K| {
        let mut schema = shape(key);
        schema["description"] = key.description().into();
        (key.name().to_owned(), schema)
    };
    K::ALL.iter().copied().filter(|key| keep(*key)).map(property).collect()
}

fn table(properties: Properties) -> Value {
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn required(mut table: Value, names: &[&str]) -> Value {
    table["required"] = names.into();
    table
}

fn map_of(value: Value) -> Value {
    json!({ "type": "object", "additionalProperties": value })
}

fn list_of(item: Value) -> Value {
    json!({ "type": "array", "items": item })
}

fn filled(mut list: Value) -> Value {
    list["minItems"] = 1.into();
    list
}

fn strings() -> Value {
    list_of(string())
}

fn string() -> Value {
    json!({ "type": "string" })
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

/// A reference that can take a description: draft 7 ignores what stands beside `$ref`.
fn wrapped(name: &str) -> Value {
    json!({ "allOf": [reference(name)] })
}
