//! A `kube-hush proxy` process.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;

use super::call::{Call, Reply};
use super::client::Client;
use super::identity::Kubeconfig;
use super::metrics::Metrics;
use super::port::Port;
use super::process::{Finished, Process, Signal, scratch_dir};
use super::tools::isolated_command;
use super::wait::{PATIENCE, eventually, eventually_some};

/// `KUBE_HUSH_TEST_BINARY`, else the binary that was built with this program.
pub fn kube_hush_path() -> PathBuf {
    if let Some(path) = std::env::var_os("KUBE_HUSH_TEST_BINARY") {
        return path.into();
    }
    build_dir().join("kube-hush")
}

/// `target/PROFILE`: tests, benchmarks and examples all run from a directory inside it.
pub fn build_dir() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .into()
}

/// A command that runs the program under test.
pub fn kube_hush() -> Command {
    isolated_command(kube_hush_path())
}

/// How to start a proxy. It gets reserved ports, a state directory and JSON logs, unless a flag or
/// a variable says otherwise.
pub struct ProxyBuilder {
    flags: Vec<String>,
    env: Vec<(String, OsString)>,
    upstream: Option<PathBuf>,
    port: Port,
    admin_port: Port,
    dir: TempDir,
}

impl ProxyBuilder {
    /// A proxy whose `--kubeconfig` is `upstream`.
    pub fn new(upstream: &Kubeconfig) -> Self {
        let builder = Self::without_kubeconfig();
        let upstream = Some(upstream.write(builder.dir.path().join("upstream")));
        Self {
            upstream,
            ..builder
        }
    }

    /// A proxy that has to find its upstream by itself.
    pub fn without_kubeconfig() -> Self {
        Self {
            flags: Vec::new(),
            env: Vec::new(),
            upstream: None,
            port: Port::reserve(),
            admin_port: Port::reserve(),
            dir: scratch_dir(),
        }
    }

    /// Adds to the command line.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// The state directory that the proxy will use.
    pub fn state_dir(&self) -> PathBuf {
        match self.given("--state-dir") {
            Some(dir) => dir.into(),
            None => self.dir.path().join("state"),
        }
    }

    /// The command that starts the proxy.
    pub fn command(&self) -> Command {
        let mut command = kube_hush();
        command
            .arg("proxy")
            .args(&self.flags)
            .envs(self.env.clone());
        let defaults: [(_, Option<OsString>); 5] = [
            ("--kubeconfig", self.upstream.clone().map(Into::into)),
            ("--listen", Some(self.port.address().to_string().into())),
            (
                "--admin-listen",
                Some(self.admin_port.address().to_string().into()),
            ),
            ("--state-dir", Some(self.state_dir().into())),
            ("--log-format", Some("json".into())),
        ];
        for (flag, value) in defaults {
            if let Some(value) = value
                && self.given(flag).is_none()
            {
                command.arg(flag).arg(value);
            }
        }
        command
    }

    /// Returns once the proxy listens.
    pub async fn start(self) -> Proxy {
        let (process, admin_url) = self.launch().await;
        let kubeconfig = Kubeconfig::read(&self.state_dir().join("kubeconfig"));
        Proxy {
            client: Client::from_kubeconfig(&kubeconfig),
            admin: Client::new(&admin_url, ""),
            admin_url,
            kubeconfig,
            process,
            builder: self,
        }
    }

    /// Runs a proxy that must refuse to start, and gives its message.
    pub async fn refusal(self) -> String {
        let Finished { status, stderr, .. } = Process::run(&mut self.command()).await;
        assert!(
            status.code().is_some_and(|code| code != 0),
            "{status}: {stderr}"
        );
        assert!(!stderr.contains("panicked"), "{stderr}");
        stderr
    }

    /// Starts the process, and gives it with the URL of its admin port once it listens.
    async fn launch(&self) -> (Process, String) {
        let process = Process::spawn(&mut self.command());
        let admin = eventually_some("the proxy to listen", async || {
            process.assert_running();
            let log = process.stderr();
            let line = whole_lines(&log).find(|line| line.contains("listening"))?;
            admin_address(line)
        })
        .await;
        (process, format!("http://{admin}"))
    }

    /// The value that the test gave for `flag`, as a flag or as its variable.
    fn given(&self, flag: &str) -> Option<OsString> {
        let mut words = self.flags.iter();
        while let Some(word) = words.next() {
            if word == flag {
                return words.next().map(OsString::from);
            }
            if let Some(value) = word.strip_prefix(&format!("{flag}=")) {
                return Some(value.into());
            }
        }
        let variable = format!("KUBE_HUSH_{}", flag[2..].replace('-', "_").to_uppercase());
        let (_, value) = self.env.iter().find(|(name, _)| *name == variable)?;
        Some(value.clone())
    }
}

