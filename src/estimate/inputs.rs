//! Expands the paths that a user gives into the files to read.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::terminal::printable;

/// A file to read, or standard input.
pub enum Input {
    Stdin,
    File {
        path: PathBuf,
        /// `None` for a pipe.
        size: Option<u64>,
    },
}

/// A path that does not exist, or a directory that cannot be listed.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {source}", printable_path(path))]
pub struct PathError {
    path: PathBuf,
    source: io::Error,
}

impl Input {
    /// Lists the inputs. A directory stands for all files below it, and `-` for standard input.
    pub fn find(paths: &[PathBuf]) -> Result<Vec<Self>, PathError> {
        let mut inputs = Vec::new();
        for path in paths {
            if path == Path::new("-") {
                inputs.push(Self::Stdin);
            } else {
                add_files(path, &mut inputs)?;
            }
        }
        Ok(inputs)
    }

    /// Returns a name that is safe to print on a terminal.
    pub fn name(&self) -> String {
        match self {
            Self::Stdin => "standard input".into(),
            Self::File { path, .. } => printable_path(path),
        }
    }

    /// Returns the size in bytes, if it is known before reading.
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Stdin => None,
            Self::File { size, .. } => *size,
        }
    }

    /// Opens the input for reading.
    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Stdin => Box::new(io::stdin().lock()),
            Self::File { path, .. } => Box::new(File::open(path)?),
        })
    }
}

fn add_files(path: &Path, inputs: &mut Vec<Input>) -> Result<(), PathError> {
    let path_error = |source| PathError {
        path: path.into(),
        source,
    };
    let metadata = fs::metadata(path).map_err(path_error)?;
    if !metadata.is_dir() {
        inputs.push(Input::File {
            path: path.into(),
            size: metadata.is_file().then_some(metadata.len()),
        });
        return Ok(());
    }
    for entry in sorted_entries(path).map_err(path_error)? {
        // A link to a directory may lead in a circle, and a pipe may never end.
        if entry.is_file() || (entry.is_dir() && !entry.is_symlink()) {
            add_files(&entry, inputs)?;
        }
    }
    Ok(())
}

fn sorted_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

fn printable_path(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
