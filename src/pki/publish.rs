//! The directory that the operator shares with the proxy. No private key goes into it.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Access, CA_FILE, FileError, HandedOut, Kubeconfig, mirror};

/// Where the sidecar and the operator both mount it, unless they are told otherwise.
pub const SHARED_DIR: &str = "/var/run/kube-hush";
const KUBECONFIG: &str = "kubeconfig";
const TOKEN: &str = "token";

pub struct Publisher {
    dir: PathBuf,
    kubeconfig: Kubeconfig,
    account: Option<Account>,
    mirrored: BTreeSet<PathBuf>,
}

/// The pod's service account.
pub struct Account {
    pub dir: PathBuf,
    pub tokens: Arc<HandedOut>,
}

impl Publisher {
    /// A file mounted over a projected volume does not survive its rotation, so the whole of the
    /// account's directory is mirrored.
    pub fn start(
        dir: &Path,
        kubeconfig: Kubeconfig,
        account: Option<Account>,
    ) -> Result<Self, FileError> {
        fs::create_dir_all(dir).map_err(FileError::on("create", dir))?;
        let mut publisher = Self {
            dir: dir.to_owned(),
            kubeconfig,
            account,
            mirrored: BTreeSet::new(),
        };
        if publisher.account.is_none() {
            let kubeconfig = &publisher.kubeconfig;
            publisher.publish(CA_FILE, kubeconfig.ca_pem.as_bytes(), Access::Everyone)?;
            let text = kubeconfig.beside_files(publisher.seen_at(), None);
            publisher.publish(KUBECONFIG, text.as_bytes(), Access::Everyone)?;
        }
        match publisher.refresh() {
            // The next refresh reports the failure. Until then an older copy beats no proxy.
            Err(error) if !publisher.is_usable() => Err(error),
            _ => Ok(publisher),
        }
    }

    /// Copies what has changed. A token or a CA that is briefly missing leaves its last copy.
    pub fn refresh(&mut self) -> Result<(), FileError> {
        let Some(account) = &self.account else {
            return Ok(());
        };
        let mut files = BTreeSet::from_iter(mirror::files(&account.dir));
        files.extend([TOKEN, CA_FILE].map(PathBuf::from));
        let mut outcome = Ok(());
        for file in &files {
            outcome = outcome.and(self.mirror(account, file));
        }
        for gone in self.mirrored.difference(&files) {
            let _ = fs::remove_file(self.dir.join(gone));
        }
        self.mirrored = files;
        outcome
    }

    fn mirror(&self, account: &Account, file: &Path) -> Result<(), FileError> {
        let source = account.dir.join(file);
        let (content, access) = match mirror::read(&source) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.map_err(FileError::on("read", &source))?,
        };
        match file.to_str() {
            Some(TOKEN | CA_FILE) if content.is_empty() => Ok(()),
            Some(TOKEN) => {
                // First, so that the operator never holds a token that the proxy does not know.
                let stored = account.tokens.add(content.trim_ascii());
                let token = String::from_utf8_lossy(content.trim_ascii());
                let kubeconfig = self.kubeconfig.beside_files(self.seen_at(), Some(&token));
                self.publish(TOKEN, &content, access)?;
                self.publish(KUBECONFIG, kubeconfig.as_bytes(), access)?;
                stored
            }
            // The proxy's comes first, since older .NET clients load no other.
            Some(CA_FILE) => {
                let own = self.kubeconfig.ca_pem.trim_end().as_bytes();
                self.publish(CA_FILE, &[own, b"\n", &content].concat(), access)
            }
            Some(KUBECONFIG) => {
                let error = io::Error::other("the proxy's own file has that name");
                Err(FileError::on("mirror", &source)(error))
            }
            _ => self.publish(file, &content, access),
        }
    }

    /// Where the operator finds these files, if that is known.
    fn seen_at(&self) -> Option<&'static str> {
        (self.dir == Path::new(SHARED_DIR)).then_some(SHARED_DIR)
    }

    fn is_usable(&self) -> bool {
        let holds = |file, text: &str| {
            fs::read_to_string(self.dir.join(file)).is_ok_and(|it| it.contains(text))
        };
        holds(CA_FILE, self.kubeconfig.ca_pem.trim_end())
            && holds(KUBECONFIG, &self.kubeconfig.server.to_string())
            && holds(TOKEN, "")
    }

    fn publish(
        &self,
        file: impl AsRef<Path>,
        content: &[u8],
        access: Access,
    ) -> Result<(), FileError> {
        mirror::write(&self.dir.join(file), content, access)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn every_file_is_mirrored_with_its_mode_until_it_goes() {
        let dir = tempfile::tempdir().unwrap();
        let (source, copy) = (dir.path().join("account"), dir.path().join("shared"));
        let files = [
            (TOKEN, 0o600),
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
        let account = Account {
            dir: source.clone(),
            tokens: tokens.clone(),
        };
        let mut publisher = Publisher::start(&copy, kubeconfig, Some(account)).unwrap();

        for (name, mode) in files.into_iter().chain([(KUBECONFIG, 0o600)]) {
            let found = fs::metadata(copy.join(name)).unwrap().permissions().mode();
            assert_eq!(found & 0o777, mode, "{name}");
        }
        let text = |name| fs::read_to_string(copy.join(name)).unwrap();
        assert_eq!(text(CA_FILE), "own CA\nthe ca.crt");
        assert!(text(KUBECONFIG).contains(r#"token: "the token local""#));
        assert!(tokens.contains(b"the token"));

        fs::remove_dir_all(&source).unwrap();
        publisher.refresh().unwrap();
        let left = BTreeSet::from_iter(mirror::files(&copy));
        assert_eq!(left, [TOKEN, CA_FILE, KUBECONFIG].map(PathBuf::from).into());
    }
}
