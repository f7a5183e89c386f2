//! The tokens in the user's kubeconfig, which kubectl reads and writes too.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use tempfile::{NamedTempFile, TempPath};

use super::tokens::OidcTokens;
use crate::upstream::kubeconfig::{MergedKubeconfig, UserEntry};

/// One user's tokens in a kubeconfig file.
pub struct StoredTokens {
    path: PathBuf,
    user: String,
}

/// Why a new refresh token could not be saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the old one can't be replaced in its text")]
    NotReplaceable,
}

impl StoredTokens {
    /// The tokens of `user`, in the file that defines that user.
    pub fn new(user: &UserEntry) -> Self {
        Self {
            path: user.file.clone(),
            user: user.name.clone(),
        }
    }

    /// The tokens that the file holds now. `None` if it cannot be read, or no longer has them.
    pub fn load(&self) -> Option<OidcTokens> {
        if !self.path.is_file() {
            // A pipe cannot be read twice.
            return None;
        }
        self.tokens_in(&MergedKubeconfig::read(&self.path).ok()?)
    }

    /// Replaces the text of the tokens and nothing else, under the lock file that kubectl takes.
    pub fn save(&self, new: &OidcTokens) -> Result<(), SaveError> {
        let lock_path = self.path.with_added_extension("lock");
        File::create_new(&lock_path)?;
        let _removes_lock = TempPath::try_from_path(lock_path)?;

        let mut tokens = self.load().ok_or(SaveError::NotReplaceable)?;
        // If the path is a symbolic link, its target is replaced and the link stays.
        let path = fs::canonicalize(&self.path)?;
        let mut text = fs::read_to_string(&path)?;
        replace_token(&mut text, &mut tokens.id, new.id.as_deref())?;
        replace_token(&mut text, &mut tokens.refresh, new.refresh.as_deref())?;

        // The issuer chose the new text, so it must be read back as those two values and no more.
        let edited =
            MergedKubeconfig::parse(&text, &path).map_err(|_| SaveError::NotReplaceable)?;
        if self.tokens_in(&edited) != Some(tokens) {
            return Err(SaveError::NotReplaceable);
        }
        Ok(replace_file(&path, &text)?)
    }

    fn tokens_in(&self, kubeconfig: &MergedKubeconfig) -> Option<OidcTokens> {
        let provider = kubeconfig.user(&self.user)?.config.auth_provider?;
        Some(OidcTokens::of(&provider))
    }
}

/// Changes `stored` to `new`, both in itself and in the kubeconfig's `text`. Nothing changes unless
/// both tokens exist.
fn replace_token(
    text: &mut String,
    stored: &mut Option<String>,
    new: Option<&str>,
) -> Result<(), SaveError> {
    let Some(stored) = stored else { return Ok(()) };
    let Some(new) = new else { return Ok(()) };
    if text.matches(stored.as_str()).count() != 1 {
        return Err(SaveError::NotReplaceable);
    }
    *text = text.replace(stored.as_str(), new);
    *stored = new.to_owned();
    Ok(())
}

/// Replaces the file at `path` in one step, and keeps its owner and its mode.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let old = fs::metadata(path)?;
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    fchown(file.as_file(), Some(old.uid()), Some(old.gid()))?;
    file.as_file().set_permissions(old.permissions())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
