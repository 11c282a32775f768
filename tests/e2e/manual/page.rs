//! A page of the manual, read as Markdown.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::repository;

#[derive(Default)]
pub(super) struct Page {
    pub(super) file: PathBuf,
    pub(super) text: String,
    pub(super) blocks: Vec<Block>,
    pub(super) headings: Vec<Heading>,
    /// The destinations of links and pictures.
    pub(super) links: Vec<String>,
    /// What stands between backticks.
    pub(super) code_spans: Vec<String>,
}

/// A fenced block of code.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only on Linux are commands run"))]
pub(super) struct Block {
    pub(super) language: String,
    pub(super) text: String,
    /// Whether it comes right after a comment `<!-- not run: REASON -->`.
    pub(super) is_exempt: bool,
}

#[derive(Default)]
pub(super) struct Heading {
    pub(super) text: String,
    pub(super) code_spans: Vec<String>,
}

impl Page {
    /// The page at this path from the root of the repository.
    pub(super) fn at(path: impl AsRef<Path>) -> Self {
        let file = repository("").join(path);
        let text = fs::read_to_string(&file).unwrap();
        let mut page = Self { file, text: text.clone(), ..Self::default() };
        let (mut inside, mut is_exempt) = (None, false);
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Html(html) => is_exempt = html.starts_with("<!-- not run: "),
                Event::Start(Tag::Paragraph) => is_exempt = false,
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    let is_exempt = std::mem::take(&mut is_exempt);
                    page.blocks.push(Block { language: language.into_string(), text: String::new(), is_exempt });
                    inside = Some(TagEnd::CodeBlock);
                }
                Event::Start(Tag::Heading { level, .. }) => {
                    page.headings.push(Heading::default());
                    inside = Some(TagEnd::Heading(level));
                }
                Event::End(end) if inside == Some(end) => inside = None,
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(text) if inside == Some(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text += &text,
                Event::Text(text) if inside.is_some() => page.headings.last_mut().unwrap().text += &text,
                Event::Code(code) => {
                    if inside.is_some() {
                        let heading = page.headings.last_mut().unwrap();
                        heading.text += &code;
                        heading.code_spans.push(code.to_string());
                    }
                    page.code_spans.push(code.into_string());
                }
                _ => {}
            }
        }
        page
    }

    /// Every page in this folder of the repository, or below it.
    pub(super) fn all_in(folder: &str) -> Vec<Self> {
        files_below(folder, "md").iter().map(Self::at).collect()
    }

    /// Whether a link can lead to `#anchor`, which is how GitHub and mdBook name a heading.
    pub(super) fn has_anchor(&self, anchor: &str) -> bool {
        self.headings.iter().any(|heading| {
            let words = heading.text.to_lowercase().replace(' ', "-");
            words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).eq(anchor.chars())
        })
    }
}

pub(super) fn files_below(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = walkdir::WalkDir::new(repository(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|file| file.extension().is_some_and(|found| found == extension)).collect()
}
