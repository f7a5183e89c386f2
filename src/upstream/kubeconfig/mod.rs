//! Reading and merging kubeconfigs as kubectl does. kube's loader refuses many that kubectl takes.

mod pem;
mod schema;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

pub use pem::Pem;
use schema::{Document, Named};
pub use schema::{Exec, Provider, Server, Text, User};
use serde_saphyr::DuplicateKeyPolicy;

use super::error::first_line;

/// Documents with the files that they come from. The first to name something wins.
#[derive(Default)]
pub struct Kubeconfig(Vec<(Document, PathBuf)>);

/// One context, with what it names.
pub struct Selection {
    pub context: String,
    pub namespace: String,
    pub server: Server,
    pub user: User,
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = fs::read(path).and_then(decode);
        Self::parse(&text.map_err(|error| error.to_string())?, path)
    }

    /// Those in `KUBECONFIG`, of which some may be missing, or else the one in the home directory.
    pub fn usual() -> Result<Self, String> {
        let listed = env::var_os("KUBECONFIG").unwrap_or_default();
        let mut paths: Vec<_> = env::split_paths(&listed).collect();
        paths.retain(|path| !path.as_os_str().is_empty());
        if paths.is_empty() {
            paths.push(
                env::home_dir()
                    .ok_or("there is no home directory")?
                    .join(".kube/config"),
            );
        }
        if paths.iter().any(|path| path.exists()) {
            paths.retain(|path| path.exists());
        }
        let mut merged = Self::default();
        for path in paths {
            let read = Self::read(&path).map_err(|cause| format!("{}: {cause}", path.display()));
            merged.0.extend(read?.0);
        }
        Ok(merged)
    }

    pub fn parse(text: &str, origin: &Path) -> Result<Self, String> {
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
        let documents: Vec<Document> = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|error| first_line(&error))?;
        let placed = documents.into_iter().map(|it| (it, origin.to_owned()));
        Ok(Self(placed.collect()))
    }

    /// The context of that name, or else the current one.
    pub fn select(&self, name: Option<&str>) -> Result<Selection, String> {
        let current = || self.0.iter().find_map(|(it, _)| it.current_context.get());
        let name = name
            .or_else(current)
            .ok_or("it has no current-context; choose one with `kubectl config use-context`")?;
        let (named, _) = self.find(|it| &it.contexts, name).ok_or_else(|| {
            format!("it has no context {name:?}; choose one with `kubectl config use-context`")
        })?;
        let context = named.context.clone().unwrap_or_default();
        let cluster = context.cluster.or_empty();
        let (named, origin) = self.find(|it| &it.clusters, cluster).ok_or_else(|| {
            format!("it has no cluster {cluster:?}, which the context {name:?} names")
        })?;
        Ok(Selection {
            context: name.to_owned(),
            namespace: context.namespace.get().unwrap_or("default").to_owned(),
            server: Server {
                origin: origin.to_owned(),
                ..named.cluster.clone().unwrap_or_default()
            },
            user: self.user(context.user.or_empty()).unwrap_or_default(),
        })
    }

    pub fn user(&self, name: &str) -> Option<User> {
        let (named, origin) = self.find(|it| &it.users, name)?;
        Some(User {
            origin: origin.to_owned(),
            name: name.to_owned(),
            ..named.user.clone()?
        })
    }

    fn find(
        &self,
        list: fn(&Document) -> &Option<Vec<Named>>,
        name: &str,
    ) -> Option<(&Named, &Path)> {
        self.0.iter().find_map(|(document, origin)| {
            let named = list(document)
                .iter()
                .flatten()
                .find(|it| it.name.or_empty() == name);
            Some((named?, origin.as_path()))
        })
    }
}

/// `path` as the kubeconfig at `origin` means it.
pub fn resolve(origin: &Path, path: &str) -> PathBuf {
    origin.parent().unwrap_or(origin).join(path)
}

/// Windows PowerShell redirects output as UTF-16.
fn decode(bytes: Vec<u8>) -> io::Result<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.ok_or_else(|| io::Error::other("it is neither UTF-8 nor UTF-16; save it as UTF-8"))
}
