//! The kubeconfig that points a client at the proxy.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use subtle::ConstantTimeEq;

pub const CA_FILE: &str = "ca.crt";

pub struct Kubeconfig {
    pub server: SocketAddr,
    pub ca_pem: String,
    /// The local token.
    pub token: String,
    pub namespace: String,
}

/// Whether `offered` is the inline token of a kubeconfig that was written with `local_token`.
pub fn has_local_token(offered: &[u8], local_token: &str) -> bool {
    let last_word = match memchr::memrchr(b' ', offered) {
        Some(space) => &offered[space + 1..],
        None => offered,
    };
    last_word.ct_eq(local_token.as_bytes()).into()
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
    /// directory.
    ///
    /// Go clients follow `tokenFile`, but most others read the inline token once and would outlive
    /// the account's. So it is `ACCOUNT_TOKEN LOCAL_TOKEN`. The proxy goes by the second word. The
    /// apiserver reads only the first, also in a TokenReview, so other services still accept it.
    pub(super) fn beside_files(&self, dir: Option<&str>, account_token: Option<&str>) -> String {
        let prefix = dir.map(|dir| format!("{dir}/")).unwrap_or_default();
        let authority = format!("certificate-authority: {prefix}{CA_FILE}");
        let Some(account_token) = account_token else {
            return self.render(&authority, &self.token, "");
        };
        let token_file = match dir {
            Some(dir) => format!("\n    tokenFile: {dir}/token"),
            None => String::new(),
        };
        let token = format!("{account_token} {}", self.token);
        self.render(&authority, &token, &token_file)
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
