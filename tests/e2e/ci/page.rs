//! `--report`, and its short form for GitHub.

use serde_json::{Value, json};

use super::{has_sandbox, workspace};
use crate::support::{Project, Said, skipped, succeeds};

const MARKUP: &str = "</pre><script>document.title='forged'</script><img src=x>";

/// Runs a workspace with a touch, a failure that prints [`MARKUP`], and a pass, after an edit to a file with an odd name.
fn reported() -> Option<Project> {
    let files = format!(
        r#"-- app/src/lib.rs
pub const TEXT: &str = include_str!("../<b>*bold*.txt");
-- app/<b>*bold*.txt
-- app/secret.txt
-- app/tests/fails.rs
#[test] fn fails() {{ panic!("{MARKUP}") }}
-- app/tests/touches.rs
#[test] fn touches() {{ let _ = std::fs::read("secret.txt"); }}
-- app/tests/slow.rs
#[test] fn slow() {{ std::thread::sleep(std::time::Duration::from_secs(1)); let _ = app::TEXT; }}"#
    );
    let project = has_sandbox().then(|| workspace("[lib]\ndoctest = false\ntest = false", &files))?;
    project.tool("test --no-run --report ../report.html").exits(0);
    project.append("app/<b>*bold*.txt", "edited");
    let mut test = project.tool_command("test --report ../report.html");
    Said::by(test.env("GITHUB_STEP_SUMMARY", project.outside.join("summary.md"))).exits(3).never_says("explain");
    Some(project)
}

#[test]
fn the_page_has_failures_first_and_users_text_stays_text() {
    let Some(project) = reported() else { return };
    let page = project.read("../report.html");
    let order = ["app::fails", "&lt;/pre&gt;&lt;script&gt;", "data = [&quot;secret.txt&quot;]", "Timeline", "<table>"];
    assert!(order.map(|text| page.find(text).expect(text)).is_sorted(), "{page}");
    let summary = project.read("../summary.md");
    assert_eq!(summary.trim().lines().count(), 1, "Markdown would start after an empty line");
    for text in [&page, &summary] {
        assert!(text.contains("built: source app/&lt;b&gt;*bold*.txt changed"), "{text}");
        assert!(!text.contains("<b>") && !text.contains("<img") && !text.contains("://"), "{text}");
    }

    project.append("app/src/lib.rs", "const WRONG: u8 = \"<i>\";");
    project.tool("test --report ../report.html").exits(1);
    let page = project.read("../report.html");
    assert!(page.contains("mismatched types") && page.contains("&lt;i&gt;") && !page.contains('\x1b'), "{page}");
    project.tool("test --report ..").exits(2).says("cannot write the report");
}

/// It uses the page as a person would, and then replaces the page by what it has found.
const VISITOR: &str = r##"<script>
const names = () => [...document.querySelectorAll("#steps tbody tr")].filter((row) => row.checkVisibility()).map((row) => row.cells[0].firstChild.data.trim());
const set = (id, value, event) => Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event(event));
const click = (column) => document.querySelectorAll("#steps th button")[column].click();
const lightness = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4).reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
const contrast = (a, b) => Math.max(lightness(a) / lightness(b), lightness(b) / lightness(a));
const page = getComputedStyle(document.body).backgroundColor;
const found = { title: document.title, isDark: lightness(page) < 0.5, loaded: performance.getEntriesByType("resource").length };
const texts = [...document.querySelectorAll("h1 span, p, td, .outcome, .quiet")].map((it) => contrast(getComputedStyle(it).color, page));
const bars = [...document.querySelectorAll(".bar")].map((it) => contrast(getComputedStyle(it).color, getComputedStyle(it).backgroundColor));
found.isLegible = Math.min(...texts, ...bars) >= 4.5;
found.showsMarkup = document.querySelector("pre.output").textContent.includes("<img src=x>");
found.lastCritical = document.querySelector(".row").lastChild.textContent;
set("outcome", "failed", "change");
click(0);
found.failedByName = names();
click(0);
found.reversed = names();
set("outcome", "", "change");
set("words", "APP:: bold", "input");
click(4);
found.slowest = names()[0];
found.count = document.getElementById("count").value;
document.documentElement.textContent = JSON.stringify(found);
</script>"##;

#[test]
fn in_a_browser_it_is_legible_in_light_and_dark_and_its_table_sorts_and_filters() {
    if !succeeds(std::process::Command::new("chromium").arg("--version")) {
        return skipped("Chromium is not installed");
    }
    let Some(project) = reported() else { return };
    project.write("../visited.html", project.read("../report.html").replace("</body>", &format!("{VISITOR}</body>")));
    for (scheme, is_dark) in [(0, true), (1, false)] {
        let mut browser = project.command("chromium");
        browser.args([
            "--headless",
            "--disable-gpu",
            "--no-first-run",
            "--disable-background-networking",
            "--dump-dom",
        ]);
        browser.args(["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]);
        browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        browser.arg(format!("--blink-settings=preferredColorScheme={scheme}"));
        browser.arg(format!("--user-data-dir={}/profile", project.outside.display()));
        let said = Said::by(browser.arg(project.outside.join("visited.html"))).exits(0);
        let found = said.stdout.find('{').zip(said.stdout.rfind('}')).map(|(start, end)| &said.stdout[start..=end]);
        let found: Value = serde_json::from_str(found.unwrap()).unwrap_or_else(|_| panic!("{said}"));
        let expected = json!({
            "title": "Failed · cargo runfiles test",
            "isDark": is_dark,
            "loaded": 0,
            "isLegible": true,
            "showsMarkup": true,
            "lastCritical": "app::slow",
            "failedByName": ["app::fails", "app::touches"],
            "reversed": ["app::touches", "app::fails"],
            "slowest": "app::slow",
            "count": "1 of 7",
        });
        assert_eq!(found, expected);
    }
}
