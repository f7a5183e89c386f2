//! What can be wrong with a kubeconfig, in words that hold no secret.

use std::{io, path::PathBuf};

/// Why a kubeconfig is not usable. The messages follow one that names the kubeconfig.
#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error("there is no home directory")]
    NoHome,
    /// The fault is in one of several files.
    #[error("{}: {source}", path.display())]
    InFile { path: PathBuf, source: Box<Self> },
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it is neither UTF-8 nor UTF-16; save it as UTF-8")]
    Encoding,
    /// The first line of the YAML parser's message. The parser's error is not kept, since it goes
    /// on to quote the lines around the fault, which may hold a token.
    #[error("{0}")]
    Yaml(String),
    /// serde's error is not kept, since it quotes the value, which may be a token.
    #[error("line {line} column {column}: in the field {field:?}, expected {expected}")]
    WrongType {
        line: u64,
        column: u64,
        field: String,
        expected: String,
    },
    #[error(transparent)]
    Merge(Box<kube::config::KubeconfigError>),
    #[error("it has no current-context; choose one with `kubectl config use-context`")]
    NoCurrentContext,
    #[error("it has no context {0:?}; choose one with `kubectl config use-context`")]
    NoSuchContext(String),
    #[error("it has no cluster {cluster:?}, which the context {context:?} names")]
    NoSuchCluster { cluster: String, context: String },
    /// The server is not quoted, since it may hold a password.
    #[error(
        "the server of the context {context:?} is not a URL; write it as https://HOST:PORT or http://HOST:PORT"
    )]
    ServerNotUrl { context: String },
}
