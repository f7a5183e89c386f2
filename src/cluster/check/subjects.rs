//! The workloads that a check is about, each with its pods.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tower::BoxError;

use crate::{
    client::Api,
    cluster::{
        Selection, Workload,
        pods::{Pod, sidecar_of, text},
    },
    inject::pod::{LABEL, list, stray_label, wants_sidecar},
};

/// These are found even while they have no pod.
const LISTED_KINDS: [&str; 3] = ["deployment", "statefulset", "daemonset"];

pub struct Subject {
    pub namespace: String,
    pub workload: Workload,
    /// Null if only its pods are known.
    pub owner: Value,
    pub pods: Vec<Pod>,
}

/// By name, those that say anything of the sidecar.
pub type Namespaces = BTreeMap<String, Value>;

impl Subject {
    pub fn new(namespace: &str, workload: Workload, object: Value) -> Self {
        Self {
            namespace: namespace.into(),
            owner: if workload.kind == "pod" {
                Value::Null
            } else {
                object
            },
            workload,
            pods: Vec::new(),
        }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.workload)
    }

    pub fn template(&self) -> &Value {
        match self.pods.first() {
            Some(pod) if self.owner.is_null() => &pod.0,
            _ => &self.owner["spec"]["template"],
        }
    }

    /// What its controller would make of `template`.
    pub fn pod_of(&self, template: &Value) -> Value {
        let metadata = &template["metadata"];
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "kube-hush-check", "labels": metadata["labels"], "annotations": metadata["annotations"]},
            "spec": template["spec"],
        });
        let claims = list(&self.owner["spec"]["volumeClaimTemplates"]).iter();
        let claims: Vec<_> = claims.map(|claim| &claim["metadata"]["name"]).collect();
        let own = list(&template["spec"]["volumes"])
            .iter()
            .filter(|it| !claims.contains(&&it["name"]));
        let claimed = claims
            .iter()
            .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        let volumes: Vec<_> = own.cloned().chain(claimed).collect();
        json_patch::merge(
            &mut pod["spec"],
            &json!({"volumes": volumes, "nodeName": null, "ephemeralContainers": null}),
        );
        pod
    }
}

/// The one that is named, or else all that have the sidecar, ask for it, or seem to.
pub async fn find(
    api: &Api,
    selection: &Selection,
    namespaces: &Namespaces,
) -> Result<Vec<Subject>, BoxError> {
    if let (Some(workload), Some(namespace)) = (&selection.workload, &selection.namespace) {
        let mut subject = Subject::new(
            namespace,
            workload.clone(),
            workload.get(api, namespace).await?,
        );
        selection
            .each_pod(api, |pod| subject.pods.push(pod))
            .await?;
        return match subject.template().is_object() {
            true => Ok(vec![subject]),
            false => Err(format!("{workload} has ended").into()),
        };
    }
    let is_concerned = |namespace: &str, pod: &Value| {
        let is_namespace_in = namespaces.get(namespace).is_some_and(says_yes);
        selection.workload.is_some()
            || sidecar_of(pod).is_some()
            || !matches!(wants_sidecar(pod), Ok(Some(false)))
                && (is_namespace_in || mentions_us(pod))
    };
    let mut subjects = BTreeMap::new();
    for kind in LISTED_KINDS {
        let take = |object: Value| {
            let [namespace, name] =
                ["namespace", "name"].map(|key| text(&object["metadata"][key]).to_owned());
            let workload = Workload {
                kind: kind.into(),
                name,
            };
            if selection.workload.as_ref().is_none_or(|it| *it == workload)
                && (is_concerned(&namespace, &object["spec"]["template"]) || mentions_us(&object))
            {
                let subject = Subject::new(&namespace, workload.clone(), object);
                subjects.insert((namespace, workload), subject);
            }
        };
        let listed = api.each_item(&selection.collection(kind), "", take).await;
        listed.map_err(|error| format!("cannot list the {kind}s: {error}"))?;
    }
    let take = |pod: Pod| {
        let key = (pod.namespace().to_owned(), pod.workload());
        if subjects.contains_key(&key) || is_concerned(&key.0, &pod.0) {
            let new = || Subject::new(pod.namespace(), pod.workload(), Value::Null);
            subjects.entry(key).or_insert_with(new).pods.push(pod);
        }
    };
    selection.each_pod(api, take).await?;
    match subjects.is_empty() && selection.workload.is_some() {
        true => Err(format!("there is no pod {selection}").into()),
        false => Ok(subjects.into_values().collect()),
    }
}

pub async fn namespaces(api: &Api, selection: &Selection) -> Result<Namespaces, BoxError> {
    let mut all = match &selection.namespace {
        Some(name) => vec![api.get(&format!("/api/v1/namespaces/{name}")).await?],
        None => api.list("/api/v1/namespaces").await?,
    };
    all.retain(mentions_us);
    let named = |namespace: Value| (text(&namespace["metadata"]["name"]).to_owned(), namespace);
    Ok(all.into_iter().map(named).collect())
}

/// Only a label selects a namespace.
pub fn says_yes(namespace: &Value) -> bool {
    !namespace["metadata"]["labels"][LABEL].is_null()
        && matches!(wants_sidecar(namespace), Ok(Some(true)))
}

fn mentions_us(object: &Value) -> bool {
    !matches!(wants_sidecar(object), Ok(None | Some(false))) || stray_label(object).is_some()
}
