//! After any edits, the cache, a fresh checkout, `--no-cache` and `cargo test` give the same verdicts. See docs/design/testing.md.
#![cfg(target_os = "linux")]

mod editor;
mod edits;
mod random;
mod state;
mod verdicts;
mod walk;

use std::io::Write;
use std::str::FromStr;
use std::sync::Mutex;
use std::{env, thread};

use crate::support::{can_trace, has_namespaces};
use edits::{EDITS, Edit};
pub(crate) use random::Random;
use walk::{Counts, Mismatch, Walk};

/// A longer run is split into walks, each with the next seed and a workspace of its own.
const LONGEST_WALK: usize = 250;

#[test]
fn cached_fresh_and_cargos_verdicts_agree() {
    let edits: usize = setting("RUNFILES_TEST_EDITS").unwrap_or(100);
    let first_seed: u64 = setting("RUNFILES_TEST_SEED").unwrap_or(0);
    let kinds: String = setting("RUNFILES_TEST_KINDS").unwrap_or_default();
    let mut table = chosen(&kinds);
    // To act as another user takes a user namespace.
    table.retain(|edit| edit.name != "user" || has_namespaces());
    let backends = [("namespace", has_namespaces()), ("trace", can_trace())];

    let pairs = edits.div_ceil(2 * LONGEST_WALK).max(1);
    let steps = edits.div_ceil(2 * pairs);
    let seeds = Mutex::new((first_seed..).take(2 * pairs));
    let next_seed = || seeds.lock().unwrap().next();
    let counts: [Mutex<Counts>; 2] = Default::default();
    let mismatches = Mutex::new(Vec::new());
    let work = || {
        while let Some(seed) = next_seed() {
            let turn = (seed % 2) as usize;
            if let (backend, true) = backends[turn]
                && let Err(Mismatch { step, report }) = Walk::new(seed, backend, &table).run(steps, &counts[turn])
            {
                let again = format!(".ci/differential {} {seed} {kinds}", 2 * step);
                let head = format!("Seed {seed}, step {step}, under {backend}. To repeat it: {again}");
                mismatches.lock().unwrap().push(format!("{head}\n{report}"));
            }
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work))));

    let counts = backends.iter().zip(counts).filter(|((_, works), _)| *works);
    let counts: Vec<_> = counts.map(|((backend, _), counts)| (backend, counts.into_inner().unwrap())).collect();
    for (backend, counts) in &counts {
        // Not `eprintln!`, which the harness would swallow.
        let _ = writeln!(std::io::stderr(), "differential, seed {first_seed}, {backend}: {counts}");
    }
    let mismatches = mismatches.into_inner().unwrap();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n\n"));
    for (backend, Counts { edits, verdicts, cached, flipped, touched, in_fresh, unbuilt, .. }) in counts {
        assert!(unbuilt * 8 > in_fresh, "too few verdicts in fresh checkouts came before a build under {backend}");
        assert!(cached * 4 > verdicts, "too few verdicts came from the cache under {backend}");
        assert!(flipped * 8 > edits, "too few verdicts flipped under {backend}");
        assert!(touched * 10 < verdicts, "too few verdicts were compared with Cargo's under {backend}");
    }
}

pub(crate) fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is `{text}`, which is not a number")))
}

/// The edits whose names start with one of the words, or all if there is none. `-WORD` leaves edits out.
fn chosen(words: &str) -> Vec<&'static Edit> {
    let (unwanted, wanted): (Vec<_>, Vec<_>) = words.split_whitespace().partition(|word| word.starts_with('-'));
    let fits = |edit: &Edit, word: &str| edit.name.starts_with(word.trim_start_matches('-'));
    for word in words.split_whitespace() {
        assert!(EDITS.iter().any(|edit| fits(edit, word)), "no edit's name starts with `{word}`");
    }
    let is_among = |edit, words: &[&str]| words.iter().any(|word| fits(edit, word));
    EDITS.iter().filter(|edit| (wanted.is_empty() || is_among(edit, &wanted)) && !is_among(edit, &unwanted)).collect()
}
