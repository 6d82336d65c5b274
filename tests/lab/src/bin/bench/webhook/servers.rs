//! The servers that are compared, each on the one core that the load does not use.

use std::fs;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use mountguard_lab::lab;
use mountguard_lab::process::Process;
use mountguard_lab::wait::until;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::json;

use super::load::Load;
use super::replay::Replay;
use crate::world::{self, World};

pub(super) struct Server {
    pub process: Process,
    pub load: Load,
    /// What comes before `/mutate` and `/validate`.
    pub prefix: &'static str,
}

pub(super) struct Host {
    folder: PathBuf,
    certificate: String,
    core: usize,
}

impl Host {
    /// Moves this thread, and those that it starts, to a core of their own.
    pub(super) fn new() -> Self {
        let allowed = sched_getaffinity(None).unwrap();
        let mut cores = (0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core));
        let mut own = CpuSet::new();
        own.set(cores.next().unwrap());
        sched_setaffinity(None, &own).unwrap();

        let folder = lab::scratch("servers");
        let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        fs::write(folder.join("tls.crt"), pair.cert.pem()).unwrap();
        fs::write(folder.join("tls.key"), pair.signing_key.serialize_pem()).unwrap();
        Self { folder, certificate: pair.cert.pem(), core: cores.next_back().expect("two cores") }
    }

    pub(super) fn ours(&self, replay: &Replay) -> (Process, String) {
        let config = lab::unique("kubeconfig");
        fs::write(self.folder.join(&config), replay.kubeconfig.to_string()).unwrap();
        let process = self.start(&format!(
            "env KUBECONFIG={config} mountguard-webhook --namespace=mountguard --listen=127.0.0.1:0 \
             --admin-listen=127.0.0.1:0 --tls-cert-file=tls.crt --tls-key-file=tls.key"
        ));
        let address = process.logged("message", "listening")["listen"].as_str().unwrap().into();
        await_lists(&process, 1);
        (process, address)
    }

    pub(super) fn empty(&self) -> (Process, String) {
        let mut process = self.start("empty-server tls.crt tls.key");
        let address = format!("127.0.0.1:{}", process.announced_port().unwrap());
        (process, address)
    }

    /// It gets only the facts that its rules read, ready indexed, and has nothing to watch.
    pub(super) fn opa(&self, world: World) -> (Process, String) {
        let mut data = json!({});
        for n in 0..world.pods {
            let (pod, node) = (world::holder(n), world::node_of(n));
            let holder = json!({"name": pod.name(), "node": node, "controller": "StatefulSet", "labels": pod.0["metadata"]["labels"]});
            data["claims"][world::namespace_of(n)][world::claim_name(n)] =
                json!({"accessModes": ["ReadWriteOnce"], "holders": [holder]});
            data["hostnames"][&node] = json!(node);
        }
        fs::write(self.folder.join("data.json"), data.to_string()).unwrap();
        fs::write(self.folder.join("rules.rego"), include_str!("rules.rego")).unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let process = self.start(&format!(
            "opa run --server --skip-version-check --log-level=error --addr={address} \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key rules.rego data.json"
        ));
        until("OPA to listen", || TcpStream::connect(address).is_ok());
        (process, address.to_string())
    }

    pub(super) fn connect(
        &self,
        (process, address): (Process, String),
        prefix: &'static str,
    ) -> Server {
        Server { load: Load::connect(&address, &self.certificate, process.id()), process, prefix }
    }

    fn start(&self, line: &str) -> Process {
        let mut command = Command::new("taskset");
        command.arg("--cpu-list").arg(self.core.to_string()).args(line.split_whitespace());
        Process::spawn(command.current_dir(&self.folder))
    }
}

/// Waits until the webhook has listed each of its six kinds this often.
pub(super) fn await_lists(webhook: &Process, times: usize) {
    until("the index to be listed", || webhook.log().matches(r#""listed""#).count() >= 6 * times);
}
