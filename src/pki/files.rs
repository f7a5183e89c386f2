//! Writing files that another process may be reading.

use std::{
    fs::{
        Permissions, {self},
    },
    io::{
        Write, {self},
    },
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

#[derive(Clone, Copy)]
pub enum Access {
    Owner,
    /// For a volume shared with a container that runs as another user.
    Everyone,
    /// The mode of the file that this one is a copy of.
    Like(u32),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    source: io::Error,
}

impl FileError {
    /// For `map_err`: names what failed, and on which path.
    pub fn on(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        move |source| Self {
            action,
            path,
            source,
        }
    }
}

/// Replaces `path` so that a reader sees the old content or the new, never a part.
///
/// A file that has the content already is left in place, so its volume may be full or read-only.
pub fn write_atomically(path: &Path, content: &[u8], access: Access) -> Result<(), FileError> {
    let mode = match access {
        Access::Owner => 0o600,
        Access::Everyone => 0o644,
        // The copy's owner has to read it back, whoever owns the original.
        Access::Like(mode) => mode & 0o755 | 0o400,
    };
    if fs::read(path).is_ok_and(|found| found == content) {
        mend_mode(path, mode);
        return Ok(());
    }
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(content)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(FileError::on("write", path))
}

fn mend_mode(path: &Path, mode: u32) {
    if fs::metadata(path).is_ok_and(|found| found.permissions().mode() & 0o777 != mode)
        && let Err(error) = fs::set_permissions(path, Permissions::from_mode(mode))
    {
        tracing::warn!(%error, ?path, "cannot set a file's mode to {mode:o}");
    }
}
