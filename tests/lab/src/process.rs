//! Commands, and programs that run beside a test.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::lab;
use crate::wait::eventually;

#[derive(Debug, PartialEq)]
pub struct Output {
    pub is_ok: bool,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a line of shell, as a user would type it.
pub fn try_sh(line: &str) -> Output {
    try_sh_with(line, "")
}

pub fn try_sh_with(line: &str, input: &str) -> Output {
    let mut command = Command::new("bash");
    command.args(["-o", "pipefail", "-c", line]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output {
        is_ok: output.status.success(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// Returns what it printed.
#[track_caller]
pub fn sh(line: &str) -> String {
    let output = try_sh(line);
    assert!(output.is_ok, "{line}\n{}{}", output.stdout, output.stderr);
    output.stdout
}

/// A program that is killed when this is dropped. Its output goes to the lab's logs.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(program: &str, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut command = Command::new(program);
        for argument in arguments {
            command.arg(argument.as_ref());
        }
        Self::spawn(&mut command)
    }

    pub fn spawn(command: &mut Command) -> Self {
        let log =
            lab::file("logs").join(lab::unique(&command.get_program().to_string_lossy()) + ".log");
        let file = File::create(&log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        if !lab::has_kubelets() {
            // With no PID namespace to end it, the lab must know it by its PID and start time.
            let stat = fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap();
            let started = stat.rsplit_once(") ").unwrap().1.split(' ').nth(19).unwrap();
            let mut list = OpenOptions::new().append(true).open(lab::file("processes")).unwrap();
            list.write_all(format!("{} {started}\n", child.id()).as_bytes()).unwrap();
        }
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for a JSON line that has this field with this value.
    #[track_caller]
    pub fn logged(&self, field: &str, value: &str) -> Value {
        self.logged_such(&format!("{field}={value}"), |line| line[field] == value)
    }

    #[track_caller]
    pub fn logged_such(&self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{what} in {}", self.log.display()), || {
            self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).find(&is_wanted)
        })
    }

    /// Waits for a line that names a port on loopback, as kubectl prints. Nothing if the program ends.
    pub fn announced_port(&mut self) -> Option<u16> {
        eventually(&format!("a port in {}", self.log.display()), || {
            if self.child.try_wait().unwrap().is_some() {
                return Some(None);
            }
            let log = self.log();
            let port = log.split_once("127.0.0.1:")?.1.split_once(char::is_whitespace)?.0;
            port.parse().ok().map(Some)
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit(&mut self) -> ExitStatus {
        eventually("a program to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
