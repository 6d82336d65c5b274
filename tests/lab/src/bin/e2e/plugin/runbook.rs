//! Every command that `why` can print is run, for each kind of workload.

use std::collections::BTreeSet;

use mountguard_cluster::{Client, Index};
use mountguard_diagnosis::runbook::rehearse;
use mountguard_lab::api;
use mountguard_lab::objects::{disk, pod, workload};
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_model::{Kind, ObjectRef};
use regex::regex;
use serde_json::json;

use crate::shared::installed;

crate::harness::tests! {
    Kubelets: every_command_works_on_every_kind_of_workload,
}

const KINDS: [&str; 7] =
    ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Pod"];
/// It changes a field of the pod's spec, as the reader would.
const EDITOR: &str =
    "sed -i s/terminationGracePeriodSeconds:.1/terminationGracePeriodSeconds:\\ 2/";

fn every_command_works_on_every_kind_of_workload() {
    let space = installed();
    let pods =
        KINDS.map(|kind| start(&space, kind)).map(|app| space.await_pods(&format!("app={app}"), 1));
    // The watches end with it.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let index = runtime.block_on(async {
        Index::watch(&Client::for_server().await.unwrap(), mountguard_diagnosis::Index::live())
    });
    until("the index to sync", || index.read().has_synced());
    let fixes = pods.iter().flat_map(|pods| {
        rehearse(
            &index.read().cache,
            &ObjectRef::new(Kind::Pod, &space.name, api::name_of(&pods[0])),
        )
    });
    let commands: BTreeSet<_> = fixes.filter_map(|fix| fix.command).collect();
    drop(runtime);
    assert!(commands.len() > 100, "{commands:#?}");

    // These have no dry run, and replace the pods that the others name.
    let (last, first): (Vec<_>, Vec<_>) =
        commands.iter().partition(|it| regex!(" (edit|rollout restart) ").is_match(it));
    let failures: Vec<_> =
        first.into_iter().chain(last).filter_map(|it| attempt(&space, it).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));

    for debugger in
        space.list("Pod", "").iter().map(api::name_of).filter(|it| it.starts_with("node-debugger"))
    {
        let (has_succeeded, said) = space.outcome(debugger);
        assert!(has_succeeded, "{debugger}: {said}");
    }
}

/// Returns its `app` label.
fn start(space: &Space, kind: &str) -> String {
    let name = kind.to_lowercase();
    // Unlike a nodeSelector, this leaves the steps that move a pod in.
    let one_node =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-1"]}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [one_node]}}});
    let pod = pod(&name).claiming(&name).spec(json!({"affinity": affinity}));
    space.create(&disk(&name));
    space.create(&if kind == "Pod" { pod.label("app", &name) } else { workload(kind, &name, pod) });
    if kind == "CronJob" {
        space.kubectl("create job run --from cronjob/cronjob");
    }
    name
}

fn attempt(space: &Space, command: &str) -> Result<(), String> {
    // The lab has no such storage, so for these only the shell's syntax is checked.
    let not_in_the_lab = regex!(
        r"^(rbd|ceph|showmount|e2fsck|xfs_repair|aws|gcloud|az|openstack) | nc -zv |gke-gcsfuse|helper-pod|\.(longhorn|netapp|openebs|topolvm|x-k8s)\.io|\.vmware\.com"
    );
    if not_in_the_lab.is_match(command) {
        sh(&format!("bash -n -c '{command}'"));
        return Ok(());
    }
    // These are the reader's to choose.
    let command = command.replace(" CLASS ", " lab ").replace("SIZE", "32Mi");
    if let Some(blank) = regex!(r"[ /=][A-Z_]{3,}(?: |$)").find(&command) {
        return Err(format!("{command}\n  has no name for{}", blank.as_str()));
    }
    let line =
        command.split(" && ").map(|part| harmless(space, part)).collect::<Vec<_>>().join(" && ");
    let output = try_sh(&format!("export KUBE_EDITOR='{EDITOR}'; {line}"));
    // Nothing deletes that pod here. On a busy machine the time is up before kubectl has read it.
    let has_waited =
        line.contains(" wait ") && regex!("timed out|deadline exceeded").is_match(&output.stderr);
    let has_edited = !line.contains(" edit ") || output.stdout.contains("edited");
    if output.is_ok && has_edited || has_waited {
        return Ok(());
    }
    Err(format!("{line}\n  {}", output.stderr))
}

fn harmless(space: &Space, command: &str) -> String {
    if command.contains(" debug ") {
        // The node's root is this machine's, so none of its programs is run.
        let command = regex!("chroot /host .*").replace(command, "ls /host/var/lib");
        let flags = format!("-n {} --image=localhost/busybox:lab", space.name);
        return command.replace("--image=busybox", &flags);
    }
    if command.contains(" drain ") {
        // The other tests' bare pods would stop it.
        return format!("{command} --dry-run=server --pod-selector app=deployment");
    }
    let writes =
        regex!(r"^kubectl (?:-n \S+ )?(?:annotate|cordon|create|delete|patch|taint|uncordon) ");
    let dry_run = if writes.is_match(command) { " --dry-run=server" } else { "" };
    format!("{}{dry_run}", command.replace("--timeout=10m", "--timeout=1s"))
}
