//! Makes the processor an input of code that is compiled for the local processor, as with `target-cpu=native`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::SystemTime;

use memchr::memmem;
use toml_edit::{DocumentMut, Item};

use crate::cargo::Cargo;
use crate::cas::{Digest, Hasher};

/// The ends of the options that ask for this machine's processor: rustc's `target-cpu` and `tune-cpu`, with `-` or
/// `_` and after any spelling of `-C`, and `-mcpu`, `-march` and `-mtune` of LLVM and of C compilers.
const NATIVE_OPTIONS: [&str; 3] = ["cpu=native", "arch=native", "tune=native"];

/// The fields of /proc/cpuinfo that give the model and the features, on x86, ARM and the other architectures.
const FIELDS: [&str; 15] = [
    "vendor_id",
    "cpu family",
    "model",
    "model name",
    "stepping",
    "flags",
    "CPU implementer",
    "CPU architecture",
    "CPU variant",
    "CPU part",
    "Features",
    "features",
    "cpu",
    "isa",
    "uarch",
];

/// The digest of this machine's processor, if one of the `words` (arguments or variables) asks for native code. A word
/// `@FILE` also stands for the options in that file, whose path may be relative to `cwd`.
pub(super) fn if_asked_for(words: impl IntoIterator<Item = impl AsRef<OsStr>>, cwd: &Path) -> Option<Digest> {
    static THIS_MACHINE: LazyLock<Digest> = LazyLock::new(|| {
        // A processor that cannot be identified gets a unique digest, so that it matches no cached result.
        let unique = || Digest::of_bytes(format!("{:?} {}", SystemTime::now(), std::process::id()).as_bytes());
        identity(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default()).unwrap_or_else(unique)
    });
    words.into_iter().any(|word| asks_for_native(word.as_ref(), cwd)).then(|| *THIS_MACHINE)
}

/// The digest of this machine's processor, if the `rustflags` that Cargo gives the compiler ask for native code.
///
/// Cargo takes an executable for fresh after its build folder was moved to a machine that cannot run it. So the
/// executable's bytes are not enough for its key.
pub(super) fn if_cargo_asks(cargo: &Cargo) -> Option<Digest> {
    let launcher = &cargo.launcher;
    let root = &cargo.workspace.root;
    let variables = launcher.env.iter().filter(|(name, _)| name.as_encoded_bytes().ends_with(b"RUSTFLAGS"));
    let mut flags: Vec<String> = variables.map(|(_, value)| value.to_string_lossy().into_owned()).collect();
    for (table, ..) in ["build", "target", "host", "profile"].into_iter().flat_map(|key| launcher.config.tables(key)) {
        add_rustflags(table, &mut flags);
    }
    let manifest = fs::read_to_string(root.join("Cargo.toml")).ok().filter(|text| text.contains("rustflags"));
    let manifest = manifest.and_then(|text| text.parse::<DocumentMut>().ok());
    manifest.iter().filter_map(|manifest| manifest.get("profile")).for_each(|table| add_rustflags(table, &mut flags));
    if_asked_for(flags.iter().flat_map(|flags| flags.split([' ', '\x1f'])), root)
}

/// Adds each text under a key `rustflags` at any depth of `table`.
fn add_rustflags(table: &Item, flags: &mut Vec<String>) {
    for (key, item) in table.as_table_like().into_iter().flat_map(|table| table.iter()) {
        if key == "rustflags" {
            let listed = item.as_array().into_iter().flatten().filter_map(|flag| flag.as_str());
            flags.extend(listed.chain(item.as_str()).map(str::to_owned));
        } else {
            add_rustflags(item, flags);
        }
    }
}

fn asks_for_native(word: &OsStr, cwd: &Path) -> bool {
    let has_option = |text: &[u8]| NATIVE_OPTIONS.iter().any(|end| memmem::find(text, end.as_bytes()).is_some());
    let file = word.to_str().and_then(|word| word.strip_prefix('@')).map(|path| cwd.join(path));
    has_option(word.as_encoded_bytes())
        || file.is_some_and(|file| file.is_file() && has_option(&fs::read(file).unwrap_or_default()))
}

/// The digest of each model and set of features in the text of /proc/cpuinfo, or `None` if it names none.
fn identity(cpuinfo: &str) -> Option<Digest> {
    let fields = cpuinfo.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name.trim(), value));
    let fields: BTreeSet<_> = fields.filter(|(name, _)| FIELDS.contains(name)).collect();
    let mut hasher = Hasher::default();
    for (name, value) in &fields {
        hasher.bytes(name).bytes(value);
    }
    (!fields.is_empty()).then(|| hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_asks_for_the_processor() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("options"), "-C\ntarget-cpu=native\n").unwrap();
        let asks = |line: &str| if_asked_for(line.split(' '), folder.path()).is_some();
        for line in [
            "rustc -C target-cpu=native",
            "rustc -Ctarget-cpu=native",
            "rustc -Ctarget_cpu=native",
            "rustc --codegen target-cpu=native",
            "rustc --codegen=target-cpu=native",
            "rustc -Ztune-cpu=native",
            "rustc -Clink-arg=-march=native",
            "rustdoc --doctest-build-arg=-Ctarget-cpu=native",
            "-O\x1f-Ctarget-cpu=native\x1f-g",
            "rustc @options",
        ] {
            assert!(asks(line), "{line}");
        }
        assert!(!asks("rustc -Ctarget-cpu=x86-64-v3 -L native=/lib @missing"));
    }

    #[test]
    fn the_model_and_the_features_count_but_not_the_speed_or_the_number() {
        let core = |model, flags, speed| format!("model\t: {model}\ncpu MHz\t: {speed}\nflags\t: {flags}\n\n");
        let first = identity(&core(85, "sse avx2", 2500));
        assert_eq!(first, identity(&(core(85, "sse avx2", 1200) + &core(85, "sse avx2", 3100))));
        assert_ne!(first, identity(&core(106, "sse avx2", 2500)));
        assert_ne!(first, identity(&core(85, "sse avx2 avx512f", 2500)));
        assert_eq!(identity(""), None);
    }
}
