//! Jobs that take turns on one claim.

use mountguard_lab::api;
use mountguard_lab::gate::is_gated;
use mountguard_lab::objects::{Object, pod, unplaced, workload};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use mountguard_model::{GATE, QUEUED_REASON};

use crate::stage::Stage;

const JOBS: usize = 3;
const PODS: &str = "kubectl get pods --selector job-name \
                    -o 'custom-columns=NAME:.metadata.name,GATE:.spec.schedulingGates[0].name'";

/// For a namespace that has the claim `cache`, as is the next.
pub(crate) fn jobs_take_turns(stage: &Stage, space: &Space) {
    let script = "log() { echo $(date +%T) $HOSTNAME $1 >>/cache/log; }; \
                  log starts; sleep 3; log ends; cat /cache/log";
    let line = line_up(stage, space, &pod("any").claiming("cache").script(script));
    stage.run(&format!("kubectl mountguard why pod/{}", line[JOBS - 1]), "queued");
    stage.run("kubectl wait jobs --all --for condition=Complete --timeout 150s", "condition met");
    let log = stage.run(&format!("kubectl logs {}", line[JOBS - 1]), "ends");
    let steps = line.iter().flat_map(|pod| [format!("{pod} starts"), format!("{pod} ends")]);
    itertools::assert_equal(log.lines().map(|it| it.split_once(' ').unwrap().1.to_owned()), steps);
}

/// With no kubelet no Job ends by itself, and `why` would miss a controller that has no Deployment.
pub(crate) fn the_line_moves(stage: &Stage, space: &Space) {
    let line = line_up(stage, space, &unplaced("any", "cache"));
    let (first, _) = line[0].rsplit_once('-').unwrap();
    stage.run(&format!("kubectl delete job {first}"), "deleted");
    until("the next one's release", || !is_gated(&space.get("Pod", &line[1])));
    stage.run(PODS, GATE);
}

/// Returns the names of the pods, in their order.
fn line_up(stage: &Stage, space: &Space, pod: &Object) -> Vec<String> {
    stage.chapter("Under the mode queue, Jobs on one claim take turns");
    stage.run("kubectl annotate pvc cache mountguard.io/rwo=queue", "annotated");
    until("the webhook to see that", || is_gated(&space.dry_run(pod).body));
    for n in 1..=JOBS {
        stage.write(&workload("Job", &format!("build-{n}"), pod.clone()));
    }
    stage.run("kubectl create -f build-1.yaml -f build-2.yaml -f build-3.yaml", "created");
    let mut pods = eventually("their pods", || {
        Some(space.list("Pod", "job-name")).filter(|it| it.len() == JOBS)
    });
    pods.sort_by_key(|pod| {
        let pod: mountguard_model::Pod = serde_json::from_value(pod.clone()).unwrap();
        pod.seniority()
    });
    let line: Vec<String> = pods.iter().map(|it| api::name_of(it).into()).collect();

    let last = &line[JOBS - 1];
    let describe = format!("kubectl describe pod {last} | grep {QUEUED_REASON}");
    until("the last one to be told", || {
        let events = space.list("Event", "");
        events
            .iter()
            .any(|it| it["reason"] == QUEUED_REASON && it["involvedObject"]["name"] == **last)
    });
    stage.run(PODS, GATE);
    stage.run(&describe, "pvc/cache");
    line
}
