//! Errors and warnings that point into a manifest.

mod redact;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

pub(crate) use self::redact::redact;

/// Errors or warnings in the order of their manifests and lines, each once.
#[derive(Clone, Default)]
pub struct Diagnostics {
    items: BTreeMap<(PathBuf, usize, String), Diagnostic>,
}

/// One error or warning, for a reporter that draws it in its own way.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DiagnosticView<'a> {
    /// The manifest, from the workspace root, and the line, from 1.
    pub place: Option<(&'a Path, usize)>,
    /// The text that tells the user what is wrong with the declaration.
    pub message: &'a str,
    /// Advice to the user on how to correct the problem, if there is any.
    pub help: Option<&'a str>,
    /// True for a warning, which does not stop the declarations from being used.
    pub is_warning: bool,
    /// Set if the finding is about an entry or a table that names something that does not exist.
    pub stale: Option<&'a StaleDeclaration>,
}

/// A declaration that may have been right until something was renamed or removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StaleDeclaration {
    /// An entry that matches nothing.
    Entry {
        /// The entry as it is written.
        text: String,
        /// The entry's path before the first wildcard, relative to the workspace root.
        prefix: PathBuf,
    },
    /// The table of a target that does not exist.
    Table {
        /// The kind of the target, as the table's key spells it, such as `test`.
        kind: &'static str,
        /// The target's name.
        name: String,
    },
}

impl Diagnostics {
    /// Draws the errors and warnings as rustc would, with a blank line between them and no newline at the end.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let drawn: Vec<_> = self.items.values().map(|item| item.render(&renderer)).collect();
        drawn.join("\n\n")
    }

    /// Each error or warning, in the order of manifests and lines.
    pub fn findings(&self) -> impl Iterator<Item = DiagnosticView<'_>> {
        self.items.values().map(|item| DiagnosticView {
            place: item.span.as_ref().map(|span| (&*span.source.path, span.line())),
            message: &item.problem.message,
            help: item.problem.help.as_deref(),
            is_warning: item.warning,
            stale: item.problem.stale.as_deref(),
        })
    }

    /// True if there is no error and no warning.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Adds the errors and warnings of `other`, without duplicates.
    pub fn extend(&mut self, other: Diagnostics) {
        self.items.extend(other.items);
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    pub(crate) fn push(&mut self, item: Diagnostic) {
        let place = item.span.as_ref().map(|span| (span.source.path.clone(), span.range.start));
        let (path, offset) = place.unwrap_or_default();
        self.items.entry((path, offset, item.problem.message.clone())).or_insert(item);
    }

    /// Returns `Ok(value)` if nothing was reported, and otherwise these diagnostics as the error.
    pub(crate) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() { Ok(value) } else { Err(self) }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Diagnostics {}

/// The message and help of an error or warning that has no place in a manifest yet.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    message: String,
    help: Option<String>,
    stale: Option<Box<StaleDeclaration>>,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, stale: None }
    }

    pub(crate) fn stale(self, stale: StaleDeclaration) -> Self {
        Self { stale: Some(stale.into()), ..self }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        self.maybe_help(Some(help.into()))
    }

    pub(crate) fn maybe_help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    pub(crate) fn at(self, span: &Span) -> Diagnostic {
        Diagnostic { span: Some(span.clone()), ..self.nowhere() }
    }

    pub(crate) fn nowhere(self) -> Diagnostic {
        Diagnostic { problem: self, span: None, related: None, warning: false }
    }
}

#[derive(Clone)]
pub(crate) struct Diagnostic {
    problem: Problem,
    span: Option<Span>,
    related: Option<(Span, &'static str)>,
    warning: bool,
}

impl Diagnostic {
    pub(crate) fn warning(self) -> Self {
        Self { warning: true, ..self }
    }

    pub(crate) fn related(self, span: &Span, label: &'static str) -> Self {
        Self { related: Some((span.clone(), label)), ..self }
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = if self.warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&self.problem.message));
        let primary = self.span.iter().map(|span| (span, AnnotationKind::Primary, None));
        let related = self.related.iter();
        let related = related.map(|(span, label)| (span, AnnotationKind::Context, Some(*label)));
        for (span, kind, label) in primary.chain(related) {
            let snippet = Snippet::source(&span.source.text)
                .path(span.source.path.to_string_lossy())
                .annotation(kind.span(span.range.clone()).label(label));
            group = group.element(snippet);
        }
        let help = self.problem.help.iter().map(|help| Level::HELP.message(help));
        renderer.render(&[group.elements(help)])
    }
}

/// The text of a manifest.
pub(crate) struct ManifestText {
    /// The manifest's path, relative to the workspace root.
    pub(crate) path: PathBuf,
    /// The manifest's text, with stars in place of the secrets in its URLs.
    text: String,
    newlines: Vec<usize>,
}

impl ManifestText {
    pub(crate) fn new(path: PathBuf, text: &str) -> Arc<Self> {
        let newlines = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Arc::new(Self { path, text: redact(text), newlines })
    }

    pub(crate) fn span(self: &Arc<Self>, range: Option<Range<usize>>) -> Span {
        Span { source: Arc::clone(self), range: range.unwrap_or_default() }
    }
}

/// A range of a manifest's text, at which an error or a warning can point.
#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) source: Arc<ManifestText>,
    range: Range<usize>,
}

impl Span {
    /// The line on which the span starts, counted from 1.
    pub(crate) fn line(&self) -> usize {
        self.source.newlines.partition_point(|&offset| offset < self.range.start) + 1
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }
}

pub(crate) struct Spanned<T> {
    pub(crate) value: T,
    pub(crate) span: Span,
}
