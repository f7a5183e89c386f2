//! Certificates, users and kubeconfigs.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose,
};
use serde_json::{Value, json};

/// The audit log names `name` for requests that carry `token`.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub token: String,
}

/// A certificate and its private key, in PEM.
#[derive(Clone)]
pub struct KeyPair {
    pub cert: String,
    pub key: String,
}

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, rcgen::KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = params(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Self(CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap())
    }

    pub fn cert(&self) -> String {
        self.0.pem()
    }

    pub fn key(&self) -> String {
        self.0.key().serialize_pem()
    }

    pub fn loopback_cert(&self) -> KeyPair {
        self.server_cert(&["127.0.0.1", "::1", "localhost"])
    }

    pub fn server_cert(&self, names: &[&str]) -> KeyPair {
        self.issue(params("server", names), ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub fn client_cert(&self, user: &str, group: &str) -> KeyPair {
        let mut params = params(user, &[]);
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> KeyPair {
        params.extended_key_usages = vec![purpose];
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        let key = rcgen::KeyPair::generate().unwrap();
        let cert = params.signed_by(&key, &self.0).unwrap();
        KeyPair {
            cert: cert.pem(),
            key: key.serialize_pem(),
        }
    }
}

fn params(common_name: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params
}

/// A kubeconfig with one context. Each field is that entry's body, free to edit.
#[derive(Clone, Debug)]
pub struct Kubeconfig {
    pub cluster: Value,
    pub user: Value,
    pub namespace: Option<String>,
}

impl Kubeconfig {
    pub fn new(server: &str, ca: &str, token: &str) -> Self {
        Self {
            cluster: json!({"server": server, "certificate-authority-data": STANDARD.encode(ca)}),
            user: json!({"token": token}),
            namespace: None,
        }
    }

    /// Reads the first cluster, user and context of a file.
    pub fn read(path: &Path) -> Self {
        let text = std::fs::read_to_string(path)
            .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
        let file: Value = serde_saphyr::from_str(&text).unwrap();
        Self {
            cluster: file["clusters"][0]["cluster"].clone(),
            user: file["users"][0]["user"].clone(),
            namespace: file["contexts"][0]["context"]["namespace"]
                .as_str()
                .map(Into::into),
        }
    }

    pub fn with_server(mut self, url: &str) -> Self {
        self.cluster["server"] = url.into();
        self
    }

    pub fn with_user(self, user: Value) -> Self {
        Self { user, ..self }
    }

    pub fn with_client_cert(self, pair: &KeyPair) -> Self {
        self.with_user(json!({
            "client-certificate-data": STANDARD.encode(&pair.cert),
            "client-key-data": STANDARD.encode(&pair.key),
        }))
    }

    pub fn server(&self) -> &str {
        self.cluster["server"].as_str().expect("a server")
    }

    pub fn token(&self) -> &str {
        self.user["token"].as_str().expect("a token")
    }

    pub fn ca(&self) -> String {
        let data = self.cluster["certificate-authority-data"]
            .as_str()
            .expect("CA data");
        String::from_utf8(STANDARD.decode(data).unwrap()).unwrap()
    }

    pub fn write(&self, path: impl Into<PathBuf>) -> PathBuf {
        let mut context = json!({"cluster": "test", "user": "test"});
        if let Some(namespace) = &self.namespace {
            context["namespace"] = namespace.as_str().into();
        }
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": self.cluster}],
            "users": [{"name": "test", "user": self.user}],
            "contexts": [{"name": "test", "context": context}],
        });
        let path = path.into();
        std::fs::write(&path, file.to_string()).unwrap();
        path
    }
}

pub fn crypto() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
