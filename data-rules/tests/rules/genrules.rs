//! Genrules: their matrix, outs, commands and cycles.

use data_rules::{Diagnostics, EnvValueTemplate, Genrule, GenruleInput, MadeFileOrigin, Part, ResolvedArgument};

use crate::fixture::{Fixture, leaves, linux, summary};

const KERNEL: &str = "[.genrule.kernel]
srcs = ['k.cl', '//:build_info.pb', 'a$(bits).h']
tools = ['//tools/worker']
matrix = { bits = ['32', '64'] }
outs = ['gen/k$(bits).spv', 'logs$(bits)/']
env.OUT = '$(location gen/k$(bits).spv)'
cmd = [['$(location //tools/worker)', '$$$(bits)', '$(SRCS)'], ['touch', '$(OUTS)']]";

/// The run that makes the first made file of `app::parser`; `app` has `core` as a dependency.
fn first_run(fixture: &Fixture) -> Result<Genrule, Diagnostics> {
    let MadeFileOrigin::Genrule(id) = &fixture.resolve()?.made[0].origin else { panic!("no genrule") };
    fixture.load()?.genrule(id, &linux(), &|_, _| vec!["core".into()])
}

fn word(part: Part) -> ResolvedArgument {
    ResolvedArgument::Text(EnvValueTemplate { parts: vec![part] })
}

#[test]
fn labels_name_all_outs_or_one() {
    let fixture = Fixture::new(&[]);
    for (entries, expected) in [
        ("':kernel'", "+app/gen/k32.spv +app/gen/k64.spv +app/logs32 +app/logs64"),
        ("'//app:gen/k64.spv', ':logs32/'", "+app/gen/k64.spv +app/logs32"),
        ("':kernel', '!:gen/k32.spv', '!:logs64'", "+app/gen/k64.spv +app/logs32"),
    ] {
        let resolved = fixture.declare("app", &format!("data = [{entries}]\n{KERNEL}")).resolve().unwrap();
        assert_eq!(summary(&resolved), expected);
    }
    fixture.assert_error(&format!("data = ['gen/k32.spv']\n{KERNEL}"), &["write `//app:kernel`"]);
    fixture.assert_error(&format!("data = [':kernal']\n{KERNEL}"), &["did you mean `:kernel`?"]);
}

#[test]
fn a_run_has_its_own_inputs_outs_and_commands() {
    let fixture = Fixture::new(&["app/k.cl", "app/a32.h", "app/a64.h", "tools/worker/own", "core/shared"]);
    fixture.declare("tools/worker", "data = ['own']").declare("core", "data = ['shared']");
    let run = first_run(fixture.declare("app", &format!("tests.data = [':kernel']\n{KERNEL}"))).unwrap();
    assert_eq!(
        summary(&run.inputs),
        "app/a32.h app/k.cl core/shared tools/worker/own worker::bin/worker=tools/worker/worker +build_info.pb"
    );
    let [GenruleInput::Files(first), GenruleInput::Made(_), GenruleInput::Files(last)] = &run.srcs[..] else {
        panic!("{:?}", run.srcs)
    };
    assert_eq!([leaves(first), leaves(last)], ["app/k.cl", "app/a32.h"]);
    assert_eq!(run.outs.iter().map(|out| out.is_folder).collect::<Vec<_>>(), [false, true]);
    assert_eq!(run.inputs.env["OUT"].parts, [Part::Location("app/gen/k32.spv".into())]);
    let compile = vec![
        word(Part::Location("tools/worker/worker".into())),
        word(Part::Text("$32".into())),
        ResolvedArgument::Srcs,
    ];
    assert_eq!(run.commands, [compile, vec![word(Part::Text("touch".into())), ResolvedArgument::Outs]]);

    let MadeFileOrigin::Genrule(id) = &run.outs[0].origin else { panic!("no genrule") };
    assert_eq!(id.to_string(), "//app:kernel[bits=32]");
    let rules = fixture.load().unwrap();
    let site = rules.genrule_site(id, "tools");
    assert_eq!(site.table, "package.metadata.runfiles.genrule.kernel");
    assert_eq!((site.table_line, site.key_line), (Some(3), Some(5)));
    rules.check(&linux()).unwrap();
}

