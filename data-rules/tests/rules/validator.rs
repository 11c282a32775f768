//! The part of JSON Schema draft 7 that our schema uses. Any other keyword is a panic, so none is passed over.

use regex::bytes::RegexBuilder;
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

pub(crate) fn is_valid(schema: &Value, manifest: &str) -> bool {
    fits(schema, schema, manifest.parse::<DocumentMut>().unwrap().as_item())
}

fn fits(root: &Value, schema: &Value, item: &Item) -> bool {
    let Some(keywords) = schema.as_object() else { return schema.as_bool().unwrap() };
    let elements: Option<Vec<_>> = item.as_array().map(|list| list.iter().cloned().map(Item::Value).collect());
    let fields = || item.as_table_like().into_iter().flat_map(|table| table.iter());
    keywords.iter().all(|(keyword, rule)| {
        let each = || rule.as_array().unwrap().iter();
        let text = || rule.as_str().unwrap();
        let number = || usize::try_from(rule.as_u64().unwrap()).unwrap();
        match keyword.as_str() {
            "$schema" | "$comment" | "title" | "description" | "definitions" => true,
            "$ref" => fits(root, root.pointer(&text()[1..]).unwrap(), item),
            "allOf" => each().all(|other| fits(root, other, item)),
            "anyOf" => each().any(|other| fits(root, other, item)),
            "type" => match text() {
                "object" => item.is_table_like(),
                "array" => item.is_array(),
                "string" => item.is_str(),
                "boolean" => item.is_bool(),
                "integer" => item.is_integer(),
                other => panic!("unknown type {other}"),
            },
            "enum" => each().any(|choice| choice.as_str() == item.as_str()),
            "minLength" => item.as_str().is_none_or(|own| own.chars().count() >= number()),
            "minimum" => item.as_integer().is_none_or(|own| Some(own) >= rule.as_i64()),
            "maximum" => item.as_integer().is_none_or(|own| Some(own) <= rule.as_i64()),
            "pattern" => {
                let pattern = RegexBuilder::new(text()).unicode(false).build().unwrap();
                item.as_str().is_none_or(|own| pattern.is_match(own.as_bytes()))
            }
            "items" => elements.iter().flatten().all(|element| fits(root, rule, element)),
            "minItems" => elements.as_ref().is_none_or(|all| all.len() >= number()),
            "uniqueItems" => elements.as_ref().is_none_or(|all| {
                (0..all.len()).all(|index| all[..index].iter().all(|other| other.as_str() != all[index].as_str()))
            }),
            "required" => !item.is_table_like() || each().all(|name| fields().any(|(key, _)| name == key)),
            "properties" => fields().all(|(key, field)| rule.get(key).is_none_or(|own| fits(root, own, field))),
            "additionalProperties" => {
                fields().all(|(key, field)| schema["properties"].get(key).is_some() || fits(root, rule, field))
            }
            other => panic!("unknown keyword {other}"),
        }
    })
}
