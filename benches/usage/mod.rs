//! What a process has used, from Linux's /proc.

use std::{fs, process::Command, thread, time::Duration};

/// Time on a CPU, in user and kernel mode, over all of its threads.
pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    stats
        .map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
        .sum()
}

/// `field` is `VmRSS` for now, or `VmHWM` for the peak.
pub fn mebibytes(pid: u32, field: &str) -> f64 {
    memory(pid, field).expect("a running process")
}

/// In MiB, as last seen within 10 ms of its exit.
pub fn peak_until_exit(command: &mut Command) -> f64 {
    let (mut child, mut peak) = (command.spawn().unwrap(), 0.0);
    while let Some(now) = memory(child.id(), "VmHWM") {
        peak = now;
        thread::sleep(Duration::from_millis(10));
    }
    assert!(child.wait().unwrap().success());
    peak
}

fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

pub fn open_files(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
