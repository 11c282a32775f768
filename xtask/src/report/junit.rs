//! `--junit`. Each suite is written to disk when its target finishes, so memory does not grow with the report.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anstream::adapter::strip_str;
use anyhow::{Context, Result};
use data_rules::TargetKind;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::human;
use crate::action::cases::{self, Case, CaseResult};
use crate::action::output::{Output, uncoloured};
use crate::action::{Subject, Termination};
use crate::error::Usage;
use crate::files::{self, Route};
use crate::verdict::event::{Status, Verdict};

/// When a long output is shortened, this many bytes are kept at each end.
const KEPT_AT_EACH_END: u64 = 32 * 1024;

type Xml = Writer<BufWriter<File>>;

pub(crate) struct Junit {
    path: PathBuf,
    /// The suites written so far, in an unnamed temporary file, or the first error in writing a suite.
    suites: io::Result<Xml>,
    totals: Totals,
    start: Instant,
}

struct Suite<'a> {
    name: String,
    duration: Duration,
    properties: Vec<(&'static str, String)>,
    entries: Vec<Entry>,
    output: Option<&'a mut Output>,
}

/// One `testcase`.
struct Entry {
    name: String,
    duration: Duration,
    mark: Mark,
    /// The message and the text of each earlier failure of this test that led to a retry.
    retried: Vec<(String, String)>,
}

enum Mark {
    Passed,
    Skipped(String),
    /// The failure's message, and the byte range of the test's own output if that is known.
    Failed(String, Option<Range<u64>>),
}

#[derive(Clone, Copy, Default)]
struct Totals {
    tests: usize,
    failures: usize,
    skipped: usize,
}

impl Junit {
    /// Starts a report at the path `given`. Removes any earlier report, and fails at once if none can be written.
    pub(crate) fn create(given: &Path) -> Result<Self, Usage> {
        let attempt = || {
            let path = Route::of(&std::path::absolute(given)?).end;
            let is_file = given.metadata().map_or(true, |found| found.is_file())
                && !given.to_string_lossy().ends_with(std::path::is_separator);
            let folder = path.parent().filter(|_| is_file).ok_or_else(|| io::Error::other("it is not a plain file"))?;
            // The folder is not created yet. It may be the build folder, which Cargo marks only if Cargo creates it.
            let nearest = folder.ancestors().find(|above| above.exists()).unwrap_or(folder);
            let suites = Writer::new_with_indent(BufWriter::new(tempfile::tempfile_in(nearest)?), ' ', 2);
            files::remove(&path)?;
            files::remove(&draft_of(&path))?;
            Ok(Self { path, suites: Ok(suites), totals: Totals::default(), start: Instant::now() })
        };
        attempt()
            .map_err(|error: io::Error| Usage(format!("cannot write the JUnit report to {}: {error}", given.display())))
    }

    pub(crate) fn add(&mut self, verdict: &mut Verdict) {
        self.write(Suite::of(verdict));
    }

