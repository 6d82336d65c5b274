//! Replicas of the webhook as processes of this machine, which need no kubelet.
//!
//! Their flags, rights and webhook entries are the chart's. They see only their own namespaces.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::forwarder::{Forwarder, Link};
use crate::objects::{Object, parse_all, unplaced};
use crate::process::{Process, sh, try_sh};
use crate::space::{GUARD, Space};
use crate::wait::until;
use crate::{api, lab, paper};

pub struct Options<'a> {
    pub replicas: usize,
    /// The chart's values, as for `--set`.
    pub values: &'a [&'a str],
    pub flags: &'a [&'a str],
    /// Puts a [`Forwarder`] in this state between the replicas and the API server.
    pub link: Option<Link>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { replicas: 1, values: &[], flags: &[], link: None }
    }
}

pub struct Replica {
    pub process: Process,
    pub address: String,
    admin: String,
}

pub struct Webhook {
    /// Of its release, its namespace and its configurations.
    pub name: String,
    pub replicas: Vec<Replica>,
    uplink: Option<(Forwarder, Process)>,
    _front: Option<Forwarder>,
    _home: Space,
}

impl Webhook {
    pub fn with_values(values: &[&str]) -> Self {
        Self::start(&Options { values, ..Options::default() })
    }

    pub fn start(options: &Options) -> Self {
        let webhook = Self::launch(options);
        webhook.await_in_force();
        webhook
    }

    /// Like `start`, but without waiting for it to work.
    pub fn launch(options: &Options) -> Self {
        paper::add_shared_nodes();
        let name = lab::unique("mountguard");
        let home = Space::named(&name, "nobody");
        // No verdict of a test may hang on how busy the machine is.
        let usual = format!(
            "image.registry=localhost,timeoutSeconds=30,namespaceSelector.matchLabels.{GUARD}={name}"
        );
        let values = [&[&*usual], options.values].concat().join(",");
        let mut chart = parse_all(&sh(&format!(
            "helm template {name} '{}' -n {name} --set '{values}'",
            lab::source("deploy/chart")
        )));
        // It gates pods only once `start_controller` has given it a leader.
        chart.retain(|object| !object.name().contains("-controller"));
        let of_kind =
            |part: &'static str| chart.iter().filter(move |object| object.kind().contains(part));
        for object in of_kind("ServiceAccount").chain(of_kind("Role")) {
            home.create(object);
        }

        let folder = lab::scratch("webhook");
        let (config, injection) = (folder.join("kubeconfig"), folder.join("inject.json"));
        fs::write(
            &injection,
            of_kind("ConfigMap").next().unwrap().0["data"]["inject.json"].as_str().unwrap(),
        )
        .unwrap();
        fs::write(&config, kubeconfig(&name, &name).to_string()).unwrap();
        let uplink = options.link.map(|link| {
            let mut proxy = Process::start("kubectl", ["proxy", "--port=0", "--kubeconfig", config.to_str().unwrap()]);
            let forwarder = Forwarder::to(vec![format!("127.0.0.1:{}", proxy.announced_port().unwrap())]);
            forwarder.set(link);
            let cluster = json!({"name": "lab", "cluster": {"server": format!("http://127.0.0.1:{}", forwarder.port)}});
            fs::write(&config, Object(kubeconfig(&name, &name)).with(json!({"clusters": [cluster]})).0.to_string()).unwrap();
            (forwarder, proxy)
        });

        let for_a_pod = [
            "--listen=",
            "--admin-listen=",
            "--owner-",
            "--inject-",
            "--tls-name=",
            "--tls-cert",
            "--tls-key",
        ];
        let mut command = Command::new("mountguard-webhook");
        command.args(flags(of_kind("Deployment").next().unwrap(), &for_a_pod));
        command.args([
            "--listen=127.0.0.1:0",
            "--admin-listen=127.0.0.1:0",
            "--tls-name=127.0.0.1",
        ]);
        command.arg("--inject-config").arg(injection).args(options.flags).env("KUBECONFIG", config);
        let processes: Vec<_> =
            (0..options.replicas).map(|_| Process::spawn(&mut command)).collect();
        let replicas: Vec<_> = processes.into_iter().map(Replica::of).collect();

        let addresses = replicas.iter().map(|replica| replica.address.clone());
        let front = (replicas.len() > 1).then(|| Forwarder::to(addresses.collect()));
        let address = match &front {
            Some(front) => format!("127.0.0.1:{}", front.port),
            None => replicas[0].address.clone(),
        };
        for mut configuration in of_kind("WebhookConfiguration").cloned() {
            for entry in configuration.0["webhooks"].as_array_mut().unwrap() {
                let service =
                    entry["clientConfig"].as_object_mut().unwrap().remove("service").unwrap();
                entry["clientConfig"]["url"] =
                    format!("https://{address}{}", service["path"].as_str().unwrap()).into();
            }
            home.create(&configuration);
        }
        Self { name, replicas, uplink, _front: front, _home: home }
    }

