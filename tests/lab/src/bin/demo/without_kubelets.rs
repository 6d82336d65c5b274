//! As much of the story as the control plane can tell alone.

use mountguard_lab::objects::{pod, unplaced};
use mountguard_lab::process::sh;
use mountguard_lab::rig::Rig;
use mountguard_lab::space::Space;
use mountguard_lab::webhook::{Options, Webhook};
use mountguard_proto::v1::Severity;
use serde_json::json;

use crate::stage::Stage;
use crate::{controller, queue};

pub(crate) fn tell(stage: &Stage) {
    stage.progress("starting the webhook and the controller, with the chart's flags and rights");
    let webhook = Webhook::start(&Options::default());
    let _controller = webhook.start_controller("controller.stuckAfter=5s");
    let space = Space::named("shop", &webhook.name);
    sh("kubectl config set-context --current --namespace shop");

    stage.chapter("A second pod on a ReadWriteOnce claim is rejected, with the fix");
    space.bound_claim("data", json!({}));
    space.hold(pod("db").claiming("data").label("app", "db"));
    stage.write(&unplaced("report", "data"));
    let fix = stage.run_rejected("kubectl create -f report.yaml");
    println!("\n  With that block pasted into report.yaml:");
    stage.write(&unplaced("report", "data").spec(fix));
    stage.run("kubectl create -f report.yaml", "created");

    // These two take a while, so they begin before their chapters.
    space.create(&pod("billing").claiming("legder"));
    controller::add_rejected_workload(&space, unplaced("any", "data"));

    stage.chapter("A pod with fsGroup gets the policy that spares the walk over its files");
    space.bound_claim("photos", json!({}));
    stage.write(&unplaced("gallery", "photos").context(json!({"fsGroup": 2000})));
    stage.run(
        "kubectl create -f gallery.yaml -o 'jsonpath={.spec.securityContext}'",
        "OnRootMismatch",
    );

    stage.chapter("The sidecar times calls, and sees a device name go from one volume to the next");
    stage.progress("a plain gRPC client mounts a volume, unmounts it, and mounts another");
    let rig = Rig::start(&[]);
    let [old, new] = ["old", "new"].map(|name| rig.create(name, "device-path"));
    rig.mount(&old);
    rig.unmount(&old);
    rig.mount(&new);
    let sidecar = &rig.relay.sidecar;
    sidecar.raises(&new, "device-name-reused", Severity::Info);
    let grpcurl = |request: &str, method| {
        format!(
            "grpcurl -plaintext -d '{request}' {} mountguard.v1.Observer/{method}",
            sidecar.address
        )
    };
    stage.run(&grpcurl(r#"{"lifecycle_only":true,"limit":3}"#, "ListCalls"), "NodeStageVolume");
    stage.run(&grpcurl(r#"{"active_only":true}"#, "ListFindings"), "device-name-reused");

    stage.chapter("Nobody has to ask: the cause is on the pod");
    controller::cause_is_on_the_pod(stage, &space, "billing", "claim-not-found");
    controller::rejected_workload_is_woken(stage, &space, "kubectl delete pod db report --force");

    space.bound_claim("cache", json!({}));
    queue::the_line_moves(stage, &space);

    stage.chapter("Left out, because kubelets and disks need root");
    println!(
        "  The pod that hangs on Multi-Attach, the slow and the quick start, Jobs that run, and the chart's pods."
    );
    println!(
        "  The webhook, the controller and the sidecar ran as plain processes, and end with this demo."
    );
    space.keep();
}
