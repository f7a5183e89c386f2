use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use testbed::{Call, Client, Fixture, Kubeconfig, Process, Signal, Tool, eventually, kube_hush};

/// Keeps a script alive until a signal or the file `stop` arrives.
pub const LINGER: &str = "echo ready; until [ -e stop ]; do sleep 0.02; done";

fn run(t: &Fixture) -> Command {
    let mut command = kube_hush();
    let upstream = t.kubeconfig().write(t.dir.path().join("upstream"));
    command
        .env("KUBECONFIG", upstream)
        .current_dir(&t.dir)
        .args(["run", "--"]);
    command
}

pub async fn start_script(t: &Fixture, script: &str) -> Process {
    let process = Process::spawn(run(t).args(["sh", "-c", script]));
    process.wait_for_output("ready\n").await;
    process
}

#[tokio::test]
async fn the_command_reaches_the_cluster_through_the_proxy() {
    let t = Fixture::new().await;
    t.admin.send(&t.apply_config_map("present", "1")).await.ok();
    let mut command = run(&t);
    command
        .env("HOME", t.dir.path())
        .arg(Tool::Kubectl.path().await);
    let output = Process::run(command.args(["get", "configmaps", "-o", "name"]))
        .await
        .success();
    assert_eq!(output, "configmap/present\n");
}

#[tokio::test]
async fn it_takes_kubectls_flags_for_the_context_the_user_the_namespace_and_the_output() {
    let t = Fixture::new().await;
    let path = t.kubeconfig().write(t.dir.path().join("upstream"));
    let mut file: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    file["current-context"] = "absent".into();
    let mut command = kube_hush();
    command
        .env("KUBECONFIG", t.write("upstream", file.to_string()))
        .env("HOME", t.dir.path())
        .args("--context test -n other run --as nobody -o json --price-per-gb 7 --".split(' '))
        .arg(Tool::Kubectl.path().await);
    let finished = Process::run(command.args(["get", "configmaps"])).await;
    for expected in [
        r#"User "nobody" cannot list"#,
        r#"in the namespace "other""#,
        r#""verdict": "too_early""#,
        r#""price_per_gb": 7.0"#,
    ] {
        assert!(finished.stderr.contains(expected), "{finished:?}");
    }
}

#[tokio::test]
async fn the_savings_are_printed_and_the_state_is_removed_at_the_end() {
    const SAVED: usize = 137;
    let t = Fixture::new().await;
    let process = start_script(&t, &format!("echo \"$KUBECONFIG\"; {LINGER}")).await;
    let output = process.stdout();
    let kubeconfig = Path::new(output.lines().next().unwrap());
    let client = Client::from_kubeconfig(&Kubeconfig::read(kubeconfig));
    let apply = t.apply_config_map("a", "1");
    eventually("a local answer", async || {
        client.send(&apply).await.is_local()
    })
    .await;
    for _ in 1..SAVED {
        client.send(&apply).await.local();
    }

    t.write("stop", "");
    let finished = process.wait().await;
    assert!(
        finished
            .stderr
            .split_whitespace()
            .any(|word| word == SAVED.to_string()),
        "{}",
        finished.stderr
    );
    assert_eq!(finished.success(), output);
    assert!(!kubeconfig.parent().unwrap().exists());
}

#[tokio::test]
async fn input_output_and_arguments_belong_to_the_command() {
    let t = Fixture::new().await;
    let mut command = run(&t);
    command.args([
        "sh",
        "-c",
        r#"cat; printf '[%s]' "$@"; echo aside >&2"#,
        "sh",
        "--help",
        "a b",
        "",
        "--",
    ]);
    let finished = Process::spawn_with_input(&mut command, b"typed")
        .wait()
        .await;
    assert!(finished.stderr.contains("aside"));
    assert_eq!(finished.success(), "typed[--help][a b][][--]");
}

