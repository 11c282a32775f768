//! The names of the tests that passed.

use std::collections::BTreeMap;

use anyhow::Result;

/// The names of the tests that passed, each with the number of targets in which a test of that name passed.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Passed(BTreeMap<String, usize>);

impl Passed {
    /// Reads lines such as `test a::b ... ok`. Other output may stand before the name or before the result.
    pub(super) fn under_cargo(stdout: &str) -> Self {
        let lines = stdout.lines().filter_map(|line| line.split_once("test ")?.1.split_once(" ... "));
        let passed = lines.filter(|(_, result)| !["ignored", "FAILED"].iter().any(|word| result.starts_with(word)));
        let modes = [" - should panic", " - compile fail", " - compile"];
        let plain = |name| modes.iter().find_map(|mode| str::strip_suffix(name, mode)).unwrap_or(name);
        passed.map(|(name, _)| plain(name).trim_end()).collect()
    }

    pub(super) fn in_junit(report: &str) -> Result<Self> {
        let document = roxmltree::Document::parse(report)?;
        let is_bad = |node: roxmltree::Node<'_, '_>| ["failure", "error", "skipped"].contains(&node.tag_name().name());
        let cases = document.descendants().filter(|node| node.has_tag_name("testcase") && !node.children().any(is_bad));
        Ok(cases.filter_map(|case| case.attribute("name")).filter(|name| *name != "(target)").collect())
    }

    pub(super) fn count(&self) -> usize {
        self.0.values().sum()
    }

    /// The names of the tests that passed more often here than in `other`.
    pub(super) fn beyond<'a>(&'a self, other: &Self) -> Vec<&'a str> {
        self.0.iter().filter(|(name, count)| other.0.get(*name) < Some(count)).map(|(name, _)| &**name).collect()
    }
}

impl<'a> FromIterator<&'a str> for Passed {
    fn from_iter<I: IntoIterator<Item = &'a str>>(names: I) -> Self {
        let mut passed = Self::default();
        names.into_iter().for_each(|name| *passed.0.entry(name.to_owned()).or_default() += 1);
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_that_passed_on_one_side_only_is_named() {
        let cargos = Passed::under_cargo(
            "test a ... ok\ntest a ... ok\ntest b - should panic ... noise\nok\ntest c ... ignored, slow\n\
             test d ... ok\ntest result: ok. 4 passed\n",
        );
        let ours = Passed::in_junit(
            r#"<testsuite><testcase name="a"/><testcase name="b"/><testcase name="c"/><testcase name="(target)"/>
               <testcase name="d"><skipped/></testcase></testsuite>"#,
        )
        .unwrap();
        assert_eq!((cargos.count(), cargos.beyond(&ours), ours.beyond(&cargos)), (4, vec!["a", "d"], vec!["c"]));
    }
}
