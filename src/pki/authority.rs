//! A certificate authority that signs serving certificates.

use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

/// How far serving certificates are backdated, for clients whose clock is behind ours, even by a
/// time zone.
const CLOCK_SKEW: Duration = Duration::from_secs(24 * 3600);

/// Why a CA or a serving certificate cannot be loaded or made.
#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("there is no readable PEM certificate")]
    NoCertificate,
    #[error("there is no usable private key (expected an unencrypted PEM key)")]
    NoKey,
    #[error("the certificate is not a CA's")]
    NotAuthority,
    #[error("the private key does not belong to the certificate")]
    KeyMismatch,
    #[error("the certificate has expired, if this machine's clock is right to say {}", humantime::format_rfc3339_seconds(*.0))]
    Expired(SystemTime),
    #[error("cannot make a certificate: {0}")]
    Signing(#[from] rcgen::Error),
    #[error("cannot serve with the certificate: {0}")]
    Tls(#[from] rustls::Error),
}

/// A CA's certificate and its private key.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    cert_pem: String,
}

/// A serving certificate and its key, both as PEM.
pub struct IssuedCertificate {
    pub cert_pem: String,
    pub key_pem: String,
}

impl Authority {
    /// Makes a self-signed CA with a new key.
    pub fn generate(common_name: &str) -> Result<Self, CertificateError> {
        Self::self_signed(common_name, &KeyPair::generate()?)
    }

    fn self_signed(common_name: &str, key: &KeyPair) -> Result<Self, CertificateError> {
        let mut params = named_params(common_name, Vec::new())?;
        // Clients read a CA once, at start, so its dates must hold whatever the clock says now.
        params.not_before = rcgen::date_time_ymd(1970, 1, 1);
        params.not_after = rcgen::date_time_ymd(4000, 1, 1);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Self::from_pem(&params.self_signed(key)?.pem(), &key.serialize_pem())
    }

    /// Signs a generated CA again if its dates do not hold by this machine's clock. A stored CA may
    /// have taken its dates from a wrong clock. The name and the key stay, so what the CA signs also
    /// verifies for a client that holds the old certificate.
    ///
    /// `None` if the dates hold, or if this is not a self-signed CA called `common_name`.
    pub fn with_corrected_dates(common_name: &str, cert_pem: &str, key_pem: &str) -> Option<Self> {
        // `from_pem` is left to say what is wrong with a CA that cannot be read.
        let der = CertificateDer::from_pem_slice(cert_pem.as_bytes()).ok()?;
        let (_, cert) = x509_parser::parse_x509_certificate(&der).ok()?;
        let key = KeyPair::from_pem(key_pem).ok()?;
        if cert.validity().is_valid() {
            return None;
        }
        let is_generated = cert.subject().to_string() == format!("CN={common_name}")
            && cert.subject() == cert.issuer()
            && cert.public_key().subject_public_key.data == key.der_bytes();
        if !is_generated {
            return None;
        }
        Self::self_signed(common_name, &key).ok()
    }

