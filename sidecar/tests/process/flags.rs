//! A wrong flag ends the program with one line that names the cause.

use std::process::Command;

use crate::support::{Pod, sidecar::BINARY};

#[test]
fn a_wrong_flag_is_one_line_with_its_cause() {
    let pod = Pod::new();
    pod.write("file", "not a socket");
    let at = |name: &str| pod.path(name).display().to_string();
    let listen = |name: &str| format!("--listen {} --upstream {}", at(name), at("driver.sock"));
    let with = |flags: &str| format!("{} {flags}", listen("csi.sock"));
    let cases = [
        (String::new(), "--listen <unix:///PATH> --upstream"),
        (with("--nope"), "unexpected argument '--nope'"),
        (with("--api-listen nine"), "'nine' for '--api-listen"),
        (with("--poll-interval 0s"), "from 1ms to 24h"),
        (with("--reuse-window 5"), "such as 500ms"),
        (with("--hung-after Stage=1s"), "\"Stage\" is not a CSI method"),
        (with("--node-limit 101"), "'101' for '--node-limit"),
        (with("--log-level loud"), "'loud' for '--log-level"),
        ("--upstream /a --listen tcp://127.0.0.1:1".to_owned(), "expected unix:///"),
        ("--upstream /a --listen unix://relative.sock".to_owned(), "expected unix:///"),
        (listen(&"x".repeat(108)), "at most 107 bytes"),
        (listen("driver.sock"), "--listen and --upstream are both"),
        (listen("proc/../driver.sock"), "--listen and --upstream are both"),
        (listen("missing/csi.sock"), "No such file or directory"),
        (listen("file/csi.sock"), "Not a directory"),
        (listen("file"), "is not a socket"),
    ];
    for (flags, cause) in cases {
        let output = Command::new(BINARY).args(flags.split_whitespace()).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{flags}: {}", output.status);
        assert_eq!(error.lines().count(), 1, "{flags}: {error}");
        assert!(error.contains(cause), "{flags}: {error}");
    }
    assert_eq!(pod.read("file"), "not a socket");
}

#[test]
fn help_is_no_error() {
    let output = Command::new(BINARY).arg("--help").output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8(output.stdout).unwrap().contains("--upstream"));
}
