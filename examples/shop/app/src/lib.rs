//! Adds up orders.

use std::error::Error;

/// The total of an order in cents. Each line is a count and an item, or a `#` comment.
///
/// ```
/// let path = data_path::find("shop/corpus/orders/breakfast.order")?;
/// assert_eq!(app::total(&std::fs::read_to_string(path)?)?, 800);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn total(order: &str) -> Result<u64, Box<dyn Error>> {
    let prices = assets::prices()?;
    let mut total = 0;
    for line in order.lines() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (count, item) = line.split_once(' ').ok_or("a line needs a count and an item")?;
        let count: u16 = count.parse().map_err(|_| format!("`{count}` is not a count"))?;
        total += u64::from(count) * price(&prices, item)?;
    }
    Ok(total)
}

fn price(prices: &str, item: &str) -> Result<u64, Box<dyn Error>> {
    let mut entries = prices.lines().filter_map(|line| line.split_once(' '));
    match entries.find(|(name, _)| *name == item) {
        Some((_, cents)) => Ok(cents.parse()?),
        None => Err(format!("we do not sell `{item}`").into()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_price_list_comes_with_the_assets_package() {
        assert_eq!(super::total("3 scone").unwrap(), 630);
    }

    #[test]
    fn the_usage_fits_the_platform() {
        assert_eq!(assets::usage().unwrap().contains(".exe"), cfg!(windows));
    }
}
