//! Copying a volume as the kubelet lays it out.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{Access, FileError, files::has_content, write_atomically};

/// How many directories deep a volume is searched. A symbolic link could lead in a circle.
const MAX_DEPTH: usize = 8;

/// The path of each file in `volume`, relative to it. What cannot be listed is left out.
pub fn list_files(volume: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut unlisted_dirs = vec![PathBuf::new()];
    while let Some(dir) = unlisted_dirs.pop() {
        let Ok(entries) = fs::read_dir(volume.join(&dir)) else {
            continue;
        };
        for entry in entries.flatten() {
            let name = entry.file_name();
            // The kubelet keeps its generations of the files under such names.
            if name.as_encoded_bytes().starts_with(b"..") {
                continue;
            }
            let path = entry.path();
            if path.is_file() {
                files.push(dir.join(name));
            } else if path.is_dir() && dir.components().count() < MAX_DEPTH {
                unlisted_dirs.push(dir.join(name));
            }
        }
    }
    files
}

/// A file's content, and the access that a copy of it should give.
pub fn read(path: &Path) -> io::Result<(Vec<u8>, Access)> {
    let mode = fs::metadata(path)?.permissions().mode();
    Ok((fs::read(path)?, Access::Like(mode)))
}

/// Writes a file, and the directories above it, unless the file has that content already.
pub fn write_if_changed(path: &Path, content: &[u8], access: Access) -> Result<(), FileError> {
    if has_content(path, content) {
        // `write_atomically` would try to correct the mode, and warn each time that it cannot. This
        // runs twice a second.
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).map_err(FileError::on("create", parent))?;
    }
    write_atomically(path, content, access)
}

/// Copies each file in `volume` to `dir`, unless it is there already.
pub fn copy_volume(volume: &Path, dir: &Path) -> Result<(), FileError> {
    for file in list_files(volume) {
        let source = volume.join(&file);
        let (content, access) = read(&source).map_err(FileError::on("read", &source))?;
        write_if_changed(&dir.join(file), &content, access)?;
    }
    Ok(())
}
