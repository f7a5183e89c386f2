//! The apiserver's audit log: the oracle for what reached it.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::Deserialize;

/// Everything but the apiserver's talk with itself, without bodies.
pub const METADATA_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ['system:apiserver']}
  - {level: Metadata}
";

/// The same, with both bodies of each write.
pub const WRITES_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ['system:apiserver']}
  - {level: RequestResponse, verbs: [create, update, patch, delete]}
  - {level: Metadata}
";

/// The levels at which EKS logs the resources that operators use.
pub const EKS_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ['system:apiserver']}
  - {level: None, nonResourceURLs: ['/healthz*', /version]}
  - {level: None, resources: [{group: '', resources: [events]}]}
  - level: Metadata
    resources:
      - {group: '', resources: [secrets, configmaps, serviceaccounts/token]}
      - {group: authentication.k8s.io, resources: [tokenreviews]}
  - level: Request
    verbs: [get, list, watch]
    resources: &built-in
      - {group: ''}
      - {group: admissionregistration.k8s.io}
      - {group: apiextensions.k8s.io}
      - {group: apiregistration.k8s.io}
      - {group: apps}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
      - {group: autoscaling}
      - {group: batch}
      - {group: certificates.k8s.io}
      - {group: networking.k8s.io}
      - {group: policy}
      - {group: rbac.authorization.k8s.io}
      - {group: scheduling.k8s.io}
      - {group: storage.k8s.io}
  - {level: RequestResponse, resources: *built-in}
  - {level: Metadata}
";

/// One line of the log. Absent fields are empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(rename = "auditID")]
    pub id: String,
    pub stage: String,
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub user: Subject,
    pub impersonated_user: Option<Subject>,
    pub user_agent: String,
    #[serde(rename = "objectRef")]
    pub object: ObjectRef,
    #[serde(rename = "responseStatus")]
    pub response: ResponseStatus,
    /// The length of the line.
    #[serde(skip)]
    pub bytes: usize,
    /// Whether this is the second record of a request that also has one for its start.
    #[serde(skip)]
    pub ends_stream: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub username: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResponseStatus {
    pub code: u16,
}

impl Record {
    /// Whether kube-hush sent the request for itself.
    pub fn is_own(&self) -> bool {
        self.user_agent.starts_with("kube-hush/")
    }

    pub fn is_write(&self) -> bool {
        matches!(
            &*self.verb,
            "create" | "update" | "patch" | "delete" | "deletecollection"
        )
    }
}

/// Reads each line once, however often it is asked.
///
/// The apiserver writes a record before it ends the reply, and a watch's first record before its
/// head. So the log is exact for every reply that has arrived.
pub struct AuditLog {
    pub path: PathBuf,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    offset: u64,
    open_streams: HashSet<String>,
    by_user: HashMap<String, Vec<Record>>,
}

impl AuditLog {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            index: Mutex::default(),
        }
    }

    /// Every record of `user`, oldest first. A finished watch has two.
    pub fn records(&self, user: &str) -> Vec<Record> {
        let mut index = self.index.lock();
        self.catch_up(&mut index);
        index.by_user.get(user).cloned().unwrap_or_default()
    }

    /// One record for each request of `user`, oldest first.
    pub fn requests(&self, user: &str) -> Vec<Record> {
        let mut records = self.records(user);
        records.retain(|record| !record.ends_stream);
        records
    }

    /// The whole lines so far that hold `text`.
    pub fn lines_with(&self, text: &str) -> Vec<String> {
        let log = std::fs::read(&self.path).expect("read the audit log");
        let log = String::from_utf8_lossy(&log);
        let lines = log.split_inclusive('\n');
        let lines = lines.filter(|line| line.ends_with('\n') && line.contains(text));
        lines.map(Into::into).collect()
    }

    /// The watches of `user` that have started and not ended.
    pub fn open_watches(&self, user: &str) -> Vec<Record> {
        let mut records = self.requests(user);
        let index = self.index.lock();
        records.retain(|record| record.verb == "watch" && index.open_streams.contains(&record.id));
        records
    }

    fn catch_up(&self, index: &mut Index) {
        let mut file = BufReader::new(File::open(&self.path).expect("open the audit log"));
        file.seek(SeekFrom::Start(index.offset)).unwrap();
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line).unwrap() > 0 && line.ends_with(b"\n") {
            index.offset += line.len() as u64;
            let mut record: Record = serde_json::from_slice(&line).expect("an audit record");
            record.bytes = line.len();
            if record.stage == "ResponseStarted" {
                index.open_streams.insert(record.id.clone());
            } else {
                record.ends_stream = index.open_streams.remove(&record.id);
            }
            index
                .by_user
                .entry(record.user.username.clone())
                .or_default()
                .push(record);
            line.clear();
        }
    }
}
