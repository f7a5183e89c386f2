//! What an export says about where a record comes from, and about the export itself.

use super::partial_json::{text_at, text_of};

/// The cluster and the apiserver that wrote a record. A name that the export lacks is empty.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub cluster: String,
    /// A log stream, a pod or a node.
    pub apiserver: String,
}

impl Origin {
    /// Takes the names from one member of a record or of its wrapper.
    pub(super) fn read_member(&mut self, key: &[u8], value: &[u8]) {
        let (name, text) = match key {
            // Azure writes one id in upper case to storage, and in lower case to its tables.
            b"_ResourceId" | b"ResourceId" | b"resourceId" => {
                (&mut self.cluster, text_of(value).to_lowercase().into())
            }
            b"logGroup" | b"@log" | b"cluster" | b"cluster_name" => {
                (&mut self.cluster, text_of(value))
            }
            b"openshift" => (&mut self.cluster, text_at(value, &["cluster_id"])),
            // Loki's API, and logcli.
            b"stream" | b"labels" => (&mut self.cluster, text_at(value, &["cluster"])),
            b"resource" => (&mut self.cluster, gke_cluster(value).into()),
            b"logStreamName" | b"logStream" | b"@logStream" | b"PodName" | b"pod" | b"pod_s"
            | b"hostname" => (&mut self.apiserver, text_of(value)),
            _ => return,
        };
        if !text.is_empty() {
            *name = text.into_owned();
        }
    }
}

/// Returns `PROJECT/LOCATION/NAME`, or nothing if `resource` is not a cluster.
fn gke_cluster(resource: &[u8]) -> String {
    let label = |name| text_at(resource, &["labels", name]);
    let name = label("cluster_name");
    if name.is_empty() {
        return String::new();
    }
    format!("{}/{}/{name}", label("project_id"), label("location"))
}

/// The most rows that Azure's portal, Logs Insights and Log Analytics return.
const ROW_LIMITS: [u64; 4] = [1_000, 10_000, 30_000, 500_000];
/// Log Analytics also ends a result at about 100 MB, of which it bills only a part.
const AZ_BYTE_LIMIT: u64 = 60_000_000;

/// The signs that an input is the result of a query, which its service may have cut.
#[derive(Clone, Copy, Default)]
pub struct QueryResult {
    pub(super) is_query: bool,
    is_from_az: bool,
    /// From the column that the documented query for AKS adds.
    expected_rows: Option<u64>,
    pub(super) bytes: u64,
}

/// Why an input is known or likely to be only a part of what was exported.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum CutOff {
    #[error("it ends in the middle of its data")]
    Unfinished,
    #[error("it has {rows} of the {expected} rows that its query matched")]
    MissingRows { rows: u64, expected: u64 },
    #[error("it has exactly {0} rows, which is where log queries stop")]
    AtRowLimit(u64),
    #[error("it is near the size at which `az` drops rows without a word")]
    AtSizeLimit,
}

impl QueryResult {
    /// Takes the signs from one member of a record or of its wrapper.
    pub(super) fn read_member(&mut self, key: &[u8], value: &[u8]) {
        match key {
            b"TimeGenerated" | b"@message" => self.is_query = true,
            b"TableName" => self.is_from_az = true,
            b"ExpectedRows" => self.expected_rows = super::locale::parse_count(value),
            _ => {}
        }
    }

    /// Judges an input that had `rows` records. A query returns its rows in no order, so one that
    /// is cut has holes everywhere, and is not just a shorter log.
    pub(super) fn cut_off(self, rows: u64) -> Option<CutOff> {
        if let Some(expected) = self.expected_rows {
            // Records keep arriving between the count and the rows.
            let is_cut = rows < expected - expected / 100;
            return is_cut.then_some(CutOff::MissingRows { rows, expected });
        }
        if self.is_query && ROW_LIMITS.contains(&rows) {
            return Some(CutOff::AtRowLimit(rows));
        }
        (self.is_from_az && self.bytes >= AZ_BYTE_LIMIT).then_some(CutOff::AtSizeLimit)
    }
}
