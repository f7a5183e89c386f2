//! The directory that the operator shares with the proxy. No private key goes into it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Access, CA_FILE, FileError, Kubeconfig, write_atomically};

const MIRRORED: [&str; 3] = [CA_FILE, "namespace", "token"];

pub struct Publisher {
    dir: PathBuf,
    ca_pem: String,
    service_account: Option<PathBuf>,
}

impl Publisher {
    /// A file mounted over a projected volume does not survive its rotation, so the whole of
    /// `service_account` is mirrored.
    pub fn start(
        dir: &Path,
        kubeconfig: &Kubeconfig<'_>,
        service_account: Option<&Path>,
    ) -> Result<Self, FileError> {
        fs::create_dir_all(dir).map_err(FileError::on("create", dir))?;
        let publisher = Self {
            dir: dir.to_owned(),
            ca_pem: kubeconfig.ca_pem.to_owned(),
            service_account: service_account.map(Path::to_owned),
        };
        match service_account {
            // The next refresh reports the failure. Until then an older copy beats no proxy.
            Some(_) => {
                publisher
                    .refresh()
                    .or_else(|error| match publisher.has_usable_mirror() {
                        true => Ok(()),
                        false => Err(error),
                    })?
            }
            None => publisher.publish(CA_FILE, kubeconfig.ca_pem.as_bytes())?,
        }
        publisher.publish("kubeconfig", kubeconfig.beside_ca_file().as_bytes())?;
        Ok(publisher)
    }

    /// Copies what has changed. A source that is briefly missing leaves its last copy in place.
    pub fn refresh(&self) -> Result<(), FileError> {
        let Some(source) = &self.service_account else {
            return Ok(());
        };
        let mut outcome = Ok(());
        for name in MIRRORED {
            let Some(mut content) = fs::read(source.join(name))
                .ok()
                .filter(|content| !content.is_empty())
            else {
                continue;
            };
            if name == CA_FILE {
                content = [content.trim_ascii_end(), b"\n", self.ca_pem.as_bytes()].concat();
            }
            outcome = outcome.and(self.publish(name, &content));
        }
        outcome
    }

    fn has_usable_mirror(&self) -> bool {
        let trusted = fs::read_to_string(self.dir.join(CA_FILE)).unwrap_or_default();
        trusted.contains(&self.ca_pem) && MIRRORED.iter().all(|name| self.dir.join(name).exists())
    }

    fn publish(&self, name: &str, content: &[u8]) -> Result<(), FileError> {
        let path = self.dir.join(name);
        // This runs twice a second, so a mode that can't be mended must not be logged each time.
        if fs::read(&path).is_ok_and(|published| published == content) {
            return Ok(());
        }
        write_atomically(&path, content, Access::Everyone)
    }
}
