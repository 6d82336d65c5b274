//! What needs no running webhook.

use std::fs;

use mountguard_lab::objects::parse_all;
use mountguard_lab::process::{Output, sh, try_sh, try_sh_with};
use mountguard_lab::space::Space;
use mountguard_lab::{api, lab};
use serde_json::json;

crate::harness::tests! {
    Lab: the_plain_manifests_are_what_the_chart_renders,
    Api: with_every_option_it_renders_the_same_twice_and_is_accepted,
    Lab: the_disruption_budget_can_be_left_out,
    Lab: the_controller_can_be_left_out_with_its_alerts,
    Lab: the_controller_is_placed_like_the_webhook_unless_told_otherwise,
    Lab: both_programs_get_the_mode_and_the_same_lease,
    Lab: failover_changes_nothing_until_it_is_on,
    Lab: only_refuse_changes_the_sidecars_flags,
    Lab: on_aks_both_configurations_turn_the_enforcer_away,
    Lab: the_pod_leaves_to_openshift_what_its_restricted_scc_assigns,
    Lab: a_wrong_value_is_refused_by_name,
    Lab: every_version_is_the_workspaces,
}

pub(super) fn render(flags: &str) -> Output {
    try_sh(&format!(
        "helm template mountguard '{}' -n mountguard --set image.registry=localhost {flags}",
        lab::source("deploy/chart")
    ))
}

fn the_plain_manifests_are_what_the_chart_renders() {
    let committed = fs::read_to_string(lab::source("deploy/manifests/mountguard.yaml")).unwrap();
    assert!(
        sh(&lab::source("deploy/render")) == committed,
        "run deploy/render >deploy/manifests/mountguard.yaml"
    );
    assert_eq!(
        parse_all(&sh(&format!("kubectl kustomize '{}'", lab::source("deploy/manifests")))).len(),
        parse_all(&committed).len() + 1
    );
}

fn with_every_option_it_renders_the_same_twice_and_is_accepted() {
    let space = Space::unguarded();
    let drivers = ["ebs", "gcePd", "azureDisk", "cephRbd", "rookRbd"]
        .map(|name| format!("sidecar.drivers.{name}.enabled=true"));
    let flags = format!(
        "-n {} --set {},tls.mode=cert-manager,tls.clientCA=pem,controller.failover=fenced,hostNetwork=true,disableAksEnforcer=true,image.pullSecrets={{key}},networkDrivers={{a.io}} \
         --set monitoring.serviceMonitor=true,monitoring.podMonitor=true,monitoring.alerts=true,monitoring.dashboard=true \
         --set networkPolicy.enabled=true,networkPolicy.apiServerFrom[0].ipBlock.cidr=10.0.0.0/24",
        space.name,
        drivers.join(","),
    );
    let rendered = render(&flags);
    assert!(rendered.is_ok && !rendered.stdout.contains("helm.sh/hook"), "{}", rendered.stderr);
    assert_eq!(render(&flags), rendered);

    // The lab has neither cert-manager's nor the Prometheus Operator's definitions.
    let (foreign, built_in): (Vec<_>, Vec<_>) =
        parse_all(&rendered.stdout).into_iter().partition(|object| {
            ["cert-manager.io/v1", "monitoring.coreos.com/v1"]
                .iter()
                .any(|version| object.0["apiVersion"] == *version)
        });
    assert_eq!(foreign.len(), 9);
    let list: String = built_in.iter().map(|object| object.0.to_string()).collect();
    let applied = try_sh_with(
        "kubectl apply --server-side --force-conflicts --dry-run=server -f -",
        &list.replace("\"name\":\"mountguard", "\"name\":\"dry"),
    );
    assert!(applied.is_ok && applied.stderr.is_empty(), "{}", applied.stderr);
}

fn the_disruption_budget_can_be_left_out() {
    let kinds = |flags| -> Vec<String> {
        parse_all(&render(flags).stdout).iter().map(|object| object.kind().into()).collect()
    };
    let mut others = kinds("");
    others.remove(others.iter().position(|kind| kind == "PodDisruptionBudget").unwrap());
    assert_eq!(kinds("--set disruptionBudget=false"), others);
}

