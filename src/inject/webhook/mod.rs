//! The mutating admission webhook, which adds the sidecar to new pods that ask for it.
//!
//! It never denies a pod. A pod that cannot have the sidecar is admitted as it is, with a warning.
//! It also answers without access to the cluster, and then goes by the pod's own containers.
//!
//! Start at `server.rs`, which takes the apiserver's requests. `review.rs` decides the answer.
//! `certificate.rs` and `self_managed.rs` provide the certificate for TLS.

mod certificate;
mod review;
mod self_managed;
mod server;

pub use certificate::{CertificateFiles, CertificateSource, ServedCertificate};
pub use review::NOT_INJECTED;
pub use self_managed::SelfManagedCertificate;
pub use server::Webhook;