    /// Writes the final report. `fault` is the error that failed the run, if the cause was not a target.
    ///
    /// `build_folders` is called only if the report's folder does not exist.
    pub(crate) fn finish(mut self, fault: Option<String>, build_folders: impl Fn() -> Vec<PathBuf>) -> Result<()> {
        if let Some(fault) = fault {
            let name = "(run)".to_owned();
            let duration = Duration::ZERO;
            let entries =
                vec![Entry { name: name.clone(), duration, mark: Mark::Failed(fault, None), retried: Vec::new() }];
            self.write(Ok(Suite { name, duration, properties: Vec::new(), entries, output: None }));
        }
        let draft = draft_of(&self.path);
        let publish = || {
            let mut suites = self.suites?.into_inner().into_inner()?;
            make_folders_for(&self.path, build_folders)?;
            let mut xml = Writer::new(File::create_new(&draft)?);
            xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
            xml.get_mut().write_all(b"\n")?;
            let figures = self.totals.attributes(self.start.elapsed());
            let root = xml.create_element("testsuites").with_attribute(("name", "cargo-runfiles"));
            root.with_attributes(figures).write_inner_content(|xml| {
                xml.get_mut().write_all(b"\n")?;
                suites.rewind()?;
                io::copy(&mut suites, xml.get_mut())?;
                xml.get_mut().write_all(b"\n")
            })?;
            xml.into_inner().write_all(b"\n")?;
            fs::rename(&draft, &self.path)
        };
        let published = publish().inspect_err(|_| drop(fs::remove_file(&draft)));
        published.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn write(&mut self, suite: io::Result<Suite<'_>>) {
        let Ok(xml) = &mut self.suites else { return };
        suite.iter().flat_map(|suite| &suite.entries).for_each(|entry| self.totals.count(entry));
        if let Err(error) = suite.and_then(|suite| suite.write(xml)) {
            self.suites = Err(error);
        }
    }
}

/// The path at which the report is assembled. It is fixed, so that the next run can remove what a killed run left.
fn draft_of(report: &Path) -> PathBuf {
    files::with_suffix(report, ".partial")
}

/// Creates the report's parent folders. A build folder, missing after an early failure, is marked as Cargo marks it.
fn make_folders_for(report: &Path, build_folders: impl Fn() -> Vec<PathBuf>) -> io::Result<()> {
    let missing: Vec<_> = report.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    let known = std::cell::LazyCell::new(build_folders);
    for folder in missing.into_iter().rev() {
        fs::create_dir_all(folder)?;
        // If Cargo cannot read the manifest, `build_folders` is empty, so the default folder is recognised here.
        let is_default = folder.ends_with("target") && folder.with_file_name("Cargo.toml").exists();
        if is_default || known.iter().any(|known| Route::of(known).end == folder) {
            crate::files::create_cache(folder, "cargo")?;
        }
    }
    Ok(())
}

impl<'a> Suite<'a> {
    fn of(verdict: &'a mut Verdict) -> io::Result<Self> {
        let is_rustdoc = matches!(&verdict.id, Subject::Test(id) if id.kind == TargetKind::Doc);
        let mut cases = cases::read(verdict.result.output.reader()?, is_rustdoc)?;
        if let Some(cases) = &mut cases {
            let unnamed =
                verdict.unfinished.iter().filter(|name| cases.iter().all(|case| case.name.as_ref() != Some(name)));
            let running =
                |name: &String| Case { name: Some(name.clone()), result: CaseResult::Unfinished, output: None };
            cases.extend(Vec::from_iter(unnamed.map(running)));
        }
        let has_failure = cases.iter().flatten().any(|case| case.result == CaseResult::Failed);
        // A harness never exits 0 after a failure. If the target passed, the failure lines came from something else.
        let cases = cases.filter(|_| verdict.status.is_failure() || !has_failure);
        let tests_tell_why = has_failure
            && matches!(verdict.result.termination, Termination::Exited(1..))
            && verdict.undeclared.is_empty()
            && verdict.reason.is_none();
        let own = match verdict.status {
            Status::Skipped => Some(Mark::Skipped(verdict.reason.clone().unwrap_or_default())),
            Status::Passed => (cases.is_none() || verdict.result.output.is_cut_short).then_some(Mark::Passed),
            Status::Failed if tests_tell_why => None,
            Status::Failed | Status::TimedOut => {
                let details = strip_str(&human::details(verdict)).to_string();
                let why = details.strip_prefix("error: ").map(str::to_owned);
                Some(Mark::Failed(why.unwrap_or_else(|| format!("{} failed\n{details}", verdict.id)), None))
            }
        };
        let mut unnamed = 0;
        let entry = |Case { name, result, output }| Entry {
            name: name.unwrap_or_else(|| {
                unnamed += 1;
                format!("(unnamed test {unnamed})")
            }),
            duration: Duration::ZERO,
            retried: Vec::new(),
            mark: match result {
                CaseResult::Passed => Mark::Passed,
                CaseResult::Failed => Mark::Failed("the test failed".to_owned(), output),
                CaseResult::Ignored(reason) => Mark::Skipped(reason),
                CaseResult::Unfinished if verdict.status.is_failure() => Mark::Failed(UNFINISHED.to_owned(), None),
                CaseResult::Unfinished => Mark::Skipped(UNFINISHED.to_owned()),
            },
        };
        let of_target =
            |mark| Entry { name: TARGET.to_owned(), duration: verdict.result.duration, mark, retried: Vec::new() };
        let mut entries: Vec<_> = cases.into_iter().flatten().map(entry).chain(own.map(of_target)).collect();
        for earlier in &mut verdict.retried {
            let Suite { entries: failures, mut output, .. } = Suite::of(earlier)?;
            for Entry { name, mark, .. } in failures {
                let Mark::Failed(why, place) = mark else { continue };
                let at = entries.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
                    entries.push(Entry { name, ..of_target(Mark::Passed) });
                    entries.len() - 1
                });
                entries[at].retried.push(failure(&why, place, output.as_deref_mut())?);
            }
        }
        Ok(Self {
            name: verdict.title(),
            duration: verdict.result.duration,
            properties: vec![
                ("sandbox", verdict.sandbox.to_string()),
                ("cached", verdict.result.is_cached.to_string()),
                ("flaky", verdict.is_flaky().to_string()),
            ],
            entries,
            output: Some(&mut verdict.result.output).filter(|output| output.size() > 0),
        })
    }

    fn write(mut self, xml: &mut Xml) -> io::Result<()> {
        let mut totals = Totals::default();
        self.entries.iter().for_each(|entry| totals.count(entry));
        let name = legal(&self.name);
        let suite = xml.create_element("testsuite").with_attribute(("name", &*name));
        suite.with_attributes(totals.attributes(self.duration)).write_inner_content(|xml| {
            xml.create_element("properties").write_inner_content(|xml| {
                self.properties.iter().try_for_each(|(name, value)| {
                    let property = xml.create_element("property");
                    property.with_attributes([("name", *name), ("value", value)]).write_empty().map(drop)
                })
            })?;
            self.entries.iter().try_for_each(|entry| entry.write(xml, &name, self.output.as_deref_mut()))?;
            if let Some(output) = &mut self.output {
                let whole = 0..output.size();
                xml.create_element("system-out").write_text_content(BytesText::new(&excerpt(output, whole)?))?;
            }
            Ok(())
        })?;
        Ok(())
    }
}

