//! Records the commit for `--version` and a hash of the sources for the cache, finds the templates, and compiles the
//! library that is loaded into tests and observed builds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

fn main() {
    build_info::stamp();
    // A link brings `../templates` into the package. A checkout without links, as on Windows, has a file in its place.
    println!("cargo::rustc-check-cfg=cfg(templates_are_linked)");
    if Path::new("templates").is_dir() {
        println!("cargo::rustc-cfg=templates_are_linked");
    }

    println!("cargo::rustc-check-cfg=cfg(remote_execution)");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        compile_preload();
        // A worker runs a copy of this program, and needs the tracer in it.
        let can_trace = std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|name| name == "x86_64" || name == "aarch64");
        if can_trace && cfg!(feature = "remote-cache") {
            println!("cargo::rustc-cfg=remote_execution");
        }
    }

    // The executable would not do: it differs with the profile, the folder and the commit that it was built in.
    let mut hasher = DefaultHasher::new();
    // In a published package the rules are a dependency, and its manifest names their version.
    for path in ["Cargo.toml", "src", "../data-rules/src"].map(Path::new).into_iter().filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
        hash(path, &mut hasher).expect("the package's own sources can be read");
    }
    println!("cargo::rustc-env=SOURCE_HASH={:016x}", hasher.finish());
}

/// The tool works without it, and a mere check for another processor has no linker.
fn compile_preload() {
    let variable = |name| std::env::var(name).expect("Cargo sets it");
    let library = Path::new(&variable("OUT_DIR")).join("preload.so");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        "src/sandbox/preload/library/lib.rs",
        "--crate-name=preload",
        "--edition=2024",
        "--crate-type=cdylib",
        "--target",
        &variable("TARGET"),
    ]);
    rustc.args(["-Cpanic=abort", "-Copt-level=s", "-Clto", "-Cstrip=symbols", "-Ctarget-feature=-crt-static"]);
    if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        // Before glibc 2.34, `dlsym` is in this library, which a newer linker would not name.
        rustc.arg("-Clink-arg=-Wl,--no-as-needed,-l:libdl.so.2");
    }
    rustc.args(std::env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if !rustc.arg("-o").arg(&library).status().is_ok_and(|status| status.success()) {
        println!(
            "cargo::warning=cannot link the library that observes `getenv`, so builds and tests will depend on every variable"
        );
        std::fs::write(library, []).expect("OUT_DIR can be written");
    }
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    if path.is_dir() {
        let mut inner = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
        inner.sort();
        inner.iter().try_for_each(|path| hash(path, hasher))?;
    } else if path.is_file() && path.extension().is_some_and(|ending| ending == "rs" || ending == "toml") {
        (path, std::fs::read(path)?).hash(hasher);
    }
    Ok(())
}
