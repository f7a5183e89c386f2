//! Finds a pod template into which the operator has copied the proxy's loopback address.
//!
//! Such a pod has no proxy behind that address, and so cannot reach the apiserver.

use std::net::SocketAddr;

use memchr::memmem;

use super::Exchange;
use crate::api::route::Verb;

const WORKLOADS: [(&str, &str); 8] = [
    ("", "pods"),
    ("", "replicationcontrollers"),
    ("apps", "daemonsets"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("apps", "statefulsets"),
    ("batch", "cronjobs"),
    ("batch", "jobs"),
];

/// Searches bodies as bytes, since JSON, YAML and protobuf all hold their strings as they are.
pub struct CopiedAddress {
    host: String,
    port: String,
    host_and_port: String,
}

impl CopiedAddress {
    /// For a proxy that listens on `address`.
    pub fn new(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_string(),
            port: address.port().to_string(),
            host_and_port: address.to_string(),
        }
    }

    /// The workload that `exchange` has written, if it holds the address. Its form is
    /// `RESOURCE NAMESPACE/NAME`, and the name is empty for a create.
    pub fn find(&self, exchange: &Exchange<'_>) -> Option<String> {
        let route = exchange.request.route;
        let is_workload = matches!(route.verb, Verb::Create | Verb::Update | Verb::Patch)
            && route.subresource.is_empty()
            && WORKLOADS.contains(&(route.resource.group, route.resource.plural));
        if !is_workload {
            return None;
        }
        let body = exchange.request.body?;
        let has = |text: &str| memmem::find(body, text.as_bytes()).is_some();
        let has_address = has(&self.host)
            && (has_number(body, &self.host_and_port)
                || has("KUBERNETES_SERVICE_HOST") && has_number(body, &self.port));
        // The address is right beside a sidecar of the pod's own. On the node's network it may be
        // too: k3s has a load balancer on the proxy's default port.
        let is_on_node = has(r#""hostNetwork":true"#) || has("hostNetwork: true");
        if !has_address || has("kube-hush") || is_on_node {
            return None;
        }
        Some(format!(
            "{} {}/{}",
            route.resource, route.namespace, route.name
        ))
    }
}

/// Whether `body` has `text` with no digit on either side, as it would in a version or a uid.
fn has_number(body: &[u8], text: &str) -> bool {
    memmem::find_iter(body, text).any(|start| {
        let neighbours = [body[..start].last(), body.get(start + text.len())];
        !neighbours.into_iter().flatten().any(u8::is_ascii_digit)
    })
}
