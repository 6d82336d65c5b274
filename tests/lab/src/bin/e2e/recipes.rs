//! The README's recipes, read out of it and run to the letter.

use std::fs;

use mountguard_lab::objects::{HOSTNAME, Object, disk, pod, unplaced, workload};
use mountguard_lab::process::sh;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{api, lab};
use mountguard_model::TICKET;
use serde_json::json;

use crate::shared::installed;

crate::harness::tests! {
    Kubelets: a_database_has_one_writer_through_a_restart_and_a_rollout,
    Kubelets: ci_jobs_take_turns_on_their_cache,
    Kubelets: a_backup_runs_beside_its_application,
}

/// Runs the command in this row of the table, as a user whose context is this namespace. Returns
/// once the claim is under the mode that the row names.
fn follow(row: &str, space: &Space, claim: &str) {
    let readme = fs::read_to_string(lab::source("README.md")).unwrap();
    let line = readme.lines().find(|it| it.starts_with(&format!("| {row} |"))).expect("the row");
    let cells: Vec<_> =
        line.trim_matches('|').split('|').map(|it| it.trim().trim_matches('`')).collect();
    let [_, mode, _, recipe] = cells[..] else { panic!("{line}") };

    let config = lab::scratch("recipe").join("kubeconfig");
    fs::copy(lab::file("kubeconfig"), &config).unwrap();
    sh(&format!(
        "export KUBECONFIG='{}' && kubectl config set-context --current --namespace {} && {recipe}",
        config.display(),
        space.name
    ));
    // Each replica of the webhook learns of it by itself.
    until(&format!("{claim} to be under {mode}"), || {
        (0..8).all(|_| {
            let reply = space.dry_run(&unplaced("probe", claim));
            let ticket = reply.body["metadata"]["annotations"][TICKET].as_str();
            ticket.is_some_and(|it| it.contains(&format!(r#""{claim}":"{mode}""#)))
        })
    });
}

/// It runs this script, and is restarted if that ends.
fn server(claim: &str, script: &str) -> Object {
    let spec = json!({"restartPolicy": "Always", "terminationGracePeriodSeconds": 30});
    pod("any").claiming(claim).script(script).spec(spec)
}

fn a_database_has_one_writer_through_a_restart_and_a_rollout() {
    let space = installed();
    space.create(&disk("postgres"));
    // On one node, nothing but the mode keeps a successor off the volume while this one stops.
    let script = "exec >>/postgres/log; trap 'sleep 4; echo stop; exit' TERM; echo start; sleep 86400 & wait";
    space.create(&workload("Deployment", "db", server("postgres", script).pinned("node-1")));
    let await_log = |expected: &str| {
        let pod = api::name_of(&space.await_pods("app=db", 1)[0]).to_owned();
        let log = || space.exec(&pod, "cat /postgres/log").stdout.replace('\n', " ");
        until("its start", || log().matches("start").count() >= expected.matches("start").count());
        assert_eq!(log().trim(), expected);
    };
    await_log("start");

    follow("A database", &space, "postgres");
    space.kubectl("delete pod --selector app=db");
    await_log("start stop start");
    space.kubectl("rollout restart deployment/db");
    space.kubectl("rollout status deployment/db --timeout 150s");
    await_log("start stop start stop start");
}

fn ci_jobs_take_turns_on_their_cache() {
    drop(installed());
    until("the namespace of an earlier run to go", || api::get("Namespace", "", "ci").is_none());
    let space = Space::named("ci", "chart");
    space.create(&disk("cache"));
    follow("A CI cache", &space, "cache");

    // `mkdir` fails in a Job that meets another.
    let build =
        pod("any").claiming("cache").script("mkdir /cache/lock; sleep 2; rmdir /cache/lock");
    let job = |name| workload("Job", name, build.clone()).spec(json!({"backoffLimit": 0}));
    for reply in space.create_at_once(&["a", "b", "c"].map(job)) {
        reply.ok();
    }
    space.kubectl("wait jobs --all --for condition=Complete --timeout 150s");
    assert_eq!(space.events("FailedCreate"), [""; 0]);
}

fn a_backup_runs_beside_its_application() {
    let space = installed();
    space.create(&disk("uploads"));
    let script = "trap exit TERM; echo photo >/uploads/file; sleep 86400 & wait";
    space.create(&workload("Deployment", "app", server("uploads", script)));
    let app = space.await_pods("app=app", 1).remove(0);
    follow("A backup", &space, "uploads");

    // Without the mode it would take the other node.
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "app"}}});
    let apart = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]});
    let backup = pod("any").claiming("uploads").script("cat /uploads/file");
    let backup = backup.spec(json!({"affinity": {"podAntiAffinity": apart}}));
    space.create(&workload("CronJob", "backup", backup));
    space.kubectl("create job tonight --from cronjob/backup");
    space.kubectl("wait job/tonight --for condition=Complete --timeout 150s");

    assert_eq!(space.kubectl("logs job/tonight"), "photo\n");
    assert_eq!(space.list("Pod", "app=backup")[0]["spec"]["nodeName"], app["spec"]["nodeName"]);
    assert!(api::is_ready(&space.get("Pod", api::name_of(&app))));
}
