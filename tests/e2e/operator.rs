//! The operators of `e2e/operators`: how each is built and started.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use testbed::install::{Installer, run_to_end};
use testbed::tools::isolated_command;
use tokio::sync::OnceCell;

use crate::toolchain::{self, Requirement, Toolchain};

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    ControllerRuntime,
    Fabric8,
    Kopf,
    ClientNode,
}

struct Recipe {
    name: &'static str,
    requirement: Requirement,
    /// A shell script, run in a copy of the sources.
    build: &'static str,
    /// The command that starts it there.
    start: &'static str,
}

/// A copy of an operator's sources in the cache, with all that it takes to run them.
pub struct Built {
    pub dir: PathBuf,
    pub toolchain: Toolchain,
    start: &'static str,
}

impl Operator {
    pub const ALL: [Self; 4] = [
        Self::ControllerRuntime,
        Self::Fabric8,
        Self::Kopf,
        Self::ClientNode,
    ];

    fn recipe(self) -> Recipe {
        match self {
            Self::ControllerRuntime => Recipe {
                name: "controller-runtime",
                requirement: toolchain::GO,
                build: "go build -o site-operator .; go build -o shapes-operator ./shapes",
                start: "./site-operator",
            },
            Self::Fabric8 => Recipe {
                name: "fabric8",
                requirement: toolchain::JAVA,
                build: r#"mvn --batch-mode --quiet "-Dmaven.repo.local=$MAVEN_REPOSITORY" compile"#,
                // With these flags a start takes less CPU.
                start: "java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
                    -cp 'target/classes:target/dependency/*' sites.Operator",
            },
            Self::Kopf => Recipe {
                name: "kopf",
                requirement: toolchain::PYTHON,
                build: "python3 -m venv .venv; .venv/bin/pip install --quiet -r requirements.txt",
                start: ".venv/bin/python main.py",
            },
            Self::ClientNode => Recipe {
                name: "client-node",
                requirement: toolchain::NODE,
                build: "npm ci --ignore-scripts --no-audit --no-fund",
                start: "node main.ts",
            },
        }
    }

    /// Its Roles and ClusterRoles.
    pub fn roles(self) -> Vec<Value> {
        let file = operators_dir().join(self.recipe().name).join("rbac.yaml");
        serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap()).unwrap()
    }

    /// Builds it, unless the cache has a build of these very sources.
    pub async fn built(self) -> &'static Built {
        static BUILT: [OnceCell<Built>; Operator::ALL.len()] = [const { OnceCell::const_new() }; _];
        let build = async || {
            let built = tokio::task::spawn_blocking(move || self.build()).await;
            built
                .unwrap()
                .unwrap_or_else(|error| panic!("cannot build {self:?}: {error:#}"))
        };
        BUILT[self as usize].get_or_init(build).await
    }

    fn build(self) -> Result<Built> {
        let (recipe, installer) = (self.recipe(), Installer::from_env());
        let toolchain = Toolchain::find(&installer, &recipe.requirement)?;
        let sources = operators_dir().join(recipe.name);
        let mut hasher = blake3::Hasher::new();
        hash_tree(hasher.update(recipe.build.as_bytes()), &sources)?;
        let name = format!(
            "operators/{}-{:.16}",
            recipe.name,
            hasher.finalize().to_hex()
        );
        installer.cached(&name, |dir| {
            fs::create_dir_all(dir)?;
            run_to_end(Command::new("cp").arg("-R").arg(sources.join(".")).arg(dir))?;
            toolchain.run(dir, recipe.build)
        })?;
        Ok(Built {
            dir: installer.cache.join(name),
            toolchain,
            start: recipe.start,
        })
    }
}

impl Built {
    pub fn command(&self, kubeconfig: &Path, namespace: &str) -> Command {
        self.shell(self.start, kubeconfig, namespace)
    }

    /// Starts another program of the same build.
    pub fn shell(&self, start: &str, kubeconfig: &Path, namespace: &str) -> Command {
        let mut command = isolated_command("sh");
        self.toolchain.equip(&mut command);
        command
            .args(["-c", &format!("exec {start}")])
            .current_dir(&self.dir)
            .env("KUBECONFIG", kubeconfig)
            .env("WATCH_NAMESPACE", namespace);
        command
    }
}

pub fn operators_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/operators")
}

fn hash_tree(hasher: &mut blake3::Hasher, dir: &Path) -> Result<()> {
    let mut entries = fs::read_dir(dir)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        hasher.update(entry.file_name().as_encoded_bytes());
        if entry.file_type()?.is_dir() {
            hash_tree(hasher, &entry.path())?;
        } else {
            hasher.update(&fs::read(entry.path())?);
        }
    }
    Ok(())
}
