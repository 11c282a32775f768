use super::*;

fn summary(passed: usize, failed: usize, ignored: usize) -> String {
    format!("\ntest result: ok. {passed} passed; {failed} failed; {ignored} ignored; 0 measured; 0 filtered out\n\n")
}

/// Formats each case in `text` as `NAME=RESULT`, with `?` for a case without a name.
fn told(text: &str, is_rustdoc: bool) -> String {
    let cases = read(text.as_bytes(), is_rustdoc).unwrap().unwrap();
    let case = |case: &Case| format!("{}={:?}", case.name.as_deref().unwrap_or("?"), case.result);
    cases.iter().map(case).collect::<Vec<_>>().join(" ")
}

#[test]
fn colour_line_ends_modes_and_benchmarks_change_no_name() {
    let text = "\nrunning 4 tests\ntest a - should panic ... \x1b[32mok\x1b(B\x1b[m\ntest b ... ignored, too slow\n\
                test c   ... bench:  1 ns/iter\ntest d ... ok <0.001s>\n\n\
                test result: \x1b[32mok\x1b[m\x0f. 2 passed; 0 failed; 1 ignored; 1 measured; 0 filtered out\n";
    for text in [text, &text.replace('\n', "\r\n"), text.trim_end()] {
        assert_eq!(told(text, false), r#"a=Passed b=Ignored("too slow") c=Passed d=Passed"#);
    }
}

#[test]
fn captured_output_is_never_a_result() {
    let printed = format!("running 2 tests\ntest x ... ok\ntest b ... ok\n\nfailures:\n    x\n{}\n", summary(2, 0, 0));
    let details = format!("\nfailures:\n\n---- b stdout ----\n{printed}failures:\n    b\n{}", summary(1, 1, 0));
    for (results, expected) in
        [("test a ... ok\ntest b ... FAILED\n", "a=Passed b=Failed"), (". 1/2\nb --- FAILED\n", "b=Failed ?=Passed")]
    {
        let text = format!("running 2 tests\n{results}{details}");
        assert_eq!(told(&text, false), expected);
        let at = read(text.as_bytes(), false).unwrap().unwrap().into_iter().find_map(|case| case.output).unwrap();
        assert_eq!(text[at.start as usize..at.end as usize], printed);
    }
}

#[test]
fn uncaptured_output_hides_no_test_and_adds_none() {
    let child = format!("\nrunning 1 test\ntest child ... ok\n{}", summary(1, 0, 0));
    for results in [
        "test a ... hi\nthereok\ntest b ... \ntest x ... ok\ntest b ... ok\nFAILED\n",
        "no newlinetest a ... ok\ntest b ... ok\ntest x ... FAILED\ntest b ... FAILED\n",
        "test a ... from b\nok\ntest b ... FAILED\n",
        &format!("{child}test a ... ok\ntest b ... FAILED\n"),
        &format!("test a ... {child}ok\ntest b ... FAILED\n"),
    ] {
        let text = format!("running 2 tests\n{results}\nfailures:\n\nfailures:\n    b\n{}", summary(1, 1, 0));
        assert_eq!(told(&text, false), "a=Passed b=Failed", "{text}");
    }
}

#[test]
fn names_that_cannot_be_told_from_imitations_are_left_out() {
    assert_eq!(told(&format!("running 1 test\ntest x ... ok\ntest a ... ok\n{}", summary(1, 0, 0)), false), "?=Passed");
}

#[test]
fn only_rustdoc_makes_several_runs() {
    let run = |name| format!("running 1 test\ntest {name} ... ok\n{}", summary(1, 0, 0));
    let text = run("a.rs - f (line 1) - compile") + &run("a.rs - f (line 5) - compile fail");
    assert_eq!(told(&text, true), "a.rs - f (line 1)=Passed a.rs - f (line 5)=Passed");
    assert_eq!(told(&text, false), "a.rs - f (line 1)=Passed");
}

#[test]
fn a_run_that_breaks_off_keeps_what_it_said() {
    assert_eq!(told("running 3 tests\ntest a ... ok\ntest b ... ", false), "a=Passed b=Unfinished");
}

#[test]
fn no_cases_come_of_other_output_or_of_absurd_counts() {
    for text in ["", "test a ... ok\n", &format!("running 4000000000 tests\n{}", summary(4_000_000_000, 0, 0))] {
        assert_eq!(read(text.as_bytes(), false).unwrap(), None);
    }
}

#[test]
fn a_long_line_is_passed_over() {
    let line = "x".repeat(LONGEST_LINE as usize) + "test x ... ok";
    assert_eq!(told(&format!("running 2 tests\n{line}\ntest a ... ok\n"), false), "a=Passed");
}
