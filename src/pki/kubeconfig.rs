//! The kubeconfig that points a client at the proxy.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};

/// The token is inline because clients disagree about `tokenFile`.
pub fn kubeconfig(server: SocketAddr, ca_pem: &str, token: &str, namespace: &str) -> String {
    let ca = STANDARD.encode(ca_pem);
    // Quoted, or YAML would read a namespace such as `no` or `010` as something else.
    let [token, namespace] = [token, namespace].map(serde_json::Value::from);
    format!(
        r#"apiVersion: v1
kind: Config
current-context: kube-hush
clusters:
- name: kube-hush
  cluster:
    server: "https://{server}"
    certificate-authority-data: {ca}
users:
- name: kube-hush
  user:
    token: {token}
contexts:
- name: kube-hush
  context:
    cluster: kube-hush
    user: kube-hush
    namespace: {namespace}
"#
    )
}
