//! Copying a volume as the kubelet lays it out.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{Access, FileError, write_atomically};

/// A link could lead in a circle.
const DEEPEST: usize = 8;

/// The path of each file within `volume`.
pub fn files(volume: &Path) -> Vec<PathBuf> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(volume.join(&dir))
            .into_iter()
            .flatten()
            .flatten()
        {
            let (name, path) = (entry.file_name(), entry.path());
            // The kubelet keeps its generations of the files under such names.
            if name.as_encoded_bytes().starts_with(b"..") {
                continue;
            }
            if path.is_file() {
                files.push(dir.join(name));
            } else if path.is_dir() && dir.components().count() < DEEPEST {
                pending.push(dir.join(name));
            }
        }
    }
    files
}

/// With the access that a copy should give.
pub fn read(path: &Path) -> io::Result<(Vec<u8>, Access)> {
    let mode = fs::metadata(path)?.permissions().mode();
    Ok((fs::read(path)?, Access::Like(mode)))
}

/// Only if it differs. This runs twice a second, so a mode that can't be mended is left as it is.
pub fn write(path: &Path, content: &[u8], access: Access) -> Result<(), FileError> {
    if fs::read(path).is_ok_and(|found| found == content) {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).map_err(FileError::on("create", parent))?;
    }
    write_atomically(path, content, access)
}

pub fn copy_volume(volume: &Path, dir: &Path) -> Result<(), FileError> {
    files(volume).iter().try_for_each(|file| {
        let source = volume.join(file);
        let (content, access) = read(&source).map_err(FileError::on("read", &source))?;
        write(&dir.join(file), &content, access)
    })
}
