//! Only what the server lacks is sent.

use serde_json::json;

use super::fixture::{at, figure, own_server, ran_there};
use crate::sandbox::fixture::{target, workspace};

const FILES: u64 = 2_000;

#[test]
fn no_file_is_sent_twice_and_an_edit_costs_little_more_than_its_executable() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    (0..FILES)
        .for_each(|number| project.write(&format!("app/data/{}/{number}.txt", number % 4), format!("file {number}")));
    project.write("app/data/0/undeclared.md", "");
    let body = r#"assert_eq!(fs::read("data/3/7.txt").unwrap(), b"file 7");"#;
    ["a", "b", "c"].iter().for_each(|name| target(&project, name, "data = ['data/**/*.txt']", body));
    let gateway = server.behind_gateway(json!({}));
    let run = || project.tool(&at(&gateway.address, "")).exits(0);
    let blobs = || gateway.calls("BatchUpdateBlobs").iter().sum::<u64>();

    assert_eq!(figure(&run(), "actions"), 3);
    let first = blobs();
    assert!((FILES..FILES + 100).contains(&first), "{first}");

    project.append("app/tests/a.rs", "#[unsafe(no_mangle)] fn more() {}");
    let said = run();
    ran_there(&said, "app::a", "passed");
    let deps = std::fs::read_dir(project.root.join("target/debug/deps")).unwrap().map(Result::unwrap);
    let executable =
        deps.filter(|file| file.file_name().to_str().unwrap().starts_with("a-") && file.path().extension().is_none());
    let size = executable.map(|file| file.metadata().unwrap().len()).max().unwrap();
    assert!(blobs() - first < 20 && figure(&said, "bytes_sent") < size + 100_000, "{said}");
}

#[test]
fn zstd_is_used_where_it_is_offered() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    target(
        &project,
        "sizes",
        "data = ['small', 'large']",
        r#"assert_eq!(["small", "large"].map(|name| fs::read(name).unwrap().len()), [400_000, 4_000_000]);"#,
    );
    let sent = |address: &str, letter: &str| {
        project.write("app/small", letter.repeat(400_000));
        project.write("app/large", letter.repeat(4_000_000));
        let said = project.tool(&at(address, "")).exits(0);
        ran_there(&said, "app::sizes", "passed");
        figure(&said, "bytes_sent")
    };
    assert!(sent(&server.address, "a") > 4_400_000);
    assert!(sent(&server.behind_gateway(json!({ "zstd": true })).address, "b") < 20_000);
}
