//! A dependency graph that hands out each node once the nodes that it waits for have finished.

use std::collections::{BTreeMap, BTreeSet};

pub(crate) struct JobGraph<K, N> {
    /// The nodes that are not ready, each with the number of nodes that it still waits for.
    waiting: BTreeMap<K, (usize, N)>,
    dependents: BTreeMap<K, Vec<K>>,
    ready: Vec<(K, N)>,
}

impl<K: Ord + Clone, N> JobGraph<K, N> {
    /// Builds the graph. Each item is a key, the keys of the nodes that have to finish first, and the node itself.
    pub(crate) fn new(nodes: impl IntoIterator<Item = (K, (Vec<K>, N))>) -> Self {
        let mut graph = Self { waiting: BTreeMap::new(), dependents: BTreeMap::new(), ready: Vec::new() };
        for (key, (after, node)) in nodes {
            let after = BTreeSet::from_iter(after);
            match after.len() {
                0 => graph.ready.push((key.clone(), node)),
                count => _ = graph.waiting.insert(key.clone(), (count, node)),
            }
            after.into_iter().for_each(|first| graph.dependents.entry(first).or_default().push(key.clone()));
        }
        graph
    }

    /// Takes out the nodes that have nothing left to wait for. Each node is returned only once.
    pub(crate) fn take_ready(&mut self) -> Vec<(K, N)> {
        std::mem::take(&mut self.ready)
    }

    pub(crate) fn finish(&mut self, key: &K) {
        for dependent in self.dependents.remove(key).unwrap_or_default() {
            match self.waiting.remove(&dependent).expect("a dependent waits") {
                (1, node) => self.ready.push((dependent, node)),
                (count, node) => _ = self.waiting.insert(dependent, (count - 1, node)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_node_is_ready_as_soon_as_its_own_dependencies_have_finished() {
        let nodes = [('a', ""), ('b', ""), ('c', "a"), ('d', "bcc")];
        let mut graph = super::JobGraph::new(nodes.map(|(key, after)| (key, (after.chars().collect(), ()))));
        for (finished, ready) in [('-', "ab"), ('a', "c"), ('c', ""), ('b', "d"), ('d', "")] {
            graph.finish(&finished);
            assert_eq!(String::from_iter(graph.take_ready().iter().map(|(key, ())| key)), ready);
        }
    }
}
