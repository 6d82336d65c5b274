//! The whole story: the same pods before and after the chart is installed.

use std::time::Instant;

use mountguard_lab::install;
use mountguard_lab::objects::{Object, disk, pod, workload};
use mountguard_lab::process::sh;
use mountguard_lab::sidecar::Sidecar;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab_driver::{Effect, Step};
use mountguard_proto::v1::Severity;
use serde_json::json;

use crate::stage::Stage;
use crate::{controller, queue};

const FILES: u32 = 400_000;

pub(crate) fn tell(stage: &Stage) {
    stage.progress("installing a CSI driver whose disks are ext4 on loop devices");
    install::driver();
    let space = Space::named("shop", "chart");
    sh("kubectl config set-context --current --namespace shop");
    let class = space.own_class(json!({"parameters": {"files": FILES.to_string()}}));
    let large = json!({"resources": {"requests": {"storage": "1Gi"}}});
    space.create_at_once(&[
        disk("data"),
        disk("scratch"),
        disk("cache"),
        disk("photos").class(class).spec(large),
    ]);

    second_pod_hangs(stage, &space);
    stage.chapter(&format!("Without mountguard: a pod on {FILES} files starts slowly"));
    stage.progress("filling the volume");
    space.volume("photos");
    let before = start_gallery(stage, &space);
    stage.run("kubectl mountguard why pod/gallery", "ownership");

    stage.chapter("Installing mountguard");
    space.stop("gallery");
    stage.progress("helm install: two replicas each of the webhook and the controller");
    install::chart("");
    install::await_injection(Some(install::SIDECAR_IMAGE));
    stage.progress("restarting the driver, whose new pods get the sidecar");
    space.await_detached("photos");
    install::restart_driver();
    stage.run("kubectl get pods --namespace lab-driver", "3/3");

    second_pod_is_rejected(stage, &space);
    stage.chapter("With mountguard: the same pod on the same files");
    let after = start_gallery(stage, &space);
    stage.run("kubectl get pod gallery -o 'jsonpath={.spec.securityContext}'", "OnRootMismatch");
    println!("\n  It took {before:.1} s before, and {after:.1} s now.");

    sidecars_have_seen(stage, &space);
    // These two take a while, so they begin before their chapters.
    space.inflict("ledger", Step::Stage, Effect::Hang);
    space.create_at_once(&[disk("ledger"), pod("billing").claiming("ledger").pinned("node-1")]);
    controller::add_rejected_workload(&space, pod("any").claiming("data").pinned("node-2"));
    crash_is_tied_to_its_volume(stage, &space);

    stage.chapter("Nobody has to ask: the cause is on the pod");
    stage.progress("the driver hangs while it mounts the disk of billing, and raises no error");
    controller::cause_is_on_the_pod(stage, &space, "billing", "csi-call-timeout");
    space.lift("ledger");
    controller::rejected_workload_is_woken(stage, &space, "kubectl delete pod db report");
    queue::jobs_take_turns(stage, &space);
    stage.chapter("Done");
    space.keep();
}

fn report() -> Object {
    pod("report").claiming("data")
}

fn second_pod_hangs(stage: &Stage, space: &Space) {
    stage.chapter("Without mountguard: a second pod on a ReadWriteOnce claim hangs");
    stage.progress("starting db on node-1, with the claim data");
    space.start(&pod("db").claiming("data").label("app", "db").pinned("node-1"));
    // A real scheduler would as likely choose this node by itself.
    stage.write(&report().pinned("node-2"));
    stage.run("kubectl create -f report.yaml", "created");
    space.event("FailedAttachVolume", "Multi-Attach");
    stage.run("kubectl get pods -o wide", "ContainerCreating");
    stage.run("kubectl mountguard why pod/report", "multi-attach");
    space.force_delete("report");
}

fn second_pod_is_rejected(stage: &Stage, space: &Space) {
    stage.chapter("With mountguard: the second pod is rejected, with the fix");
    stage.write(&report());
    let fix = stage.run_rejected("kubectl create -f report.yaml");
    println!("\n  With that block pasted into report.yaml:");
    stage.write(&report().spec(fix));
    stage.run("kubectl create -f report.yaml", "created");
    space.await_ready("report");
    stage.run("kubectl get pods -o wide", "report");
}

/// Returns the seconds until it ran.
fn start_gallery(stage: &Stage, space: &Space) -> f32 {
    stage.write(
        &pod("gallery").claiming("photos").context(json!({"fsGroup": 2000})).pinned("node-2"),
    );
    let began = Instant::now();
    stage.run("kubectl create -f gallery.yaml", "created");
    space.await_ready("gallery");
    let seconds = began.elapsed().as_secs_f32();
    stage.progress(&format!("gallery, which sets fsGroup, runs after {seconds:.1} s"));
    seconds
}

fn sidecars_have_seen(stage: &Stage, space: &Space) {
    stage.chapter("The sidecars have timed every call");
    let volume = space.volume_id("photos");
    stage.run(&format!("kubectl mountguard calls --volume {volume}"), "NodeStageVolume");

    stage.chapter("They see a device name go from one volume to the next");
    stage.progress("stopping gallery, and starting a pod with another volume on its node");
    space.stop("gallery");
    space.await_detached("photos");
    space.start(&pod("importer").claiming("scratch").pinned("node-2"));
    let controller = Sidecar::of_controller();
    controller.raises(&space.volume_id("scratch"), "device-name-reused", Severity::Info);
    stage.run(
        &format!("grpcurl -plaintext {} mountguard.v1.Observer/ListFindings", controller.address),
        "device-name-reused",
    );
}

fn crash_is_tied_to_its_volume(stage: &Stage, space: &Space) {
    stage.chapter("A crash loop, traced from its log to its volume");
    space.stop("importer");
    stage.progress("starting uploader as user 1000, on a disk that belongs to root");
    let mut uploader = pod("any").claiming("scratch").pinned("node-2");
    uploader.0["spec"]["containers"][0]["command"] =
        json!(["sh", "-ec", "mkdir -p /scratch/uploads; exec sleep 86400"]);
    space.create(&workload("Deployment", "uploader", uploader.context(json!({"runAsUser": 1000}))));
    let why = "kubectl mountguard why deployment/uploader";
    until("it to crash", || sh(why).contains("Permission denied"));
    let answer = stage.run(why, "volume-permission-denied");
    stage.run(answer.lines().find(|it| it.contains(" patch ")).unwrap().trim(), "patched");
    stage.run("kubectl rollout status deployment/uploader --timeout 150s", "successfully");
}
