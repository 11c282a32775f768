//! Records the commit for `--version`, and finds the templates.

fn main() {
    build_info::stamp();
    // A link brings `../templates` into the package. A checkout without links, as on Windows, has a file in its place.
    println!("cargo::rustc-check-cfg=cfg(templates_are_linked)");
    if std::path::Path::new("templates").is_dir() {
        println!("cargo::rustc-cfg=templates_are_linked");
    }
}
