//! Writing files that another process may be reading.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// Who may read a file.
#[derive(Clone, Copy)]
pub enum Access {
    Owner,
    /// For a volume that is shared with a container that runs as another user.
    Everyone,
    /// For a copy: whoever may read the original, which has this mode.
    Like(u32),
}

impl Access {
    fn mode(self) -> u32 {
        match self {
            Self::Owner => 0o600,
            Self::Everyone => 0o644,
            // The copy's owner has to read it back, whoever owns the original.
            Self::Like(mode) => (mode & 0o755) | 0o400,
        }
    }
}

/// An I/O error, with what was being done to which path.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    source: io::Error,
}

impl FileError {
    /// A function for `map_err` that adds the `action` that failed, such as "read", and its `path`.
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
    if has_content(path, content) {
        correct_mode(path, access.mode());
        return Ok(());
    }
    replace(path, content, access.mode()).map_err(FileError::on("write", path))
}

/// Whether the file at `path` can be read, and holds exactly `content`.
pub(super) fn has_content(path: &Path, content: &[u8]) -> bool {
    fs::read(path).is_ok_and(|found| found == content)
}

fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(content)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}

fn correct_mode(path: &Path, mode: u32) {
    let is_wrong = fs::metadata(path).is_ok_and(|found| found.permissions().mode() & 0o777 != mode);
    if is_wrong && let Err(error) = fs::set_permissions(path, Permissions::from_mode(mode)) {
        tracing::warn!(%error, ?path, "cannot set a file's mode to {mode:o}");
    }
}
