//! A `BuildInfo` in each of protobuf's encodings.

use build_info::BuildInfo;
use data_rules::ProtobufEncoding;
use serde_json::{Value, json};

pub(crate) fn render(info: &BuildInfo, encoding: ProtobufEncoding) -> Vec<u8> {
    match encoding {
        ProtobufEncoding::Text => fields(info).map(|(name, value)| text_lines(name, &value)).concat().into_bytes(),
        ProtobufEncoding::Json => {
            let members = fields(info).map(|(name, value)| format!("  \"{name}\": {value}"));
            format!("{{\n{}\n}}\n", members.join(",\n")).into_bytes()
        }
        ProtobufEncoding::Binary => build_info::__tool::encode(info),
    }
}

/// The fields of `build_info.proto`, in its order.
fn fields(info: &BuildInfo) -> [(&'static str, Value); 20] {
    [
        ("seconds_since_epoch", json!(info.seconds_since_epoch)),
        ("unsafe_workspace", json!(info.unsafe_workspace)),
        ("host", json!(info.host)),
        ("user", json!(info.user)),
        ("version", json!(info.version)),
        ("repo_dirty", json!(info.repo_dirty)),
        ("git_commit", json!(info.git_commit)),
        ("git_branch", json!(info.git_branch)),
        ("git_tracking", json!(info.git_tracking)),
        ("git_remote_url", json!(info.git_remote_url)),
        ("git_commit_author", json!(info.git_commit_author)),
        ("git_commit_seconds_since_epoch", json!(info.git_commit_seconds_since_epoch)),
        ("package_name", json!(info.package_name)),
        ("git_describe", json!(info.git_describe)),
        ("target", json!(info.target)),
        ("profile", json!(info.profile)),
        ("features", json!(info.features)),
        ("rustc_version", json!(info.rustc_version)),
        ("settings", json!(info.settings)),
        ("git_forge", json!(info.git_forge)),
    ]
}

fn text_lines(name: &str, value: &Value) -> String {
    match value {
        Value::String(text) => format!("{name}: {}\n", quoted(text)),
        Value::Array(items) => items.iter().map(|item| text_lines(name, item)).collect(),
        Value::Object(map) => map
            .iter()
            .filter_map(|(key, value)| Some((quoted(key), quoted(value.as_str()?))))
            .map(|(key, value)| format!("{name} {{ key: {key} value: {value} }}\n"))
            .collect(),
        number_or_flag => format!("{name}: {number_or_flag}\n"),
    }
}

/// Quotes `text` for protobuf's text format. An octal escape stands for one byte, and has at most three digits.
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

        let text = String::from_utf8(render(&info, ProtobufEncoding::Text)).unwrap();
        for line in [
            r#"git_branch: "a\"\nhost: \"x\\ \0331 \302\205 é""#,
            r#"features: "a""#,
            r#"features: "b""#,
            r#"settings { key: "k\"" value: "v\n" }"#,
            "repo_dirty: false",
        ] {
            assert!(text.lines().any(|found| found == line), "no {line} in {text}");
        }
        let object: Value = serde_json::from_slice(&render(&info, ProtobufEncoding::Json)).unwrap();
        assert_eq!(object["git_branch"], awkward);
        assert_eq!(object["features"], json!(["a", "b"]));
        assert_eq!(object["settings"], json!({ "k\"": "v\n" }));
    }
}