fn the_controller_can_be_left_out_with_its_alerts() {
    let rendered = |is_enabled: bool| {
        let others = "sidecar.drivers.ebs.enabled=true,monitoring.alerts=true,monitoring.serviceMonitor=true";
        render(&format!("--set controller.enabled={is_enabled},{others}")).stdout
    };
    let (with, without) = (rendered(true), rendered(false));
    assert!(without.contains("MountguardGatedWithoutLeader"));
    for word in ["mountguard-controller", "MountguardNoLeader"] {
        assert!(with.contains(word) && !without.contains(word), "{word}");
    }
}

fn the_controller_is_placed_like_the_webhook_unless_told_otherwise() {
    let spec = |own: &str| {
        let webhook = "priorityClassName=high,tolerations[0].key=infra,hostNetwork=true,image.pullSecrets={key}";
        let affinity = r#"affinity={"nodeAffinity":{"a":1},"podAntiAffinity":{"b":2}}"#;
        let only = "--show-only templates/controller/deployment.yaml";
        let rendered = render(&format!("{only} --set '{webhook}' --set-json '{affinity}' {own}"));
        parse_all(&rendered.stdout).remove(0).0["spec"]["template"]["spec"].take()
    };
    let own = r#"--set-json 'controller={"tolerations":[],"priorityClassName":"","nodeSelector":{"a":"b"}}'"#;
    let (inherited, overridden) = (spec(""), spec(own));
    let sick = json!({"key": "mountguard.io/sick", "operator": "Exists"});
    for (spec, field, expected) in [
        (&inherited, "priorityClassName", json!("high")),
        (&inherited, "tolerations", json!([{"key": "infra"}, sick])),
        (&inherited, "nodeSelector", json!({"kubernetes.io/os": "linux"})),
        (&inherited, "imagePullSecrets", json!([{"name": "key"}])),
        (&inherited, "affinity", json!({"nodeAffinity": {"a": 1}})),
        (&inherited, "hostNetwork", json!(null)),
        (&overridden, "priorityClassName", json!(null)),
        (&overridden, "tolerations", json!([sick])),
        (&overridden, "nodeSelector", json!({"a": "b"})),
    ] {
        assert_eq!(spec[field], expected, "{field}");
    }
}

fn both_programs_get_the_mode_and_the_same_lease() {
    let objects = parse_all(&render("--set rwo=queue,claimAnnotations=false").stdout);
    for (name, lease) in
        [("mountguard", "--controller-lease"), ("mountguard-controller", "--lease")]
    {
        let deployment = objects.iter().find(|it| it.kind() == "Deployment" && it.name() == name);
        let flags = &deployment.unwrap().0["spec"]["template"]["spec"]["containers"][0]["args"];
        let lease = format!("{lease}=mountguard-controller");
        for flag in ["--rwo=queue", "--claim-annotations=false", &lease] {
            assert!(api::items(flags).contains(&json!(flag)), "{name}: {flag}");
        }
    }
}

fn failover_changes_nothing_until_it_is_on() {
    let bare = lab::scratch("values").join("bare.yaml");
    fs::write(&bare, "controller: {failover: off, failoverAfter: 1m}").unwrap();
    let usual = render("");
    assert!(!usual.stdout.to_lowercase().contains("failover"));
    assert!(render(&format!("-f '{}'", bare.display())) == usual);

    let clouds = "ebs.csi.aws.com,pd.csi.storage.gke.io,disk.csi.azure.com";
    for (values, [mode, after, drivers]) in [
        (json!({"failover": "proven"}), ["proven", "30s", clouds]),
        (json!({"failover": "fenced", "fencingDrivers": []}), ["fenced", "30s", ""]),
        (
            json!({"failover": "fenced", "failoverAfter": "2m", "fencingDrivers": ["a.io", "b.io"]}),
            ["fenced", "2m", "a.io,b.io"],
        ),
    ] {
        let only = "--show-only templates/controller/deployment.yaml";
        let rendered = render(&format!("{only} --set-json 'controller={values}'"));
        let spec = parse_all(&rendered.stdout).remove(0).0["spec"]["template"]["spec"].take();
        let expected = [
            json!(format!("--failover={mode}")),
            json!(format!("--failover-after={after}")),
            json!(format!("--fencing-drivers={drivers}")),
        ];
        assert!(api::items(&spec["containers"][0]["args"]).ends_with(&expected), "{spec}");
        assert_eq!(spec["tolerations"][1]["key"], "mountguard.io/failed-over");
    }
}

