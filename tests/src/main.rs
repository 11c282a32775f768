//! The tool, as an xtask crate would build it.

fn main() -> std::process::ExitCode {
    cargo_runfiles::main()
}
