//! The Site that an operator is given, and what others do to it and to its children.

use serde_json::{Value, json};
use testbed::crd::install_definition;
use testbed::fixture::object;
use testbed::{Call, ControlPlane, Fixture};

use crate::operator::operators_dir;

const API: &str = "kube-hush.example/v1";
const NAME: &str = "blog";

/// The Site's kind, then its children's.
pub const KINDS: [(&str, &str); 4] = [
    (API, "sites"),
    ("v1", "configmaps"),
    ("v1", "services"),
    ("apps/v1", "deployments"),
];

pub async fn install_kind(plane: &ControlPlane) {
    let text = std::fs::read_to_string(operators_dir().join("site-crd.yaml")).unwrap();
    install_definition(&plane.admin(), &serde_saphyr::from_str(&text).unwrap()).await;
}

fn paths(t: &Fixture) -> [String; 4] {
    KINDS.map(|(api, resource)| t.path(api, resource, NAME))
}

/// Creates the Site or changes it. Each edition differs from the others in every child.
pub async fn publish(t: &Fixture, edition: u16) {
    let spec = json!({"content": edition.to_string(), "port": 8000 + edition, "replicas": edition});
    let site = object(API, "Site", NAME, json!({"spec": spec}));
    let [path, ..] = paths(t);
    t.admin
        .send(&Call::apply_as("author", &path, &site))
        .await
        .ok();
}

/// Edits two children and deletes the third.
pub async fn drift(t: &Fixture) {
    let [_, config_map, service, deployment] = paths(t);
    for call in [
        Call::merge_patch(&config_map, &json!({"data": {"index.html": "drifted"}})),
        Call::delete(&service),
        Call::merge_patch(&deployment, &json!({"spec": {"replicas": 99}})),
    ] {
        t.admin.send(&call).await.ok();
    }
}

/// Whether the children and the status are what the Site asks for.
pub async fn is_realised(t: &Fixture) -> bool {
    let mut found = Vec::new();
    for path in paths(t) {
        found.push(t.admin.send(&Call::get(&path)).await.json());
    }
    let [site, config_map, service, deployment] = <[Value; 4]>::try_from(found).unwrap();
    let spec = &site["spec"];
    site["status"]["observedGeneration"] == site["metadata"]["generation"]
        && config_map["data"]["index.html"] == spec["content"]
        && service["spec"]["ports"][0]["targetPort"] == spec["port"]
        && deployment["spec"]["replicas"] == spec["replicas"]
}

/// Every object of these kinds in the namespace, without what differs from one run to the next.
pub async fn objects(t: &Fixture) -> Vec<Value> {
    let mut objects = Vec::new();
    for (api, resource) in KINDS {
        let mut list = t.admin.get(&t.collection(api, resource)).await;
        objects.append(list["items"].as_array_mut().unwrap());
    }
    objects.iter_mut().for_each(remove_accidents);
    objects
}

fn remove_accidents(value: &mut Value) {
    const ACCIDENTS: [&str; 8] = [
        "namespace",
        "uid",
        "resourceVersion",
        "creationTimestamp",
        // These two tell the order in which an operator met a drift and a new edition.
        "generation",
        "managedFields",
        "clusterIP",
        "clusterIPs",
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_accidents),
        Value::Object(fields) => {
            fields.retain(|name, _| !ACCIDENTS.contains(&name.as_str()));
            fields.values_mut().for_each(remove_accidents);
        }
        _ => {}
    }
}
