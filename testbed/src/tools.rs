//! The programs that tests run, installed on first use.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::install::Installer;

/// The version of Kubernetes to install, from `KUBE_HUSH_TEST_KUBERNETES`.
pub fn kubernetes_version() -> String {
    std::env::var("KUBE_HUSH_TEST_KUBERNETES").unwrap_or_else(|_| "1.34.3".into())
}

#[derive(Clone, Copy, Debug)]
pub enum Tool {
    Etcd,
    KubeApiserver,
    Kubectl,
    KubeControllerManager,
    Helm,
    Helm3,
    /// With the official Kubernetes client.
    Python,
    /// The server alone: conda-forge's package has no promtool.
    Prometheus,
    Promtool,
    Bubblewrap,
    Openssl,
}

impl Tool {
    pub async fn path(self) -> PathBuf {
        tokio::task::spawn_blocking(move || self.locate())
            .await
            .unwrap()
            .unwrap_or_else(|error| panic!("{} is not available: {error:#}", self.program()))
    }

    pub async fn command(self) -> Command {
        isolated_command(self.path().await)
    }

    fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::Kubectl => "kubectl",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Helm | Self::Helm3 => "helm",
            Self::Python => "python",
            Self::Prometheus => "prometheus",
            Self::Promtool => "promtool",
            Self::Bubblewrap => "bwrap",
            Self::Openssl => "openssl",
        }
    }

    fn locate(self) -> Result<PathBuf> {
        let installer = Installer::from_env();
        let program = self.program();
        let version = kubernetes_version();
        let assets = std::env::var_os("KUBEBUILDER_ASSETS").filter(|dir| !dir.is_empty());
        let assets = assets.map(PathBuf::from);
        let conda = |name: &str, packages: &[&str]| match installer.conda_packages(name, packages) {
            Ok(bin) => Ok(bin),
            Err(error) => installer
                .find(program)
                .and_then(|path| Some(path.parent()?.to_owned()))
                .with_context(|| {
                    format!("install micromamba, or put {packages:?} on PATH ({error:#})")
                }),
        };
        let bin = match self {
            Self::Etcd | Self::KubeApiserver | Self::Kubectl => match assets {
                Some(assets) => assets,
                None => installer.control_plane(&version)?,
            },
            // An envtest release has no controller manager.
            Self::KubeControllerManager => {
                let bin = assets.map_or_else(|| installer.control_plane(&version), Ok)?;
                if bin.join(program).exists() {
                    bin
                } else {
                    conda(
                        &format!("server-{version}"),
                        &[&format!("kubernetes-server={version}")],
                    )?
                }
            }
            Self::Helm => conda("helm-4", &["kubernetes-helm=4"])?,
            Self::Helm3 => conda("helm-3", &["kubernetes-helm=3"])?,
            Self::Python => conda("python", &["python=3.12", "python-kubernetes"])?,
            Self::Prometheus => conda("prometheus", &["prometheus"])?,
            Self::Promtool => match installer.find(program) {
                Some(path) => return Ok(path),
                None => installer.promtool().context("put promtool on PATH")?,
            },
            Self::Bubblewrap => conda("bubblewrap", &["bubblewrap"])?,
            Self::Openssl => conda("openssl", &["openssl=3"])?,
        };
        let path = bin.join(program);
        ensure!(path.is_file(), "{} does not exist", path.display());
        Ok(path)
    }
}

/// A command that can't pick up the developer's own cluster, proxy or kube-hush settings.
pub fn isolated_command(program: impl Into<PathBuf>) -> Command {
    let mut command = Command::new(program.into());
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("KUBE") || upper.starts_with("ETCD") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.env("KUBECONFIG", "/dev/null");
    command
}
