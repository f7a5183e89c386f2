//! Parsing the JSON that a sidecar serves, and telling which release the sidecar is from.

use serde::Deserialize;

use super::Report;

/// Why a reply could not be read as a [`Report`].
///
/// `kube-hush check` prints what follows a message's semicolon as the remedy.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(
        "the sidecar is from an earlier release, whose report this command cannot read; upgrade the sidecar, or use the kube-hush of its release"
    )]
    OlderSidecar(#[source] serde_json::Error),
    #[error(
        "the sidecar is from a later release, whose report this command cannot read; upgrade this command"
    )]
    NewerSidecar(#[source] serde_json::Error),
    #[error("its reply is no report")]
    NotAReport(#[source] serde_json::Error),
}

/// The fields by which the report of any release is told from other JSON.
#[derive(Deserialize)]
struct AnyReport {
    version: String,
    #[serde(rename = "audit_profile")]
    _audit_profile: String,
}

impl Report {
    /// Parses the body of a reply to `GET /report`. Fields that it does not know are ignored.
    pub fn read(json: &[u8]) -> Result<Self, ReadError> {
        let error = match serde_json::from_slice(json) {
            Ok(report) => return Ok(report),
            Err(error) => error,
        };
        let Ok(AnyReport { version, .. }) = serde_json::from_slice(json) else {
            return Err(ReadError::NotAReport(error));
        };
        if version_numbers(&version) > own_version_numbers() {
            Err(ReadError::NewerSidecar(error))
        } else {
            Err(ReadError::OlderSidecar(error))
        }
    }

    /// Whether the proxy has a lower version number than this program.
    pub fn is_older_than_this_program(&self) -> bool {
        version_numbers(&self.version) < own_version_numbers()
    }
}

fn own_version_numbers() -> Vec<u64> {
    version_numbers(env!("CARGO_PKG_VERSION"))
}

/// The numbers that a version starts with: `[1, 2, 3]` for `1.2.3-rc.1`.
fn version_numbers(version: &str) -> Vec<u64> {
    version
        .split(['.', '-'])
        .map_while(|part| part.parse().ok())
        .collect()
}
