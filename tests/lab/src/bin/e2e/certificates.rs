//! Certificates that the webhook makes, and ones that it is given.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use mountguard_lab::forwarder::Link;
use mountguard_lab::objects::{Object, pod, unplaced};
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::wait::{eventually, until};
use mountguard_lab::webhook::{Options, Replica, Webhook};
use mountguard_lab::{api, lab};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::admission::server::{post, review};

crate::harness::tests! {
    Lab Long: no_handshake_fails_across_several_rotations,
    Lab: replicas_agree_on_one_ca_and_heal_the_secret_and_the_bundle,
    Lab: someone_elses_secret_is_left_alone,
    Lab: files_are_reloaded_when_the_kubelet_swaps_its_link,
    Lab: with_a_client_ca_only_its_clients_get_in,
}

/// A CA, and a folder laid out as the kubelet lays out a Secret.
pub(crate) struct Authority {
    ca: CertifiedIssuer<'static, KeyPair>,
    folder: PathBuf,
}

impl Authority {
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, lab::unique("ca"));
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { ca, folder: lab::scratch("tls") };
        fs::write(authority.file("ca.crt"), authority.ca.pem()).unwrap();
        for name in ["tls.crt", "tls.key"] {
            symlink(format!("..data/{name}"), authority.file(name)).unwrap();
        }
        authority.issue();
        authority
    }

    fn file(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    /// Returns the new certificate.
    fn issue(&self) -> String {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()])
            .unwrap()
            .signed_by(&key, &self.ca)
            .unwrap()
            .pem();
        self.swap_in(&certificate, &key.serialize_pem());
        certificate
    }

    fn swap_in(&self, certificate: &str, key: &str) {
        let version = lab::scratch("version");
        fs::write(version.join("tls.crt"), certificate)
            .and(fs::write(version.join("tls.key"), key))
            .unwrap();
        symlink(version, self.file("..new"))
            .and(fs::rename(self.file("..new"), self.file("..data")))
            .unwrap();
    }

    pub(crate) fn launch(&self, values: &[&str], flags: &[&str], link: Option<Link>) -> Webhook {
        let own = format!("tls.mode=secret,tls.secretName=own,tls.caBundle={}", self.ca.pem());
        let files =
            ["--tls-cert-file", &self.file("tls.crt"), "--tls-key-file", &self.file("tls.key")];
        Webhook::launch(&Options {
            values: &[values, &[&own]].concat(),
            flags: &[flags, &files].concat(),
            link,
            replicas: 1,
        })
    }
}

fn served_by(replica: &Replica) -> String {
    sh(&format!(
        "openssl s_client -connect {} </dev/null 2>/dev/null | openssl x509",
        replica.address
    ))
}

fn trusted_by(webhook: &Webhook) -> String {
    let configuration = api::get("ValidatingWebhookConfiguration", "", &webhook.name).unwrap();
    configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap_or_default().into()
}

fn no_handshake_fails_across_several_rotations() {
    let values = ["failClosed=true", "tls.lifetime=30s"];
    let webhook = Webhook::start(&Options { replicas: 2, values: &values, ..Options::default() });
    let (space, failures) = (webhook.space(), webhook.metric("handshake_errors_total"));
    let (mut served, mut created) = (HashSet::new(), 0);
    until("three rotations", || {
        let pods: Vec<_> = (created..created + 4)
            .map(|number| unplaced(&format!("p{number}"), &format!("c{number}")))
            .collect();
        created += space.create_at_once(&pods).into_iter().map(api::Reply::ok).count();
        served.insert(served_by(&webhook.replicas[created / 4 % 2]));
        served.len() > 3
    });
    assert_eq!(webhook.metric("handshake_errors_total"), failures);
}

fn replicas_agree_on_one_ca_and_heal_the_secret_and_the_bundle() {
    let values = ["failClosed=true", "tls.lifetime=2m"];
    let webhook = Webhook::start(&Options { replicas: 4, values: &values, ..Options::default() });
    let (space, secret) = (webhook.space(), format!("{}-tls", webhook.name));
    let served = || webhook.replicas.iter().map(served_by).collect::<HashSet<_>>();
    let first = served();
    assert_eq!(first.len(), 1);
    assert_eq!(
        api::get("Secret", &webhook.name, &secret).unwrap()["data"]["ca.crt"],
        trusted_by(&webhook)
    );

    api::delete("Secret", &webhook.name, &secret).ok();
    until("new keys on every replica", || {
        space.dry_run(&unplaced("db", "data")).ok();
        served().is_disjoint(&first)
    });

    let configuration =
        Object(api::get("ValidatingWebhookConfiguration", "", &webhook.name).unwrap());
    let mut entries = configuration.0["webhooks"].clone();
    entries[0]["clientConfig"]["caBundle"] = json!(null);
    let wiped = api::patch(configuration.kind(), "", &webhook.name, &json!({"webhooks": entries}));
    assert!(wiped.body["webhooks"][0]["clientConfig"]["caBundle"].is_null());
    until("the caBundle", || !trusted_by(&webhook).is_empty());
    webhook.await_called(&space);
}

fn someone_elses_secret_is_left_alone() {
    let webhook = Webhook::with_values(&["tls.lifetime=1m"]);
    let name = format!("{}-tls", webhook.name);
    let theirs = Object::new("Secret", &name).with(json!({"data": {"tls.key": "bWluZQ=="}}));
    api::request("PUT", &format!("{}/{name}", api::collection("Secret", &webhook.name)), &theirs.0)
        .ok();
    // An earlier line may be about rights that had yet to apply.
    webhook.replicas[0].process.logged_such("a complaint", |line| {
        line["message"] == "cannot keep up the certificates"
            && line["error"].as_str().unwrap().contains("someone else's")
    });
    assert_eq!(api::get("Secret", &webhook.name, &name).unwrap()["data"], theirs.0["data"]);
    until("it to be counted", || webhook.metric("certificate_errors_total") > 0);
}

fn files_are_reloaded_when_the_kubelet_swaps_its_link() {
    let authority = Authority::new();
    let webhook = authority.launch(&["failClosed=true"], &[], None);
    webhook.await_in_force();
    let renewed = authority.issue();
    until("the new certificate", || served_by(&webhook.replicas[0]) == renewed);

    authority.swap_in(&renewed, &KeyPair::generate().unwrap().serialize_pem());
    webhook.replicas[0].process.logged("message", "keeping the old certificate files");
    assert_eq!(served_by(&webhook.replicas[0]), renewed);
    webhook.space().create(&unplaced("db", "data"));
    assert!(!try_sh(&format!("kubectl -n {0} get secret {0}-tls", webhook.name)).is_ok);
}

fn with_a_client_ca_only_its_clients_get_in() {
    let (ours, stranger) = (Authority::new(), Authority::new());
    let webhook = ours.launch(&[], &["--client-ca-file", &ours.file("ca.crt")], None);
    let ask = |flags: &str| {
        post(&webhook.replicas[0], "validate", flags, &review("default", &pod("any")).to_string())
    };
    let as_client_of =
        |it: &Authority| format!("--cert {} --key {}", it.file("tls.crt"), it.file("tls.key"));
    assert!(ask(&as_client_of(&ours)).ends_with("200"));
    assert_eq!([ask(""), ask(&as_client_of(&stranger))], ["\n000"; 2]);

    fs::copy(stranger.file("ca.crt"), ours.file("ca.crt")).unwrap();
    eventually("the new CA", || ask(&as_client_of(&stranger)).ends_with("200").then_some(()));
}