/// The lines of a log, without a last one that is still being written.
fn whole_lines(log: &str) -> impl Iterator<Item = &str> {
    log.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
}

/// Where to reach the admin port that a `listening` line names.
fn admin_address(line: &str) -> Option<String> {
    // The field reads `admin=ADDRESS` in text and `"admin":"ADDRESS"` in JSON.
    let (_, after_name) = line.split_once("admin")?;
    let value = after_name.trim_start_matches(['=', '"', ':']);
    let address = value.split(['"', ' ', '\n']).next()?;
    Some(address.replace("0.0.0.0", "127.0.0.1"))
}

/// A running proxy, killed on drop. A failing test prints the end of its log.
pub struct Proxy {
    /// Calls the proxy as its operator would, over HTTP/1.1.
    pub client: Client,
    /// Calls the admin listener.
    pub admin: Client,
    pub admin_url: String,
    /// What the proxy wrote when it first started.
    pub kubeconfig: Kubeconfig,
    pub process: Process,
    builder: ProxyBuilder,
}

impl Proxy {
    /// The proxy's `--state-dir`.
    pub fn state_dir(&self) -> PathBuf {
        self.builder.state_dir()
    }

    /// The kubeconfig that the proxy wrote for its clients.
    pub fn kubeconfig_path(&self) -> PathBuf {
        self.state_dir().join("kubeconfig")
    }

    /// Sends `call` through the proxy, as its operator would.
    pub async fn send(&self, call: &Call) -> Reply {
        self.client.send(call).await
    }

    /// Repeats `call` until the answer is local, and gives that answer.
    pub async fn until_local(&self, call: &Call) -> Reply {
        let deadline = Instant::now() + PATIENCE / 2;
        let probe = async || {
            let reply = self.send(call).await;
            // Giving up here, not in `eventually_some`, shows what the apiserver said.
            (reply.is_local() || Instant::now() > deadline).then_some(reply)
        };
        let what = format!("a local answer to {} {}", call.method, call.target);
        let reply = eventually_some(&what, probe).await;
        if !reply.is_local() {
            self.print_reasons().await;
        }
        reply.local()
    }

    /// Prints why requests were forwarded, for the output of a test that fails.
    pub async fn print_reasons(&self) {
        for sample in self
            .metrics()
            .await
            .series("kube_hush_forwarded_requests_total")
        {
            println!("forwarded {} times: {:?}", sample.value, sample.labels);
        }
    }

    /// Waits until no watch of the proxy's own is starting, and at least `count` run.
    pub async fn wait_for_watches(&self, count: usize) {
        eventually(&format!("{count} running watches"), async || {
            let metrics = self.metrics().await;
            metrics.watches("starting") == 0 && metrics.watches("running") >= count
        })
        .await;
    }

    /// Scrapes `/metrics`.
    pub async fn metrics(&self) -> Metrics {
        let reply = self.admin.send(&Call::get("/metrics")).await;
        assert_eq!(reply.status, 200);
        Metrics::parse(reply.text())
    }

    /// The most memory that the worker has ever had resident, the program's pages included.
    pub fn peak_memory(&self) -> usize {
        self.memory("VmHWM")
    }

    /// A figure of the worker's memory in bytes, by its name in `/proc/PID/status`.
    pub fn memory(&self, figure: &str) -> usize {
        let worker = self.process.worker_pid().expect("a running worker");
        let status = std::fs::read_to_string(format!("/proc/{worker}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure));
        let kibibytes = line.unwrap().split_whitespace().nth(1).unwrap();
        kibibytes.parse::<usize>().unwrap() * 1024
    }

    /// The log since the last start.
    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// The whole lines of a JSON log.
    pub fn log_entries(&self) -> Vec<Value> {
        whole_lines(&self.log())
            .map(|line| serde_json::from_str(line).expect("a JSON log line"))
            .collect()
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn stop(&self) -> Finished {
        self.process.signal(Signal::SIGTERM);
        self.process.wait().await
    }

    /// Kills the proxy if it still runs, and starts it with the same ports and state. `client`
    /// keeps the first CA and token, as a running operator would.
    pub async fn restart(&mut self) {
        self.process.kill();
        let (process, admin_url) = self.builder.launch().await;
        self.process = process;
        self.admin = Client::new(&admin_url, "");
        self.admin_url = admin_url;
    }
}
