//! Pods that log to their volume, and what that log says of who wrote when.

use itertools::Itertools;
use serde_json::json;

use crate::objects::{Object, pod};
use crate::space::Space;
use crate::wait::eventually;

/// It beats twice a second. Like a database, it goes on writing for 3 s after SIGTERM.
const SCRIPT: &str = r#"
log() { for file in $LOGS; do echo "$POD $HOSTNAME $NODE $1" >>$file; done; }
trap 'BEATS=6' TERM
log start
until [ $BEATS = 0 ]; do sleep 0.5; log beat; BEATS=$((BEATS - 1)); done
log end
"#;

/// It writes to `/CLAIM/log` until it is stopped.
pub fn writer(name: &str, claims: &[&str]) -> Object {
    beating(name, claims, -1)
}

/// It writes for 3 s, and succeeds.
pub fn brief_writer(name: &str, claims: &[&str]) -> Object {
    beating(name, claims, 6).spec(json!({"restartPolicy": "Never"}))
}

fn beating(name: &str, claims: &[&str], beats: i8) -> Object {
    let script = format!("BEATS={beats}{SCRIPT}");
    logging(name, claims, &script).spec(json!({"terminationGracePeriodSeconds": 30}))
}

/// Its script gets the pod's UID, its node and the paths of the logs.
pub(crate) fn logging(name: &str, claims: &[&str], script: &str) -> Object {
    let mut pod = claims.iter().fold(pod(name), |pod, claim| pod.claiming(claim));
    let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let container = &mut pod.0["spec"]["containers"][0];
    container["command"] = json!(["sh", "-c", script]);
    container["env"] = json!([
        field("POD", "metadata.uid"),
        field("NODE", "spec.nodeName"),
        {"name": "LOGS", "value": claims.iter().map(|it| format!("/{it}/log")).join(" ")},
    ]);
    pod
}

/// Lines of one pod, with no other's between them.
#[derive(Debug)]
pub struct Stint {
    uid: String,
    pub pod: String,
    pub node: String,
    pub has_ended: bool,
}

#[derive(Debug)]
pub struct Log(pub Vec<Stint>);

impl Log {
    pub fn parse(text: &str) -> Self {
        let lines = text.lines().map(|line| line.split_whitespace().collect_vec()).collect_vec();
        let stints = lines.chunk_by(|a, b| a[0] == b[0]).map(|lines| {
            let [uid, pod, node, word] = lines[lines.len() - 1][..] else { panic!("{text}") };
            Stint { uid: uid.into(), pod: pod.into(), node: node.into(), has_ended: word == "end" }
        });
        Self(stints.collect())
    }

    /// As a writer that runs sees it, once that has written.
    #[track_caller]
    pub fn through(space: &Space, pod: &str, claim: &str) -> Self {
        let uid = space.get("Pod", pod)["metadata"]["uid"].take();
        eventually(&format!("{pod} to write"), || {
            let log = Self::parse(&space.exec(pod, &format!("cat /{claim}/log")).stdout);
            log.0.iter().any(|it| uid == it.uid).then_some(log)
        })
    }

    /// Whether a pod wrote again after another had.
    pub fn has_overlap(&self) -> bool {
        !self.0.iter().map(|it| &it.uid).all_unique()
    }

    /// The pods in order. It asserts that each wrote its last line before the next wrote its first.
    #[track_caller]
    pub fn turns(&self) -> Vec<&str> {
        let have_ended = self.0.iter().rev().skip(1).all(|it| it.has_ended);
        assert!(have_ended && !self.has_overlap(), "{self:#?}");
        self.0.iter().map(|it| &*it.pod).collect()
    }

    pub fn nodes(&self) -> Vec<&str> {
        self.0.iter().map(|it| &*it.node).collect()
    }
}
