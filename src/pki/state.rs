//! The state directory: the CA and the token that let a client carry on across a restart.

use std::{
    fs::{
        DirBuilder, File, TryLockError, {self},
    },
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{Access, Authority, CertificateError, FileError, HandedOut, write_atomically};

const FORMAT: u32 = 1;
const CA_NAME: &str = "kube-hush local CA";
const TOKEN_BYTES: usize = 32;

/// One file, so that a crash cannot leave a certificate without its key.
#[derive(Serialize, Deserialize)]
struct Identity {
    format: u32,
    token: String,
    ca_cert: String,
    ca_key: String,
}

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("the state directory is not usable: {0}")]
    File(#[from] FileError),
    #[error("another kube-hush is using the state directory {}; choose a different --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} is damaged: {cause}. Delete it to get a new CA and token, then restart the operator", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error("{} has format {format}, from a newer kube-hush; upgrade, or delete it and restart the operator", path.display())]
    Newer { path: PathBuf, format: u64 },
    #[error(transparent)]
    Certificate(#[from] CertificateError),
}

/// An open state directory. No other process can open it until this is dropped.
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    pub fn open(path: &Path) -> Result<Self, StateError> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.map_err(FileError::on("create", path))?;
        let lock = File::open(path).map_err(FileError::on("open", path))?;
        // A file system without locks is no reason to stay down.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(StateError::InUse(path.to_owned()));
        }
        Ok(Self {
            path: path.to_owned(),
            _lock: lock,
        })
    }

    /// The stored CA and token, made on first use.
    pub fn identity(&self) -> Result<(Authority, String), StateError> {
        let path = self.path.join("identity.json");
        match fs::read(&path) {
            Ok(stored) => load(&stored, &path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => create(&path),
            Err(error) => Err(FileError::on("read", &path)(error).into()),
        }
    }

    pub fn handed_out(&self) -> HandedOut {
        HandedOut::open(self.path.join("handed-out"))
    }

    pub fn write(&self, name: &str, content: &str, access: Access) -> Result<PathBuf, StateError> {
        let path = self.path.join(name);
        write_atomically(&path, content.as_bytes(), access)?;
        Ok(path)
    }
}

fn load(stored: &[u8], path: &Path) -> Result<(Authority, String), StateError> {
    let damaged = |cause: String| StateError::Damaged {
        path: path.to_owned(),
        cause,
    };
    let document: serde_json::Value =
        serde_json::from_slice(stored).map_err(|error| damaged(error.to_string()))?;
    if let Some(format) = document["format"]
        .as_u64()
        .filter(|format| *format > FORMAT.into())
    {
        return Err(StateError::Newer {
            path: path.to_owned(),
            format,
        });
    }
    // serde's own message would quote the secret that it stumbled over.
    let identity = Identity::deserialize(document)
        .map_err(|_| damaged("a field is missing or has the wrong type".into()))?;
    if URL_SAFE_NO_PAD
        .decode(&identity.token)
        .map_or(true, |raw| raw.len() < TOKEN_BYTES)
    {
        return Err(damaged("the token is not one that kube-hush made".into()));
    }
    if let Some(authority) = Authority::redated(CA_NAME, &identity.ca_cert, &identity.ca_key) {
        tracing::warn!("the stored CA was not valid by this machine's clock, and has new dates");
        return store(path, authority, identity.token);
    }
    let authority = Authority::from_pem(&identity.ca_cert, &identity.ca_key)
        .map_err(|error| damaged(error.to_string()))?;
    Ok((authority, identity.token))
}

fn create(path: &Path) -> Result<(Authority, String), StateError> {
    let authority = Authority::generate(CA_NAME)?;
    let mut random = [0; TOKEN_BYTES];
    let source = super::crypto().secure_random;
    source
        .fill(&mut random)
        .map_err(|error| CertificateError::Tls(error.into()))?;
    store(path, authority, URL_SAFE_NO_PAD.encode(random))
}

fn store(
    path: &Path,
    authority: Authority,
    token: String,
) -> Result<(Authority, String), StateError> {
    let identity = Identity {
        format: FORMAT,
        token,
        ca_cert: authority.cert_pem().to_owned(),
        ca_key: authority.key_pem(),
    };
    let text = format!("{:#}\n", serde_json::json!(identity));
    write_atomically(path, text.as_bytes(), Access::Owner)?;
    Ok((authority, identity.token))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let dir = tempfile::tempdir().unwrap();
        let ca = Authority::generate("stored").unwrap();
        let token = "A".repeat(43);
        let stored = serde_json::json!({
            "format": 1, "token": token, "ca_cert": ca.cert_pem(), "ca_key": ca.key_pem(),
        });
        fs::write(dir.path().join("identity.json"), stored.to_string()).unwrap();
        let (loaded, loaded_token) = StateDir::open(dir.path()).unwrap().identity().unwrap();
        assert_eq!((loaded.cert_pem(), loaded_token), (ca.cert_pem(), token));
    }

    #[test]
    fn an_unreadable_identity_is_named_and_kept() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("identity.json");
        let state = StateDir::open(dir.path()).unwrap();
        let no_token = r#"{"format":1,"token":"","ca_cert":"","ca_key":""}"#;
        for (content, cause) in [
            ("{", "EOF"),
            (r#"{"format":2}"#, "newer"),
            (no_token, "token is"),
        ] {
            fs::write(&path, content).unwrap();
            let message = state.identity().err().unwrap().to_string();
            assert!(
                message.contains("identity.json") && message.contains(cause),
                "{message}"
            );
            assert_eq!(fs::read_to_string(&path).unwrap(), content);
        }
    }

    #[test]
    fn a_directory_serves_one_proxy_at_a_time() {
        let dir = tempfile::tempdir().unwrap();
        let _first = StateDir::open(dir.path()).unwrap();
        assert!(matches!(
            StateDir::open(dir.path()),
            Err(StateError::InUse(_))
        ));
    }
}
