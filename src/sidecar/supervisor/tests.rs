//! Each test starts the test program again as a supervisor, to run only that test. The supervisor's
//! workers run that test too, and have the fault.

use std::{
    env, future,
    hint::black_box,
    process::{self, Command},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill, raise},
    unistd::Pid,
};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Role, Worker,
    parent::{EXIT_CRASHED, MAX_QUICK_CRASHES, QUICK_CRASH},
    supervise,
};

const IS_SUPERVISED: &str = "SUPERVISOR_TEST_INSIDE";
const FOLLOWS: &str = "this worker follows ";

struct Outcome {
    /// The supervisor's exit code.
    code: Option<i32>,
    /// For each worker, "the start" or the cause of the crash before it.
    causes: Vec<String>,
}

/// Runs `work` in each worker of a new supervisor, with the number of crashes so far.
fn supervised(work: impl AsyncFnOnce(u64)) -> Outcome {
    if env::var_os(IS_SUPERVISED).is_some() {
        match Role::from_command_line().0 {
            Role::Parent => process::exit(supervise().unwrap_or(1).into()),
            Role::Worker => run_worker(work),
        }
    }
    // This returns only when every worker has ended too, since they share standard error.
    let output = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(IS_SUPERVISED, "yes")
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(!log.contains("carried on"), "{log}");
    let causes = log.lines().filter_map(|line| line.strip_prefix(FOLLOWS));
    Outcome {
        code: output.status.code(),
        causes: causes.map(Into::into).collect(),
    }
}

fn run_worker(work: impl AsyncFnOnce(u64)) -> ! {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(async {
        let worker = Worker::attach().unwrap();
        match worker.handover().last_crash {
            Some(cause) => eprintln!("\n{FOLLOWS}{cause}"),
            None => eprintln!("\n{FOLLOWS}the start"),
        }
        work(worker.handover().crashes).await;
    });
    process::exit(0)
}

fn assert_restarts_after(cause: &str, fault: fn()) {
    let outcome = supervised(async |crashes| {
        if crashes == 0 {
            let _ = tokio::spawn(async move { fault() }).await;
            eprintln!("carried on");
        }
    });
    assert_eq!(outcome.causes, ["the start", cause]);
    assert_eq!(outcome.code, Some(0));
}

#[test]
fn a_panic_in_one_task_ends_them_all() {
    assert_restarts_after("a panic", || panic!("a bug"));
}

#[test]
fn a_panic_on_another_thread_restarts_the_worker() {
    assert_restarts_after("a panic", || drop(thread::spawn(|| panic!("a bug")).join()));
}

#[test]
fn a_failed_allocation_restarts_the_worker() {
    assert_restarts_after("an abort", || {
        drop(black_box(Vec::<u8>::with_capacity(1 << 60)))
    });
}

#[test]
fn a_stack_overflow_restarts_the_worker() {
    fn descend(depth: u64) -> u64 {
        match black_box(depth) {
            u64::MAX => 0,
            _ => black_box(descend(depth + 1)) + 1,
        }
    }
    assert_restarts_after("an abort", || {
        descend(0);
    });
}

#[test]
fn a_deadlock_restarts_the_worker() {
    assert_restarts_after("a hang", || {
        let lock = parking_lot::Mutex::new(());
        let _twice = (lock.lock(), lock.lock());
    });
}

#[test]
fn a_killed_worker_is_restarted() {
    assert_restarts_after("SIGKILL", || raise(Signal::SIGKILL).unwrap());
}

#[test]
fn a_worker_that_exits_with_an_error_is_not_restarted() {
    let outcome = supervised(async |_| process::exit(3));
    assert_eq!((outcome.code, outcome.causes.len()), (Some(3), 1));
}

#[test]
fn a_tight_loop_is_given_up() {
    let Outcome { code, causes } = supervised(async |_| panic!("a bug"));
    assert_eq!(code, Some(1));
    assert!(causes.len() >= MAX_QUICK_CRASHES as usize, "{causes:?}");
}

#[test]
fn one_slower_crash_ends_a_tight_loop() {
    let almost = u64::from(MAX_QUICK_CRASHES) - 1;
    let Outcome { code, causes } = supervised(async |crashes| {
        if crashes == almost {
            tokio::time::sleep(QUICK_CRASH + Duration::from_millis(500)).await;
        }
        assert!(crashes > 2 * almost, "a bug");
    });
    assert_eq!((code, causes.len() as u64), (Some(0), 2 * almost + 2));
}

#[test]
fn a_crash_after_sigterm_is_the_end() {
    let Outcome { code, causes } = supervised(async |_| {
        let mut terminate = signal(SignalKind::terminate()).unwrap();
        kill(Pid::parent(), Signal::SIGTERM).unwrap();
        terminate.recv().await;
        panic!("a bug");
    });
    assert_eq!((code, causes.len()), (Some(EXIT_CRASHED.into()), 1));
}

#[test]
fn sigterm_before_a_new_worker_has_its_handler_is_a_clean_stop() {
    let Outcome { code, causes } = supervised(async |crashes| {
        assert!(crashes > 0, "a bug");
        kill(Pid::parent(), Signal::SIGTERM).unwrap();
        future::pending().await
    });
    assert_eq!((code, causes.len()), (Some(0), 2));
}

#[test]
fn a_worker_ends_with_its_supervisor_without_the_help_of_linux() {
    let Outcome { code, causes } = supervised(async |_| {
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(None).unwrap();
        kill(Pid::parent(), Signal::SIGKILL).unwrap();
        tokio::time::sleep(Duration::from_secs(30)).await;
        eprintln!("carried on");
    });
    assert_eq!((code, causes.len()), (None, 1));
}
