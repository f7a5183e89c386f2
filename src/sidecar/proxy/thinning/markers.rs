//! Which watches have had their events reordered, kept where a restarted proxy finds it.
//!
//! That proxy can't know which events were held, so it makes the clients of those watches list again.
//! Each marker is an empty file, named after its watch's key.

use std::{fs, io, path::PathBuf};

use crate::engine::WatchKey;

/// The directory of markers.
pub struct Markers(PathBuf);

impl Markers {
    /// In a directory that need not exist yet.
    pub fn new(dir: PathBuf) -> Self {
        Self(dir)
    }

    /// The watches that are marked.
    pub fn read(&self) -> io::Result<Vec<WatchKey>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut keys = Vec::new();
        for entry in entries {
            if let Ok(hash) = blake3::Hash::from_hex(entry?.file_name().as_encoded_bytes()) {
                keys.push(WatchKey(hash));
            }
        }
        Ok(keys)
    }

    /// Marks a watch. There is no sync, since the operator does not outlive a crash of the machine.
    pub fn add(&self, key: WatchKey) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        fs::write(self.path(key), "")
    }

    /// Unmarks a watch. A marker that stays costs one list after the next restart.
    pub fn remove(&self, key: WatchKey) {
        let _ = fs::remove_file(self.path(key));
    }

    fn path(&self, key: WatchKey) -> PathBuf {
        self.0.join(key.0.to_hex().as_str())
    }
}
