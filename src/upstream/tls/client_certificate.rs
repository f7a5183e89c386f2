//! A client certificate and its key.

use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use crate::upstream::kubeconfig::Pem;

#[derive(Clone, PartialEq, Eq)]
pub struct Pair {
    pub certificate: Pem,
    pub key: Pem,
}

impl Pair {
    /// rustls's own check of a pair refuses a certificate of version 1, which is what OpenSSL
    /// before 3.2 signs unless it is given extensions.
    pub(super) fn load(&self, provider: &CryptoProvider) -> Result<CertifiedKey, String> {
        let (certificate, key) = (&self.certificate.source, &self.key.source);
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&self.certificate.content)
            .flatten()
            .collect();
        let (_, leaf) = (chain.first())
            .and_then(|der| x509_parser::parse_x509_certificate(der).ok())
            .ok_or_else(|| format!("{certificate} holds no PEM certificate"))?;
        let der = PrivateKeyDer::from_pem_slice(&self.key.content).map_err(|_| {
            format!("{key} holds no unencrypted PEM key; decrypt it with `openssl pkey`")
        })?;
        let signer = provider.key_provider.load_private_key(der).map_err(|_| {
            format!("the key in {key} is of a kind or size that is not supported; get a certificate for an RSA key of 2048 to 4096 bits, an ECDSA key on P-256, P-384 or P-521, or an Ed25519 key")
        })?;
        if signer
            .public_key()
            .is_some_and(|own| own.as_ref() != leaf.public_key().raw)
        {
            return Err(format!(
                "the key in {key} does not belong to the certificate in {certificate}"
            ));
        }
        Ok(CertifiedKey::new(chain, signer))
    }
}
