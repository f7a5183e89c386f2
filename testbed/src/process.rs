//! Child processes and scratch directories that never outlive this process.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::wait::{PATIENCE, eventually, eventually_some};

/// Cleans up after this process however it ends: the kernel closes the guard's input even on
/// SIGKILL, when no destructor runs.
struct Reaper {
    /// Keeps alive the process group that every child joins.
    anchor: Child,
    _guard: Child,
    root: PathBuf,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let until_input_ends = |then: &str| {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("read -r _; {then}"), "testbed-reaper"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    };
    let root = TempDir::with_prefix("kube-hush-test-")
        .expect("create a temporary directory")
        .keep();
    let anchor = until_input_ends(":").spawn().expect("start sh");
    // A dying child can still create a file, hence the second try.
    let _guard =
        until_input_ends(r#"kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#)
            .arg(anchor.id().to_string())
            .arg(&root)
            .spawn()
            .expect("start sh");
    Reaper {
        anchor,
        _guard,
        root,
    }
});

/// A new directory that is removed on drop, or else when this process ends.
pub fn scratch_dir() -> TempDir {
    TempDir::with_prefix_in("d", &REAPER.root).expect("create a scratch directory")
}

/// A running child, killed on drop. Its output goes to files, so it never blocks on a pipe.
///
/// A kube-hush that serves is two processes: the child is a small supervisor, and its own child,
/// the worker, does the serving. Each method says which of them it means.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    dir: TempDir,
}

/// What a child left when it exited.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The standard output of a child that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(
            self.status.success(),
            "{}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

impl Process {
    /// Starts `command` with an empty standard input.
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_input(command, b"")
    }

    /// Starts `command` with `input` as its standard input.
    pub fn spawn_with_input(command: &mut Command, input: &[u8]) -> Self {
        let dir = scratch_dir();
        let path = |name| dir.path().join(name);
        fs::write(path("stdin"), input).unwrap();
        let name = command.get_program().to_string_lossy().into_owned();
        let child = command
            .process_group(REAPER.anchor.id().cast_signed())
            .stdin(File::open(path("stdin")).unwrap())
            .stdout(File::create(path("stdout")).unwrap())
            .stderr(File::create(path("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name,
            child: Mutex::new(child),
            dir,
        }
    }

    /// Runs `command` to its end without blocking the runtime.
    pub async fn run(command: &mut Command) -> Finished {
        Self::spawn(command).wait().await
    }

    /// The process to measure: kube-hush's worker, or the child itself for any other program.
    pub fn pid(&self) -> u32 {
        self.worker_pid().unwrap_or_else(|| self.child_pid())
    }

    /// The process that was started. For kube-hush that is the supervisor.
    pub fn child_pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// kube-hush's worker, if there is one at this moment. Needs Linux's `/proc`.
    pub fn worker_pid(&self) -> Option<u32> {
        if self.exit_status().is_some() {
            return None;
        }
        let pid = self.child_pid();
        let children = read_lossy(format!("/proc/{pid}/task/{pid}/children"));
        let mut children = children.split_whitespace().flat_map(str::parse);
        children.find(|child| {
            let command_line = read_lossy(format!("/proc/{child}/cmdline"));
            command_line.split('\0').nth(1) == Some("worker")
        })
    }

    /// Signals the child, as a user or the kubelet would. SIGSTOP and SIGCONT go to the worker too,
    /// since a supervisor cannot pass on a pause.
    pub fn signal(&self, signal: Signal) {
        if matches!(signal, Signal::SIGSTOP | Signal::SIGCONT)
            && let Some(worker) = self.worker_pid()
        {
            send_signal(worker, signal);
        }
        self.signal_child(signal);
    }

    /// Signals only the child. Does nothing once it has exited, since its id may belong to another
    /// process by then.
    pub fn signal_child(&self, signal: Signal) {
        let mut child = self.child.lock();
        if child.try_wait().unwrap().is_none() {
            send_signal(child.id(), signal);
        }
    }

    /// Signals only kube-hush's worker, as the OOM killer would.
    pub fn signal_worker(&self, signal: Signal) {
        send_signal(self.worker_pid().expect("a running worker"), signal);
    }

    /// Sends the child SIGKILL, and waits until it and its worker have ended.
    pub fn kill(&self) {
        let worker = self.worker_pid();
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
        if let Some(worker) = worker {
            wait_for_orphan(worker);
        }
    }

    /// The child's exit status, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    /// Waits for the child to exit.
    pub async fn wait(&self) -> Finished {
        let what = format!("{} to exit", self.name);
        let status = eventually_some(&what, async || self.exit_status()).await;
        Finished {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Waits until either output contains `text`, and fails at once if the child exits first.
    pub async fn wait_for_output(&self, text: &str) {
        eventually(&format!("{} to print {text:?}", self.name), async || {
            let exited = self.exit_status();
            let found = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(
                found || exited.is_none(),
                "{} exited before printing {text:?}",
                self.name
            );
            found
        })
        .await;
    }

    /// Panics if the child has exited.
    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}", self.name);
        }
    }

    /// The standard output so far.
    pub fn stdout(&self) -> String {
        read_lossy(self.dir.path().join("stdout"))
    }

    /// The standard error so far.
    pub fn stderr(&self) -> String {
        read_lossy(self.dir.path().join("stderr"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let stderr = self.stderr();
            let lines: Vec<_> = stderr.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- the last output of {} ---\n{tail}", self.name);
        }
    }
}

fn send_signal(pid: u32, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

/// Blocks until a process that is not a child of this one has ended, for up to [`PATIENCE`].
fn wait_for_orphan(pid: u32) {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        let status = read_lossy(format!("/proc/{pid}/status"));
        // In a container, nothing may ever reap an orphan.
        let is_zombie = status.contains("State:\tZ") && status.contains("Threads:\t1\n");
        if status.is_empty() || is_zombie {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// A file's text, which is empty if the file cannot be read.
fn read_lossy(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