#[test]
fn a_value_stays_literal() {
    let fixture = Fixture::new(&["app/[a] $(SRCS)", "app/a $(SRCS)"]);
    let rule = "matrix.v = ['[a] $(SRCS)']\nsrcs = ['$(v)']\nouts = ['o/$(v)']\ncmd = ['$(v)', '$(location o/$(v))']";
    let run = first_run(fixture.declare("app", &format!("data = [':g']\n[.genrule.g]\n{rule}"))).unwrap();
    assert_eq!(leaves(&run.inputs.files), "app/[a] $(SRCS)");
    let words = [Part::Text("[a] $(SRCS)".into()), Part::Location("app/o/[a] $(SRCS)".into())].map(word);
    assert_eq!(run.commands, [words]);
}

#[test]
fn bad_genrules_are_refused() {
    let fixture = Fixture::new(&["app/source"]);
    let many = format!("{:?}", (0..101).map(|n| n.to_string()).collect::<Vec<_>>());
    let huge = format!("outs = ['$(a)/$(b)'], cmd = ['x'], matrix = {{ a = {many}, b = {many} }}");
    for (keys, expected) in [
        ("outs = ['../x'], cmd = ['x']", "not inside the package's folder"),
        ("outs = ['source'], cmd = ['x']", "collides with the source `app/source`"),
        ("outs = ['source/x'], cmd = ['x']", "collides with the source `app/source`"),
        ("outs = ['d/'], cmd = ['x']", "collides with `app/d/other`"),
        ("outs = ['o'], cmd = ['x'], matrix.a = ['1', '2']", "`//app:g[a=2]` collides"),
        ("outs = ['$(bit)'], cmd = ['x'], matrix.bits = ['1']", "did you mean `$(bits)`?"),
        ("outs = [], cmd = ['x']", "`outs` is empty"),
        ("outs = ['o'], cmd = [[]]", "a command is empty"),
        ("outs = ['o'], cmd = 'a b'", "no shell"),
        ("outs = ['o']", "has no `cmd`"),
        ("outs = ['o'], cmd = ['x'], matrix.a = []", "`a` is empty"),
        ("outs = ['o'], cmd = [['x', '-o$(OUTS)']]", "must stand alone"),
        ("outs = ['o'], cmd = ['x'], tool = []", "did you mean `tools`?"),
        ("outs = ['o'], cmd = ['$(location source)']", "not among the genrule's"),
        ("outs = ['o'], cmd = ['x'], srcs = ['gone']", "matches nothing"),
        ("outs = ['o'], cmd = ['x'], srcs = [':o']", "form a cycle"),
        (&huge, "more than 10,000 combinations"),
    ] {
        fixture.declare("app", &format!("genrule.f = {{ outs = ['d/other'], cmd = ['x'] }}\ngenrule.g = {{ {keys} }}"));
        let error = fixture.load().and_then(|rules| rules.check(&linux())).expect_err(keys).to_string();
        assert!(error.contains(expected) && error.contains("Cargo.toml:3"), "{keys}\n{error}");
    }
}

#[test]
fn a_tool_cannot_need_what_it_makes() {
    let fixture = Fixture::new(&[]);
    let rule = "tests.data = [':g']\ngenrule.g = { tools = [':cli'], outs = ['o'], cmd = ['x'] }";
    first_run(fixture.declare("app", rule)).unwrap();
    fixture.assert_error(&format!("{rule}\nbin.cli.data = [':f']\nfilegroup.f.srcs = [':g']"), &["form a cycle"]);
    let error = fixture.declare("app", &format!("{rule}\ndata = [':g']")).load().unwrap().check(&linux()).unwrap_err();
    assert!(error.to_string().contains("is in a cycle"), "{error}");
    let error = first_run(fixture.declare("app", rule).declare("core", "data = ['//app:g']")).unwrap_err();
    assert!(error.to_string().contains("dependency core -> `//app:g` at core"), "{error}");
}
