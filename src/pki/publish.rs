//! The directory that the operator shares with the proxy. No private key goes into it.
//!
//! In a pod it takes the place of the service account's directory. A file that is mounted over a
//! projected volume does not survive the volume's rotation, so the whole of that directory is
//! mirrored.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Access, CA_FILE, FileError, HandedOut, Kubeconfig, mirror};

/// Where the sidecar and the operator both mount the directory, unless they are told otherwise.
pub const SHARED_DIR: &str = "/var/run/kube-hush";
const KUBECONFIG_FILE: &str = "kubeconfig";
const TOKEN_FILE: &str = "token";

/// Keeps the files in `--publish-dir` up to date.
pub struct Publisher {
    dir: PathBuf,
    kubeconfig: Kubeconfig,
    /// `None` outside a pod.
    account: Option<MountedAccount>,
    /// The account's files as of the last refresh, by their relative paths.
    mirrored: BTreeSet<PathBuf>,
}

/// The pod's service account.
pub struct MountedAccount {
    /// Where the kubelet mounts the account's files.
    pub dir: PathBuf,
    /// The list to which each token is added before it is published.
    pub tokens: Arc<HandedOut>,
}

impl Publisher {
    /// Creates `dir` and publishes the files for the first time.
    pub fn start(
        dir: &Path,
        kubeconfig: Kubeconfig,
        account: Option<MountedAccount>,
    ) -> Result<Self, FileError> {
        fs::create_dir_all(dir).map_err(FileError::on("create", dir))?;
        let mut publisher = Self {
            dir: dir.to_owned(),
            kubeconfig,
            account,
            mirrored: BTreeSet::new(),
        };
        if publisher.account.is_none() {
            publisher.publish_without_account()?;
        }
        // An older copy that still works beats no proxy. The next refresh reports the failure.
        if let Err(error) = publisher.refresh()
            && !publisher.has_usable_files()
        {
            return Err(error);
        }
        Ok(publisher)
    }

    fn publish_without_account(&self) -> Result<(), FileError> {
        self.publish(CA_FILE, self.kubeconfig.ca_pem.as_bytes(), Access::Everyone)?;
        let text = self
            .kubeconfig
            .for_publish_dir(self.dir_in_operator(), None);
        self.publish(KUBECONFIG_FILE, text.as_bytes(), Access::Everyone)
    }

    /// Copies what has changed in the service account, and removes what has gone from it. A file
    /// that fails does not stop the others, and the first failure is returned.
    pub fn refresh(&mut self) -> Result<(), FileError> {
        let Some(account) = &self.account else {
            return Ok(());
        };
        let mut files = BTreeSet::from_iter(mirror::list_files(&account.dir));
        // These two never count as gone, so that one that is briefly missing leaves its last copy.
        files.extend([TOKEN_FILE, CA_FILE].map(PathBuf::from));
        let mut first_error = None;
        for file in &files {
            if let Err(error) = self.mirror_file(account, file) {
                first_error.get_or_insert(error);
            }
        }
        for gone in self.mirrored.difference(&files) {
            let _ = fs::remove_file(self.dir.join(gone));
        }
        self.mirrored = files;
        match first_error {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    fn mirror_file(&self, account: &MountedAccount, file: &Path) -> Result<(), FileError> {
        let source = account.dir.join(file);
        let (content, access) = match mirror::read(&source) {
            Ok(read) => read,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error) => return Err(FileError::on("read", &source)(error)),
        };
        match file.to_str() {
            // The last copy stays, as it does for one that is missing.
            Some(TOKEN_FILE | CA_FILE) if content.is_empty() => Ok(()),
            Some(TOKEN_FILE) => self.publish_token(account, &content, access),
            Some(CA_FILE) => self.publish_ca_bundle(&content, access),
            Some(KUBECONFIG_FILE) => {
                let error = io::Error::other("the proxy's own file has that name");
                Err(FileError::on("mirror", &source)(error))
            }
            _ => self.publish(file, &content, access),
        }
    }

    /// Publishes the account's token, and a kubeconfig that holds it.
    fn publish_token(
        &self,
        account: &MountedAccount,
        content: &[u8],
        access: Access,
    ) -> Result<(), FileError> {
        let token = content.trim_ascii();
        // This comes first, so that the operator never holds a token that the proxy does not know.
        // The token is known even if it could not be stored, so that error can wait.
        let stored = account.tokens.add(token);
        let token = String::from_utf8_lossy(token);
        let kubeconfig = self
            .kubeconfig
            .for_publish_dir(self.dir_in_operator(), Some(&token));
        self.publish(TOKEN_FILE, content, access)?;
        self.publish(KUBECONFIG_FILE, kubeconfig.as_bytes(), access)?;
        stored
    }

    fn publish_ca_bundle(&self, cluster_ca: &[u8], access: Access) -> Result<(), FileError> {
        let proxy_ca = self.kubeconfig.ca_pem.trim_end().as_bytes();
        // The proxy's CA comes first, since older .NET clients load no other.
        self.publish(CA_FILE, &[proxy_ca, b"\n", cluster_ca].concat(), access)
    }

    /// The path at which the operator finds the directory, if that is known.
    fn dir_in_operator(&self) -> Option<&'static str> {
        (self.dir == Path::new(SHARED_DIR)).then_some(SHARED_DIR)
    }

