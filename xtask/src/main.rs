//! `cargo runfiles`, and `cargo xtask` through the alias.

fn main() -> std::process::ExitCode {
    cargo_runfiles::main()
}
