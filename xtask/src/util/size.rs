//! Sizes in bytes, as people write them.

/// Reads `1024`, `1.5G`, `500 MB` or `2GiB`. Each unit is 1,024 of the one before.
pub(crate) fn parse(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim().trim_end_matches('B').trim_end_matches('I');
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit)?;
    Some((number.parse::<f64>().ok()? * (1_u64 << (10 * power)) as f64) as u64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_as_people_write_them() {
        let sizes = ["1024", "2k", " 1.5 GB", "2GiB", "plenty", "-1", "G"].map(super::parse);
        assert_eq!(sizes, [Some(1024), Some(2048), Some(3 << 29), Some(2 << 30), None, None, None]);
    }
}
