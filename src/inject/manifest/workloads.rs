//! Finding the pods and pod templates in a document.

use serde_json::Value;

/// Any kind with containers at one of these places is a workload, custom kinds included.
const TEMPLATES: [&str; 3] = [
    "/spec/template",
    "/spec/jobTemplate/spec/template",
    "/template",
];
/// Kinds that are broken without a template, and where each has it.
const BUILT_IN: [(&str, &str, &str); 9] = [
    ("", "Pod", ""),
    ("", "PodTemplate", TEMPLATES[2]),
    ("", "ReplicationController", TEMPLATES[0]),
    ("apps", "Deployment", TEMPLATES[0]),
    ("apps", "StatefulSet", TEMPLATES[0]),
    ("apps", "DaemonSet", TEMPLATES[0]),
    ("apps", "ReplicaSet", TEMPLATES[0]),
    ("batch", "Job", TEMPLATES[0]),
    ("batch", "CronJob", TEMPLATES[1]),
];

/// A Kubernetes object: a document, or an item of a list.
pub struct Object<'a> {
    pub pointer: String,
    pub value: &'a Value,
    pub kind: &'a str,
}

pub fn objects(document: &Value) -> Vec<Object<'_>> {
    let mut found = Vec::new();
    collect(document, String::new(), "", &mut found);
    found
}

fn collect<'a>(value: &'a Value, pointer: String, item_kind: &'a str, found: &mut Vec<Object<'a>>) {
    // The apiserver leaves the kind out of the items of a list such as PodList.
    let kind = value["kind"].as_str().unwrap_or(item_kind);
    match (kind.strip_suffix("List"), value["items"].as_array()) {
        (Some(item_kind), Some(items)) => {
            for (at, item) in items.iter().enumerate() {
                collect(item, format!("{pointer}/items/{at}"), item_kind, found);
            }
        }
        _ => found.push(Object {
            pointer,
            value,
            kind,
        }),
    }
}

impl Object<'_> {
    pub fn name(&self) -> &str {
        let metadata = &self.value["metadata"];
        let name = metadata["name"].as_str();
        name.or(metadata["generateName"].as_str())
            .unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.value["metadata"]["namespace"].as_str()
    }

    /// The pointer from the object to its pod or pod template.
    pub fn pod_pointer(&self) -> Option<&'static str> {
        let version = self.value["apiVersion"].as_str();
        let group = version.map(|it| it.rsplit_once('/').map_or("", |(group, _)| group));
        let built_in = BUILT_IN.into_iter().find(|(its_group, kind, _)| {
            kind.eq_ignore_ascii_case(self.kind) && group.is_none_or(|group| group == *its_group)
        });
        let has_containers = |at: &&str| {
            let template = self.value.pointer(at);
            template.is_some_and(|template| template["spec"]["containers"].is_array())
        };
        built_in
            .map(|(.., at)| at)
            .or(TEMPLATES.into_iter().find(has_containers))
    }

    /// `selector` is `NAME` or `KIND/NAME`.
    pub fn is_named(&self, selector: &str) -> bool {
        match selector.split_once('/') {
            Some((kind, name)) => {
                // `kubectl get -o name` adds the group: deployment.apps/NAME.
                let kind = kind.split('.').next().unwrap_or_default();
                kind.eq_ignore_ascii_case(self.kind) && name == self.name()
            }
            None => selector == self.name(),
        }
    }
}

pub fn account_of(pod: &Value) -> &str {
    let named = |key| {
        pod["spec"][key]
            .as_str()
            .filter(|name: &&str| !name.is_empty())
    };
    named("serviceAccountName")
        .or(named("serviceAccount"))
        .unwrap_or("default")
}

/// Whether `account` is that of `pod`, and mounts no token by default.
pub fn withholds_token(account: &Value, pod: &Value) -> bool {
    account["automountServiceAccountToken"] == false
        && account["metadata"]["name"] == account_of(pod)
}
