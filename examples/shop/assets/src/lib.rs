//! Files that the shop reads at run time, from whichever program links this library.

use std::{fs, io};

/// The price list: an item and its price in cents on each line.
pub fn prices() -> io::Result<String> {
    fs::read_to_string(data_path::here!("prices.txt")?)
}

/// The help text for this platform.
pub fn usage() -> io::Result<String> {
    let file = if cfg!(windows) { "usage/windows.txt" } else { "usage/unix.txt" };
    fs::read_to_string(data_path::here!(file)?)
}
