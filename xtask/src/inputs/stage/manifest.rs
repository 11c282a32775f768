//! `EXE.runfiles_manifest`: a sorted line of `key target` for each file.

use std::io::{self, BufWriter, Write};
use std::path::{MAIN_SEPARATOR, Path};

use crate::action::{INDEX, REPO_MAPPING, Runfiles};

pub(super) fn write(runfiles: &Runfiles, tree: &Path, to: impl Write) -> io::Result<()> {
    let own = [INDEX, REPO_MAPPING].map(|name| (name.into(), tree.join(name)));
    let mut entries: Vec<_> = runfiles.leaves().chain(own).map(|(key, target)| (bytes(&key), bytes(&target))).collect();
    entries.sort_unstable();
    let mut to = BufWriter::new(to);
    entries.iter().try_for_each(|(key, target)| write_line(key, target, &mut to))?;
    to.flush()
}

/// The bytes of `path` with `/` as the separator, which Bazel writes on every system.
fn bytes(path: &Path) -> Vec<u8> {
    let slashed = |&byte: &u8| if byte == MAIN_SEPARATOR as u8 { b'/' } else { byte };
    path.as_os_str().as_encoded_bytes().iter().map(slashed).collect()
}

/// Writes one line. An escaped line starts with a space, and has `\s` (key only), `\n` and `\b` as escapes.
fn write_line(key: &[u8], target: &[u8], to: &mut impl Write) -> io::Result<()> {
    if !(key.contains(&b' ') || key.contains(&b'\n') || target.contains(&b'\n')) {
        return [key, b" ", target, b"\n"].iter().try_for_each(|part| to.write_all(part));
    }
    for (text, space) in [(key, &b"\\s"[..]), (target, b" ")] {
        to.write_all(b" ")?;
        for byte in text {
            to.write_all(match byte {
                b' ' => space,
                b'\n' => b"\\n",
                b'\\' => b"\\b",
                _ => std::slice::from_ref(byte),
            })?;
        }
    }
    to.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn line(key: &str, target: &str) -> String {
        let mut bytes = Vec::new();
        write_line(key.as_bytes(), target.as_bytes(), &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    /// Reads a line by the rules that Bazel's clients follow.
    fn read(line: &str) -> (String, String) {
        let (key, target) = line.strip_prefix(' ').unwrap_or(line).split_once(' ').unwrap();
        if !line.starts_with(' ') {
            return (key.to_owned(), target.to_owned());
        }
        let plain = |text: &str| text.replace("\\n", "\n").replace("\\b", "\\");
        (plain(&key.replace("\\s", " ")), plain(target))
    }

    #[test]
    fn only_lines_that_need_it_are_escaped() {
        assert_eq!(line("w/a\\b", "/my root/a\\b"), "w/a\\b /my root/a\\b\n");
        assert_eq!(line("w/a b\n\\", "/r/a b\n\\"), " w/a\\sb\\n\\b /r/a b\\n\\b\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_name_survives_as_one_line(key in "[ \n\\\\snbé名]{1,12}", target in "/[ \n\\\\snbé名]{0,12}") {
            let written = line(&key, &target);
            let (only, rest) = written.split_once('\n').unwrap();
            prop_assert_eq!(rest, "");
            prop_assert_eq!(read(only), (key, target));
        }
    }
}