    /// Loads a CA. Its own certificate comes first in `cert_pem`; its chain may follow.
    pub fn from_pem(cert_pem: &str, key_pem: &str) -> Result<Self, CertificateError> {
        let der = CertificateDer::from_pem_slice(cert_pem.as_bytes())
            .map_err(|_| CertificateError::NoCertificate)?;
        let (_, cert) = x509_parser::parse_x509_certificate(&der)
            .map_err(|_| CertificateError::NoCertificate)?;
        // The parser's error is not kept, since it can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes())
            .map_err(|_| CertificateError::NoKey)?;
        let key = KeyPair::try_from(&key).map_err(|_| CertificateError::NoKey)?;
        let not_after = SystemTime::from(cert.validity().not_after.to_datetime());
        if !cert.is_ca() {
            return Err(CertificateError::NotAuthority);
        }
        if cert.public_key().subject_public_key.data != key.der_bytes() {
            return Err(CertificateError::KeyMismatch);
        }
        if not_after < SystemTime::now() {
            return Err(CertificateError::Expired(SystemTime::now()));
        }
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&der, key)?,
            cert_pem: certificates_only(cert_pem),
        })
    }

    /// The CA's certificate and any chain after it. It is safe to hand to clients.
    pub fn cert_pem(&self) -> &str {
        &self.cert_pem
    }

    /// The CA's private key.
    pub fn key_pem(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    /// Signs a new key for `names`, which are DNS names or IP addresses.
    pub fn issue(
        &self,
        names: &[String],
        lifetime: Duration,
    ) -> Result<IssuedCertificate, CertificateError> {
        let mut params = named_params("kube-hush", names.to_vec())?;
        let now = SystemTime::now();
        params.not_before = (now - CLOCK_SKEW).into();
        params.not_after = (now + lifetime).into();
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Strict verifiers, such as Python's, demand this extension.
        params.use_authority_key_identifier_extension = true;
        // This key signs every handshake, and rcgen's default curve, P-384, is much slower.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok(IssuedCertificate {
            cert_pem: params.signed_by(&key, &self.issuer)?.pem(),
            key_pem: key.serialize_pem(),
        })
    }
}

impl IssuedCertificate {
    /// Parses the certificate and the key for rustls, and checks that they belong together.
    pub fn certified_key(&self) -> Result<CertifiedKey, CertificateError> {
        let chain = CertificateDer::pem_slice_iter(self.cert_pem.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| CertificateError::NoCertificate)?;
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes())
            .map_err(|_| CertificateError::NoKey)?;
        let provider = super::crypto();
        Ok(CertifiedKey::from_der(chain, key, &provider)?)
    }
}

fn named_params(common_name: &str, names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    Ok(params)
}

/// The certificates in `pem`, and nothing else. They are handed to clients, and a combined PEM file
/// also holds the key.
fn certificates_only(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    pem.split(BEGIN)
        .skip(1)
        .filter_map(|rest| rest.split_once(END))
        .map(|(body, _)| format!("{BEGIN}{body}{END}\n"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_the_certificate_file_is_not_handed_on() {
        let made = Authority::generate("test").unwrap();
        let combined = format!("{}{}", made.key_pem(), made.cert_pem());
        let loaded = Authority::from_pem(&combined, &combined).unwrap();
        assert_eq!(loaded.cert_pem(), made.cert_pem());
    }

    /// `openssl ecparam -genkey` writes this form.
    #[test]
    fn a_key_in_sec1_form_signs() {
        use aws_lc_rs::{
            encoding::{AsDer, EcPrivateKeyRfc5915Der},
            signature::{ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair},
        };
        use base64::{Engine, engine::general_purpose::STANDARD};

        let ca = Authority::generate("test").unwrap();
        let pkcs8 = ca.issuer.key().serialized_der();
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P384_SHA384_ASN1_SIGNING, pkcs8).unwrap();
        let sec1: EcPrivateKeyRfc5915Der = pair.private_key().as_der().unwrap();
        let body = STANDARD.encode(sec1.as_ref());
        let key = format!("-----BEGIN EC PRIVATE KEY-----\n{body}\n-----END EC PRIVATE KEY-----\n");
        let loaded = Authority::from_pem(ca.cert_pem(), &key).unwrap();
        loaded.issue(&["localhost".into()], CLOCK_SKEW).unwrap();
    }

    #[test]
    fn the_error_says_what_is_wrong_with_a_certificate_or_a_key() {
        let ca = Authority::generate("one").unwrap();
        let other = Authority::generate("two").unwrap();
        let leaf = ca.issue(&["localhost".into()], CLOCK_SKEW).unwrap();
        let error = |cert: &str, key: &str| Authority::from_pem(cert, key).err().unwrap();
        use CertificateError::*;
        assert!(matches!(error("text", &ca.key_pem()), NoCertificate));
        assert!(matches!(error(ca.cert_pem(), "text"), NoKey));
        assert!(matches!(
            error(ca.cert_pem(), &other.key_pem()),
            KeyMismatch
        ));
        assert!(matches!(error(&leaf.cert_pem, &leaf.key_pem), NotAuthority));
    }
}