    /// Whether the directory has a token, and leads to this proxy's address and CA.
    fn has_usable_files(&self) -> bool {
        let read = |file| fs::read_to_string(self.dir.join(file));
        let holds = |file, part: &str| read(file).is_ok_and(|text| text.contains(part));
        holds(CA_FILE, self.kubeconfig.ca_pem.trim_end())
            && holds(KUBECONFIG_FILE, &self.kubeconfig.server.to_string())
            && read(TOKEN_FILE).is_ok()
    }

    fn publish(
        &self,
        file: impl AsRef<Path>,
        content: &[u8],
        access: Access,
    ) -> Result<(), FileError> {
        mirror::write_if_changed(&self.dir.join(file), content, access)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn every_file_is_mirrored_with_its_mode_until_it_goes() {
        let dir = tempfile::tempdir().unwrap();
        let source = dir.path().join("account");
        let copy = dir.path().join("shared");
        let files = [
            (TOKEN_FILE, 0o600),
            (CA_FILE, 0o644),
            ("more/service-ca.crt", 0o440),
        ];
        for (name, mode) in files.into_iter().chain([("..data/token", 0o644)]) {
            let path = source.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, format!("the {name}")).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        }
        let kubeconfig = Kubeconfig {
            server: "127.0.0.1:1".parse().unwrap(),
            ca_pem: "own CA\n".into(),
            token: "local".into(),
            namespace: "a".into(),
        };
        let tokens = Arc::new(HandedOut::open(dir.path().join("tokens")));
        let account = MountedAccount {
            dir: source.clone(),
            tokens: tokens.clone(),
        };
        let mut publisher = Publisher::start(&copy, kubeconfig, Some(account)).unwrap();

        for (name, mode) in files.into_iter().chain([(KUBECONFIG_FILE, 0o600)]) {
            let found = fs::metadata(copy.join(name)).unwrap().permissions().mode();
            assert_eq!(found & 0o777, mode, "{name}");
        }
        let text = |name| fs::read_to_string(copy.join(name)).unwrap();
        assert_eq!(text(CA_FILE), "own CA\nthe ca.crt");
        assert!(text(KUBECONFIG_FILE).contains(r#"token: "the token local""#));
        assert!(tokens.contains(b"the token"));

        fs::remove_dir_all(&source).unwrap();
        publisher.refresh().unwrap();
        let left = BTreeSet::from_iter(mirror::list_files(&copy));
        assert_eq!(
            left,
            [TOKEN_FILE, CA_FILE, KUBECONFIG_FILE]
                .map(PathBuf::from)
                .into()
        );
    }
}
