//! Each language's usual linters. They are tests so that they share the operators' toolchains.

use crate::operator::Operator;

async fn lint(operator: Operator, script: &str) {
    let built = operator.built().await;
    if let Err(error) = built.toolchain.run(&built.dir, script) {
        panic!("{error:#}");
    }
}

#[tokio::test]
async fn go() {
    let script = "if gofmt -l . | grep .; then exit 1; fi; go vet .";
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
