//! Reading a volume as the kubelet lays it out.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::Access;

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
