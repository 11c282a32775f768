use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    match env::args_os().nth(1) {
        Some(order) => {
            let cents = app::total(&fs::read_to_string(order)?)?;
            println!("{}.{:02}", cents / 100, cents % 100);
        }
        None => print!("{}", assets::usage()?),
    }
    Ok(())
}
