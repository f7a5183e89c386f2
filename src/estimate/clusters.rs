//! The clusters in an export. Their accounts and objects have the same names, so they are kept apart.

use super::{accounts::Accounts, coverage::Sources, truncate::truncate_name};

/// Clusters are numbered from 0, in the order in which they are first read.
pub type ClusterId = u8;

/// The name of the cluster of those records that name none, beside others that do.
const UNNAMED: &str = "unnamed";

/// What the records of one cluster have shown while they were read.
#[derive(Default)]
pub struct Cluster {
    /// As the export has it, such as an Azure resource id. Empty if it has none.
    id: String,
    records: u64,
    pub accounts: Accounts,
    pub sources: Sources,
}

impl Cluster {
    /// Returns the part of the id that people call the cluster by.
    fn short_name(&self) -> &str {
        if self.id.is_empty() {
            return UNNAMED;
        }
        // The log group of EKS is `/aws/eks/NAME/cluster`.
        let id = self.id.strip_suffix("/cluster").unwrap_or(&self.id);
        id.rsplit('/').next().unwrap_or(id)
    }
}

/// Why no cluster can be estimated.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("the log has more than 256 clusters; export one")]
    TooMany,
    #[error("--cluster: the log has no cluster {name:?}. It names {known:?}")]
    NoSuchCluster { name: String, known: Vec<String> },
    #[error("--cluster: the log's records name no cluster, so leave the flag out")]
    Unnamed,
}

/// Every cluster in the input.
#[derive(Default)]
pub struct Clusters(Vec<Cluster>);

impl Clusters {
    /// Counts a record of the cluster with this id, and returns that cluster.
    pub fn count_record(&mut self, id: &str) -> Result<(ClusterId, &mut Cluster), ClusterError> {
        let id = truncate_name(id);
        let known = self.0.iter().position(|cluster| cluster.id == id);
        let index = known.unwrap_or(self.0.len());
        let number = ClusterId::try_from(index).map_err(|_| ClusterError::TooMany)?;
        if known.is_none() {
            self.0.push(Cluster {
                id: id.into(),
                ..Cluster::default()
            });
        }
        let cluster = &mut self.0[index];
        cluster.records += 1;
        Ok((number, cluster))
    }

    /// Returns the cluster with this name or id. Without a name it is the one with most records.
    pub fn select(&self, name: Option<&str>) -> Result<(ClusterId, &Cluster), ClusterError> {
        let is_meant = |cluster: &Cluster| {
            name.is_none_or(|name| {
                name.eq_ignore_ascii_case(&cluster.id)
                    || name.eq_ignore_ascii_case(self.unique_name(cluster))
            })
        };
        (0..=ClusterId::MAX)
            .zip(&self.0)
            .filter(|(_, cluster)| is_meant(cluster))
            .max_by_key(|(_, cluster)| (cluster.records, &cluster.id))
            .ok_or_else(|| self.not_found(name.unwrap_or_default()))
    }

    fn not_found(&self, name: &str) -> ClusterError {
        let known = self.names();
        if known.is_empty() {
            return ClusterError::Unnamed;
        }
        let name = name.into();
        ClusterError::NoSuchCluster { name, known }
    }

    /// Returns a cluster's name, unless the input names no cluster at all.
    pub fn name_of(&self, cluster: &Cluster) -> Option<String> {
        let is_named = self.0.len() > 1 || !cluster.id.is_empty();
        is_named.then(|| self.unique_name(cluster).into())
    }

    /// Returns the names that `--cluster` takes, in order.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.iter().filter_map(|it| self.name_of(it)).collect();
        names.sort();
        names
    }

    /// Returns the short name, or the whole id if another cluster has the same short name.
    fn unique_name<'a>(&self, cluster: &'a Cluster) -> &'a str {
        let name = cluster.short_name();
        let namesakes = self.0.iter().filter(|other| other.short_name() == name);
        if namesakes.count() > 1 {
            &cluster.id
        } else {
            name
        }
    }
}
