//! The state directory, which holds what lets a client carry on across a restart of the proxy.

use std::{
    fs::{DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use super::{
    Access, Authority, FileError, HandedOut,
    identity::{Identity, IdentityError},
    write_atomically,
};

/// Why the state directory is not usable.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("the state directory is not usable: {0}")]
    File(#[from] FileError),
    #[error("another kube-hush is using the state directory {}; choose a different --state-dir", .0.display())]
    InUse(PathBuf),
    #[error(transparent)]
    Identity(#[from] IdentityError),
}

/// An open state directory. No other process can open it until this is dropped.
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Locks the directory at `path`, after creating it for its owner alone if it is missing.
    pub fn open(path: &Path) -> Result<Self, StateError> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.map_err(FileError::on("create", path))?;
        let lock = File::open(path).map_err(FileError::on("open", path))?;
        // Other errors are ignored: a file system without locks is no reason to stay down.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(StateError::InUse(path.to_owned()));
        }
        Ok(Self {
            path: path.to_owned(),
            _lock: lock,
        })
    }

    /// The stored CA and local token, which are made on first use.
    pub fn identity(&self) -> Result<(Authority, String), StateError> {
        let identity = Identity::load_or_create(&self.path.join("identity.json"))?;
        Ok((identity.authority, identity.token))
    }

    /// The stored list of the service-account tokens that the operator has been given.
    pub fn handed_out(&self) -> HandedOut {
        HandedOut::open(self.path.join("handed-out"))
    }

    /// Replaces the file `name` in the directory, and returns its path.
    pub fn write(&self, name: &str, content: &str, access: Access) -> Result<PathBuf, StateError> {
        let path = self.path.join(name);
        write_atomically(&path, content.as_bytes(), access)?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, time::Duration};

    use rustls::{
        RootCertStore,
        client::{WebPkiServerVerifier, danger::ServerCertVerifier},
        pki_types::{CertificateDer, UnixTime, pem::PemObject},
    };

    use super::*;

    const IDENTITY_OF_A32C93E: &str = include_str!("fixtures/a32c93e/identity.json");
    const IDENTITY_OF_F6433A4: &str = include_str!("fixtures/f6433a4/identity.json");

    /// Verifies as a rustls client does, which does not look at the dates of the CA.
    fn assert_signs_for_clients_of(authority: &Authority, ca_pem: &str) {
        let parse = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(parse(ca_pem)).unwrap();
        let provider = crate::pki::crypto().into();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        let issued = authority.issue(&["localhost".into()], Duration::from_secs(3600));
        let leaf = parse(&issued.unwrap().cert_pem);
        let name = "localhost".try_into().unwrap();
        let verifier = verifier.build().unwrap();
        verifier
            .verify_server_cert(&leaf, &[], &name, &[], UnixTime::now())
            .unwrap();
    }

    /// Outside its dates the CA of a32c93e is signed again. What is checked here holds either way.
    #[test]
    fn an_identity_that_a_release_wrote_keeps_its_token_its_key_and_its_clients() {
        for content in [IDENTITY_OF_A32C93E, IDENTITY_OF_F6433A4] {
            let stored: serde_json::Value = serde_json::from_str(content).unwrap();
            let dir = tempfile::tempdir().unwrap();
            fs::write(dir.path().join("identity.json"), content).unwrap();
            let (authority, token) = StateDir::open(dir.path()).unwrap().identity().unwrap();
            assert_eq!(token, stored["token"]);
            assert_eq!(authority.key_pem(), stored["ca_key"]);
            assert_signs_for_clients_of(&authority, stored["ca_cert"].as_str().unwrap());
        }
    }

    /// This CA is valid from 1970 to 4000.
    #[test]
    fn a_released_identity_with_good_dates_is_not_rewritten() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("identity.json");
        fs::write(&path, IDENTITY_OF_F6433A4).unwrap();
        StateDir::open(dir.path()).unwrap().identity().unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), IDENTITY_OF_F6433A4);
    }

    #[test]
    fn the_tokens_that_a_release_handed_out_are_still_known() {
        let dir = tempfile::tempdir().unwrap();
        let content = include_bytes!("fixtures/f6433a4/handed-out");
        fs::write(dir.path().join("handed-out"), content).unwrap();
        let tokens = StateDir::open(dir.path()).unwrap().handed_out();
        assert!(tokens.contains(b"throwaway-1") && tokens.contains(b"throwaway-2"));
        assert!(!tokens.contains(b"throwaway-3"));
    }

    #[test]
    fn a_stored_identity_gives_back_its_certificate_and_token() {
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
