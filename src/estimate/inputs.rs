//! The files behind the paths that a user gives.

use std::{
    fs::{
        File, {self},
    },
    io::{
        Read, {self},
    },
    path::{Path, PathBuf},
};

use crate::terminal::printable;

pub struct Input {
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// `None` for a pipe.
    pub size: Option<u64>,
}

impl Input {
    /// A directory stands for all files below it, and `-` for standard input.
    pub fn find(paths: &[PathBuf]) -> Result<Vec<Self>, String> {
        let mut inputs = Vec::new();
        for path in paths {
            match path == Path::new("-") {
                true => inputs.push(Self {
                    path: None,
                    size: None,
                }),
                false => add(path, &mut inputs)?,
            }
        }
        Ok(inputs)
    }

    pub fn name(&self) -> String {
        self.path
            .as_deref()
            .map_or_else(|| "standard input".into(), name)
    }

    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match &self.path {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin().lock()),
        })
    }
}

fn add(path: &Path, inputs: &mut Vec<Input>) -> Result<(), String> {
    let failed = |error: io::Error| format!("cannot read {}: {error}", name(path));
    let metadata = fs::metadata(path).map_err(failed)?;
    if !metadata.is_dir() {
        let (path, size) = (
            Some(path.into()),
            metadata.is_file().then_some(metadata.len()),
        );
        inputs.push(Input { path, size });
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut paths: Vec<_> = entries
        .map_err(failed)?
        .iter()
        .map(fs::DirEntry::path)
        .collect();
    paths.sort();
    // A link to a directory may lead in a circle, and a pipe may never end.
    paths.retain(|path| path.is_file() || path.is_dir() && !path.is_symlink());
    paths.iter().try_for_each(|path| add(path, inputs))
}

fn name(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
