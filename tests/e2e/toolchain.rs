//! Each language's tools: those on `PATH` if they will do, or else conda-forge's.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use testbed::install::{Installer, run_to_end};

pub struct Requirement {
    /// A shell command that succeeds if the tools on `PATH` will do.
    check: &'static str,
    packages: &'static [&'static str],
}

pub const GO: Requirement = Requirement {
    check: r"command -v gofmt && go env GOVERSION | grep -E '^go1\.(2[6-9]|[3-9][0-9])'",
    packages: &["go-nocgo=1.26"],
};

pub const JAVA: Requirement = Requirement {
    check: "command -v mvn && javac --release 17 -version",
    packages: &["maven=3.9", "openjdk=17"],
};

pub const PYTHON: Requirement = Requirement {
    check: "python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))'",
    packages: &["python=3.12"],
};

pub const NODE: Requirement = Requirement {
    check: r"command -v npm && node --version | grep -E '^v(22\.(19|[2-9][0-9])|2[4-9]|[3-9][0-9])\.'",
    packages: &["nodejs=24"],
};

pub struct Toolchain {
    search_path: OsString,
    cache: PathBuf,
}

impl Toolchain {
    pub fn find(installer: &Installer, requirement: &Requirement) -> Result<Self> {
        let mut search_path = installer.search_path.clone();
        if run_to_end(Command::new("sh").args(["-c", requirement.check])).is_err() {
            let packages = requirement.packages;
            let bin = installer
                .conda_packages(&packages.join("-").replace('=', "-"), packages)
                .with_context(|| format!("install micromamba, or put {packages:?} on PATH"))?;
            search_path.insert(0, bin);
        }
        Ok(Self {
            search_path: env::join_paths(search_path)?,
            cache: installer.cache.join("downloads"),
        })
    }

    /// Makes `command` find these tools, and keep what they download in the test bed's cache.
    pub fn equip(&self, command: &mut Command) {
        command
            .env("PATH", &self.search_path)
            // They may name another installation than the one on `PATH`.
            .env_remove("GOROOT")
            .env_remove("JAVA_HOME")
            .env("GOMODCACHE", self.cache.join("go-modules"))
            .env("GOCACHE", self.cache.join("go-build"))
            // Go's read-only directories would keep the cache from being deleted.
            .env("GOFLAGS", "-modcacherw -trimpath -buildvcs=false")
            .env("CGO_ENABLED", "0")
            .env("MAVEN_REPOSITORY", self.cache.join("maven"))
            .env("PIP_CACHE_DIR", self.cache.join("pip"))
            .env("npm_config_cache", self.cache.join("npm"));
    }

    pub fn run(&self, dir: &Path, script: &str) -> Result<()> {
        let mut shell = Command::new("sh");
        self.equip(shell.args(["-ec", script]).current_dir(dir));
        run_to_end(&shell).map(drop)
    }
}
