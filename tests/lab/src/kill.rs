//! Killing parts of the cluster.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::lab::file;
use crate::wait::until;
use crate::{api, process};

/// Kills the API server, which then starts again with these flags besides its usual ones.
pub fn restart_api_server(flags: &[&str]) {
    let old = api_server().unwrap();
    fs::write(file("apiserver.flags"), flags.join("\n")).unwrap();
    kill_process(old, Signal::KILL).unwrap();
    until("the API server to restart", || {
        api_server().is_some_and(|new| new != old) && is_api_ready()
    });
}

/// It answers nobody for this long.
pub fn pause_api_server(outage: Duration) {
    let pid = api_server().unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    std::thread::sleep(outage);
    kill_process(pid, Signal::CONT).unwrap();
    until("the API server to answer", is_api_ready);
}

fn api_server() -> Option<Pid> {
    fs::read_to_string(file("apiserver.pid")).unwrap().trim().parse().ok().and_then(Pid::from_raw)
}

fn is_api_ready() -> bool {
    process::try_sh("kubectl get --raw /readyz").is_ok
}

/// A kubelet that is stopped, and so silent, until this is dropped. Its pods run on.
pub struct FrozenKubelet(Pid);

impl FrozenKubelet {
    pub fn of(node: &str) -> Self {
        let pid = fs::read_dir("/proc").unwrap().flatten().find_map(|entry| {
            let command = fs::read_to_string(entry.path().join("cmdline")).ok()?;
            let config = file(node).join("kubelet.yaml");
            command.split('\0').find(|it| config == Path::new(it))?;
            Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)
        });
        kill_process(pid.unwrap(), Signal::STOP).unwrap();
        Self(pid.unwrap())
    }
}

impl Drop for FrozenKubelet {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}

/// Sends SIGKILL to a container of one of the lab's pods.
pub fn kill_container(namespace: &str, pod: &str, container: &str) {
    signal_container(namespace, pod, container, Signal::KILL);
}

pub fn signal_container(namespace: &str, pod: &str, container: &str, signal: Signal) {
    let inside = container_processes(namespace, pod, container).into_iter();
    let inside = inside.filter_map(|pid| Pid::from_raw(pid.cast_signed()));
    let reached = inside.filter(|pid| kill_process(*pid, signal).is_ok()).count();
    assert!(reached > 0, "{container} of {pod} has no process");
}

pub fn container_processes(namespace: &str, pod: &str, container: &str) -> Vec<u32> {
    let status = &api::get("Pod", namespace, pod).unwrap()["status"];
    let mut all = ["containerStatuses", "initContainerStatuses"]
        .into_iter()
        .flat_map(|list| api::items(&status[list]));
    let id = all.find(|it| it["name"] == container).unwrap()["containerID"].as_str().unwrap();
    let id = id.trim_start_matches("containerd://");
    // The lab has a PID namespace of its own, so /proc shows nothing else.
    let inside = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
        fs::read_to_string(entry.path().join("cgroup"))
            .ok()
            .filter(|groups| groups.contains(id))?;
        entry.file_name().to_str()?.parse().ok()
    });
    inside.collect()
}
