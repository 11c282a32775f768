//! Edits a TOML file and keeps the rest of the file as its author wrote it.

use std::collections::HashSet;

use anyhow::{Context, Result};
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffOp, DiffTag};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

/// A new list that would be wider than this gets a line for each value.
const WIDEST: usize = 80;
const INDENT: &str = "    ";
/// The number of unchanged lines that a diff shows around a change.
const CONTEXT: usize = 3;

/// Returns the TOML `text` with `change` applied. The byte-order mark and the line endings are preserved.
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
    for operation in compare(&old, &new) {
        match operation.as_tag_tuple() {
            (DiffTag::Equal, lines, _) => result.extend(original[lines].iter().copied()),
            (_, _, lines) => result.extend(new[lines].iter().map(|line| line.replace('\n', ending))),
        }
    }
    Ok(result)
}

/// Returns the table with this dotted name. Missing tables are created, inline if their parent is inline.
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

/// Appends the `values` that the list `key` does not have yet. They are laid out like the list's last value.
pub(crate) fn append(table: &mut dyn TableLike, key: &str, values: &[&str]) -> Result<()> {
    make_room(table, key);
    let list = table.entry(key).or_insert(Item::Value(Array::new().into())).as_array_mut();
    let list = list.with_context(|| format!("`{key}` is not a list"))?;
    let mut known: HashSet<_> = list.iter().filter_map(Value::as_str).collect();
    let values: Vec<_> = values.iter().filter(|value| known.insert(value)).collect();
    if values.is_empty() {
        return Ok(());
    }
    let text_of = |raw: Option<&toml_edit::RawString>| raw.and_then(|raw| raw.as_str()).unwrap_or_default().to_owned();

    // What follows the last value, such as its comment, stays on that value's line.
    let mut tail = text_of(Some(list.trailing()));
    if let Some(last) = list.iter_mut().last() {
        tail.insert_str(0, &text_of(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    let is_long = list.is_empty() && key.len() + values.iter().map(|value| value.len() + 4).sum::<usize>() > WIDEST;
    if is_long && !tail.contains('\n') {
        tail = "\n".to_owned();
    }
    let (mut comment, closing) = tail.split_at(tail.rfind('\n').unwrap_or(0));
    let of_values =
        list.iter().filter_map(|value| Some(text_of(value.decor().prefix()).rsplit_once('\n')?.1.to_owned()));
    let indent = of_values.last().or_else(|| {
        let of_comments = comment.lines().skip(1).filter_map(|line| Some(line.split_once('#')?.0.to_owned())).last();
        of_comments.or(closing.strip_prefix('\n').map(|outer| format!("{outer}{INDENT}")))
    });
    list.set_trailing_comma(list.trailing_comma() || (list.is_empty() && indent.is_some()));
    for text in values {
        let gap = if list.is_empty() { "" } else { " " };
        let prefix =
            indent.as_ref().map_or(gap.to_owned(), |indent| format!("{}\n{indent}", std::mem::take(&mut comment)));
        let value: Value = crate::util::words::in_toml(text).parse()?;
        list.push_formatted(value.decorated(prefix, ""));
    }
    list.set_trailing(closing);
    Ok(())
}

/// Removes from `list` each value for which `is_unwanted` is true, together with the value's own comments.
pub(crate) fn remove(list: &mut Array, is_unwanted: impl Fn(&str) -> bool) {
    let text_of = |raw: Option<&toml_edit::RawString>| raw.and_then(|raw| raw.as_str()).unwrap_or_default().to_owned();
    for at in (0..list.len()).rev() {
        if !list.get(at).and_then(Value::as_str).is_some_and(&is_unwanted) {
            continue;
        }
        let removed = list.remove(at);
        let before = text_of(removed.decor().prefix());
        let after = text_of(removed.decor().suffix());
        // The whitespace before a value starts on the previous value's line. That first line is kept.
        let joined = |next: String| match (before.split_once('\n'), next.split_once('\n')) {
            (Some((kept, _)), Some((_, rest))) => Some(format!("{kept}\n{rest}")),
            (None, Some(_)) => Some(next),
            (_, None) => None,
        };
        match list.get_mut(at) {
            Some(next) => {
                let space = joined(text_of(next.decor().prefix())).unwrap_or(before.clone());
                next.decor_mut().set_prefix(space);
            }
            None => {
                let tail = after + &text_of(Some(list.trailing()));
                let comment =
                    before.split_once('\n').filter(|(kept, _)| kept.contains('#')).map(|(kept, _)| format!("{kept}\n"));
                list.set_trailing(joined(tail.clone()).or(comment).unwrap_or(tail));
            }
        }
    }
}

/// Prepares `table` for a new `key`: drops the space before an inline table's `}`, which would precede the new comma.
fn make_room(table: &mut dyn TableLike, key: &str) {
    if !table.contains_key(key)
        && let Some((_, Item::Value(last))) = table.iter_mut().last()
        && last.decor().suffix().and_then(|suffix| suffix.as_str()) == Some(" ")
    {
        last.decor_mut().set_suffix("");
    }
}

/// The strings in the list `key`.
pub(crate) fn listed<'t>(table: &'t dyn TableLike, key: &str) -> HashSet<&'t str> {
    table.get(key).and_then(Item::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
}

/// A unified diff of the file at `path`.
pub(crate) fn diff(path: &str, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut text = format!("--- a/{path}\n+++ b/{path}\n");
    for hunk in similar::group_diff_ops(compare(&old, &new), CONTEXT) {
        text += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
            let hint = if change.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            text += &format!("{}{}{hint}", change.tag(), change.value());
        }
    }
    text
}

/// The diff operations that turn the `old` lines into the `new` lines.
///
/// Myers' algorithm is quadratic in the number of differing lines, so it gets only the lines that both sides have.
fn compare(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let shared = |own: &[&str], other: &[&str]| {
        let other: HashSet<_> = other.iter().collect();
        (0..own.len()).filter(|at| other.contains(&own[*at])).collect::<Vec<_>>()
    };
    let in_old = shared(old, new);
    let in_new = shared(new, old);
    let [left, right] =
        [(old, &in_old), (new, &in_new)].map(|(lines, all)| Vec::from_iter(all.iter().map(|at| lines[*at])));
    let equal = similar::capture_diff_slices(Algorithm::Myers, &left, &right).into_iter();
    let equal =
        equal.filter(|step| step.tag() == DiffTag::Equal).flat_map(|step| step.old_range().zip(step.new_range()));

    let mut steps = Vec::new();
    let mut old_index = 0;
    let mut new_index = 0;
    for (old_at, new_at) in equal.map(|(left, right)| (in_old[left], in_new[right])).chain([(old.len(), new.len())]) {
        let old_len = old_at - old_index;
        let new_len = new_at - new_index;
        if old_len > 0 || new_len > 0 {
            steps.push(DiffOp::Replace { old_index, old_len, new_index, new_len });
        }
        match steps.last_mut() {
            _ if old_at == old.len() => {}
            Some(DiffOp::Equal { len, .. }) => *len += 1,
            _ => steps.push(DiffOp::Equal { old_index: old_at, new_index: new_at, len: 1 }),
        }
        (old_index, new_index) = (old_at + 1, new_at + 1);
    }
    steps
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
            ("[p.m.t]\ndata = [\n\t# why\n]\n", "[p.m.t]\ndata = [\n\t# why\n\t\"x\",\n]\n"),
            ("[p.m.t]\ndata = [ # why\n]\n", "[p.m.t]\ndata = [ # why\n    \"x\",\n]\n"),
            ("[p.m.t]\n  data = [\n  ]\n", "[p.m.t]\n  data = [\n      \"x\",\n  ]\n"),
            ("[p.m.t]\ndata = ['a', # why\n]\n", "[p.m.t]\ndata = ['a', # why\n    \"x\",\n]\n"),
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
    fn a_value_goes_with_its_own_comments_only() {
        for (before, after) in [
            ("['x', 'a']", "['a']"),
            ("['a', 'x', 'b']", "['a', 'b']"),
            ("[ 'a', 'x' ]", "[ 'a' ]"),
            (
                "[\n  'a', # of a\n  # above x\n  'x', # of x\n  # above b\n  'b',\n]",
                "[\n  'a', # of a\n  # above b\n  'b',\n]",
            ),
            ("[\n  'a', # of a\n  'x', # of x\n]", "[\n  'a', # of a\n]"),
            ("[\n  'a', # of a\n  'x' # of x\n]", "[\n  'a' # of a\n]"),
            ("['a', # of a\n  'x']", "['a' # of a\n]"),
        ] {
            let change = |document: &mut DocumentMut| {
                remove(document["d"].as_array_mut().unwrap(), |value| value == "x");
                Ok(())
            };
            assert_eq!(edited(&format!("d = {before}\n"), change).unwrap(), format!("d = {after}\n"));
        }
    }

    #[test]
    fn a_diff_has_a_hunk_for_each_change() {
        let old = "a\nb\n1\n2\n3\n4\n5\n6\n7\nz";
        let new = "a\nB\n7\n1\n2\n3\n4\n5\n6\n7\nz\nend\n";
        let first = "@@ -1,5 +1,6 @@\n a\n-b\n+B\n+7\n 1\n 2\n 3\n";
        let second = "@@ -7,4 +8,5 @@\n 5\n 6\n 7\n-z\n\\ No newline at end of file\n+z\n+end\n";
        assert_eq!(diff("f", old, new), format!("--- a/f\n+++ b/f\n{first}{second}"));
    }

    #[test]
    fn any_value_stays_text_in_any_table() {
        let values = ["a\"]\n[evil]\u{7f}", &"long".repeat(30)];
        for text in ["", "[p]\nm = { other = 1 }\n", "[p]\nm.other = 1\n[q]\n", "p.m.t.data = [ # c\n]\n"] {
            let document: DocumentMut = added(text, &values).parse().unwrap();
            let list = document["p"]["m"]["t"]["data"].as_array().unwrap();
            assert!(list.iter().map(|value| value.as_str().unwrap()).eq(values));
        }
    }
}
