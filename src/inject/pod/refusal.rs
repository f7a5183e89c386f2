//! The reasons for which a pod is left as it was.

use std::net::SocketAddr;

use super::{names::RECORD_ANNOTATION, proxy_command::ProxyFlagsError};

/// Why a pod cannot be injected or uninjected.
///
/// Users read these messages, and most of them end with a remedy. Text from the pod is quoted, so a
/// message is always one line.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the pod's {field} must be {expected}")]
    Malformed {
        field: String,
        expected: &'static str,
    },
    #[error("unknown annotation {key:?}; did you mean \"kube-hush/{nearest}\"?")]
    UnknownAnnotation { key: String, nearest: String },
    #[error("{0:?} does nothing; the label on a pod template or a namespace is kube-hush/inject")]
    NotTheLabel(String),
    #[error("annotation {0:?} does nothing here; move it to the pod template's metadata")]
    NotOnTemplate(String),
    #[error("{0:?} must be a string; put its value in quotes")]
    Unquoted(String),
    #[error("kube-hush/{name} is {value:?}: {expected}")]
    BadValue {
        name: &'static str,
        value: String,
        expected: String,
    },
    #[error("the proxy would not start with the kube-hush/ annotations: {0}")]
    BadFlags(ProxyFlagsError),
    #[error("kube-hush/containers names {0:?}, which is not a container of the pod")]
    NoSuchContainer(String),
    #[error("the pod uses hostNetwork, where the proxy's loopback port would be the node's")]
    HostNetwork,
    #[error("the pod runs on Windows, and the sidecar needs Linux")]
    Windows,
    #[error(
        "container {0:?} has no service-account token for the proxy to use; \
         set automountServiceAccountToken to true"
    )]
    NoToken(String),
    #[error(
        "containers {first:?} and {second:?} differ in their {what}, and the proxy has only one; \
         choose the operator's with kube-hush/containers"
    )]
    ContainersDiffer {
        first: String,
        second: String,
        what: &'static str,
    },
    #[error(
        "container {0:?} already sets KUBECONFIG; set kube-hush/wiring to env, \
         or leave the container out of kube-hush/containers"
    )]
    KubeconfigTaken(String),
    #[error(
        "container {0:?} mounts a kubeconfig of its own in .kube; set kube-hush/wiring to env, \
         or leave the container out of kube-hush/containers"
    )]
    OwnKubeconfig(String),
    #[error(
        "container {container:?} makes {variable} from other variables, which the sidecar \
         would not have; give it the value itself"
    )]
    IndirectAddress {
        container: String,
        variable: &'static str,
    },
    #[error(
        "the sidecar could not read the service account's ca.crt or token, which only root may; \
         set fsGroup, or let everyone read them with defaultMode"
    )]
    PrivateAccount,
    #[error(
        "the sidecar's {resource} does not fit the namespace's LimitRange or the pod's own \
         resources: {cause}; raise those, or set kube-hush/{resource}-request and kube-hush/{resource}-limit"
    )]
    NoRoom {
        resource: &'static str,
        cause: UnmetBound,
    },
    #[error(
        "a LimitRange bounds {0:?} in a way that the sidecar could break; bound it for each container, with a default"
    )]
    OtherResource(String),
    #[error("the ResourceQuota {quota:?} has no room for the sidecar's {key}; raise it")]
    OverQuota { quota: String, key: &'static str },
    #[error("the cluster runs Kubernetes 1.{0}, and native sidecars need 1.29; upgrade it")]
    OldCluster(u32),
    #[error(
        "its selector holds the label kube-hush/inject, so that cannot change; create the workload anew without it"
    )]
    LabelInSelector,
    #[error(
        "container {container:?} sets {variable}, and some clients would send it the requests \
         for the sidecar; add {address} to its NO_PROXY"
    )]
    OutboundProxy {
        container: String,
        variable: &'static str,
        address: String,
    },
    #[error(
        "container {container:?} may write the node's CNI configuration in {path:?}, and could put \
         the sidecar's loopback address there; set kube-hush/wiring to kubeconfig"
    )]
    CniInstaller { container: String, path: String },
    #[error(
        "a {0:?} controls the pod, and its operator may replace a changed pod for ever; \
         label the pod itself kube-hush/inject: enabled or disabled"
    )]
    CustomController(String),
    #[error("container {container:?} mounts {path:?}, where the sidecar's files would go")]
    MountTaken { container: String, path: String },
    #[error(
        "container {container:?} uses port {port}; give the sidecar another one \
         with kube-hush/{annotation}, such as \"{example}\""
    )]
    PortTaken {
        container: String,
        port: u16,
        annotation: &'static str,
        example: SocketAddr,
    },
    #[error("the pod already has a {what} named {name}, and no {RECORD_ANNOTATION} annotation")]
    NameTaken {
        what: &'static str,
        name: &'static str,
    },
    #[error(
        "the {RECORD_ANNOTATION} annotation is damaged; restore it, or remove the sidecar by hand"
    )]
    DamagedRecord,
    #[error("a newer kube-hush injected this pod (format {0}); upgrade to change it")]
    NewerRecord(u64),
}

/// The bound that leaves no room for the sidecar's CPU or memory. Each text is a quantity.
#[derive(Debug, thiserror::Error)]
pub enum UnmetBound {
    #[error("its request must be at least {0}")]
    MinRequest(String),
    #[error("its request may be at most {0}")]
    MaxRequest(String),
    #[error("its limit may be at most {0}")]
    MaxLimit(String),
    #[error("its limit may be at most {0} times its request")]
    MaxRatio(f64),
    /// The highest memory limit that fits is too low for the proxy's `--max-memory`.
    #[error("its limit could be only {0}")]
    TooLittleMemory(String),
    /// The amount that fits cannot be written as a quantity.
    #[error("no amount fits")]
    NoQuantity,
}

impl Refusal {
    /// The annotation `kube-hush/NAME` has a bad `value`. `expected` says what a good one is.
    pub(super) fn bad_value(name: &'static str, value: &str, expected: impl Into<String>) -> Self {
        Self::BadValue {
            name,
            value: value.to_owned(),
            expected: expected.into(),
        }
    }
}
