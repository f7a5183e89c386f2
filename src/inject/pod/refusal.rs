//! Why a pod is left as it was. Text from the pod is quoted, so a message is always one line.

use super::record::ANNOTATION;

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
    BadFlags(String),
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
        cause: String,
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
        example: std::net::SocketAddr,
    },
    #[error("the pod already has a {what} named {name}, and no {ANNOTATION} annotation")]
    NameTaken {
        what: &'static str,
        name: &'static str,
    },
    #[error("the {ANNOTATION} annotation is damaged; restore it, or remove the sidecar by hand")]
    DamagedRecord,
    #[error("a newer kube-hush injected this pod (format {0}); upgrade to change it")]
    NewerRecord(u64),
}

impl Refusal {
    pub(super) fn bad_value(name: &'static str, value: &str, expected: impl Into<String>) -> Self {
        Self::BadValue {
            name,
            value: value.to_owned(),
            expected: expected.into(),
        }
    }
}
