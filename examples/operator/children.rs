//! What should exist for a Website. Each child bears its parent's name.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

pub fn website_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Website"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Child {
    ServiceAccount,
    ConfigMap,
    Secret,
    Service,
    Deployment,
    Ingress,
}

impl Child {
    pub const ALL: [Self; 6] = [
        Self::ServiceAccount,
        Self::ConfigMap,
        Self::Secret,
        Self::Service,
        Self::Deployment,
        Self::Ingress,
    ];

    pub fn resource(self) -> ApiResource {
        let (group, kind) = match self {
            Self::ServiceAccount => ("", "ServiceAccount"),
            Self::ConfigMap => ("", "ConfigMap"),
            Self::Secret => ("", "Secret"),
            Self::Service => ("", "Service"),
            Self::Deployment => ("apps", "Deployment"),
            Self::Ingress => ("networking.k8s.io", "Ingress"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
    }

    /// The object to apply, or `None` if this website should have none.
    pub fn desired(self, website: &DynamicObject) -> Option<Value> {
        let name = website.name_any();
        let spec = &website.data["spec"];
        let labels =
            json!({"app.kubernetes.io/name": "website", "app.kubernetes.io/instance": name});
        let mut object = match self {
            Self::ServiceAccount => json!({"automountServiceAccountToken": false}),
            Self::ConfigMap => json!({"data": {"GREETING": spec["greeting"]}}),
            Self::Secret => json!({"stringData": {"SITE_ID": website.uid()}}),
            Self::Service => json!({"spec": {
                "selector": labels,
                "ports": [{"name": "http", "port": 80, "targetPort": 8080}],
            }}),
            Self::Deployment => json!({"spec": {
                "replicas": spec["replicas"],
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels},
                    "spec": {
                        "serviceAccountName": name,
                        "containers": [{
                            "name": "web",
                            "image": spec["image"],
                            "ports": [{"containerPort": 8080}],
                            "envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}],
                            "resources": {"requests": {"cpu": "0.1", "memory": "64Mi"}},
                        }],
                    },
                },
            }}),
            Self::Ingress => json!({"spec": {"rules": [{
                "host": spec.get("host")?,
                "http": {"paths": [{
                    "path": "/",
                    "pathType": "Prefix",
                    "backend": {"service": {"name": name, "port": {"name": "http"}}},
                }]},
            }]}}),
        };
        let resource = self.resource();
        let owner = website.controller_owner_ref(&website_resource());
        object["apiVersion"] = resource.api_version.into();
        object["kind"] = resource.kind.into();
        object["metadata"] = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
        Some(object)
    }
}
