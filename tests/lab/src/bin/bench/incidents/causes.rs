//! From a pod's create until its user can read why it does not run, with no command of ours.

use mountguard_lab::api;
use mountguard_lab::objects::pod;
use mountguard_lab::space::Space;
use mountguard_lab_driver::{Effect, Step};
use mountguard_model::STUCK;

use super::trial::{Ending, Side};

/// The driver never answers. The kubelet's timeout counts for plain Kubernetes, as all that it will say.
pub(super) fn hung_mount(side: Side) -> Ending {
    let space = side.space();
    space.inflict("data", Step::Stage, Effect::Hang);
    let clock = side.start_clock();
    space.create(&pod("db").claiming("data").pinned("node-2"));
    Box::new(move || {
        let said = || api::condition(&space.get("Pod", "db"), STUCK);
        let warnings = || space.events("FailedMount");
        // An earlier `Unknown` names no cause, and does not count.
        let time = if side.is_guarded() {
            clock.stop_when(|| said()["reason"] == "CsiCallTimeout")
        } else {
            clock.stop_when(|| !warnings().is_empty())
        };
        let (said, warnings) = (said(), warnings());
        eprintln!("hung, {side}: the pod has {said} and {warnings:?}");
        assert!(!api::is_ready(&space.get("Pod", "db")));
        // So nothing else has held it up.
        space.lift("data");
        space.await_ready("db");

        if side.is_guarded() {
            assert!(said["message"].to_string().contains("NodeStageVolume"), "{said}");
            time.remarking("the call that hangs")
        } else if time.gave_up() {
            time.bare()
        } else {
            assert!(warnings[0].contains("DeadlineExceeded"), "{warnings:?}");
            time.remarking("a timeout Event")
        }
    })
}

/// Both sides must name the pod that has the claim.
pub(super) fn second_pod(side: Side) -> Ending {
    let space = side.space();
    space.start(&pod("holder").claiming("data").pinned("node-1"));
    Box::new(move || {
        let clock = side.start_clock();
        let reply = space.try_create(&pod("second").claiming("data").pinned("node-2"));
        if side.is_guarded() {
            let time = clock.stop_when(|| reply.rejection().contains("holder"));
            return time.remarking("the create is rejected");
        }
        reply.ok();
        clock.stop_when(|| names_the_holder(&space)).remarking("a Multi-Attach Event")
    })
}

fn names_the_holder(space: &Space) -> bool {
    let events = space.events("FailedAttachVolume");
    events.iter().any(|it| it.contains("Multi-Attach") && it.contains("holder"))
}