    /// Waits until every replica is ready and the API server reaches both routes.
    pub fn await_in_force(&self) {
        until("the replicas to be ready", || self.replicas.iter().all(Replica::is_ready));
        self.await_called(&self.space());
    }

    pub fn await_called(&self, space: &Space) {
        let counts = || {
            ["mutate", "validate"]
                .map(|route| self.metric(&format!("reviews_total{{route=\"{route}\"")))
        };
        let before = counts();
        until("the API server to call the webhook", || {
            space.dry_run(&unplaced("probe", "probe"));
            counts().into_iter().zip(before).all(|(now, before)| now > before)
        });
    }

    pub fn space(&self) -> Space {
        Space::guarded_by(&self.name)
    }

    /// Takes over a namespace that was filled before this webhook started.
    pub fn guard(&self, space: &Space) {
        space.label(GUARD, &self.name);
        self.await_called(space);
    }

    /// Starts one replica of the controller, with the chart's flags, rights and policy. It sees the
    /// whole cluster, and they stay there, so it is for a lab with no other user.
    pub fn start_controller(&self, values: &str) -> Process {
        let (name, chart) = (&self.name, lab::source("deploy/chart"));
        let render = |files: &str| {
            format!(
                "helm template {name} '{chart}' -n {name} --set 'image.registry=localhost,{values}' \
                 --show-only=templates/controller/{files}.yaml"
            )
        };
        sh(&format!("{} | kubectl create -f -", render("{rbac,policy}")));
        let config = lab::scratch("controller").join("kubeconfig");
        fs::write(&config, kubeconfig(name, &format!("{name}-controller")).to_string()).unwrap();
        let mut command = Command::new("mountguard-controller");
        command.args(flags(&parse_all(&sh(&render("deployment")))[0], &["--admin-", "--owner-"]));
        let process =
            Process::spawn(command.arg("--admin-listen=127.0.0.1:0").env("KUBECONFIG", config));
        process.logged("message", "leading");
        process
    }

    pub fn set_link(&self, link: Link) {
        self.uplink.as_ref().unwrap().0.set(link);
    }

    /// The sum, over the replicas, of the series that start with this.
    pub fn metric(&self, series: &str) -> u64 {
        self.replicas.iter().map(|replica| replica.metric(series)).sum()
    }

    /// The names of the pods that have reservations in this namespace, expired or not.
    pub fn reserved(&self, space: &Space) -> Vec<String> {
        let books = api::list("Lease", &self.name, "").into_iter().filter_map(|lease| {
            let book = lease["metadata"]["annotations"]["mountguard.io/reservations"].as_str()?;
            Some(serde_json::from_str::<Value>(book).unwrap())
        });
        let pods = books
            .flat_map(|book| api::items(&book["entries"]).to_vec())
            .map(|entry| entry["pod"]["name"].clone());
        pods.filter(|pod| pod["namespace"] == space.name)
            .map(|pod| pod["name"].as_str().unwrap().into())
            .collect()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        for kind in [
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
            "ClusterRoleBinding",
            "ClusterRole",
        ] {
            api::delete(kind, "", &self.name);
        }
    }
}

impl Replica {
    fn of(process: Process) -> Self {
        let line = process.logged("message", "listening");
        let [address, admin] =
            ["listen", "admin_listen"].map(|field| line[field].as_str().unwrap().to_owned());
        Self { process, address, admin }
    }

    /// The page at this path of the admin port, if the status is a success.
    pub fn admin(&self, path: &str) -> Option<String> {
        let output =
            try_sh(&format!("curl --fail --silent --noproxy '*' http://{}{path}", self.admin));
        output.is_ok.then_some(output.stdout)
    }

    pub fn is_ready(&self) -> bool {
        self.admin("/readyz").is_some()
    }

    pub fn metric(&self, series: &str) -> u64 {
        let (page, start) =
            (self.admin("/metrics").unwrap(), format!("mountguard_webhook_{series}"));
        let lines = page.lines().filter(|line| line.starts_with(&start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }
}

/// Those of its program, except the ones that start like this.
fn flags<'a>(deployment: &'a Object, except: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let all = api::items(&deployment.0["spec"]["template"]["spec"]["containers"][0]["args"]);
    all.iter()
        .filter_map(Value::as_str)
        .filter(|flag| !except.iter().any(|it| flag.starts_with(it)))
}

fn kubeconfig(namespace: &str, account: &str) -> Value {
    let path = format!("{}/{account}/token", api::collection("ServiceAccount", namespace));
    let token = &api::request("POST", &path, &json!({"spec": {"expirationSeconds": 86400}}))
        .ok()
        .body["status"]["token"];
    let admin = parse_all(&fs::read_to_string(lab::file("kubeconfig")).unwrap()).remove(0);
    admin.with(json!({"users": [{"name": "lab-admin", "user": {"token": token}}]})).0
}
