//! The local CA, its serving certificates, and the files that lead a client to the proxy.
//!
//! The proxy keeps two directories. The *state directory* is its own, and holds the CA's key and the
//! bearer token of the proxy's kubeconfig across restarts. The *publish directory* is shared with the
//! operator, and holds that kubeconfig, the CA's certificate and a copy of the pod's service account.
//!
//! # Invariants
//!
//! - No private key goes into the publish directory.
//! - A file is replaced in one step, so that a reader never sees a part of it.
//! - A restart keeps the CA and the token, so that a running operator can carry on.
//! - A state directory that a release has written stays readable. `fixtures/` holds such files.
//!
//! # Where to start
//!
//! `state.rs` and `publish.rs` have the two directories. `authority.rs` signs certificates, and
//! `serving.rs` renews the certificate of the proxy's listener.

mod authority;
mod crypto;
mod files;
mod handed_out;
mod identity;
mod kubeconfig;
mod mirror;
mod publish;
mod renewal_window;
mod serving;
mod state;

pub use authority::{Authority, CertificateError, IssuedCertificate};
pub use crypto::crypto;
pub use files::{Access, FileError, write_atomically};
pub use handed_out::HandedOut;
pub use kubeconfig::{CA_FILE, Kubeconfig, has_local_token};
pub use mirror::copy_volume;
pub use publish::{MountedAccount, Publisher, SHARED_DIR};
pub use renewal_window::RenewalWindow;
pub use serving::{RenewingCertificate, server_config};
pub use state::StateDir;
