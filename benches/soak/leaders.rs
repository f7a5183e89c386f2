//! When each operator process acted as the leader, from the times in the kubelet's logs.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use time::{OffsetDateTime, format_description::well_known::Rfc3339};

/// By each process's log. A process that loses its Lease exits, so each has one term at most.
#[derive(Default)]
pub struct Terms(BTreeMap<PathBuf, (OffsetDateTime, OffsetDateTime)>);

impl Terms {
    /// Call it often, since the kubelet keeps only a container's last two logs.
    pub fn read(&mut self, node: &Path) {
        let within = |dir: PathBuf| {
            fs::read_dir(dir)
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| it.path())
        };
        for log in
            within(node.join("data/var/log/pods")).flat_map(|pod| within(pod.join("manager")))
        {
            let text = fs::read_to_string(&log).unwrap_or_default();
            let mut passes = text.lines().filter(|line| line.contains(" reconciled "));
            let time = |line: &str| {
                OffsetDateTime::parse(line.split(' ').next().unwrap(), &Rfc3339).unwrap()
            };
            if let Some(first) = passes.next().map(time) {
                self.0
                    .insert(log, (first, passes.next_back().map_or(first, time)));
            }
        }
    }

    /// Returns how many there were.
    pub fn assert_one_at_a_time(&self, namespace: &str) -> usize {
        let is_own = |log: &Path| log.to_string_lossy().contains(&format!("/{namespace}_"));
        let mut terms: Vec<_> = self
            .0
            .iter()
            .filter(|(log, _)| is_own(log))
            .map(|(_, term)| term)
            .collect();
        terms.sort();
        assert!(
            !terms.is_empty() && terms.windows(2).all(|two| two[0].1 < two[1].0),
            "{terms:#?}"
        );
        terms.len()
    }
}
