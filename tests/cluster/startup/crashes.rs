//! The supervisor and its worker. SIGABRT is how a failed allocation and a stack overflow end, and
//! the supervisor passes it on. `src/sidecar/supervisor/tests.rs` has the other crashes.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::{
    Authority, Call, Client, Fixture, Kubeconfig, Port, Process, ProxyBuilder, Signal, eventually,
    kube_hush, next_second, within,
};
use tokio::time::sleep;

use super::run::{LINGER, start_script};

/// How many workers have begun to listen.
fn starts(process: &Process) -> usize {
    process.stderr().matches("listening").count()
}

/// Returns once a new worker listens.
async fn crash(process: &Process) {
    let before = starts(process);
    process.signal(Signal::SIGABRT);
    eventually("the process to listen again", async || {
        process.assert_running();
        starts(process) > before
    })
    .await;
}

async fn crash_until_it_gives_up(process: &Process) {
    eventually("a tight loop to be given up", async || {
        let before = starts(process);
        process.signal(Signal::SIGABRT);
        eventually("the crash to take effect", async || {
            starts(process) > before || process.exit_status().is_some()
        })
        .await;
        process.exit_status().is_some()
    })
    .await;
    let finished = process.wait().await;
    assert_eq!(finished.status.code(), Some(1), "{finished:?}");
    assert!(finished.stderr.contains("giving up"), "{finished:?}");
}

#[tokio::test]
async fn a_proxy_comes_back_on_its_ports_with_no_proofs_each_time() {
    let t = Fixture::new().await;
    let any_port = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"];
    let proxy = t.proxy(&any_port).await;
    let apply = t.apply_config_map("a", "1");
    let name = || fs::read_to_string(format!("/proc/{}/comm", proxy.process.pid())).unwrap();
    let first_name = name();
    for _ in 0..3 {
        proxy.until_local(&apply).await;
        let mut watch = proxy.client.watch(&t.collection("v1", "secrets")).await;
        crash(&proxy.process).await;
        watch.wait_for_end().await;
        proxy.send(&apply).await.forwarded().ok();
    }
    let metrics = proxy.metrics().await;
    assert!(metrics.count("process_resident_memory_bytes", &[]) > 0);
    assert_eq!(name(), first_name);
    let mut entries = proxy.log_entries().into_iter();
    assert!(entries.any(|it| it["cause"] == "an abort" && it["crashes"] == 3));
    proxy.stop().await.success();
}

/// SIGKILL is what the OOM killer sends.
#[tokio::test]
async fn a_killed_worker_is_replaced() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--listen", "127.0.0.1:0"]).await;
    proxy.process.signal_worker(Signal::SIGKILL);
    eventually("a second worker", async || starts(&proxy.process) == 2).await;
    assert!(
        proxy
            .log_entries()
            .iter()
            .any(|it| it["cause"] == "SIGKILL")
    );
    proxy.send(&Call::get("/api")).await.ok();
}

#[tokio::test]
async fn a_proxy_starts_straight_after_a_supervisor_was_killed_even_with_a_paused_worker() {
    let t = Fixture::new().await;
    for is_paused in [false, true] {
        let mut proxy = t.proxy(&[]).await;
        if is_paused {
            proxy.process.signal_worker(Signal::SIGSTOP);
        }
        proxy.process.signal_child(Signal::SIGKILL);
        proxy.process.wait().await;
        proxy.restart().await;
        proxy.send(&Call::get("/api")).await.ok();
    }
}

#[tokio::test]
async fn a_proxy_waits_for_a_lock_and_a_port_that_are_about_to_be_released() {
    let t = Fixture::new().await;
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = port.local_addr().unwrap().to_string();
    let builder = ProxyBuilder::new(&t.kubeconfig()).flags(&["--listen", &address]);
    fs::create_dir(builder.state_dir()).unwrap();
    let lock = fs::File::open(builder.state_dir()).unwrap();
    lock.lock().unwrap();

    let process = Process::spawn(&mut builder.command());
    eventually("a worker", async || process.worker_pid().is_some()).await;
    sleep(Duration::from_millis(300)).await;
    drop(lock);
    sleep(Duration::from_millis(300)).await;
    drop(port);
    process.wait_for_output("listening").await;
}

