//! Warnings when a workload is applied.

use mountguard_lab::objects::{claim, unplaced, workload};
use mountguard_lab::process::try_sh;
use serde_json::json;

use crate::shared::WEBHOOK;

crate::harness::tests! {
    Api: applying_a_workload_that_will_collide_prints_the_fix,
}

#[rustfmt::skip]
fn applying_a_workload_that_will_collide_prints_the_fix() {
    let space = WEBHOOK.space();
    for (number, (kind, spec, fix)) in [
        ("Deployment", json!({}), "patch deployment"),
        ("Deployment", json!({"replicas": 2}), "use a StatefulSet with volumeClaimTemplates"),
        ("StatefulSet", json!({"replicas": 2}), "move it from volumes to volumeClaimTemplates"),
        ("DaemonSet", json!({}), "make the volume ephemeral"),
        ("Job", json!({"parallelism": 2}), "patch job"),
        ("CronJob", json!({}), "patch cronjob"),
        ("Deployment", json!({"strategy": {"type": "Recreate"}}), ""),
        ("StatefulSet", json!({}), ""),
        ("Job", json!({}), ""),
    ].into_iter().enumerate() {
        let name = format!("w{number}");
        space.create(&claim(&name));
        let pod = unplaced("any", &name);
        let applied = space.apply(&workload(kind, &name, pod).spec(spec), "");
        assert!(applied.is_ok && applied.stderr.contains(fix), "{kind}: {applied:?}");
        assert_eq!(applied.stderr.is_empty(), fix.is_empty(), "{kind}: {}", applied.stderr);

        if let Some(at) = applied.stderr.find("kubectl -n") {
            let fixed = try_sh(&applied.stderr[at..]);
            assert!(fixed.is_ok && fixed.stderr.is_empty(), "{kind} still warns: {fixed:?}");
        }
    }
}
