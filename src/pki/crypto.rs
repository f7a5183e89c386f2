//! The one provider of cryptography.

use rustls::crypto::CryptoProvider;

/// rustls's provider for all TLS in the program. It is aws-lc-rs rather than ring, which lacks some
/// ECDSA that Go accepts: P-521, and SHA-512 on the smaller curves.
pub fn crypto() -> CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}
