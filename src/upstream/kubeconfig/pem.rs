//! Certificates and keys, which a kubeconfig holds inline or names by file.

use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};

use crate::{pki::FileError, upstream::error::ConfigError};

#[derive(Clone, PartialEq, Eq)]
pub struct Pem {
    /// Where it comes from, for messages.
    pub source: String,
    pub content: Vec<u8>,
}

impl Pem {
    /// The data of `FIELD-data`, or else what the file of `FIELD` holds now.
    pub fn load(
        field: &str,
        data: Option<&str>,
        file: Option<&str>,
        origin: &Path,
    ) -> Result<Option<Self>, ConfigError> {
        if let Some(data) = data {
            let source = format!("{field}-data");
            let unwrapped: String = data.split_whitespace().collect();
            let content = STANDARD_PAD_INDIFFERENT.decode(unwrapped).map_err(|_| {
                ConfigError::Credentials(format!(
                    "{source} is not Base64; encode the whole PEM file"
                ))
            })?;
            return Ok(Some(Self { source, content }));
        }
        let Some(path) = file.map(|file| super::resolve(origin, file)) else {
            return Ok(None);
        };
        Ok(Some(Self {
            content: fs::read(&path).map_err(FileError::on("read", &path))?,
            source: path.display().to_string(),
        }))
    }
}
