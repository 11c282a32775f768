//! Changing a TOML file so that all else in it stays as its author wrote it.

use anyhow::{Context, Result};
use similar::{DiffTag, TextDiff};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

/// A new list that would be wider than this gets a line for each value.
const WIDEST: usize = 80;

/// `text` after `change`, with its byte-order mark and the ends of its lines as they were.
pub(crate) fn edited(text: &str, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<String> {
    let (mark, text) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
    let plain = text.replace("\r\n", "\n");
    let mut document: DocumentMut = plain.parse()?;
    change(&mut document)?;
    let mut changed = document.to_string();
    let unended = plain.rsplit('\n').next().filter(|line| !line.is_empty());
    if unended.is_some_and(|line| changed.ends_with(&format!("\n{line}\n"))) {
        changed.pop();
    }

    let [original, old, new] = [text, &plain, &changed].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let ending = if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" };
    let mut result = mark.to_owned();
    for operation in similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new) {
        match operation.as_tag_tuple() {
            (DiffTag::Equal, lines, _) => result.extend(original[lines].iter().copied()),
            (_, _, lines) => result.extend(new[lines].iter().map(|line| line.replace('\n', ending))),
        }
    }
    Ok(result)
}

/// The table with this dotted name. What is missing of it is made in the style of what is there.
pub(crate) fn table<'d>(document: &'d mut DocumentMut, name: &str) -> Result<&'d mut dyn TableLike> {
    let mut item = document.as_item_mut();
    for key in Key::parse(name)? {
        let fresh = if item.is_inline_table() {
            Item::Value(InlineTable::new().into())
        } else {
            let mut fresh = Table::new();
            fresh.set_implicit(true);
            Item::Table(fresh)
        };
        let parent = item.as_table_like_mut().with_context(|| format!("a part of `{name}` is not a table"))?;
        make_room(parent, key.get());
        item = parent.entry_format(&key).or_insert(fresh);
    }
    item.as_table_like_mut().with_context(|| format!("`{name}` is not a table"))
}

