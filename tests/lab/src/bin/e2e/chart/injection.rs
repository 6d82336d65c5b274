//! Which pods get the sidecar.

use mountguard_lab::api;
use mountguard_lab::objects::{Object, REQUIRED, pod};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::webhook::Webhook;
use serde_json::json;

crate::harness::tests! {
    Api: only_the_named_accounts_on_the_chosen_nodes_get_the_sidecar,
}

#[rustfmt::skip]
fn only_the_named_accounts_on_the_chosen_nodes_get_the_sidecar() {
    let (space, elsewhere) = (Space::unguarded(), Space::unguarded());
    for space in [&space, &elsewhere] {
        space.create(&Object::new("ServiceAccount", "csi"));
    }
    let ebs = format!("sidecar.drivers.ebs.enabled=true,sidecar.drivers.ebs.namespace={},sidecar.drivers.ebs.nodeServiceAccounts={{csi}}", space.name);
    let _webhook = Webhook::with_values(&[&ebs, r"sidecar.nodeLabels.kubernetes\.io/hostname=paper-1.example"]);

    let plugin = json!({"name": "ebs-plugin", "image": "ebs", "args": ["--endpoint=unix:/csi/csi.sock"], "volumeMounts": [{"name": "socket", "mountPath": "/csi"}]});
    let driver = || pod("driver").spec(json!({"serviceAccountName": "csi", "automountServiceAccountToken": true, "containers": [plugin], "volumes": [{"name": "socket", "emptyDir": {}}]}));
    let daemon = |node: &str| {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        driver().spec(json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}))
    };
    let sidecar_of = |space: &Space, pod: &Object| space.dry_run(pod).ok().body["spec"]["initContainers"][0].clone();
    until("injection", || sidecar_of(&space, &daemon("paper-1")).is_object());
    for (case, space, pod, is_injected) in [
        ("a nodeSelector for the label -> injected", &space, driver().pinned("paper-1.example"), true),
        ("another node -> left", &space, daemon("paper-2"), false),
        ("any node -> left", &space, driver(), false),
        ("another account -> left", &space, daemon("paper-1").spec(json!({"serviceAccountName": "default"})).label("mountguard.io/sidecar", "node"), false),
        ("another namespace -> left", &elsewhere, daemon("paper-1"), false),
    ] {
        assert_eq!(sidecar_of(space, &pod).is_object(), is_injected, "{case}");
    }

    let mounts = &sidecar_of(&space, &daemon("paper-1"))["volumeMounts"];
    assert!(api::items(mounts).iter().all(|mount| !mount["name"].as_str().unwrap().starts_with("kube-api-access")), "it has the token");
    let skip = "eks.amazonaws.com/skip-containers";
    let on_eks = space.dry_run(&daemon("paper-1").annotation(skip, "probe")).ok();
    assert_eq!(on_eks.body["metadata"]["annotations"][skip], "probe,mountguard-sidecar");
    let strange = space.dry_run(&pod("other").on("paper-1").spec(json!({"serviceAccountName": "csi"}))).ok();
    assert!(strange.warns("added no sidecar to this pod: it has no container named \"ebs-plugin\""), "{strange:?}");
}
