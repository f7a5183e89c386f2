//! Each language's usual linters. They are tests so that they share the operators' toolchains.

use std::process::Command;

use testbed::install::{Installer, run_to_end};
use testbed::{Process, Tool};

use crate::operator::Operator;

/// Runs `script` on the repository, with these conda-forge packages.
fn lint_repository(packages: &[&str], script: &str) {
    let name = packages.join("-").replace('=', "-");
    let outcome = Installer::from_env()
        .conda_packages(&name, packages)
        .and_then(|bin| {
            let mut shell = Command::new("sh");
            shell
                .args(["-ec", &format!("PATH=$0:$PATH; {script}")])
                .arg(bin);
            run_to_end(shell.current_dir(env!("CARGO_MANIFEST_DIR")))
        });
    outcome.unwrap_or_else(|error| panic!("{error:#}"));
}

#[test]
fn shell_and_workflows() {
    let script = "shellcheck .ci/run scripts/* e2e/node/* helm-kube-hush/*.sh
        actionlint .github/workflows/*";
    lint_repository(&["shellcheck=0.11", "actionlint=1.7"], script);
}

#[tokio::test]
async fn chart() {
    let flags = "lint --strict --kube-version 1.29.0 --set image.repository=any manifests/chart";
    let mut helm = Tool::Helm.command().await;
    helm.current_dir(env!("CARGO_MANIFEST_DIR"));
    Process::run(helm.args(flags.split(' '))).await.success();
}

#[test]
fn dependencies() {
    let script = "cargo-deny --locked check licenses bans sources";
    lint_repository(&["cargo-deny=0.19"], script);
}

async fn lint(operator: Operator, script: &str) {
    let built = operator.built().await;
    if let Err(error) = built.toolchain.run(&built.dir, script) {
        panic!("{error:#}");
    }
}

#[tokio::test]
async fn go() {
    let script = "if gofmt -l . | grep .; then exit 1; fi; go vet ./...";
    lint(Operator::ControllerRuntime, script).await;
}

#[tokio::test]
async fn java() {
    // The libraries' jars name annotations and other jars that a user of theirs does not need.
    let script = "javac -Xlint:all,-classfile,-path -Werror -proc:none -d target/linted \
        -cp 'target/dependency/*' src/main/java/sites/*.java";
    lint(Operator::Fabric8, script).await;
}

#[tokio::test]
async fn python() {
    let script = "PATH=$PWD/.venv/bin:$PATH; pip install --quiet -r requirements-lint.txt
        ruff format --check ./*.py; ruff check ./*.py; mypy ./*.py";
    lint(Operator::Kopf, script).await;
}

#[tokio::test]
async fn typescript() {
    let script =
        "PATH=$PWD/node_modules/.bin:$PATH; prettier --check --print-width 100 ./*.ts; tsc";
    lint(Operator::ClientNode, script).await;
}
