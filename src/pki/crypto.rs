//! The tree's one crypto provider: ring, and the ECDSA that Go has and ring lacks.

use std::sync::{Arc, LazyLock};

use p521::{
    ecdsa::signature::{Signer as _, hazmat::PrehashVerifier},
    pkcs8::{DecodePrivateKey, EncodePublicKey},
};
use rustls::{
    Error, SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, KeyProvider, WebPkiSupportedAlgorithms},
    pki_types::{
        AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
        SubjectPublicKeyInfoDer, alg_id,
    },
    sign::{Signer, SigningKey},
};
use sha2::{Digest, Sha256, Sha384, Sha512};

const P521_SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

pub fn crypto() -> CryptoProvider {
    static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
        let of_ring = ring().signature_verification_algorithms;
        let added = ADDED
            .iter()
            .map(|it| it as &dyn SignatureVerificationAlgorithm);
        let all: &[_] = Vec::from_iter(added.chain(of_ring.all.iter().copied())).leak();
        // TLS 1.3 takes only the first, which the scheme's name fixes. TLS 1.2 takes any curve.
        let with_sha512 = (P521_SCHEME, &all[..3]);
        let mapping = [of_ring.mapping, &[with_sha512]].concat().leak();
        WebPkiSupportedAlgorithms { all, mapping }
    });
    CryptoProvider {
        signature_verification_algorithms: *ALGORITHMS,
        key_provider: &Keys,
        ..ring()
    }
}

/// ring builds anywhere with a C compiler and keeps the binary small, at the price of post-quantum
/// key exchange, which is why rustls deprecates it.
#[allow(deprecated)]
fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

static ADDED: [Ecdsa; 5] = [
    Ecdsa(Curve::P521, Hash::Sha512),
    Ecdsa(Curve::P384, Hash::Sha512),
    Ecdsa(Curve::P256, Hash::Sha512),
    Ecdsa(Curve::P521, Hash::Sha384),
    Ecdsa(Curve::P521, Hash::Sha256),
];

#[derive(Debug)]
struct Ecdsa(Curve, Hash);

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let digest = match self.1 {
            Hash::Sha256 => Sha256::digest(message).to_vec(),
            Hash::Sha384 => Sha384::digest(message).to_vec(),
            Hash::Sha512 => Sha512::digest(message).to_vec(),
        };
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    key.verify_prehash(&digest, &$curve::ecdsa::Signature::from_der(signature)?)
                })
            };
        }
        let verified = match self.0 {
            Curve::P256 => verify_on!(p256),
            Curve::P384 => verify_on!(p384),
            Curve::P521 => verify_on!(p521),
        };
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self.1 {
            Hash::Sha256 => alg_id::ECDSA_SHA256,
            Hash::Sha384 => alg_id::ECDSA_SHA384,
            Hash::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

#[derive(Debug)]
struct Keys;

impl KeyProvider for Keys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        // ring goes first: a shorter key that names no curve would pass for one on P-521.
        ring()
            .key_provider
            .load_private_key(der.clone_key())
            .or_else(|error| {
                let key = match &der {
                    PrivateKeyDer::Pkcs8(der) => {
                        p521::SecretKey::from_pkcs8_der(der.secret_pkcs8_der()).ok()
                    }
                    PrivateKeyDer::Sec1(der) => {
                        p521::SecretKey::from_sec1_der(der.secret_sec1_der()).ok()
                    }
                    _ => None,
                };
                Ok(Arc::new(P521Key(key.ok_or(error)?.into())) as _)
            })
    }
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered
            .contains(&P521_SCHEME)
            .then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        let der = p521::PublicKey::from(self.0.verifying_key()).to_public_key_der();
        Some(der.ok()?.into_vec().into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signed = self.0.try_sign(message);
        let signature: p521::ecdsa::Signature =
            signed.map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        P521_SCHEME
    }
}

#[cfg(test)]
mod tests {
    use p521::ecdsa::signature::hazmat::PrehashSigner;

    use super::*;

    #[test]
    fn each_added_algorithm_accepts_only_its_own_signature_of_that_message() {
        macro_rules! signed {
            ($curve:ident, $hash:ident, $length:literal) => {{
                let key = $curve::ecdsa::SigningKey::from_slice(&[1; $length]).unwrap();
                let signature: $curve::ecdsa::Signature =
                    key.sign_prehash(&$hash::digest("message")).unwrap();
                let public = key.verifying_key().to_sec1_point(false);
                (
                    public.as_bytes().to_vec(),
                    signature.to_der().as_bytes().to_vec(),
                )
            }};
        }
        let signed = [
            signed!(p521, Sha512, 66),
            signed!(p384, Sha512, 48),
            signed!(p256, Sha512, 32),
            signed!(p521, Sha384, 66),
            signed!(p521, Sha256, 66),
        ];
        for (at, algorithm) in ADDED.iter().enumerate() {
            for (from, (key, signature)) in signed.iter().enumerate() {
                let accepts =
                    |message: &[u8]| algorithm.verify_signature(key, message, signature).is_ok();
                assert_eq!(accepts(b"message"), at == from, "{algorithm:?} on {from}");
                assert!(at != from || !accepts(b"another"), "{algorithm:?}");
            }
        }
    }
}
