//! Child processes and scratch directories that never outlive this process.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::wait::{eventually, eventually_some};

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
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_input(command, b"")
    }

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

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Does nothing once the child has exited, since its id may belong to another by then.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if child.try_wait().unwrap().is_none() {
            nix::sys::signal::kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
        }
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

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

    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}", self.name);
        }
    }

    pub fn stdout(&self) -> String {
        read_lossy(&self.dir.path().join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read_lossy(&self.dir.path().join("stderr"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let stderr = self.stderr();
            let lines: Vec<_> = stderr.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- the last output of {} ---\n{tail}", self.name);
        }
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
