//! Data that is in no source folder: generated price lists, and a pinned archive.

use std::fs;

#[test]
fn sales_have_a_generated_list_for_each_discount() {
    for (percent, line) in [(10, "coffee 288"), (50, "coffee 160")] {
        let path = data_path::find(format!("shop/assets/discounts/{percent}.txt")).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap().lines().next(), Some(line));
    }
}

#[test]
fn sales_of_the_weekend_come_from_the_archive() {
    let mut cents = 0;
    for entry in fs::read_dir(data_path::find("history/weekend").unwrap()).unwrap() {
        cents += app::total(&fs::read_to_string(entry.unwrap().path()).unwrap()).unwrap();
    }
    assert_eq!(cents, 1850);
}
