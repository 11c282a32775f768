//! Deciding whether surviving canary names prove that the kernel evicted none of the names that a run looked up.
//!
//! The kernel evicts names oldest first, but keeps a list for each NUMA node and memory cgroup. Where a run's names may
//! be on another list than the canaries, only a run during which the kernel reclaimed nothing is believed.

use std::fs;

#[derive(PartialEq)]
pub(super) struct ReclaimMonitor {
    cgroup: String,
    /// Set only with several NUMA nodes: how many cached objects the kernel has scanned for eviction, if it says.
    scanned: Option<Option<u64>>,
}

impl ReclaimMonitor {
    pub(super) fn so_far() -> Self {
        Self::read(|path| fs::read_to_string(path).unwrap_or_default())
    }

    fn read(text_of: impl Fn(&str) -> String) -> Self {
        let scanned =
            || text_of("/proc/vmstat").lines().find_map(|line| line.strip_prefix("slabs_scanned ")?.parse().ok());
        let has_nodes = text_of("/sys/devices/system/node/has_memory").contains([',', '-']);
        Self { cgroup: text_of("/proc/self/cgroup"), scanned: has_nodes.then(scanned) }
    }

    /// True if names may have been evicted while the canaries survived. Call this after querying the name cache.
    pub(super) fn may_have_missed_canaries(&self) -> bool {
        self.is_in_doubt(&Self::so_far())
    }

    fn is_in_doubt(&self, now: &Self) -> bool {
        self != now || self.scanned == Some(None)
    }
}

#[cfg(test)]
mod tests {
    use super::ReclaimMonitor;

    #[test]
    fn reclaim_counts_only_where_there_are_several_lists() {
        let state = |nodes: &str, cgroup: &str, counters: &str| {
            let pick = |path: &str| {
                [("has_memory", nodes), ("cgroup", cgroup), ("vmstat", counters)]
                    .into_iter()
                    .find(|(name, _)| path.ends_with(name))
            };
            ReclaimMonitor::read(|path| pick(path).unwrap().1.to_owned())
        };
        let calm = "pgfree 1\nslabs_scanned 5\n";
        let pressed = "pgfree 1\nslabs_scanned 133\n";
        assert!(!state("0\n", "a", calm).is_in_doubt(&state("0\n", "a", pressed)));
        assert!(state("0\n", "a", calm).is_in_doubt(&state("0\n", "b", calm)));
        assert!(!state("0-1\n", "a", calm).is_in_doubt(&state("0-1\n", "a", calm)));
        assert!(state("0,2\n", "a", calm).is_in_doubt(&state("0,2\n", "a", pressed)));
        assert!(state("0-1\n", "a", "").is_in_doubt(&state("0-1\n", "a", "")));
    }
}
