//! Certificates and keys, which a kubeconfig holds inline or names by file.

use std::{fs, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};

use crate::pki::FileError;

/// The content of a PEM file, not yet parsed.
#[derive(Clone, PartialEq, Eq)]
pub struct Pem {
    /// The file or the field that the content comes from, for messages.
    pub origin: String,
    pub content: Vec<u8>,
}

/// Why a certificate or a key cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub enum PemError {
    /// The decoder's error is not kept, since it quotes a byte of what may be a key.
    #[error("{field} is not Base64; encode the whole PEM file")]
    NotBase64 { field: String },
    #[error(transparent)]
    File(#[from] FileError),
}

impl Pem {
    /// Loads one of a kubeconfig's pairs of fields: `data` from `FIELD-data` if that is set, or else
    /// what the `file` from `FIELD` holds now. `None` if neither is set.
    pub fn load(
        field: &str,
        data: Option<&str>,
        file: Option<PathBuf>,
    ) -> Result<Option<Self>, PemError> {
        if let Some(data) = data {
            let origin = format!("{field}-data");
            // kubectl takes Base64 that is wrapped over several lines.
            let unwrapped: String = data.split_whitespace().collect();
            let Ok(content) = STANDARD_PAD_INDIFFERENT.decode(unwrapped) else {
                return Err(PemError::NotBase64 { field: origin });
            };
            return Ok(Some(Self { origin, content }));
        }
        let Some(path) = file else {
            return Ok(None);
        };
        Ok(Some(Self {
            content: fs::read(&path).map_err(FileError::on("read", &path))?,
            origin: path.display().to_string(),
        }))
    }
}
