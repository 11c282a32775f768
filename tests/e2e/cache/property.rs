//! After any sequence of edits, the cache answers as a fresh run does.

use super::changes::{Change, WITH_COMPILING, WITHOUT_COMPILING};
use super::fixture::backend_works;
use super::shop::{PROBE, Shop};

const SEED: u64 = 0x5eed;
const STEPS: usize = 40;

#[test]
fn cached_verdicts_equal_fresh_ones() {
    if !backend_works() {
        return;
    }
    let (mut shop, mut random) = (Shop::new(), Random(SEED));
    let mut made: Vec<&Change> = Vec::new();
    let (mut history, mut hits, mut failures) = (Vec::new(), 0, 0);
    for _ in 0..STEPS {
        // Taking changes back is what leads to states that were seen before.
        let change = if random.below(3) < made.len() {
            made[random.below(made.len())]
        } else {
            let table = if random.below(10) == 0 { WITH_COMPILING } else { WITHOUT_COMPILING };
            &table[random.below(table.len())]
        };
        let on = !made.iter().any(|known| known.name == change.name);
        made.retain(|known| known.name != change.name);
        made.extend(on.then_some(change));
        (change.set)(&mut shop, on);
        history.push((change.name, on));

        let [(cached, was_hit), (fresh, _)] = ["", "--no-cache"].map(|flag| {
            let verdict = shop.test(&format!("--test probe {flag}")).verdict(PROBE);
            ((verdict["status"].clone(), verdict["undeclared"].clone(), shop.take_seen()), verdict["cached"] == true)
        });
        assert_eq!(cached, fresh, "after {history:#?}");
        hits += usize::from(was_hit);
        failures += usize::from(fresh.0 == "failed");
    }
    assert!(hits >= 3 && failures >= 3, "{hits} hits and {failures} failures show too little: {history:#?}");
}

/// A linear congruential generator. Each step runs the tool twice, which is too slow for shrinking.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}