fn only_refuse_changes_the_sidecars_flags() {
    for (mode, expected) in
        [("report", json!(["--a"])), ("refuse", json!(["--a", "--wrong-device=refuse"]))]
    {
        let chart = render(&format!("--set sidecar.wrongDevice={mode},sidecar.extraArgs[0]=--a"));
        let config = parse_all(&chart.stdout).into_iter().find(|it| it.kind() == "ConfigMap");
        let injection = parse_all(config.unwrap().0["data"]["inject.json"].as_str().unwrap());
        assert_eq!(injection[0].0["sidecar"]["extraArgs"], expected);
    }
}

fn on_aks_both_configurations_turn_the_enforcer_away() {
    // A release from before the value has none.
    for (value, is_set) in [("true", true), ("false", false), ("null", false)] {
        let flags =
            format!("--set disableAksEnforcer={value},sidecar.drivers.azureDisk.enabled=true");
        let mut objects = parse_all(&render(&flags).stdout);
        objects.retain(|object| object.kind().ends_with("WebhookConfiguration"));
        assert_eq!(objects.len(), 2);
        for object in objects {
            assert_eq!(
                object.0["metadata"]["labels"]["admissions.enforcer/disabled"] == "true",
                is_set
            );
            for entry in api::items(&object.0["webhooks"]) {
                let spares_aks =
                    entry["namespaceSelector"].to_string().contains("azure.com/managedby");
                assert_eq!(
                    spares_aks,
                    is_set && entry["name"] != "inject.mountguard.io",
                    "{entry}"
                );
            }
        }
    }
}

/// The lab enforces the restricted profile. `restricted-v2` also refuses IDs that it did not choose.
fn the_pod_leaves_to_openshift_what_its_restricted_scc_assigns() {
    let objects = parse_all(&render("").stdout);
    let deployments: Vec<_> = objects.iter().filter(|it| it.kind() == "Deployment").collect();
    assert_eq!(deployments.len(), 2);
    for deployment in deployments {
        let spec = deployment.0["spec"]["template"]["spec"].to_string();
        assert!(spec.contains("runAsNonRoot"), "{spec}");
        for field in ["runAsUser", "fsGroup", "seLinuxOptions"] {
            assert!(!spec.contains(field), "{field}");
        }
    }
}

fn a_wrong_value_is_refused_by_name() {
    for (value, cause) in [
        ("rwo=dney", "exclusive"),
        ("rwoo=deny", "rwoo"),
        ("rwo=queue,controller.enabled=false", "needs controller.enabled"),
        ("rwo=colocate,controller.enabled=false", "needs controller.enabled"),
        ("controller.sickNode=evict", "sickNode"),
        ("controller.failover=true", "failover"),
        ("controller.failover=proven,controller.enabled=false", "needs controller.enabled"),
        ("controller.failoverAfter=30", "failoverAfter"),
        ("controller.fencingDrivers=a.io", "fencingDrivers"),
        ("controller.stuckAfter=0s", "stuckAfter"),
        ("sidecar.wrongDevice=refuse,sidecar.extraArgs[0]=--wrong-device=report", "extraArgs"),
        ("image.registry=", "set image.registry"),
        ("tls.mode=secret", "tls.mode secret needs"),
        ("networkPolicy.enabled=true", "apiServerFrom"),
        ("sidecar.drivers.own.enabled=true", "namespace"),
        (
            "sidecar.drivers.own.enabled=true,sidecar.drivers.own.namespace=x",
            "needs nodeServiceAccounts",
        ),
    ] {
        let output = render(&format!("--set {value}"));
        assert!(!output.is_ok && output.stderr.contains(cause), "{value}: {}", output.stderr);
    }
}

fn every_version_is_the_workspaces() {
    let chart =
        parse_all(&fs::read_to_string(lab::source("deploy/chart/Chart.yaml")).unwrap()).remove(0).0;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}
