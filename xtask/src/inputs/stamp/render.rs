//! A `BuildInfo` in each of protobuf's encodings.

use std::collections::BTreeMap;

use build_info::BuildInfo;
use data_rules::Encoding;
use serde_json::json;

pub(crate) fn render(info: &BuildInfo, encoding: Encoding) -> Vec<u8> {
    match encoding {
        Encoding::Text => fields(info).map(|(name, value)| value.text_lines(name)).concat().into_bytes(),
        Encoding::Json => {
            let members = fields(info).map(|(name, value)| format!("  \"{name}\": {}", value.json()));
            format!("{{\n{}\n}}\n", members.join(",\n")).into_bytes()
        }
        Encoding::Binary => build_info::__tool::encode(info),
    }
}

/// The fields of `build_info.proto`, in its order.
fn fields(info: &BuildInfo) -> [(&'static str, Value<'_>); 20] {
    use Value::{Flag, List, Map, Number, Text};
    [
        ("seconds_since_epoch", Number(info.seconds_since_epoch)),
        ("unsafe_workspace", Text(&info.unsafe_workspace)),
        ("host", Text(&info.host)),
        ("user", Text(&info.user)),
        ("version", Text(&info.version)),
        ("repo_dirty", Flag(info.repo_dirty)),
        ("git_commit", Text(&info.git_commit)),
        ("git_branch", Text(&info.git_branch)),
        ("git_tracking", Text(&info.git_tracking)),
        ("git_remote_url", Text(&info.git_remote_url)),
        ("git_commit_author", Text(&info.git_commit_author)),
        ("git_commit_seconds_since_epoch", Number(info.git_commit_seconds_since_epoch)),
        ("package_name", Text(&info.package_name)),
        ("git_describe", Text(&info.git_describe)),
        ("target", Text(&info.target)),
        ("profile", Text(&info.profile)),
        ("features", List(&info.features)),
        ("rustc_version", Text(&info.rustc_version)),
        ("settings", Map(&info.settings)),
        ("git_forge", Text(&info.git_forge)),
    ]
}

enum Value<'a> {
    Number(i64),
    Flag(bool),
    Text(&'a str),
    List(&'a [String]),
    Map(&'a BTreeMap<String, String>),
}

impl Value<'_> {
    fn text_lines(&self, name: &str) -> String {
        match self {
            Self::Number(number) => format!("{name}: {number}\n"),
            Self::Flag(flag) => format!("{name}: {flag}\n"),
            Self::Text(text) => format!("{name}: {}\n", quoted(text)),
            Self::List(items) => items.iter().map(|item| Value::Text(item).text_lines(name)).collect(),
            Self::Map(map) => map
                .iter()
                .map(|(key, value)| format!("{name} {{ key: {} value: {} }}\n", quoted(key), quoted(value)))
                .collect(),
        }
    }

    fn json(&self) -> serde_json::Value {
        match self {
            Self::Number(number) => json!(number),
            Self::Flag(flag) => json!(flag),
            Self::Text(text) => json!(text),
            Self::List(items) => json!(items),
            Self::Map(map) => json!(map),
        }
    }
}

/// A string of the text format. An octal escape stands for one byte, and takes three digits at most.
fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if c.is_control() => c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_one_value() {
        let awkward = "a\"\nhost: \"x\\ \u{1b}1 \u{85} é";
        let mut info = BuildInfo::default();
        info.git_branch = awkward.into();
        info.features = vec!["a".into(), "b".into()];
        info.settings.insert("k\"".into(), "v\n".into());

        let text = String::from_utf8(render(&info, Encoding::Text)).unwrap();
        for line in [
            r#"git_branch: "a\"\nhost: \"x\\ \0331 \302\205 é""#,
            r#"features: "a""#,
            r#"features: "b""#,
            r#"settings { key: "k\"" value: "v\n" }"#,
            "repo_dirty: false",
        ] {
            assert!(text.lines().any(|found| found == line), "no {line} in {text}");
        }
        let object: serde_json::Value = serde_json::from_slice(&render(&info, Encoding::Json)).unwrap();
        assert_eq!(object["git_branch"], awkward);
        assert_eq!(object["features"], json!(["a", "b"]));
        assert_eq!(object["settings"], json!({ "k\"": "v\n" }));
    }
}
