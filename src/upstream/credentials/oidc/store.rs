//! The tokens in the user's kubeconfig, which kubectl reads and writes too.

use std::{
    fs::{
        File, {self},
    },
    io::{
        Write, {self},
    },
    os::unix::fs::{MetadataExt, fchown},
    path::PathBuf,
};

use tempfile::{NamedTempFile, TempPath};

use crate::upstream::kubeconfig::{Kubeconfig, Provider, User};

pub struct Store {
    path: PathBuf,
    user: String,
}

impl Store {
    pub fn new(user: &User) -> Self {
        Self {
            path: user.origin.clone(),
            user: user.name.clone(),
        }
    }

    pub fn load(&self) -> Option<Provider> {
        // A pipe can't be read twice.
        let file = self.path.is_file().then(|| Kubeconfig::read(&self.path));
        file?.ok()?.user(&self.user)?.auth_provider
    }

    /// Replaces the text of the tokens and nothing else, under the lock file that kubectl takes.
    pub fn save(&self, id: Option<&str>, refresh: Option<&str>) -> io::Result<()> {
        let lock = self.path.with_added_extension("lock");
        File::create_new(&lock)?;
        let _lock = TempPath::try_from_path(lock)?;
        let unfit = || io::Error::other("the old one can't be replaced in its text");
        let stored = self.load().ok_or_else(unfit)?;
        let path = fs::canonicalize(&self.path)?;
        let mut text = fs::read_to_string(&path)?;
        let changes = [("id-token", id), ("refresh-token", refresh)];
        let changes = changes.map(|(key, new)| Some((key, stored.get(key)?, new?)));
        for (_, old, new) in changes.iter().flatten() {
            if text.matches(old).count() != 1 {
                return Err(unfit());
            }
            text = text.replace(old, new);
        }
        // The issuer chose that text, so it must be read back as those two values and no more.
        let parsed = Kubeconfig::parse(&text, &path).ok();
        let saved = parsed
            .and_then(|it| it.user(&self.user)?.auth_provider)
            .ok_or_else(unfit)?;
        if changes
            .iter()
            .flatten()
            .any(|(key, _, new)| saved.get(key) != Some(new))
        {
            return Err(unfit());
        }
        let before = fs::metadata(&path)?;
        let mut file = NamedTempFile::new_in(path.parent().ok_or_else(unfit)?)?;
        file.write_all(text.as_bytes())?;
        fchown(file.as_file(), Some(before.uid()), Some(before.gid()))?;
        file.as_file().set_permissions(before.permissions())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}
