//! How many of some facts a reader is served at each level.

use std::collections::HashMap;

use doss_gate::decision::Gate;
use doss_gate::topic::Topic;

use super::VaultState;

impl VaultState {
    /// For each gate, from `no` up to `full`.
    pub fn tally<'g>(
        &self,
        gates: impl Iterator<Item = &'g Gate<'g>>,
        topics: &[&Topic],
    ) -> Vec<[usize; 3]> {
        let mut classes = HashMap::new();
        for &topic in topics {
            classes.entry(self.class(topic)).or_insert((topic, 0)).1 += 1;
        }
        let tally = |gate| {
            let mut tally = [0; 3];
            for (topic, facts) in classes.values() {
                tally[self.explain(gate, topic).served_level() as usize] += facts;
            }
            tally
        };
        gates.map(tally).collect()
    }
}
