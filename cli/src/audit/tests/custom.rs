use super::*;

const TEMPLATE: &str = "template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a}], \
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}";

fn resource(group: &str, kind: &str, spec: &str) -> String {
    let (version, spec) = (format!("{group}/v1"), spec.replace('@', TEMPLATE));
    let version = version.trim_start_matches('/');
    format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: web}}\nspec: {{{spec}}}")
}

fn pod_of(name: &str, version: &str, kind: &str, owner: &str) -> String {
    let owner = format!("{{apiVersion: {version}, kind: {kind}, name: {owner}, controller: true}}");
    let labels = "{rollouts-pod-template-hash: a1}";
    format!(
        "kind: Pod\nmetadata: {{name: {name}, labels: {labels}, ownerReferences: [{owner}]}}\n\
         spec: {{nodeName: a, {VOLUMES}}}\nstatus: {{phase: Running}}"
    )
}

#[test]
#[rustfmt::skip]
fn any_pod_template_is_judged_and_no_command_is_offered() {
    const GUESS: &str = "could not tell how many pods run at once, or how they are replaced, for: thing/web in default";
    let knative = |scale: &str| TEMPLATE.replace("labels: {app: web}", &format!("annotations: {{autoscaling.knative.dev/max-scale: '{scale}'}}"));
    for (group, kind, spec, expected) in [
        ("argoproj.io", "Rollout", "replicas: 2, strategy: {canary: {}}, @", "rollout/web will-hang"),
        ("argoproj.io", "Rollout", "strategy: {blueGreen: {}}, @", "rollout/web will-hang"),
        ("argoproj.io", "Rollout", "strategy: {canary: {maxSurge: 0}}, @", ""),
        ("argoproj.io", "Rollout", "strategy: {canary: {maxSurge: 0, trafficRouting: {}}}, @", "rollout/web will-hang"),
        ("apps.kruise.io", "CloneSet", "replicas: 3, @", "cloneset/web will-hang"),
        ("apps.kruise.io", "CloneSet", "replicas: 1, @", ""),
        ("apps.kruise.io", "CloneSet", "updateStrategy: {maxSurge: 1}, @", "cloneset/web will-hang"),
        ("apps.kruise.io", "CloneSet", "replicas: 3, volumeClaimTemplates: [{metadata: {name: data}}], @", ""),
        ("apps.kruise.io", "StatefulSet", "replicas: 2, @", "statefulset.apps.kruise.io/web will-hang"),
        ("apps.kruise.io", "DaemonSet", "@", "daemonset.apps.kruise.io/web will-hang"),
        ("apps.openshift.io", "DeploymentConfig", "replicas: 1, @", "deploymentconfig/web will-hang"),
        ("apps.openshift.io", "DeploymentConfig", "replicas: 1, strategy: {type: Recreate}, @", ""),
        ("", "ReplicationController", "replicas: 2, @", "replicationcontroller/web will-hang"),
        ("", "ReplicationController", "@", ""),
        ("apps", "ReplicaSet", "replicas: 2, @", "replicaset/web will-hang"),
        ("keda.sh", "ScaledJob", "jobTargetRef: {@}", "scaledjob/web will-hang"),
        ("keda.sh", "ScaledJob", "maxReplicaCount: 1, jobTargetRef: {@}", ""),
        ("serving.knative.dev", "Service", "@", "service/web will-hang"),
        ("serving.knative.dev", "Service", &knative("1"), "service/web will-hang"),
        ("batch.volcano.sh", "Job", "tasks: [{replicas: 2, @}]", "job.batch.volcano.sh/web will-hang"),
        ("example.com", "Thing", "a: {b: [{replicas: 2, c: {@}}]}", "thing/web will-hang"),
        ("example.com", "Thing", "a: {b: [{c: {@}}]}", GUESS),
        ("example.com", "Thing", "head: {@}, worker: {@}", &format!("thing/web rejected, {GUESS}")),
        ("example.com", "Thing", &format!("replicas: 2, {VOLUMES}"), "thing/web will-hang"),
        ("example.com", "Thing", "replicas: 2, items: [a]", ""),
    ] {
        let input = [claim("ReadWriteOnce"), resource(group, kind, spec)].join("\n---\n");
        // The webhook switches only Deployments.
        let report = report("--rollout recreate", &[("in", input)]);
        assert!(report.findings.iter().flat_map(|it| &it.fix).all(|fix| !fix.contains("kubectl")), "{kind} {spec}");
        assert_eq!(summary(report), expected, "{kind} {spec}");
    }
}

#[test]
#[rustfmt::skip]
fn custom_resources_meet_other_pods_but_not_their_own() {
    let rollout = || resource("argoproj.io", "Rollout", "strategy: {canary: {maxSurge: 0}}, @");
    let step = |name| pod_of(name, "argoproj.io/v1", "Workflow", "build");
    let of_rollout = || pod_of("web-a1-x", "apps/v1", "ReplicaSet", "web-a1");
    let grouped = rollout().replace("containers:", "securityContext: {fsGroup: 5}, containers:");
    for (documents, expected) in [
        (vec![rollout(), running("db", 1)], "rollout/web rejected"),
        (vec![rollout(), of_rollout()], ""),
        (vec![grouped], "rollout/web changed"),
        (vec![of_rollout()], "judged the pods, but not the next rollout or run, of what was not read: rollout/web in default"),
        // The scheduler put both on one node, which the webhook could not have known.
        (vec![step("one"), step("two")], "workflow/build rejected"),
    ] {
        let documents = [vec![claim("ReadWriteOnce")], documents].concat();
        assert_eq!(findings("", &documents), expected, "{documents:#?}");
    }
}
