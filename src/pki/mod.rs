//! The local CA, its serving certificates, and the files that lead a client to the proxy.

mod authority;
mod crypto;
mod files;
mod handed_out;
mod kubeconfig;
mod mirror;
mod publish;
mod serving;
mod state;
mod term;

pub use authority::{Authority, CertificateError, Issued};
pub use crypto::crypto;
pub use files::{Access, FileError, write_atomically};
pub use handed_out::HandedOut;
pub use kubeconfig::{CA_FILE, Kubeconfig, has_local_token};
pub use mirror::copy_volume;
pub use publish::{Account, Publisher, SHARED_DIR};
pub use serving::{RenewingCertificate, server_config};
pub use state::StateDir;
pub use term::Term;