#[tokio::test]
async fn the_supervisor_has_one_thread_that_sleeps_and_is_not_what_tests_measure() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let supervisor = proxy.process.child_pid();
    assert_ne!(proxy.process.pid(), supervisor);
    let figure = |name: &str| {
        let status = fs::read_to_string(format!("/proc/{supervisor}/status")).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap().trim().to_owned()
    };
    eventually("it to sleep", async || figure("State:").starts_with('S')).await;
    let wake_ups = figure("voluntary_ctxt_switches:");
    proxy.until_local(&t.apply_config_map("a", "1")).await;
    next_second().await;
    assert_eq!(figure("voluntary_ctxt_switches:"), wake_ups);
    assert_eq!(figure("Threads:"), "1");
}

#[tokio::test]
async fn a_proxy_gives_up_in_a_tight_loop() {
    let t = Fixture::new().await;
    crash_until_it_gives_up(&t.proxy(&[]).await.process).await;
}

/// Reading a pipe that nobody writes to blocks the proxy's one thread.
#[tokio::test]
async fn a_proxy_that_hangs_comes_back() {
    let t = Fixture::new().await;
    let token = t.write("token", &t.user.token);
    let upstream = t.kubeconfig().with_user(json!({"tokenFile": token}));
    let proxy = ProxyBuilder::new(&upstream).start().await;
    let pipe = t.dir.path().join("pipe");
    Process::run(Command::new("mkfifo").arg(&pipe))
        .await
        .success();
    fs::rename(pipe, &token).unwrap();
    // It opens once the proxy has opened the other end.
    let mut options = tokio::fs::File::options();
    let opened = within("a reader", options.write(true).open(&token)).await;
    let _silent = opened.unwrap();
    fs::rename(t.write("mended", &t.user.token), &token).unwrap();

    eventually("a second worker", async || starts(&proxy.process) == 2).await;
    assert!(proxy.log_entries().iter().any(|it| it["cause"] == "a hang"));
    proxy.send(&Call::get("/api")).await.ok();
}

#[tokio::test]
async fn neither_idleness_nor_a_pause_is_taken_for_a_hang() {
    let t = Fixture::new().await;
    let idle = t.proxy(&[]).await;
    let paused_worker = t.proxy(&[]).await;
    let paused_supervisor = t.proxy(&[]).await;
    let both_paused = t.proxy(&[]).await;
    let send = |signal| {
        paused_worker.process.signal_worker(signal);
        paused_supervisor.process.signal_child(signal);
        both_paused.process.signal(signal);
    };
    send(Signal::SIGSTOP);
    // Longer than a hang is tolerated.
    sleep(Duration::from_secs(9)).await;
    send(Signal::SIGCONT);
    next_second().await;
    for proxy in [idle, paused_worker, paused_supervisor, both_paused] {
        proxy.send(&Call::get("/api")).await.ok();
        assert_eq!(starts(&proxy.process), 1);
    }
}

#[tokio::test]
async fn a_crash_never_moves_the_operator_to_another_cluster() {
    let t = Fixture::new().await;
    let path = t.kubeconfig().write(t.dir.path().join("config"));
    let builder = ProxyBuilder::without_kubeconfig().env("KUBECONFIG", &path);
    let proxy = builder.start().await;
    let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    file["current-context"] = "another".into();
    fs::write(&path, file.to_string()).unwrap();
    crash(&proxy.process).await;
    proxy.send(&Call::get("/api")).await.ok();

    let elsewhere = Port::reserve().address().to_string();
    t.kubeconfig()
        .with_server(&format!("https://{elsewhere}"))
        .write(path);
    proxy.process.signal(Signal::SIGABRT);
    let finished = proxy.process.wait().await;
    assert_eq!(finished.status.code(), Some(1));
    assert!(
        finished
            .stderr
            .contains(&format!("now leads to {elsewhere}"))
    );
}

