//! Finds the Kubernetes objects in a document, and the pod or pod template in each of them.

use serde_json::Value;

// JSON pointers from an object to its pod or pod template.
const ITSELF: &str = "";
const SPEC_TEMPLATE: &str = "/spec/template";
const JOB_TEMPLATE: &str = "/spec/jobTemplate/spec/template";
const TEMPLATE: &str = "/template";

/// The group and kind of each built-in workload, and the pointer to its pod or pod template.
const BUILT_IN_WORKLOADS: [(&str, &str, &str); 9] = [
    ("", "Pod", ITSELF),
    ("", "PodTemplate", TEMPLATE),
    ("", "ReplicationController", SPEC_TEMPLATE),
    ("apps", "Deployment", SPEC_TEMPLATE),
    ("apps", "StatefulSet", SPEC_TEMPLATE),
    ("apps", "DaemonSet", SPEC_TEMPLATE),
    ("apps", "ReplicaSet", SPEC_TEMPLATE),
    ("batch", "Job", SPEC_TEMPLATE),
    ("batch", "CronJob", JOB_TEMPLATE),
];

/// A Kubernetes object: a whole document, or an item of a list.
pub struct ManifestObject<'a> {
    /// The JSON pointer from the document to the object.
    pub pointer: String,
    pub value: &'a Value,
    /// The object's own kind, or else the kind of items that its list has.
    pub kind: &'a str,
}

/// The objects in `document`. Lists, and lists inside lists, are replaced by their items.
pub fn objects_in(document: &Value) -> Vec<ManifestObject<'_>> {
    let mut found = Vec::new();
    collect(document, String::new(), None, &mut found);
    found
}

fn collect<'a>(
    value: &'a Value,
    pointer: String,
    kind_from_list: Option<&'a str>,
    found: &mut Vec<ManifestObject<'a>>,
) {
    // The apiserver leaves the kind out of the items of a list such as PodList.
    let kind = value["kind"].as_str().or(kind_from_list);
    let kind = kind.unwrap_or_default();
    if let Some(item_kind) = kind.strip_suffix("List")
        && let Some(items) = value["items"].as_array()
    {
        for (index, item) in items.iter().enumerate() {
            let item_pointer = format!("{pointer}/items/{index}");
            collect(item, item_pointer, Some(item_kind), found);
        }
    } else {
        found.push(ManifestObject {
            pointer,
            value,
            kind,
        });
    }
}

impl ManifestObject<'_> {
    /// The object's `name`, or else its `generateName`. Empty if it has neither.
    pub fn name(&self) -> &str {
        let metadata = &self.value["metadata"];
        let name = metadata["name"].as_str();
        name.or(metadata["generateName"].as_str())
            .unwrap_or_default()
    }

    /// The object's namespace, if its manifest names one.
    pub fn namespace(&self) -> Option<&str> {
        self.value["metadata"]["namespace"].as_str()
    }

    /// The JSON pointer from the object to its pod or pod template. `None` if it is no workload.
    ///
    /// A built-in workload has a pointer even if its template is missing, so that the user is told.
    /// Any other kind is a workload if it has containers in one of the usual places.
    pub fn pod_pointer(&self) -> Option<&'static str> {
        for (group, kind, pointer) in BUILT_IN_WORKLOADS {
            if kind.eq_ignore_ascii_case(self.kind) && self.group().is_none_or(|own| own == group) {
                return Some(pointer);
            }
        }
        [SPEC_TEMPLATE, JOB_TEMPLATE, TEMPLATE]
            .into_iter()
            .find(|pointer| {
                let template = self.value.pointer(pointer);
                template.is_some_and(|template| template["spec"]["containers"].is_array())
            })
    }

    /// Whether the object is itself a pod, and not the owner of a pod template.
    pub fn is_pod(&self) -> bool {
        self.pod_pointer() == Some(ITSELF)
    }

    /// Whether `selector`, which is `NAME` or `KIND/NAME`, names this object.
    pub fn is_named(&self, selector: &str) -> bool {
        let Some((kind, name)) = selector.split_once('/') else {
            return selector == self.name();
        };
        // `kubectl get -o name` adds the group: deployment.apps/NAME.
        let kind = kind.split('.').next().unwrap_or_default();
        kind.eq_ignore_ascii_case(self.kind) && name == self.name()
    }

    /// The API group, which is empty for the core group. `None` if there is no `apiVersion`.
    fn group(&self) -> Option<&str> {
        let api_version = self.value["apiVersion"].as_str()?;
        Some(api_version.rsplit_once('/').map_or("", |(group, _)| group))
    }
}
