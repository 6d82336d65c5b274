use super::*;

#[test]
#[rustfmt::skip]
fn a_clean_result_says_what_it_left_out() {
    let once = || claim("ReadWriteOnce");
    let custom = |kind: &str, spec: &str| format!("apiVersion: example.com/v1\nkind: {kind}\nmetadata: {{name: x}}\nspec: {spec}");
    let bare = |name: &str| format!("kind: Pod\nmetadata: {{name: {name}}}\nspec: {{nodeName: a, {VOLUMES}}}\nstatus: {{phase: Running}}");
    let class = |driver: &str| format!("kind: StorageClass\nmetadata: {{name: c}}\nprovisioner: {driver}");
    let classed = || once().replace("spec: {", "spec: {storageClassName: c, ");
    for (documents, note) in [
        (vec![running("db", 1)], "claims that were not found: default/data"),
        (vec![claim(""), recreated("db", "")], "claims that were not found: default/data"),
        (vec![once(), workload("Job", "train", "suspend: true, parallelism: 2,", "")], "scaled to zero: job/train in default"),
        (vec![once(), workload("Deployment", "web", "replicas: 0,", "")], "scaled to zero: deployment/web in default"),
        (vec![custom("PipelineRun", "{workspaces: [{persistentVolumeClaim: {claimName: data}}]}")], "another workload: pipelinerun/x in default"),
        (vec![custom("Rollout", "{workloadRef: {name: web}}")], "another workload: rollout/x in default"),
        (vec![custom("Thing", &format!("{{nodeSelector: ssd, {VOLUMES}}}"))], "the pod template of: thing/x in default"),
        (vec![custom("HelmRelease", "{chart: db}")], "rendered manifests in: in:1"),
        (vec!["kind: Deployment\nmetadata: {name: web}\nspec: {replicas: 2}".into()], "no base in the input: deployment/web in default"),
        (vec![once(), format!("kind: Deployment\nmetadata: {{name: web}}\nspec: {{selector: {{}}, template: {{spec: {{}}, {VOLUMES}}}}}")], "not listed, in: deployment/web in default"),
        (vec!["kind: Pod\nmetadata: {name: db}\nspec: {containers: [{name: db, volumeMounts: [{name: data, mountPath: /d}]}]}".into()], "not listed, in: pod/db in default"),
        (vec![class("a"), class("b")], "several definitions of: storageclass/c"),
        (vec![classed(), class("nfs.csi.k8s.io"), workload("Deployment", "web", "", "")], "no attach step, for: nfs.csi.k8s.io"),
        (vec![once(), bare("a"), bare("b")], "they would be rejected: pod/b in default"),
    ] {
        let Report { findings, unread, .. } = report("", &[("in", documents.join("\n---\n"))]);
        assert!(findings.iter().all(|it| <&str>::from(it.kind) == "warned"), "{findings:?}");
        assert!(matches!(&unread[..], [only] if only.ends_with(note)), "{note}: {unread:?}");
    }
}

#[test]
#[rustfmt::skip]
fn only_a_job_that_is_stuck_is_to_be_deleted() {
    let cron_job = || format!("kind: CronJob\nmetadata: {{name: backup}}\nspec: {{concurrencyPolicy: Forbid, jobTemplate: {{spec: {{template: {{spec: {{{VOLUMES}}}}}}}}}}}");
    let run = workload("Job", "backup-29000000, ownerReferences: [{kind: CronJob, name: backup, controller: true}]", "", "");
    let run = run.replacen("app: backup-29000000, ownerReferences: [{kind: CronJob, name: backup, controller: true}]", "", 1);
    let its_pod = running("backup-29000000", 2).replace("StatefulSet", "Job");
    for (documents, end) in [
        (vec![cron_job()], "delete any Job of it that has no pod, which keeps the old one, and under Forbid blocks every later run."),
        (vec![cron_job(), run.clone()], "kubectl -n default delete job backup-29000000 --ignore-not-found"),
        (vec![cron_job(), run, its_pod], "hostname\"}]}}"),
    ] {
        let documents = [vec![claim("ReadWriteOnce"), running("db", 1).replace("{name: db-0,", "{name: db-0, labels: {app: db},")], documents].concat();
        let report = report("", &[("in", documents.join("\n---\n"))]);
        let fix = report.findings[0].fix.as_ref().unwrap();
        assert!(fix.ends_with(end), "{fix}");
    }
}
