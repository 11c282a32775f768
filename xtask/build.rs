//! Records the commit for `--version`.

fn main() {
    build_info::stamp();
}
