//! The kubeconfig that points a client at the proxy.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};

pub const CA_FILE: &str = "ca.crt";

/// The token is inline because clients disagree about `tokenFile`.
pub struct Kubeconfig<'a> {
    pub server: SocketAddr,
    pub ca_pem: &'a str,
    pub token: &'a str,
    pub namespace: &'a str,
}

impl Kubeconfig<'_> {
    /// Works wherever it is copied.
    pub fn standalone(&self) -> String {
        self.render(&format!(
            "certificate-authority-data: {}",
            STANDARD.encode(self.ca_pem)
        ))
    }

    /// Needs [`CA_FILE`] beside it. Python's client copies an inline CA to a temporary file, and
    /// fails in a container that has nowhere to write one.
    pub(super) fn beside_ca_file(&self) -> String {
        self.render(&format!("certificate-authority: {CA_FILE}"))
    }

    fn render(&self, authority: &str) -> String {
        let server = self.server;
        // Quoted, or YAML would read a namespace such as `no` or `010` as something else.
        let [token, namespace] = [self.token, self.namespace].map(serde_json::Value::from);
        format!(
            r#"apiVersion: v1
kind: Config
current-context: kube-hush
clusters:
- name: kube-hush
  cluster:
    server: "https://{server}"
    {authority}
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
}
