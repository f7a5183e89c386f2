//! Installs programs into a cache, from conda-forge or from an envtest release.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::process::{Process, scratch_dir};

pub const ENVTEST_RELEASES: &str =
    "https://github.com/kubernetes-sigs/controller-tools/releases/download";

/// Where programs are installed, and where the installers are looked for.
pub struct Installer {
    pub cache: PathBuf,
    pub search_path: Vec<PathBuf>,
    pub envtest_releases: String,
    /// Explains a pause on standard error, past the test harness's capture.
    pub announce: bool,
}

impl Installer {
    pub fn from_env() -> Self {
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .filter(|dir| !dir.is_empty())
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .expect("set XDG_CACHE_HOME or HOME");
        let path = std::env::var_os("PATH").unwrap_or_default();
        Self {
            cache: cache.join("kube-hush"),
            search_path: std::env::split_paths(&path).collect(),
            envtest_releases: ENVTEST_RELEASES.into(),
            announce: true,
        }
    }

    pub fn find(&self, program: &str) -> Option<PathBuf> {
        let mut candidates = self.search_path.iter().map(|dir| dir.join(program));
        candidates.find(|path| path.is_file())
    }

    /// The directory that holds etcd, kube-apiserver and kubectl.
    pub fn control_plane(&self, version: &str) -> Result<PathBuf> {
        self.cached(&format!("kubernetes-{version}"), |prefix| {
            let server = format!("kubernetes-server={version}");
            let client = format!("kubernetes-client={version}");
            let Err(conda) = self.conda_create(prefix, &[&server, &client, "etcd"]) else {
                return Ok(());
            };
            self.download_envtest(prefix, version).map_err(|download| {
                anyhow::anyhow!(
                    "cannot install Kubernetes {version}. Install micromamba, or set \
                     KUBEBUILDER_ASSETS to a directory with etcd, kube-apiserver and kubectl.\n\
                     From conda-forge: {conda:#}\nFrom the envtest releases: {download:#}"
                )
            })
        })
    }

    /// The `bin` directory of an environment with these conda-forge packages.
    pub fn conda_packages(&self, name: &str, packages: &[&str]) -> Result<PathBuf> {
        self.cached(name, |prefix| self.conda_create(prefix, packages))
    }

