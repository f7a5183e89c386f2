//! A kubeconfig's current context. kube's own loader would refuse to start over a `NO_PROXY` that
//! other clients accept, such as one that ends in a comma.

use std::path::PathBuf;

use http::Uri;
use kube::config::{
    Cluster, Config, ExecAuthCluster, Kubeconfig,
    KubeconfigError::{self, *},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::proxy_env;

/// Its settings, and the file that its CA comes from.
pub fn current(file: Kubeconfig) -> Result<(Config, Option<PathBuf>), KubeconfigError> {
    let name = file.current_context.ok_or(CurrentContextNotSet)?;
    let context = (file.contexts.into_iter())
        .find(|named| named.name == name)
        .and_then(|named| named.context)
        .ok_or(LoadContext(name))?;
    let cluster = (file.clusters.into_iter())
        .find(|named| named.name == context.cluster)
        .and_then(|named| named.cluster)
        .ok_or(LoadClusterOfContext(context.cluster))?;
    let mut user = (file.auth_infos.into_iter())
        .find(|named| Some(&named.name) == context.user.as_ref())
        .and_then(|named| named.auth_info)
        .unwrap_or_default();

    let server = cluster.server.as_ref().ok_or(MissingClusterUrl)?;
    let mut config = Config::new(server.parse().map_err(ParseClusterUrl)?);
    // It holds the CA's content, whether that was inline or in a file.
    let loaded = ExecAuthCluster::try_from(&cluster)?;
    config.root_cert = loaded.certificate_authority_data.as_deref().map(roots);
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    config.auth_info = user;
    config.default_namespace = context.namespace.unwrap_or_else(|| "default".into());
    config.proxy_url = proxy_url(&cluster, &config.cluster_url)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    let ca_file = cluster
        .certificate_authority
        .filter(|_| cluster.certificate_authority_data.is_none());
    Ok((config, ca_file.map(PathBuf::from)))
}

/// The certificates in `pem`, as DER.
pub fn roots(pem: &[u8]) -> Vec<Vec<u8>> {
    let certificates = CertificateDer::pem_slice_iter(pem).flatten();
    certificates.map(|der| der.to_vec()).collect()
}

fn proxy_url(cluster: &Cluster, server: &Uri) -> Result<Option<Uri>, KubeconfigError> {
    let named = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    let url = named.or_else(|| proxy_env::proxy_for(server));
    url.map(|url| url.parse().map_err(ParseProxyUrl))
        .transpose()
}