async fn run_script(t: &Fixture, traps: &str) -> (Process, PathBuf) {
    let process = start_script(t, &format!("{traps}; echo \"$KUBECONFIG\"; {LINGER}")).await;
    let kubeconfig = process.stdout().lines().next().unwrap().into();
    (process, kubeconfig)
}

fn client(kubeconfig: &Path) -> Client {
    Client::from_kubeconfig(&Kubeconfig::read(kubeconfig))
}

#[tokio::test]
async fn run_keeps_its_command_with_its_signals_and_its_exit_code() {
    let t = Fixture::new().await;
    let (process, kubeconfig) = run_script(&t, "trap 'exit 42' TERM").await;
    let (client, output) = (client(&kubeconfig), process.stdout());
    for _ in 0..2 {
        crash(&process).await;
        client.send(&Call::get("/api")).await.ok();
    }
    process.signal(Signal::SIGTERM);
    let finished = process.wait().await;
    assert_eq!(finished.status.code(), Some(42));
    assert_eq!(finished.stdout, output, "the command was started again");
    assert!(!kubeconfig.parent().unwrap().exists());
}

#[tokio::test]
async fn run_stops_its_command_when_it_gives_up() {
    let t = Fixture::new().await;
    let (process, kubeconfig) = run_script(&t, "trap 'echo stopped; exit' TERM").await;
    crash_until_it_gives_up(&process).await;
    assert!(process.stdout().ends_with("stopped\n"));
    assert!(!kubeconfig.parent().unwrap().exists());
}

/// Ctrl-C reaches the worker too, as does any signal to the process group.
#[tokio::test]
async fn the_worker_of_run_serves_through_the_signals_for_the_command() {
    let t = Fixture::new().await;
    let (process, kubeconfig) = run_script(&t, ":").await;
    for signal in [
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
        Signal::SIGHUP,
    ] {
        process.signal_worker(signal);
        client(&kubeconfig).send(&Call::get("/api")).await.ok();
    }
    assert_eq!(starts(&process), 1);
    t.write("stop", "");
    process.wait().await.success();
}

#[tokio::test]
async fn run_stops_its_command_when_a_new_worker_cannot_start() {
    let t = Fixture::new().await;
    let (process, _) = run_script(&t, "trap 'echo stopped; exit' TERM").await;
    t.write("upstream", "clusters: [{");
    process.signal(Signal::SIGABRT);
    let finished = process.wait().await;
    assert_eq!(finished.status.code(), Some(1));
    assert!(finished.stdout.ends_with("stopped\n"));
    assert!(finished.stderr.contains("lost its proxy"), "{finished:?}");
}

#[tokio::test]
async fn the_webhook_comes_back() {
    let t = Fixture::new().await;
    let (ca, port) = (Authority::new("webhook"), Port::reserve());
    let pair = ca.loopback_cert();
    let mut command = kube_hush();
    command
        .args(["webhook", "--shutdown-delay=1ms", "--listen"])
        .arg(port.address().to_string())
        .env("KUBE_HUSH_IMAGE", "kube-hush")
        .env("KUBE_HUSH_TLS_CERT", t.write("crt", pair.cert))
        .env("KUBE_HUSH_TLS_KEY", t.write("key", pair.key));
    let process = Process::spawn(&mut command);
    process.wait_for_output("listening").await;
    crash(&process).await;
    let client = Client::new(&format!("https://{}", port.address()), &ca.cert());
    assert_eq!(client.send(&Call::get("/readyz")).await.status, 200);
    process.signal(Signal::SIGTERM);
    process.wait().await.success();
}