    /// Unpacks promtool from the Debian or Ubuntu archive, which needs no root. Older releases
    /// have it in the server's package.
    pub fn promtool(&self) -> Result<PathBuf> {
        const SCRIPT: &str = r#"
            cd "$1" && mkdir -p lists/partial "$2/bin"
            apt() { apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"; }
            apt update
            apt download promtool || apt download prometheus
            dpkg-deb --extract ./*.deb unpacked
            cp unpacked/usr/bin/promtool "$2/bin"
        "#;
        self.cached("promtool", |prefix| {
            let (scratch, mut shell) = (scratch_dir(), Command::new("sh"));
            shell.args(["-ec", SCRIPT, "sh"]);
            run_to_end(shell.arg(scratch.path()).arg(prefix)).map(drop)
        })
    }

    /// Runs `install` on the cache's directory `name`, once, and gives that directory's `bin`.
    /// `install` must not install anything else, since it holds the cache's lock.
    ///
    /// Conda environments can't be moved, so a marker, not a rename, tells that one is whole.
    pub fn cached(&self, name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let prefix = self.cache.join(name);
        let marker = prefix.join(".complete");
        if !marker.exists() {
            let lock = fs::create_dir_all(&self.cache)
                .and_then(|()| File::create(self.cache.join("install.lock")))
                .with_context(|| format!("cannot write to {}", self.cache.display()))?;
            lock.lock()?;
            if !marker.exists() {
                if self.announce {
                    writeln!(std::io::stderr(), "Installing {}", prefix.display())?;
                }
                let _ = fs::remove_dir_all(&prefix);
                install(&prefix)?;
                File::create(&marker)?;
            }
        }
        Ok(prefix.join("bin"))
    }

    fn conda_create(&self, prefix: &Path, packages: &[&str]) -> Result<()> {
        let conda = ["micromamba", "mamba", "conda"]
            .iter()
            .find_map(|name| self.find(name))
            .context("none of micromamba, mamba and conda is on PATH")?;
        run_to_end(
            Command::new(conda)
                .args(["create", "--yes", "--quiet", "--override-channels"])
                .args(["--channel", "conda-forge", "--prefix"])
                .arg(prefix)
                .args(packages),
        )?;
        Ok(())
    }

    /// Not every patch version has an envtest release, so this takes the nearest earlier one.
    fn download_envtest(&self, prefix: &Path, version: &str) -> Result<()> {
        let (minor, patch) = version
            .rsplit_once('.')
            .context("the version is not X.Y.Z")?;
        let patch: u32 = patch.parse().context("the version is not X.Y.Z")?;
        let os = std::env::consts::OS.replace("macos", "darwin");
        let arch = std::env::consts::ARCH
            .replace("x86_64", "amd64")
            .replace("aarch64", "arm64");
        let scratch = scratch_dir();
        let archive = scratch.path().join("envtest.tar.gz");
        for patch in (0..=patch).rev() {
            let tag = format!("envtest-v{minor}.{patch}");
            let url = format!("{}/{tag}/{tag}-{os}-{arch}.tar.gz", self.envtest_releases);
            if !download(&url, &archive)? {
                continue;
            }
            let checksum = scratch.path().join("sha512");
            ensure!(
                download(&format!("{url}.sha512"), &checksum)?,
                "{url} has no checksum"
            );
            let expected = fs::read_to_string(checksum)?;
            ensure!(
                sha512(&archive)?.split_whitespace().next() == expected.split_whitespace().next(),
                "{url} does not match its checksum"
            );
            let bin = prefix.join("bin");
            let _ = fs::remove_dir_all(prefix);
            fs::create_dir_all(&bin)?;
            run_to_end(
                Command::new("tar")
                    .arg("-xzf")
                    .arg(&archive)
                    .args(["--strip-components=2", "-C"])
                    .arg(bin),
            )?;
            return Ok(());
        }
        bail!(
            "{} has no release of {minor} for {os}-{arch}",
            self.envtest_releases
        )
    }
}

/// Linux has `sha512sum`, and macOS `shasum`.
fn sha512(file: &Path) -> Result<String> {
    run_to_end(Command::new("sha512sum").arg(file))
        .or_else(|_| run_to_end(Command::new("shasum").args(["-a", "512"]).arg(file)))
}

/// False if there is no such file.
fn download(url: &str, to: &Path) -> Result<bool> {
    let status = run_to_end(
        Command::new("curl")
            .args([
                "--silent",
                "--show-error",
                "--location",
                "--connect-timeout",
                "20",
            ])
            .args(["--noproxy", "127.0.0.1"])
            .args(["--write-out", "%{http_code}", url, "--output"])
            .arg(to),
    )?;
    ensure!(
        status == "200" || status == "404",
        "{url} gave HTTP {status}"
    );
    Ok(status == "200")
}

/// Has no deadline, because a download or a build takes as long as it takes.
pub fn run_to_end(command: &Command) -> Result<String> {
    // Through sh, a missing program is a failed command and not a panic.
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"exec "$0" "$@""#])
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    if let Some(dir) = command.get_current_dir() {
        shell.current_dir(dir);
    }
    let process = Process::spawn(&mut shell);
    loop {
        match process.exit_status() {
            None => std::thread::sleep(Duration::from_millis(20)),
            Some(status) if status.success() => return Ok(process.stdout()),
            Some(status) => bail!(
                "{command:?} ended with {status}: {}{}",
                process.stdout(),
                process.stderr()
            ),
        }
    }
}
