//! The local CA, its serving certificates, and the files that lead a client to the proxy.

mod authority;
mod files;
mod kubeconfig;
mod publish;
mod serving;
mod state;
mod term;

pub use authority::{Authority, CertificateError, Issued};
pub use files::{Access, FileError, write_atomically};
pub use kubeconfig::{CA_FILE, Kubeconfig};
pub use publish::Publisher;
pub use serving::{RenewingCertificate, server_config};
pub use state::StateDir;
pub use term::Term;

/// The tree's one crypto provider. ring builds anywhere with a C compiler and keeps the binary
/// small, at the price of post-quantum key exchange, which is why rustls deprecates it.
#[allow(deprecated)]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
