//! What a process has used, from `/proc`.

use std::fs;
use std::time::Duration;

/// In MiB.
pub fn resident(pid: u32) -> f64 {
    memory(pid, "VmRSS:")
}

/// The most that was ever resident, in MiB.
pub fn peak(pid: u32) -> f64 {
    memory(pid, "VmHWM:")
}

/// What is resident and not a file, such as the program itself, in MiB.
pub fn heap(pid: u32) -> f64 {
    memory(pid, "RssAnon:")
}

/// Of the threads that are still there.
pub fn cpu(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
    Duration::from_nanos(
        stats.map(|it| it.split(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
    )
}

fn memory(pid: u32, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() / 1024.0
}
