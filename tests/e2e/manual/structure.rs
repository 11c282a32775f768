//! Links, the table of contents, and the length of what a newcomer reads.

use super::page::Page;
use crate::support::repository;

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut pages = Page::all_in("docs");
    pages.extend(["README.md", "CHANGELOG.md", "examples/shop/README.md"].map(Page::at));
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if path.is_empty() { page.file.clone() } else { page.file.with_file_name(path) };
            if !file.exists() || !(anchor.is_empty() || Page::at(&file).has_anchor(anchor)) {
                broken.push(format!("{}: {link}", page.file.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > pages.len(), "only {checked} links were found");
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

/// mdBook leaves out a page that is not listed.
#[test]
fn the_table_of_contents_lists_every_page() {
    let contents = Page::at("docs/SUMMARY.md");
    let listed: Vec<_> = contents.links.iter().map(|link| repository("docs").join(link)).collect();
    for page in Page::all_in("docs").iter().filter(|page| page.file != contents.file) {
        assert!(listed.contains(&page.file), "docs/SUMMARY.md lacks {}", page.file.display());
    }
}

#[test]
fn the_readme_the_tutorial_and_the_guides_are_short() {
    let mut pages = Page::all_in("docs/guides");
    pages.extend(["README.md", "docs/getting-started.md"].map(Page::at));
    let words: usize = pages.iter().map(|page| page.text.split_whitespace().count()).sum();
    assert!(words < 9_000, "they have {words} words; move rare cases to the reference or the design pages");
}
