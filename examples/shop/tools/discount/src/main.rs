//! Writes a price list with a percentage taken off.

use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [percent, input, output] = &arguments[..] else {
        return Err("usage: discount PERCENT INPUT OUTPUT".into());
    };
    let share = 100_u64.checked_sub(percent.parse()?).ok_or("a discount is at most 100 percent")?;
    let mut list = String::new();
    for line in fs::read_to_string(input)?.lines() {
        let (item, cents) = line.split_once(' ').ok_or("a line needs an item and a price")?;
        list += &format!("{item} {}\n", cents.parse::<u64>()? * share / 100);
    }
    Ok(fs::write(output, list)?)
}
