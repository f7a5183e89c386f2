//! The kubeconfig that points a client at the proxy.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};

pub const CA_FILE: &str = "ca.crt";

pub struct Kubeconfig {
    pub server: SocketAddr,
    pub ca_pem: String,
    /// The local token.
    pub token: String,
    pub namespace: String,
}

impl Kubeconfig {
    /// Works wherever it is copied.
    pub fn standalone(&self) -> String {
        let authority = STANDARD.encode(&self.ca_pem);
        self.render(
            &format!("certificate-authority-data: {authority}"),
            &self.token,
            "",
        )
    }

    /// Needs [`CA_FILE`] beside it. Python's client copies an inline CA to a temporary file, and
    /// fails in a container that has nowhere to write one.
    ///
    /// Paths are absolute if `dir` is known, since kopf resolves others against its working
    /// directory. An account's token is inline too, since only some clients follow `tokenFile`.
    pub(super) fn beside_files(&self, dir: Option<&str>, account_token: Option<&str>) -> String {
        let prefix = dir.map(|dir| format!("{dir}/")).unwrap_or_default();
        let token_file = dir.filter(|_| account_token.is_some());
        self.render(
            &format!("certificate-authority: {prefix}{CA_FILE}"),
            account_token.unwrap_or(&self.token),
            &token_file
                .map(|dir| format!("\n    tokenFile: {dir}/token"))
                .unwrap_or_default(),
        )
    }

    fn render(&self, authority: &str, token: &str, token_file: &str) -> String {
        let server = self.server;
        // Quoted, or YAML would read a namespace such as `no` or `010` as something else.
        let [token, namespace] = [token, &self.namespace].map(serde_json::Value::from);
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
    token: {token}{token_file}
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
