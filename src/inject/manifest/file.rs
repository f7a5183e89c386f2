//! Parses a file of manifests into documents, and gives the line of each error.

use std::ops::Range;

use encoding_rs::Encoding;
use serde_json::Value;

use super::{encoding, split};
use crate::inject::yaml::{SyntaxErrorKind, YamlDocument, line_starts};

/// Why a file cannot be read or written as manifests, and where.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ManifestError {
    /// The first line is 1.
    pub line: usize,
    pub message: String,
}

/// What is wrong with one document of a file.
#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error(transparent)]
    Syntax(SyntaxErrorKind),
    #[error("expected a Kubernetes object, with apiVersion and kind")]
    NotAnObject,
    #[error("cannot write this document back")]
    CannotWrite,
}

/// The decoded text of a file.
pub struct ManifestFile {
    pub text: String,
    /// The encoding that the file had, and that its output gets.
    pub encoding: &'static Encoding,
    line_starts: Vec<usize>,
}

/// One parsed document of a file: a Kubernetes object, a list of them, or null.
pub struct Manifest<'a> {
    /// Where the document is in the file's text.
    pub range: Range<usize>,
    pub yaml: YamlDocument<'a>,
    pub value: Value,
}

impl ManifestFile {
    /// Decodes a file that is in UTF-8, or in UTF-16 with a byte-order mark.
    pub fn decode(bytes: &[u8]) -> Result<Self, ManifestError> {
        let decoded = encoding::decode(bytes).map_err(|error| ManifestError {
            line: line_starts(&error.valid_text).count(),
            message: error.to_string(),
        })?;
        Ok(Self {
            line_starts: line_starts(&decoded.text).collect(),
            text: decoded.text,
            encoding: decoded.encoding,
        })
    }

    /// Parses every document of the file.
    pub fn parse(&self) -> Result<Vec<Manifest<'_>>, ManifestError> {
        let mut manifests = Vec::new();
        for range in split::documents(&self.text) {
            let yaml = match YamlDocument::parse(&self.text[range.clone()]) {
                Ok(Some(yaml)) => yaml,
                Ok(None) => continue,
                Err(error) => {
                    let offset = range.start + error.offset;
                    return Err(self.error_at(offset, DocumentError::Syntax(error.kind)));
                }
            };
            let value = yaml.value();
            let manifest = Manifest { range, yaml, value };
            if !manifest.value.is_object() && !manifest.value.is_null() {
                return Err(self.error_at(manifest.offset_of(""), DocumentError::NotAnObject));
            }
            manifests.push(manifest);
        }
        Ok(manifests)
    }

    /// The number of the line that holds an offset in the text. The first line is 1.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// The error for `cause`, at an offset in the text.
    pub fn error_at(&self, offset: usize, cause: DocumentError) -> ManifestError {
        ManifestError {
            line: self.line_at(offset),
            message: cause.to_string(),
        }
    }
}

impl Manifest<'_> {
    /// The offset in the file's text at which the value at a JSON pointer starts.
    pub fn offset_of(&self, pointer: &str) -> usize {
        self.range.start + self.yaml.offset_of(pointer)
    }
}
