//! Containers.

use crate::fields::{Text, Time, fields};

fields! {
    Container { name: Text, image: Text, args: Vec<Text> }

    /// All that injection reads of a container. An environment can be large, and can hold secrets,
    /// so no other pod is parsed with this.
    DriverContainer {
        name: Text,
        command: Vec<Text>,
        args: Vec<Text>,
        env: Vec<EnvVar>,
        volume_mounts: Vec<VolumeMount>,
        security_context: SecurityContext,
    }
    EnvVar { name: Text, value: Option<Text> }
    VolumeMount {
        name: Text,
        mount_path: String,
        sub_path: String,
        sub_path_expr: Option<Text>,
        mount_propagation: Option<Text>,
    }

    /// Of a pod or of a container. Each leaves the other's fields empty.
    SecurityContext {
        run_as_user: Option<i64>,
        run_as_group: Option<i64>,
        run_as_non_root: Option<bool>,
        privileged: bool,
        fs_group: Option<i64>,
        fs_group_change_policy: Option<Text>,
        supplemental_groups: Vec<i64>,
        se_linux_change_policy: Option<Text>,
    }

    ContainerStatus {
        name: Text,
        ready: bool,
        restart_count: i64,
        state: ContainerState,
        last_state: ContainerState,
    }
    ContainerState { waiting: Option<Waiting>, running: Option<Run>, terminated: Option<Run> }
    Waiting { reason: Text, message: Text }
    Run { started_at: Time, exit_code: i32, reason: Text, message: Text }
}

impl Container {
    /// The value of `--NAME=VALUE` or `--NAME VALUE`.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let mut words = self.args.iter().flat_map(|arg| arg.splitn(2, '='));
        words.find(|word| word.strip_prefix("--") == Some(name)).and_then(|_| words.next())
    }
}
