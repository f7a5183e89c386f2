//! `identity.json`: the generated CA with its key, and the local token.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{Access, Authority, CertificateError, FileError, crypto, write_atomically};

/// The format that this release writes, and the newest that it reads.
const FORMAT: u32 = 1;
const CA_NAME: &str = "kube-hush local CA";
const TOKEN_BYTES: usize = 32;

/// What a client needs to stay the same in order to carry on across a restart of the proxy.
pub struct Identity {
    pub authority: Authority,
    /// The local token.
    pub token: String,
}

/// The file's content. It is one file, so that a crash cannot leave a certificate without its key.
#[derive(Serialize, Deserialize)]
struct IdentityFile {
    format: u32,
    token: String,
    ca_cert: String,
    ca_key: String,
}

/// Why there is no identity.
#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("the state directory is not usable: {0}")]
    File(#[from] FileError),
    #[error("{} is damaged: {source}. Delete it to get a new CA and token, then restart the operator", path.display())]
    Damaged { path: PathBuf, source: Damage },
    #[error("{} has format {format}, from a newer kube-hush; upgrade, or delete it and restart the operator", path.display())]
    Newer { path: PathBuf, format: u64 },
    /// A new CA or token could not be made.
    #[error(transparent)]
    Generate(#[from] CertificateError),
}

/// What is wrong with a stored identity.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error(transparent)]
    NotJson(serde_json::Error),
    /// serde's error is not kept, since it would quote the secret that it stumbled over.
    #[error("a field is missing or has the wrong type")]
    Fields,
    #[error("the token is not one that kube-hush made")]
    Token,
    #[error(transparent)]
    Authority(CertificateError),
}

impl Identity {
    /// Reads the identity at `path`. If there is no such file, makes an identity and stores it there.
    pub fn load_or_create(path: &Path) -> Result<Self, IdentityError> {
        match fs::read(path) {
            Ok(content) => Self::load(&content, path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let identity = Self::generate()?;
                identity.store(path)?;
                Ok(identity)
            }
            Err(error) => Err(FileError::on("read", path)(error).into()),
        }
    }

    fn load(content: &[u8], path: &Path) -> Result<Self, IdentityError> {
        let IdentityFile {
            token,
            ca_cert,
            ca_key,
            ..
        } = IdentityFile::parse(content, path)?;
        if let Some(authority) = Authority::with_corrected_dates(CA_NAME, &ca_cert, &ca_key) {
            tracing::warn!(
                "the stored CA was not valid by this machine's clock, and has new dates"
            );
            let identity = Self { authority, token };
            identity.store(path)?;
            return Ok(identity);
        }
        match Authority::from_pem(&ca_cert, &ca_key) {
            Ok(authority) => Ok(Self { authority, token }),
            Err(error) => Err(damaged(path, Damage::Authority(error))),
        }
    }

    fn generate() -> Result<Self, CertificateError> {
        let mut random = [0; TOKEN_BYTES];
        crypto()
            .secure_random
            .fill(&mut random)
            .map_err(rustls::Error::from)?;
        Ok(Self {
            authority: Authority::generate(CA_NAME)?,
            token: URL_SAFE_NO_PAD.encode(random),
        })
    }

    fn store(&self, path: &Path) -> Result<(), FileError> {
        let file = IdentityFile {
            format: FORMAT,
            token: self.token.clone(),
            ca_cert: self.authority.cert_pem().to_owned(),
            ca_key: self.authority.key_pem(),
        };
        let text = format!("{:#}\n", serde_json::json!(file));
        write_atomically(path, text.as_bytes(), Access::Owner)
    }
}

impl IdentityFile {
    fn parse(content: &[u8], path: &Path) -> Result<Self, IdentityError> {
        let json: serde_json::Value = serde_json::from_slice(content)
            .map_err(|error| damaged(path, Damage::NotJson(error)))?;
        // This comes before the other fields, since a newer format may not have them.
        if let Some(format) = json["format"].as_u64()
            && format > u64::from(FORMAT)
        {
            let path = path.to_owned();
            return Err(IdentityError::Newer { path, format });
        }
        let file = Self::deserialize(json).map_err(|_| damaged(path, Damage::Fields))?;
        match URL_SAFE_NO_PAD.decode(&file.token) {
            Ok(random) if random.len() >= TOKEN_BYTES => Ok(file),
            _ => Err(damaged(path, Damage::Token)),
        }
    }
}

fn damaged(path: &Path, source: Damage) -> IdentityError {
    let path = path.to_owned();
    IdentityError::Damaged { path, source }
}
