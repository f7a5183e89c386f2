//! The directory that the operator shares with the proxy. No private key goes into it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Access, FileError, write_atomically};

const CA_FILE: &str = "ca.crt";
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
        kubeconfig: &str,
        ca_pem: &str,
        service_account: Option<&Path>,
    ) -> Result<Self, FileError> {
        fs::create_dir_all(dir).map_err(FileError::on("create", dir))?;
        write_atomically(
            &dir.join("kubeconfig"),
            kubeconfig.as_bytes(),
            Access::Everyone,
        )?;
        let publisher = Self {
            dir: dir.to_owned(),
            ca_pem: ca_pem.to_owned(),
            service_account: service_account.map(Path::to_owned),
        };
        publisher.refresh().map(|()| publisher)
    }

    /// Copies what has changed. A source that is briefly missing leaves its last copy in place.
    pub fn refresh(&self) -> Result<(), FileError> {
        let Some(source) = &self.service_account else {
            return Ok(());
        };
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
            let copy = self.dir.join(name);
            if fs::read(&copy).ok().is_none_or(|copied| copied != content) {
                write_atomically(&copy, &content, Access::Everyone)?;
            }
        }
        Ok(())
    }
}
