//! Prints a shipping label for each name on the command line.

use std::{env, fs, io};

fn main() -> io::Result<()> {
    let template = fs::read_to_string(data_path::here!("label.txt")?)?;
    for name in env::args().skip(1) {
        print!("{}", template.replace("{name}", &name));
    }
    Ok(())
}