/// The name of the case that stands for a whole target.
const TARGET: &str = "(target)";
const UNFINISHED: &str = "the target ended while this test was running";

impl Entry {
    fn write(&self, xml: &mut Xml, suite: &str, output: Option<&mut Output>) -> io::Result<()> {
        let name = legal(&self.name);
        let time = seconds(self.duration);
        let case =
            xml.create_element("testcase").with_attributes([("name", &*name), ("classname", suite), ("time", &time)]);
        if matches!(self.mark, Mark::Passed) && self.retried.is_empty() {
            return case.write_empty().map(drop);
        }
        let write = |xml: &mut Xml, kind: &str, (message, text): &(String, String)| {
            xml.create_element(kind)
                .with_attribute(("message", &**message))
                .write_text_content(BytesText::new(text))
                .map(drop)
        };
        case.write_inner_content(|xml| {
            match &self.mark {
                Mark::Passed => {}
                Mark::Skipped(why) => {
                    _ = xml.create_element("skipped").with_attribute(("message", &*legal(why))).write_empty()?
                }
                Mark::Failed(why, place) => write(xml, "failure", &failure(why, place.clone(), output)?)?,
            }
            // Surefire and nextest use these element names for failures that were retried.
            let kind = if matches!(self.mark, Mark::Failed(..)) { "rerunFailure" } else { "flakyFailure" };
            self.retried.iter().try_for_each(|earlier| write(xml, kind, earlier))
        })
        .map(drop)
    }
}

/// The message and the text of a failure.
fn failure(why: &str, place: Option<Range<u64>>, output: Option<&mut Output>) -> io::Result<(String, String)> {
    let text = output.zip(place).map_or_else(|| Ok(legal(why)), |(from, at)| excerpt(from, at))?;
    Ok((legal(why.lines().next().unwrap_or_default().trim_end_matches(':')), text))
}

impl Totals {
    fn count(&mut self, entry: &Entry) {
        self.tests += 1;
        self.failures += usize::from(matches!(entry.mark, Mark::Failed(..)));
        self.skipped += usize::from(matches!(entry.mark, Mark::Skipped(_)));
    }

    fn attributes(self, duration: Duration) -> impl Iterator<Item = (&'static str, Cow<'static, str>)> {
        let counts = [("tests", self.tests), ("failures", self.failures), ("errors", 0), ("skipped", self.skipped)];
        let counts = counts.into_iter().map(|(name, count)| (name, count.to_string().into()));
        counts.chain([("time", seconds(duration).into())])
    }
}

fn seconds(duration: Duration) -> String {
    format!("{:.3}", duration.as_secs_f64())
}

/// A part of the output as text for XML, without its middle if it is long.
fn excerpt(output: &mut Output, Range { start, end }: Range<u64>) -> io::Result<String> {
    let mut reader = output.reader()?;
    let mut bytes = Vec::new();
    let left_out = (end - start).saturating_sub(2 * KEPT_AT_EACH_END);
    reader.seek(SeekFrom::Start(start))?;
    reader.by_ref().take(if left_out > 0 { KEPT_AT_EACH_END } else { end - start }).read_to_end(&mut bytes)?;
    if left_out > 0 {
        write!(bytes, "\n[{left_out} bytes left out]\n")?;
        reader.seek(SeekFrom::Start(end - KEPT_AT_EACH_END))?;
        reader.take(KEPT_AT_EACH_END).read_to_end(&mut bytes)?;
    }
    Ok(legal(&uncoloured(&String::from_utf8_lossy(&bytes))))
}

/// Escapes the characters that XML cannot hold, even as references, and all other control characters but whitespace.
fn legal(text: &str) -> String {
    let mut legal = String::with_capacity(text.len());
    for c in text.chars() {
        if (c.is_control() && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}') {
            legal.extend(c.escape_unicode());
        } else {
            legal.push(c);
        }
    }
    legal
}
