//! Finding the workloads that a check is about, each with its pods.

use std::collections::{BTreeMap, btree_map::Entry};

use kube::{Client, api::ListParams};
use serde_json::Value;

use super::{labels, namespaces::LabelledNamespaces, stored_workload::StoredWorkload};
use crate::cluster::{
    pods::{Pod, sidecar_of, str_or_empty},
    selection::{ListError, Selection},
    workload::{GetWorkloadError, ROLLING_KINDS, Workload, api_of_kind},
};

/// Why the workloads to check could not be found.
#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error(transparent)]
    Get(#[from] GetWorkloadError),
    #[error(transparent)]
    List(#[from] ListError),
    #[error("{0} has ended")]
    Ended(Workload),
    #[error("there is no pod {0}")]
    NoPod(Selection),
}

/// Finds the workload that is named, or else all that have the sidecar, ask for it, or seem to.
pub async fn find(
    client: &Client,
    selection: &Selection,
    namespaces: &LabelledNamespaces,
) -> Result<Vec<StoredWorkload>, FindError> {
    if let Some(id) = &selection.workload
        && let Some(namespace) = &selection.namespace
    {
        return Ok(vec![get_named(client, selection, namespace, id).await?]);
    }

    let mut search = WorkloadSearch {
        selection,
        namespaces,
        found: BTreeMap::new(),
    };
    // These kinds are found even while they have no pod. The others are found through their pods.
    for kind in ROLLING_KINDS {
        api_of_kind(client, kind, selection.namespace.as_deref())
            .visit(ListParams::default(), |object| {
                search.add_object(kind, object)
            })
            .await
            .map_err(|source| ListError { kind, source })?;
    }
    selection
        .visit_pods(client, |pod| search.add_pod(pod))
        .await?;
    if search.found.is_empty() && selection.workload.is_some() {
        return Err(FindError::NoPod(selection.clone()));
    }
    Ok(search.found.into_values().collect())
}

async fn get_named(
    client: &Client,
    selection: &Selection,
    namespace: &str,
    id: &Workload,
) -> Result<StoredWorkload, FindError> {
    let object = id.get(client, namespace).await?;
    // A bare pod has no template. It is listed below, unless it has ended.
    let object = if id.kind == "pod" { None } else { Some(object) };
    let mut workload = StoredWorkload::new(namespace, id.clone(), object);
    selection
        .visit_pods(client, |pod| workload.pods.push(pod))
        .await?;
    if !workload.template().is_object() {
        return Err(FindError::Ended(id.clone()));
    }
    Ok(workload)
}

/// Collects the workloads to check from lists of workloads and of pods.
struct WorkloadSearch<'a> {
    selection: &'a Selection,
    namespaces: &'a LabelledNamespaces,
    /// By namespace and workload.
    found: BTreeMap<(String, Workload), StoredWorkload>,
}

impl WorkloadSearch<'_> {
    fn add_object(&mut self, kind: &str, object: Value) {
        let namespace = str_or_empty(&object["metadata"]["namespace"]).to_owned();
        let id = Workload::new(kind, str_or_empty(&object["metadata"]["name"]));
        let is_wanted = match &self.selection.workload {
            Some(named) => *named == id,
            // A label on the workload itself does nothing, which is worth a finding.
            None => {
                self.concerns_sidecar(&namespace, &object["spec"]["template"])
                    || labels::seems_to_opt_in(&object)
            }
        };
        if is_wanted {
            let workload = StoredWorkload::new(&namespace, id.clone(), Some(object));
            self.found.insert((namespace, id), workload);
        }
    }

    /// Takes a pod that the selection has let through.
    fn add_pod(&mut self, pod: Pod) {
        let is_wanted =
            self.selection.workload.is_some() || self.concerns_sidecar(pod.namespace(), pod.json());
        let workload = match self
            .found
            .entry((pod.namespace().to_owned(), pod.workload()))
        {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) if is_wanted => {
                entry.insert(StoredWorkload::new(pod.namespace(), pod.workload(), None))
            }
            Entry::Vacant(_) => return,
        };
        workload.pods.push(pod);
    }

    /// Whether a pod or a pod template has the sidecar, asks for it, or seems to.
    fn concerns_sidecar(&self, namespace: &str, pod: &Value) -> bool {
        if sidecar_of(pod).is_some() {
            return true;
        }
        if labels::opts_out(pod) {
            return false;
        }
        self.namespaces.opts_in(namespace) || labels::seems_to_opt_in(pod)
    }
}
