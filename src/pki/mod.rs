//! The local CA, its serving certificates, and the files that lead a client to the proxy.

mod authority;
mod crypto;
mod files;
mod kubeconfig;
mod publish;
mod serving;
mod state;
mod term;

pub use authority::{Authority, CertificateError, Issued};
pub use crypto::crypto;
pub use files::{Access, FileError, write_atomically};
pub use kubeconfig::{CA_FILE, Kubeconfig};
pub use publish::Publisher;
pub use serving::{RenewingCertificate, server_config};
pub use state::StateDir;
pub use term::Term;
