//! The kubeconfig that points a client at the proxy.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use subtle::ConstantTimeEq;

/// The name of the file with the CA's certificate, in the state and in the publish directory.
pub const CA_FILE: &str = "ca.crt";

/// What a client needs in order to use the proxy.
pub struct Kubeconfig {
    /// The address that the proxy listens on.
    pub server: SocketAddr,
    /// The certificate of the CA that signs the proxy's serving certificate.
    pub ca_pem: String,
    /// The local token.
    pub token: String,
    /// The client's default namespace.
    pub namespace: String,
}

/// Whether `offered` is the inline token of a kubeconfig that was written with `local_token`. That
/// is the local token alone, or a service account's token, a space and the local token.
pub fn has_local_token(offered: &[u8], local_token: &str) -> bool {
    let last_word = match memchr::memrchr(b' ', offered) {
        Some(space) => &offered[space + 1..],
        None => offered,
    };
    last_word.ct_eq(local_token.as_bytes()).into()
}

impl Kubeconfig {
    /// The kubeconfig as YAML that names no other file, and so works wherever it is copied.
    pub fn standalone(&self) -> String {
        let ca_field = format!(
            "certificate-authority-data: {}",
            STANDARD.encode(&self.ca_pem)
        );
        self.render(&ca_field, &self.token, None)
    }

    /// The kubeconfig as YAML for the publish directory. `dir` is the path at which the operator
    /// finds that directory, if that is known. `account_token` is the pod's token, if this is a pod.
    pub(super) fn for_publish_dir(&self, dir: Option<&str>, account_token: Option<&str>) -> String {
        // The CA is named by file. Python's client copies an inline CA to a temporary file, and
        // fails in a container that has nowhere to write one.
        let ca_field = match dir {
            // kopf resolves a relative path against its working directory.
            Some(dir) => format!("certificate-authority: {dir}/{CA_FILE}"),
            None => format!("certificate-authority: {CA_FILE}"),
        };
        let Some(account_token) = account_token else {
            return self.render(&ca_field, &self.token, None);
        };
        // Go clients follow `tokenFile`, but most others read the inline token once and would
        // outlive the account's token. So the inline token has two words. The proxy goes by the
        // second. The apiserver reads only the first, also in a TokenReview, so other services
        // still accept it.
        let token = format!("{account_token} {}", self.token);
        let token_file = dir.map(|dir| format!("{dir}/token"));
        self.render(&ca_field, &token, token_file.as_deref())
    }

    fn render(&self, ca_field: &str, token: &str, token_file: Option<&str>) -> String {
        let server = self.server;
        // These display with quotes. Without, YAML would read a namespace such as `no` or `010` as
        // something else.
        let token = serde_json::Value::from(token);
        let namespace = serde_json::Value::from(self.namespace.as_str());
        let token_file_line = match token_file {
            Some(path) => format!("\n    tokenFile: {path}"),
            None => String::new(),
        };
        format!(
            r#"apiVersion: v1
kind: Config
current-context: kube-hush
clusters:
- name: kube-hush
  cluster:
    server: "https://{server}"
    {ca_field}
users:
- name: kube-hush
  user:
    token: {token}{token_file_line}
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_local_token_counts_only_as_the_whole_last_word() {
        for offered in ["local", "account local"] {
            assert!(has_local_token(offered.as_bytes(), "local"), "{offered}");
        }
        for offered in [
            "", " ", "account", "account ", "xlocal", "a loca", "local a",
        ] {
            assert!(!has_local_token(offered.as_bytes(), "local"), "{offered}");
        }
    }
}
