//! Each test starts the test program again, to run only that test and have the fault there.

use std::{
    env,
    hint::black_box,
    process::{
        Command, Stdio, {self},
    },
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill, raise},
    unistd::Pid,
};
use tokio::signal::unix::{SignalKind, signal};

use super::{CRASHED, MAX_SHORT_LIVES, Recovery};

const INSIDE: &str = "RECOVERY_TEST_INSIDE";

/// Runs `life` in each life of a new process. Gives its exit code, and what each life followed.
fn lives(life: impl AsyncFnOnce(Recovery, u64)) -> (Option<i32>, Vec<String>) {
    if env::var_os(INSIDE).is_some() {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build().unwrap().block_on(async {
            let recovery = Recovery::arm().unwrap();
            let crash = recovery.handover().crash;
            let cause = crash.map_or("the start".into(), |crash| crash.cause.to_string());
            println!("\n{} follows {cause}", process::id());
            if recovery.report().is_err() {
                process::exit(1);
            }
            life(recovery, crash.map_or(0, |crash| crash.count)).await;
        });
        process::exit(0);
    }
    let child = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(INSIDE, "yes")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let prefix = format!("{} follows ", child.id());
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(!text.contains("carried on"), "{text}");
    let causes = text.lines().filter_map(|line| line.strip_prefix(&prefix));
    (output.status.code(), causes.map(Into::into).collect())
}

fn assert_comes_back_from(cause: &str, fault: fn()) {
    let (code, causes) = lives(async |_, crashes| {
        if crashes == 0 {
            let _ = tokio::spawn(async move { fault() }).await;
            println!("carried on");
        }
    });
    assert_eq!(causes, ["the start", cause]);
    assert_eq!(code, Some(0));
}

#[test]
fn a_panic_in_one_task_ends_them_all() {
    assert_comes_back_from("a panic", || panic!("a bug"));
}

#[test]
fn a_panic_on_another_thread() {
    assert_comes_back_from("a panic", || drop(thread::spawn(|| panic!("a bug")).join()));
}

#[test]
fn a_failed_allocation() {
    assert_comes_back_from("an abort", || {
        drop(black_box(Vec::<u8>::with_capacity(1 << 60)))
    });
}

#[test]
fn a_stack_overflow() {
    fn descend(depth: u64) -> u64 {
        match black_box(depth) {
            u64::MAX => 0,
            _ => black_box(descend(depth + 1)) + 1,
        }
    }
    assert_comes_back_from("an abort", || _ = descend(0));
}

#[test]
fn a_deadlock() {
    assert_comes_back_from("a hang", || {
        let lock = parking_lot::Mutex::new(());
        let _twice = (lock.lock(), lock.lock());
    });
}

#[test]
fn a_tight_loop_is_given_up() {
    let (code, causes) = lives(async |_, _| panic!("a bug"));
    assert_eq!(code, Some(1));
    assert!(causes.len() > MAX_SHORT_LIVES as usize, "{causes:?}");
}

#[test]
fn one_longer_life_ends_a_tight_loop() {
    let almost = u64::from(MAX_SHORT_LIVES) - 1;
    let (code, causes) = lives(async |_, crashes| {
        if crashes == almost {
            tokio::time::sleep(super::SHORT_LIFE + Duration::from_millis(500)).await;
        }
        assert!(crashes > 2 * almost, "a bug");
    });
    assert_eq!((code, causes.len() as u64), (Some(0), 2 * almost + 2));
}

#[test]
fn a_crash_after_sigterm_is_the_end() {
    let (code, causes) = lives(async |recovery, _| {
        recovery.release_signals_that_stop().unwrap();
        raise(Signal::SIGTERM).unwrap();
        panic!("a bug");
    });
    assert_eq!((code, causes.len()), (Some(CRASHED), 1));
}

#[test]
fn a_signal_that_comes_before_its_handler_is_back_waits_for_it() {
    let (code, causes) = lives(async |recovery, crashes| {
        assert!(crashes > 0, "a bug");
        kill(Pid::this(), Signal::SIGTERM).unwrap();
        let mut terminate = signal(SignalKind::terminate()).unwrap();
        recovery.release_signals_that_stop().unwrap();
        terminate.recv().await;
    });
    assert_eq!((code, causes.len()), (Some(0), 2));
}
