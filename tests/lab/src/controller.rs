//! Replicas of the controller as processes of this machine, each with its own account and link.
//!
//! Their rights are the chart's. They act on the whole cluster, so the chart's own replicas are
//! stopped for as long as they run.

use std::fs;
use std::process::Command;

use mountguard_model::CONTROLLER;
use serde_json::{Value, json};

use crate::forwarder::Forwarder;
use crate::install::{CONTROLLER_PODS, NAMESPACE};
use crate::objects::{Object, parse_all};
use crate::process::{Process, sh, try_sh};
use crate::space::Space;
use crate::wait::{eventually, until};
use crate::{api, lab};

pub struct Controllers {
    /// Its name is also that of the release.
    pub home: Space,
    bindings: Vec<Object>,
}

pub struct Replica {
    pub process: Process,
    pub link: Forwarder,
    /// Of its account and its bindings.
    name: String,
    home: String,
    admin: String,
    _proxy: Process,
}

/// Scales the replicas that the chart runs as pods, if it is installed.
pub fn scale_the_charts(replicas: usize) {
    if api::get("Deployment", NAMESPACE, "mountguard-controller").is_some() {
        sh(&format!(
            "kubectl -n {NAMESPACE} scale deployment/mountguard-controller --replicas {replicas}"
        ));
        until("the chart's replicas", || {
            api::list("Pod", NAMESPACE, CONTROLLER_PODS).len() == replicas
        });
    }
}

/// That of the chart's leader. A container that restarts has a new one.
pub fn leaders_identity() -> String {
    eventually("a leader", || {
        let lease = api::get("Lease", NAMESPACE, CONTROLLER)?;
        lease["spec"]["holderIdentity"].as_str().filter(|it| !it.is_empty()).map(String::from)
    })
}

/// The name of its pod.
pub fn leader() -> String {
    leaders_identity().split_once('_').unwrap().0.into()
}

impl Controllers {
    pub fn install() -> Self {
        scale_the_charts(0);
        let home = Space::named(&lab::unique("mountguard"), "nobody");
        let (name, chart) = (&home.name, lab::source("deploy/chart"));
        let all = parse_all(&sh(&format!(
            "helm template {name} '{chart}' -n {name} --set image.registry=localhost"
        )));
        let is_wanted = |it: &Object| {
            it.kind().contains("Role")
                && ["-controller", "-off"].iter().any(|end| it.name() == format!("{name}{end}"))
        };
        let (bindings, roles): (Vec<_>, Vec<_>) =
            all.into_iter().filter(is_wanted).partition(|it| it.kind().ends_with("Binding"));
        for role in roles {
            home.create(&role);
        }
        Self { home, bindings }
    }

    /// The name of its `ClusterRole`, its Role and its Lease.
    pub fn role(&self) -> String {
        format!("{}-controller", self.home.name)
    }

    /// Returns once it could lead.
    pub fn start(&self) -> Replica {
        let (home, name) = (&self.home, lab::unique("replica"));
        home.create(&Object::new("ServiceAccount", &name));
        let account = json!({"kind": "ServiceAccount", "namespace": home.name, "name": name});
        for binding in &self.bindings {
            home.create(
                &binding.clone().with(json!({"metadata": {"name": name}, "subjects": [account]})),
            );
        }

        let config = lab::scratch("controller").join("kubeconfig");
        let token = home.kubectl(&format!("create token {name}"));
        let admin = parse_all(&fs::read_to_string(lab::file("kubeconfig")).unwrap()).remove(0);
        let direct =
            admin.with(json!({"users": [{"name": "lab-admin", "user": {"token": token.trim()}}]}));
        fs::write(&config, direct.0.to_string()).unwrap();
        let mut proxy = Process::start(
            "kubectl",
            ["proxy", "--port=0", "--kubeconfig", config.to_str().unwrap()],
        );
        let link = Forwarder::to(vec![format!("127.0.0.1:{}", proxy.announced_port().unwrap())]);
        let cluster = json!({"name": "lab", "cluster": {"server": format!("http://127.0.0.1:{}", link.port)}});
        fs::write(&config, direct.with(json!({"clusters": [cluster]})).0.to_string()).unwrap();

        let mut command = Command::new("mountguard-controller");
        command.args(["--lease", &self.role()]);
        command.args(["--namespace", &home.name, "--webhook-service-account", &home.name]);
        command.args(["--admin-listen=127.0.0.1:0", "--stuck-after=1s"]).env("KUBECONFIG", config);
        let process = Process::spawn(&mut command);
        let admin = process.logged("message", "listening")["admin_listen"].as_str().unwrap().into();
        let replica =
            Replica { process, link, name, home: home.name.clone(), admin, _proxy: proxy };
        until("a replica to be ready", || replica.gauge("index_current"));
        replica
    }
}

impl Drop for Controllers {
    fn drop(&mut self) {
        api::delete("ClusterRole", "", &self.role());
        if !std::thread::panicking() {
            scale_the_charts(2);
        }
    }
}

impl Replica {
    /// Whether this one is 1.
    pub fn gauge(&self, name: &str) -> bool {
        let page = try_sh(&format!("curl --silent --noproxy '*' http://{}/metrics", self.admin));
        page.stdout.contains(&format!("\nmountguard_controller_{name} 1\n"))
    }

    /// The lines of its log that have this message.
    pub fn said(&self, message: &str) -> Vec<Value> {
        let log = self.process.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["message"] == message).collect()
    }

    pub fn revoke(&self) {
        api::delete("ClusterRoleBinding", "", &self.name);
        api::delete("RoleBinding", &self.home, &self.name);
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.revoke();
    }
}
