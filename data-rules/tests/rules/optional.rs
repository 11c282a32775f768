//! `optional-data`: paths that are data where they exist.

use std::path::PathBuf;

use data_rules::{DependencyData, TargetRole};

use crate::fixture::{Fixture, leaves, linux, parser, summary};

#[test]
fn an_entry_may_match_nothing_and_is_data_once_it_does() {
    let fixture = Fixture::new(&["app/always"]);
    fixture.declare("app", "data = ['always']\ntests.optional-data = ['.env', ':corpus', 'x/*.bin', '!x/big.bin']");
    assert_eq!(summary(&fixture.resolve().unwrap()), "app/always");
    let rules = fixture.load().unwrap();
    rules.check(&linux()).unwrap();
    assert_eq!(rules.optional_prefixes(&linux()), ["app/.env", "app/corpus", "app/x"].map(PathBuf::from));

    ["app/.env", "app/corpus/a", "app/x/a.bin", "app/x/big.bin"].iter().for_each(|file| fixture.write(file, ""));
    let resolved = fixture.resolve().unwrap();
    assert_eq!(summary(&resolved), "app/.env app/always app/corpus/a app/x/a.bin");
    assert!(resolved.reasons.iter().all(|reason| reason.is_optional == (reason.entry != "always")));
    let rules = fixture.load().unwrap();
    assert_eq!(leaves(&rules.all_files(&linux())), summary(&resolved));
    assert_eq!(rules.needs("app").len(), 1, "a published package may lack optional data");
}

#[test]
fn it_comes_with_dependencies_and_programs_and_yields_to_hidden() {
    let fixture = Fixture::new(&["core/table", "core/secret", "tools/worker/model"]);
    fixture.declare("core", "optional-data = ['table', 'secret', 'absent']");
    fixture.declare("tools/worker", "bin.worker.optional-data = ['model']");
    fixture.declare("app", "data = ['//tools/worker']\nhidden = ['//core:secret']");
    let resolved = fixture.load().unwrap().resolve(&parser(), TargetRole::Test, &linux(), &|_, _| vec!["core".into()]);
    assert_eq!(leaves(&resolved.unwrap().files), "core/table tools/worker/model");

    let published = DependencyData::of(&fixture.layout.root.join("core"), &linux());
    assert_eq!(leaves(&published.files), "secret table");
    assert!(published.faults.is_empty());
}

#[test]
fn it_takes_only_paths() {
    Fixture::new(&[]).assert_error("optional-data = [':cli']", &["`optional-data` takes paths, and `:cli` is none"]);
}