/// Appends to a list those of the `values` that it lacks, laid out as its last value is.
pub(crate) fn append(table: &mut dyn TableLike, key: &str, values: &[&str]) -> Result<()> {
    make_room(table, key);
    let list = table.entry(key).or_insert(Item::Value(Array::new().into())).as_array_mut();
    let list = list.with_context(|| format!("`{key}` is not a list"))?;
    let text_of = |raw: Option<&toml_edit::RawString>| raw.and_then(|raw| raw.as_str()).unwrap_or_default().to_owned();
    let indent =
        list.iter().filter_map(|value| Some(text_of(value.decor().prefix()).rsplit_once('\n')?.1.to_owned())).last();
    let is_long = list.is_empty() && key.len() + values.iter().map(|value| value.len() + 4).sum::<usize>() > WIDEST;
    let indent = indent.or_else(|| is_long.then(|| "    ".to_owned()));

    // What follows the last value, such as its comment, stays on that value's line.
    let mut tail = text_of(Some(list.trailing()));
    if let Some(last) = list.iter_mut().last() {
        tail.insert_str(0, &text_of(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    let (mut comment, closing) = match (tail.rfind('\n'), &indent) {
        (Some(end), Some(_)) => (tail[..end].to_owned(), tail[end..].to_owned()),
        _ => (String::new(), if is_long { format!("{tail}\n") } else { tail }),
    };
    for text in values {
        if !list.iter().any(|known| known.as_str() == Some(text)) {
            let gap = if list.is_empty() { "" } else { " " };
            let prefix =
                indent.as_ref().map_or(gap.to_owned(), |indent| format!("{}\n{indent}", std::mem::take(&mut comment)));
            // A JSON string is a TOML string too, and always takes one line.
            let value: Value = serde_json::json!(text).to_string().replace('\x7f', "\\u007f").parse()?;
            list.push_formatted(value.decorated(prefix, ""));
        }
    }
    list.set_trailing_comma(list.trailing_comma() || is_long);
    list.set_trailing(comment + &closing);
    Ok(())
}

/// The space before an inline table's `}` belongs to its last value, and would end up before the new comma.
fn make_room(table: &mut dyn TableLike, key: &str) {
    if !table.contains_key(key)
        && let Some((_, Item::Value(last))) = table.iter_mut().last()
        && last.decor().suffix().and_then(|suffix| suffix.as_str()) == Some(" ")
    {
        last.decor_mut().set_suffix("");
    }
}

/// Whether the list `key` of the table with this dotted name holds `value`.
pub(crate) fn holds(document: &DocumentMut, name: &str, key: &str, value: &str) -> bool {
    let table = Key::parse(name)
        .ok()
        .and_then(|keys| keys.iter().try_fold(document.as_item(), |item, key| item.get(key.get())));
    let list = table.and_then(|table| table.get(key)?.as_array());
    list.is_some_and(|list| list.iter().any(|known| known.as_str() == Some(value)))
}

/// A unified diff of the file at `path`.
pub(crate) fn diff(path: &str, old: &str, new: &str) -> String {
    TextDiff::from_lines(old, new).unified_diff().header(&format!("a/{path}"), &format!("b/{path}")).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added(text: &str, values: &[&str]) -> String {
        edited(text, |document| append(table(document, "p.m.t")?, "data", values)).unwrap()
    }

    #[test]
    fn each_style_is_kept() {
        for (before, after) in [
            ("[p]\nname = 'a' # mine\n", "[p]\nname = 'a' # mine\n\n[p.m.t]\ndata = [\"x\"]\n"),
            ("\u{feff}[p]\r\na = 1\r\nb = 2\n", "\u{feff}[p]\r\na = 1\r\nb = 2\n\r\n[p.m.t]\r\ndata = [\"x\"]\r\n"),
            ("[p.m.t]\ndata = [ 'a' ] # c\n", "[p.m.t]\ndata = [ 'a', \"x\" ] # c\n"),
            ("[p.m.t]\ndata = ['x']\n", "[p.m.t]\ndata = ['x']\n"),
            ("[p.m.t]\ndata = [\n\t'a', # why\n]\n", "[p.m.t]\ndata = [\n\t'a', # why\n\t\"x\",\n]\n"),
            ("[p.m.t]\ndata = [\n  'a' # why\n]\n", "[p.m.t]\ndata = [\n  'a', # why\n  \"x\"\n]\n"),
            ("[p]\nm.t.data = ['a']\n", "[p]\nm.t.data = ['a', \"x\"]\n"),
            ("[p]\nm = { a = 1 }\n", "[p]\nm = { a = 1, t = { data = [\"x\"] } }\n"),
            ("[p]\nm.t = { a = 1 } # c\n", "[p]\nm.t = { a = 1, data = [\"x\"] } # c\n"),
            ("[p]\r\n\r\n[q]\r\na = 1", "[p]\r\n\r\n[p.m.t]\r\ndata = [\"x\"]\r\n\r\n[q]\r\na = 1"),
            ("[p]\na = 1", "[p]\na = 1\n\n[p.m.t]\ndata = [\"x\"]\n"),
            ("[p]\nm = { t = { data = [] } }\n", "[p]\nm = { t = { data = [\"x\"] } }\n"),
        ] {
            assert_eq!(added(before, &["x"]), after);
        }
    }

    #[test]
    fn any_value_stays_text_in_any_table() {
        let values = ["a\"]\n[evil]\u{7f}", &"long".repeat(30)];
        for text in ["", "[p]\nm = { other = 1 }\n", "[p]\nm.other = 1\n[q]\n", "p.m.t.data = [ # c\n]\n"] {
            let document: DocumentMut = added(text, &values).parse().unwrap();
            assert!(
                document["p"]["m"]["t"]["data"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|value| value.as_str().unwrap())
                    .eq(values)
            );
        }
    }
}
