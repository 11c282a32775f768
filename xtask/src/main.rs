//! `cargo runfiles`, and `cargo xtask` through the alias.

build_info::embed!();

fn main() -> std::process::ExitCode {
    cargo_runfiles::main()
}
