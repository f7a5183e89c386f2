//! The names and paths that the patch reads in a pod, or writes into it.

pub use crate::pki::SHARED_DIR;

/// How the key of each kube-hush annotation begins.
pub const PREFIX: &str = "kube-hush/";
/// The label by which a pod or a namespace asks for the sidecar. It also works as an annotation.
pub const LABEL: &str = "kube-hush/inject";
/// The annotation that marks a pod as injected. `record.rs` describes its value.
pub const RECORD_ANNOTATION: &str = "kube-hush/injected";

/// The name of the sidecar's container.
pub const SIDECAR: &str = "kube-hush";
/// The name of the sidecar's container port for metrics and probes.
pub const METRICS_PORT: &str = "hush-metrics";

/// The volume for the proxy's `--state-dir`, which only the sidecar mounts.
pub const STATE_VOLUME: &str = "kube-hush-state";
/// The volume for the proxy's `--publish-dir`, which wired containers mount read-only.
pub const SHARED_VOLUME: &str = "kube-hush-shared";
/// The volume for the Secret that the annotation `kube-hush/secret` names.
pub const SECRET_VOLUME: &str = "kube-hush-secret";
/// Every volume that the patch may add.
pub const VOLUMES: [&str; 3] = [STATE_VOLUME, SHARED_VOLUME, SECRET_VOLUME];

/// Where the image has its binary, which no mount may hide.
pub const BINARY_DIR: &str = "/usr/local/bin";
/// Where the sidecar mounts [`SECRET_VOLUME`].
pub const SECRET_DIR: &str = "/etc/kube-hush";
/// Where Kubernetes mounts a pod's service-account token and the cluster's CA.
pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The environment variable with the path of a client's kubeconfig.
pub const KUBECONFIG: &str = "KUBECONFIG";
/// The environment variable with the apiserver's host, for in-cluster clients.
pub const SERVICE_HOST: &str = "KUBERNETES_SERVICE_HOST";
/// The environment variable with the apiserver's port, for in-cluster clients.
pub const SERVICE_PORT: &str = "KUBERNETES_SERVICE_PORT";
/// The two spellings of the environment variable that names an outbound proxy.
pub const HTTPS_PROXY_VARIABLES: [&str; 2] = ["HTTPS_PROXY", "https_proxy"];
