//! What a failover says of itself.

use mountguard_cluster::{Notice, Target};
use mountguard_model::Kind;
use mountguard_policy::failover::{Hindrance, Scene, Step};

use crate::explain::words::{plain, some_of};

/// The Event that a step leaves.
pub(super) fn notice(step: &Step, scene: &Scene) -> Option<Notice> {
    let node = || scene.vitals.node.as_ref().map(|it| Target::new(Kind::Node, &it.metadata));
    let (name, life) = (&scene.vitals.name, scene.vitals.life());
    let heard = life.renewed.map(|it| format!(" Its Lease was last renewed at {it:.0}."));
    let heard = heard.unwrap_or_default();
    let (about, reason, text) = match step {
        Step::Vouch { .. } | Step::Delete { .. } => return None,
        Step::Quarantine { grounds, .. } => (
            node()?,
            "FailoverStarted",
            format!(
                "mountguard keeps new pods off node/{name}, and takes its volumes: {grounds}.{heard}"
            ),
        ),
        Step::Free { volumes, grounds, .. } => {
            let volumes = some_of(volumes.iter().map(ToString::to_string));
            let text = format!(
                "mountguard took {volumes} out of volumesInUse, so that Kubernetes need not wait for an unmount: {grounds}."
            );
            (node()?, "VolumesFreed", text)
        }
        Step::Fail { pod, grounds, .. } => (
            Target::new(Kind::Pod, pod),
            "FailedOver",
            format!(
                "mountguard marked it Failed, to delete it from node/{name}: {grounds}.{heard} Writes that it had not flushed are lost."
            ),
        ),
        Step::Detach { attachment, volume, grounds, .. } => (
            Target::new(Kind::VolumeAttachment, attachment),
            "ForceDetached",
            format!("mountguard asked for the detach of pv/{volume} from node/{name}: {grounds}."),
        ),
        Step::Readmit { .. } => (
            node()?,
            "FailoverEnded",
            format!("node/{name} is ready, and reports none of the volumes that it lost in use."),
        ),
    };
    let is_warning = !matches!(step, Step::Readmit { .. });
    let topic = about.version.to_string();
    Some(Notice { about, is_warning, reason, topic, text: plain(&text) })
}

/// The message of a pod's condition.
pub(super) fn withheld(hindrance: &Hindrance, node: &str) -> String {
    let way_out = match hindrance {
        Hindrance::Off | Hindrance::NoProof | Hindrance::SpentProof | Hindrance::NotFenced(..) => {
            format!(" Once the machine is off: kubectl mountguard fix node/{node} --powered-off")
        }
        _ => String::new(),
    };
    plain(&format!("No failover from node/{node}: {hindrance}.{way_out}"))
}
