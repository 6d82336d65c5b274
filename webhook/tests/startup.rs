//! A wrong set-up ends the program with one line that names the cause.
#![cfg(test)]

use std::fs;
use std::net::TcpListener;
use std::process::Command;

const KUBECONFIG: &str = "
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true}}]";

#[test]
#[rustfmt::skip]
fn each_mistake_is_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let identity = || rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (ours, other) = (identity(), identity());
    for (name, content) in [
        ("cert", ours.cert.pem()),
        ("windows-cert", format!("\u{feff}{}", ours.cert.pem().replace('\n', "\r\n"))),
        ("key", ours.signing_key.serialize_pem()),
        ("other-key", other.signing_key.serialize_pem()),
        ("config", KUBECONFIG.into()),
        ("misspelt", r#"{"target": []}"#.into()),
        ("prose", "two\nlines: [".into()),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = busy.local_addr().unwrap().to_string();

    // Every row that gets past its own mistake stops at the busy port.
    for (change, cause) in [
        (("--rwo", "dney"), "'dney' for '--rwo <MODE>': valid values are deny, exclusive, queue, colocate, warn, off"),
        (("--rwoo", "deny"), "unexpected argument '--rwoo'"),
        (("--listen", "8443"), "invalid value '8443' for '--listen"),
        (("--namespace", ""), "not provided: --namespace"),
        (("--namespace", "My/Space"), "lower-case letters"),
        (("--tls-cert-file", "absent"), "--tls-cert-file absent: No such file"),
        (("--tls-cert-file", "prose"), "--tls-cert-file prose: it holds no PEM certificate"),
        (("--tls-key-file", "cert"), "--tls-key-file cert: it holds no unencrypted PEM private key"),
        (("--tls-key-file", "other-key"), "cert is not a certificate for the key in other-key"),
        (("--client-ca-file", "key"), "--client-ca-file key: it holds no PEM certificate"),
        (("--tls-key-file", ""), "not provided: --tls-key-file"),
        (("--tls-lifetime", "1y"), "from 5s to 87600h"),
        (("--tls-name", "möuntguard"), "cannot make a certificate"),
        (("--inject-config", "prose"), "--inject-config prose: expected ident at line 1"),
        (("--inject-config", "misspelt"), "unknown field `target`"),
        (("KUBECONFIG", "absent"), "cannot use KUBECONFIG=absent"),
        (("KUBECONFIG", "prose"), "cannot use KUBECONFIG=prose"),
        (("KUBECONFIG", ""), "KUBECONFIG is not set, and this is not a pod"),
        (("--tls-cert-file", "windows-cert"), "cannot listen on --listen"),
    ] {
        let usual = [("KUBECONFIG", "config"), ("--namespace", "mountguard"), ("--tls-cert-file", "cert"), ("--tls-key-file", "key"), ("--listen", &busy)];
        let mut command = Command::new(env!("CARGO_BIN_EXE_mountguard-webhook"));
        command.current_dir(&folder).env_clear();
        for (name, value) in usual.into_iter().filter(|(name, _)| *name != change.0).chain([change]) {
            match (name, value) {
                (_, "") => &mut command,
                ("KUBECONFIG", _) => command.env(name, value),
                _ => command.args([name, value]),
            };
        }
        let output = command.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.lines().count() == 1 && said.contains(cause), "{change:?}: {said}");
    }
}
