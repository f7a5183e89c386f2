//! A workload as the apiserver has it, and the pod that its controller would create.

use serde_json::{Value, json};

use crate::{
    cluster::{Workload, pods::Pod},
    inject::pod::{controller, list},
};

/// The name of each pod that is created in a dry run.
pub const DRY_RUN_POD_NAME: &str = "kube-hush-check";

/// A workload's object and its pods.
pub struct StoredWorkload {
    pub namespace: String,
    pub id: Workload,
    /// The object that holds the pod template, such as a Deployment. It is `None` for a bare pod,
    /// and for a workload that is known only as the owner of its pods.
    pub object: Option<Value>,
    pub pods: Vec<Pod>,
}

impl StoredWorkload {
    /// A workload whose pods are still to be added.
    pub fn new(namespace: &str, id: Workload, object: Option<Value>) -> Self {
        Self {
            namespace: namespace.to_owned(),
            id,
            object,
            pods: Vec::new(),
        }
    }

    /// The subject of its findings, such as `shop/deployment/my-operator`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.id)
    }

    /// The pod template. Without an object the first pod stands in, and without a pod it is null.
    pub fn template(&self) -> &Value {
        match (&self.object, self.pods.first()) {
            (Some(object), _) => &object["spec"]["template"],
            (None, Some(pod)) => pod.json(),
            (None, None) => &Value::Null,
        }
    }

    /// The pod that the workload's controller would make from `template`.
    pub fn pod_from(&self, template: &Value) -> Value {
        let metadata = &template["metadata"];
        let mut pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": DRY_RUN_POD_NAME,
                "labels": metadata["labels"],
                "annotations": metadata["annotations"],
            },
            "spec": template["spec"],
        });
        // The webhook asks who controls a pod. Only one that stands in for its template says so.
        if let Some(owner) = controller(template) {
            let mut owner = owner.clone();
            owner["blockOwnerDeletion"] = false.into();
            pod["metadata"]["ownerReferences"] = json!([owner]);
        }
        // The nulls remove what a running pod has gained, if one stands in for the template.
        let changes = json!({
            "volumes": self.volumes(template),
            "nodeName": null,
            "ephemeralContainers": null,
        });
        json_patch::merge(&mut pod["spec"], &changes);
        pod
    }

    /// A StatefulSet adds a volume for each claim template, in place of any with the same name.
    fn volumes(&self, template: &Value) -> Vec<Value> {
        let mut volumes = list(&template["spec"]["volumes"]).to_vec();
        let Some(object) = &self.object else {
            return volumes;
        };
        for claim in list(&object["spec"]["volumeClaimTemplates"]) {
            let name = &claim["metadata"]["name"];
            volumes.retain(|volume| volume["name"] != *name);
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        }
        volumes
    }
}