#[tokio::test]
async fn the_exit_code_is_the_commands() {
    let t = Fixture::new().await;
    for code in [0, 1, 42, 255] {
        let finished = Process::run(run(&t).args(["sh", "-c", &format!("exit {code}")])).await;
        assert_eq!(finished.status.code(), Some(code));
    }
}

#[tokio::test]
async fn a_command_that_dies_of_a_signal_gives_the_status_that_a_shell_would_report() {
    let t = Fixture::new().await;
    let status = Process::run(run(&t).args(["sh", "-c", "kill -s KILL $$"]))
        .await
        .status;
    assert_eq!(
        status.code().or(status.signal().map(|signal| 128 + signal)),
        Some(137)
    );
}

#[tokio::test]
async fn signals_are_passed_on() {
    let t = Fixture::new().await;
    for signal in [
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
        Signal::SIGQUIT,
    ] {
        let process =
            start_script(&t, &format!("trap 'exit 42' {}; {LINGER}", signal as i32)).await;
        process.signal(signal);
        assert_eq!(process.wait().await.status.code(), Some(42), "{signal}");
    }
}

/// An operator gives up its lease on the way out.
#[tokio::test]
async fn the_proxy_serves_until_a_terminated_command_has_exited() {
    let t = Fixture::new().await;
    let script = format!("echo \"$KUBECONFIG\"; trap 'echo leaving' TERM; {LINGER}");
    let process = start_script(&t, &script).await;
    let kubeconfig = Kubeconfig::read(Path::new(process.stdout().lines().next().unwrap()));
    process.signal(Signal::SIGTERM);
    process.wait_for_output("leaving").await;
    Client::from_kubeconfig(&kubeconfig)
        .send(&Call::get("/api"))
        .await
        .forwarded()
        .ok();
    t.write("stop", "");
    process.wait().await.success();
}

#[tokio::test]
async fn it_exits_with_its_command_while_a_new_worker_waits_for_a_login() {
    let t = Fixture::new().await;
    let api = "client.authentication.k8s.io/v1";
    let status = json!({"token": t.kubeconfig().token()});
    let grant = json!({"apiVersion": api, "kind": "ExecCredential", "status": status});
    let plugin = format!("if [ -e expired ]; then touch waiting; sleep 3600; fi; echo '{grant}'");
    let exec = json!({
        "apiVersion": api, "interactiveMode": "Never", "command": "sh", "args": ["-c", plugin],
    });
    let upstream = t.kubeconfig().with_user(json!({"exec": exec}));
    let mut command = run(&t);
    command.env("KUBECONFIG", upstream.write(t.dir.path().join("plugin")));
    let process = Process::spawn(command.args(["sh", "-c", LINGER]));
    process.wait_for_output("ready\n").await;

    t.write("expired", "");
    process.signal_worker(Signal::SIGKILL);
    eventually("the plugin to wait", async || {
        t.dir.path().join("waiting").exists()
    })
    .await;
    t.write("stop", "");
    process.wait().await.success();
}

#[tokio::test]
async fn two_can_run_at_once() {
    let t = Fixture::new().await;
    let both = [
        start_script(&t, LINGER).await,
        start_script(&t, LINGER).await,
    ];
    t.write("stop", "");
    for process in both {
        process.wait().await.success();
    }
}

#[tokio::test]
async fn a_command_that_cannot_start_is_named() {
    let t = Fixture::new().await;
    let finished = Process::run(run(&t).arg("./no-such-operator")).await;
    assert!(!finished.status.success());
    assert!(
        finished.stderr.contains("no-such-operator"),
        "{}",
        finished.stderr
    );
}

#[tokio::test]
async fn the_command_is_not_run_when_the_proxy_cannot_start() {
    let t = Fixture::new().await;
    let mut command = run(&t);
    command
        .env("KUBE_HUSH_KUBECONFIG", "missing")
        .args(["echo", "ran"]);
    let finished = Process::run(&mut command).await;
    assert!(
        !finished.status.success() && finished.stderr.contains("missing"),
        "{finished:?}"
    );
    assert_eq!(finished.stdout, "");
}
