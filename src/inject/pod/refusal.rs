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
    #[error("kube-hush/inject works as a label, not as an annotation")]
    LabelAsAnnotation,
    #[error("annotation {0:?} does nothing here; move it to the pod template's metadata")]
    NotOnTemplate(String),
    #[error("annotation {0:?} must be a string; put its value in quotes")]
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
        "container {container:?} already sets {variable}; set kube-hush/wiring to {wiring}, \
         or leave the container out of kube-hush/containers"
    )]
    VariableTaken {
        container: String,
        variable: &'static str,
        wiring: &'static str,
    },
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
