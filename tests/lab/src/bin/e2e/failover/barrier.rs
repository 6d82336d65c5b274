//! An admission policy that holds up chosen writes, so that a test can act exactly between two.

use itertools::Itertools;
use mountguard_lab::install::NAMESPACE;
use mountguard_lab::objects::Object;
use mountguard_lab::process::{sh, try_sh, try_sh_with};
use mountguard_lab::wait::until;
use serde_json::json;

use super::site::leaders_log;

const NAME: &str = "barrier";
/// An annotation of a node that every barrier refuses, with its own contents as the reason.
const PROBE: &str = "barrier-probe";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Write {
    Quarantine,
    Free,
    Fail,
    /// By anyone, since Kubernetes too would delete a Failed pod of a deleted node.
    Delete,
    Detach,
    Readmit,
    /// The report of `node-1` that it is ready again.
    Ready,
}

impl Write {
    fn expression(self) -> String {
        let ours = format!(
            "request.userInfo.username == 'system:serviceaccount:{NAMESPACE}:mountguard-controller'"
        );
        let is_tainted = |side| {
            format!(
                "dyn({side}).spec.?taints.orValue([]).exists(it, it.key == 'mountguard.io/failed-over')"
            )
        };
        let is_ready = |side| {
            format!(
                "dyn({side}).status.conditions.exists(it, it.type == 'Ready' && it.status == 'True')"
            )
        };
        let changes =
            |field| format!("dyn(object).status.?{field} != dyn(oldObject).status.?{field}");
        let [new, old] = ["object", "oldObject"];
        let (kind, operation, rule) = match self {
            Self::Quarantine => {
                ("Node", "UPDATE", format!("{} && !{}", is_tainted(new), is_tainted(old)))
            }
            Self::Free => ("Node", "UPDATE", format!("{ours} && {}", changes("volumesInUse"))),
            Self::Fail => ("Pod", "UPDATE", format!("{ours} && {}", changes("phase"))),
            Self::Delete => ("Pod", "DELETE", "dyn(oldObject).status.phase == 'Failed'".into()),
            Self::Detach => ("VolumeAttachment", "DELETE", ours),
            Self::Readmit => {
                ("Node", "UPDATE", format!("!{} && {}", is_tainted(new), is_tainted(old)))
            }
            Self::Ready => (
                "Node",
                "UPDATE",
                format!("request.name == 'node-1' && {} && !{}", is_ready(new), is_ready(old)),
            ),
        };
        format!("!(request.kind.kind == '{kind}' && request.operation == '{operation}' && {rule})")
    }

    fn refusal(self) -> String {
        format!("the barrier holds {self:?}")
    }
}

pub(super) struct Barrier(Vec<Write>);

impl Barrier {
    pub(super) fn before(writes: &[Write]) -> Self {
        let barrier = Self(writes.into());
        barrier.apply();
        barrier
    }

    /// Waits until the leader has tried this write, and so has taken all steps before it.
    #[track_caller]
    pub(super) fn await_leader_at(&self, write: Write) {
        assert!(self.0.contains(&write));
        until(&format!("the leader to try {write:?}"), || {
            leaders_log().iter().any(|it| it["error"].to_string().contains(&write.refusal()))
        });
    }

    pub(super) fn open(&mut self, write: Write) {
        self.0.retain(|it| *it != write);
        self.apply();
    }

    /// Returns once it is in force.
    fn apply(&self) {
        let contents = format!("barrier {:?}", self.0);
        let probe = format!(
            "request.kind.kind != 'Node' || !('{PROBE}' in object.metadata.?annotations.orValue({{}}))"
        );
        let rules = self.0.iter().map(|it| (it.expression(), it.refusal()));
        let rules = rules.chain([(probe, contents.clone())]);
        let rules = rules.map(|(rule, words)| json!({"expression": rule, "message": words}));
        let writes = |group, resources: &[&str], operation| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": [operation]});
        let policy = Object::new("ValidatingAdmissionPolicy", NAME).spec(json!({
            "matchConstraints": {"resourceRules": [
                writes("", &["nodes", "nodes/status", "pods/status"], "UPDATE"),
                writes("", &["pods"], "DELETE"),
                writes("storage.k8s.io", &["volumeattachments"], "DELETE"),
            ]},
            "validations": rules.collect_vec(),
        }));
        let binding = Object::new("ValidatingAdmissionPolicyBinding", NAME)
            .spec(json!({"policyName": NAME, "validationActions": ["Deny"]}));
        let applied =
            try_sh_with("kubectl apply --server-side -f -", &format!("{}{}", policy.0, binding.0));
        assert!(applied.is_ok, "{}", applied.stderr);
        until(&contents, || answer_to_probe().contains(&contents));
    }
}

fn answer_to_probe() -> String {
    try_sh(&format!("kubectl annotate node node-2 {PROBE}=1 --dry-run=server")).stderr
}

impl Drop for Barrier {
    fn drop(&mut self) {
        sh(&format!(
            "kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy {NAME} --ignore-not-found"
        ));
        until("the barrier to go", || answer_to_probe().is_empty());
    }
}
