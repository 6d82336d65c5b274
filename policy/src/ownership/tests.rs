use mountguard_fixtures::seeded;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::cluster;
use mountguard_fixtures::objects::*;

const MODE: &str = "mountguard.io/ownership";
const GID: &str = "mountguard.io/gid";
const SELINUX: &str = "mountguard.io/selinux";
const ALL_FEATURES: Features = Features { selinux_mount: true };

fn patched(pod: &Json, cluster: &ClusterView, features: Features) -> (Json, Mutation) {
    let mutation = mutate(&pod.parse(), cluster, &Settings::default(), features);
    let mut pod = pod.clone();
    json_patch::patch(&mut pod.0, &mutation.patch).unwrap();
    (pod, mutation)
}

fn context(context: impl Into<Value>) -> Json {
    pod("db").spec(json!({"securityContext": context.into()}))
}

fn grouped() -> Json {
    context(json!({"fsGroup": 7}))
}

fn also(volume: impl Into<Value>) -> Value {
    json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}, volume.into()])
}

/// Rows of a name, other objects, the pod, its security context afterwards, and a part of the warning.
fn check(rows: impl IntoIterator<Item = (&'static str, Vec<Json>, Json, Value, &'static str)>) {
    for (row, objects, pod, expected, warning) in rows {
        let (pod, Mutation { warnings, .. }) = patched(&pod, &cluster(&objects), ALL_FEATURES);
        assert_eq!(pod.0["spec"]["securityContext"], expected, "{row}");
        assert!(
            warnings.is_empty() == warning.is_empty()
                && warnings.iter().map(Warning::to_string).collect::<String>().contains(warning),
            "{row}: {warnings:?}"
        );
    }
}

fn untouched() -> Value {
    json!({"fsGroup": 7})
}

fn with_policy() -> Value {
    json!({"fsGroup": 7, "fsGroupChangePolicy": "OnRootMismatch"})
}

#[test]
#[rustfmt::skip]
fn on_root_mismatch() {
    let always = json!({"fsGroup": 7, "fsGroupChangePolicy": "Always"});
    let read_only = json!([{"persistentVolumeClaim": {"claimName": "data", "readOnly": true}}]);
    let openshift = || namespace().label(OPENSHIFT_FS_GROUP, "Always");
    check([
        ("fsGroup and a claim -> policy", vec![], grouped(), with_policy(), ""),
        ("an ephemeral claim -> policy", vec![], grouped().volumes(json!([{"ephemeral": {}}])), with_policy(), ""),
        ("an inline disk -> policy", vec![], grouped().volumes(json!([{"azureDisk": {"diskURI": "d"}}])), with_policy(), ""),
        ("no fsGroup -> untouched", vec![], pod("db"), Value::Null, ""),
        ("a policy of its own -> untouched", vec![], context(always.clone()), always, ""),
        ("a read-only claim -> untouched", vec![], grouped().volumes(read_only), untouched(), ""),
        ("no claim -> untouched", vec![], grouped().volumes(json!([{"emptyDir": {}}])), untouched(), ""),
        ("Windows -> untouched", vec![], grouped().spec(json!({"os": {"name": "windows"}})), untouched(), ""),
        ("Windows by node selector -> untouched", vec![], grouped().selecting("kubernetes.io/os", "windows"), untouched(), ""),
        ("a mirror pod -> untouched", vec![], grouped().annotation("kubernetes.io/config.mirror", "x"), untouched(), ""),
        ("off on the pod -> untouched", vec![], grouped().annotation(MODE, " Off "), untouched(), ""),
        ("off on the namespace -> untouched", vec![namespace().label(MODE, "off")], grouped(), untouched(), ""),
        ("the pod outranks the namespace -> policy", vec![namespace().label(MODE, "off")], grouped().annotation(MODE, "on-root-mismatch"), with_policy(), ""),
        ("OpenShift's Always -> untouched", vec![openshift()], grouped(), untouched(), ""),
        ("the pod outranks OpenShift -> policy", vec![openshift()], grouped().annotation(MODE, "on-root-mismatch"), with_policy(), ""),
        ("a typo -> policy", vec![], grouped().annotation(MODE, "of"), with_policy(), "valid values are on-root-mismatch, supplemental-groups, off"),
    ]);
}

#[test]
fn openshifts_label_outranks_the_flag() {
    let cluster = cluster(&[namespace().label(OPENSHIFT_FS_GROUP, "OnRootMismatch")]);
    let off = Settings { ownership: Ownership::Off, ..Settings::default() };
    assert_eq!(mutate(&grouped().parse(), &cluster, &off, ALL_FEATURES).patch.len(), 2);
}

#[test]
#[rustfmt::skip]
fn supplemental_groups() {
    let moving = |pod: Json| pod.annotation(MODE, "supplemental-groups");
    let with = |volume: Value| moving(grouped().volumes(also(volume)));
    let by = |driver: &str| vec![volume("data").spec(json!({"csi": {"driver": driver}}))];
    let ranged = || namespace().annotation("openshift.io/sa.scc.uid-range", "1000/10");
    let moved = || json!({"supplementalGroups": [7]});
    let always = json!({"fsGroup": 7, "fsGroupChangePolicy": "Always"});
    check([
        ("a bound claim -> moved", vec![], moving(grouped()), moved(), ""),
        ("other groups -> appended", vec![], moving(context(json!({"fsGroup": 7, "supplementalGroups": [3]}))), json!({"supplementalGroups": [3, 7]}), ""),
        ("already listed -> not repeated", vec![], moving(context(json!({"fsGroup": 7, "supplementalGroups": [7]}))), moved(), ""),
        ("a readable Secret -> moved", vec![], with(json!({"secret": {"defaultMode": 0o644}})), moved(), ""),
        ("a service account token -> moved", vec![], with(json!({"projected": {"defaultMode": 0o644, "sources": [{"serviceAccountToken": {}}]}})), moved(), ""),
        ("an unbound claim -> default", vec![unbound_claim("data")], moving(grouped()), with_policy(), "not bound yet"),
        ("an ephemeral claim -> default", vec![], with(json!({"ephemeral": {}})), with_policy(), "not bound yet"),
        ("a private Secret -> default", vec![], with(json!({"secret": {"defaultMode": 0o440}})), with_policy(), "not world-readable"),
        ("a private ConfigMap item -> default", vec![], with(json!({"configMap": {"items": [{"mode": 0o600}]}})), with_policy(), "not world-readable"),
        ("a private projected item -> default", vec![], with(json!({"projected": {"sources": [{"secret": {"items": [{"mode": 0o400}]}}]}})), with_policy(), "not world-readable"),
        ("GCS FUSE -> default", by("gcsfuse.csi.storage.gke.io"), moving(grouped()), with_policy(), "mounts with that group"),
        ("SMB -> default", by("smb.csi.k8s.io"), moving(grouped()), with_policy(), "mounts with that group"),
        ("NFS, which is walked -> moved", by("nfs.csi.k8s.io"), moving(grouped()), moved(), ""),
        ("built-in Azure Files -> default", vec![volume("data").spec(json!({"csi": null, "azureFile": {}}))], moving(grouped()), with_policy(), "mounts with that group"),
        ("an inline bucket beside a disk -> default", vec![], with(json!({"csi": {"driver": "gcsfuse.csi.storage.gke.io"}})), with_policy(), "mounts with that group"),
        ("inline Azure Files beside a disk -> default", vec![], with(json!({"azureFile": {}})), with_policy(), "mounts with that group"),
        ("a pod under an SCC -> default", vec![], moving(grouped().annotation(OPENSHIFT_SCC, "restricted-v2")), with_policy(), "(SCC)"),
        ("a namespace of OpenShift -> default", vec![ranged()], moving(grouped()), with_policy(), "(SCC)"),
        ("a namespace that has lost its range -> moved", vec![ranged(), namespace()], moving(grouped()), moved(), ""),
        ("an explicit Always -> untouched", vec![], moving(context(always.clone())), always, "asks for fsGroupChangePolicy Always"),
    ]);
}

#[test]
#[rustfmt::skip]
fn gid() {
    let groups = |groups: &[i64]| json!({"supplementalGroups": groups});
    let on_claim = |gid: &str| vec![claim("data").annotation(GID, gid)];
    let fast = || class("fast", "x").annotation(GID, "30");
    let classed = || claim("data").spec(json!({"storageClassName": "fast"}));
    let default_class = fast().annotation("storageclass.kubernetes.io/is-default-class", "true");
    check([
        ("on the claim -> added", on_claim(" 2000 "), pod("db"), groups(&[2000]), ""),
        ("on all three -> all added", vec![classed().annotation(GID, "10"), volume("data").annotation(GID, "20"), fast()], pod("db"), groups(&[10, 20, 30]), ""),
        ("the same twice -> added once", vec![classed().annotation(GID, "30"), fast()], pod("db"), groups(&[30]), ""),
        ("the default class of an ephemeral claim -> added", vec![default_class], pod("db").volumes(json!([{"ephemeral": {}}])), groups(&[30]), ""),
        ("the pod's fsGroup -> not added", on_claim("7"), grouped(), with_policy(), ""),
        ("zero -> ignored", on_claim("0"), pod("db"), Value::Null, "valid values are 1 to 2147483647"),
        ("too large -> ignored", on_claim("2147483648"), pod("db"), Value::Null, "valid values"),
        ("a name -> ignored", on_claim("postgres"), pod("db"), Value::Null, r#"mountguard.io/gid="postgres" on claim "data""#),
    ]);
}

#[test]
#[rustfmt::skip]
fn selinux() {
    let asking = |pod: Json| pod.annotation(SELINUX, "mount-option");
    let recursive = json!({"seLinuxChangePolicy": "Recursive"});
    check([
        ("asked for -> set", vec![], asking(pod("db")), json!({"seLinuxChangePolicy": "MountOption"}), ""),
        ("a policy of its own -> untouched", vec![], asking(context(recursive.clone())), recursive, ""),
    ]);
    let (_, mutation) = patched(&asking(pod("db")), &cluster(&[]), Features { selinux_mount: false });
    assert_eq!((mutation.patch.len(), mutation.warnings), (0, vec![Warning::NoSelinuxMount]));
}

fn mark_of(pod: &Json) -> Option<&str> {
    pod.0["metadata"]["annotations"][OWNERSHIP_CHANGED].as_str()
}

#[test]
#[rustfmt::skip]
fn a_changed_pod_says_what_was_done() {
    const POLICY: &str = "fsGroupChangePolicy=OnRootMismatch";
    let with_gid = || vec![claim("data").annotation(GID, "30")];
    let marked = |pod: Json| pod.annotation(OWNERSHIP_CHANGED, POLICY);
    for (row, objects, pod, expected) in [
        ("the default", vec![], grouped(), Some(POLICY)),
        ("a moved group", vec![], grouped().annotation(MODE, "supplemental-groups"), Some("fsGroup=7->supplementalGroups")),
        ("three changes", with_gid(), grouped().annotation(SELINUX, "mount-option"), Some("fsGroupChangePolicy=OnRootMismatch,supplementalGroups+=30,seLinuxChangePolicy=MountOption")),
        ("its author's own policy", vec![], context(with_policy()), None),
        ("called again", vec![], marked(context(with_policy())), Some(POLICY)),
        ("called again, with more to do", with_gid(), marked(context(with_policy())), Some("fsGroupChangePolicy=OnRootMismatch,supplementalGroups+=30")),
        ("a copy with the policy edited out", with_gid(), marked(pod("db")), Some("supplementalGroups+=30")),
    ] {
        assert_eq!(mark_of(&patched(&pod, &cluster(&objects), ALL_FEATURES).0), expected, "{row}");
    }
}

fn one_of<const N: usize>(values: [Value; N]) -> impl Strategy<Value = Value> {
    prop::sample::select(Vec::from(values))
}

fn any_pod() -> impl Strategy<Value = Json> {
    let context = (
        one_of([Value::Null, json!(0), json!(7), json!(2000)]),
        one_of([Value::Null, json!("Always"), json!("OnRootMismatch")]),
        one_of([Value::Null, json!([]), json!([7]), json!([5, 2000])]),
    )
        .prop_map(|(group, policy, groups)| {
            json!({"fsGroup": group, "fsGroupChangePolicy": policy, "supplementalGroups": groups, "fromTheFuture": {"a": [1]}})
        });
    let volume = one_of([
        json!({"persistentVolumeClaim": {"claimName": "data", "fromTheFuture": 1}}),
        json!({"persistentVolumeClaim": {"claimName": "data", "readOnly": true}}),
        json!({"persistentVolumeClaim": {"claimName": "missing"}}),
        json!({"secret": {"defaultMode": 0o400}}),
        json!({"fromTheFuture": {}}),
    ]);
    let mode = one_of([
        Value::Null,
        json!("supplemental-groups"),
        json!("supplemental-groups"),
        json!("off"),
        json!("?"),
    ]);
    let selinux = one_of([Value::Null, json!("mount-option")]);
    (prop::option::of(context), prop::collection::vec(volume, 0..3), mode, selinux).prop_map(
        |(context, volumes, mode, selinux)| {
            let spec =
                json!({"securityContext": context, "volumes": volumes, "fromTheFuture": true});
            pod("db")
                .spec(spec)
                .with(json!({"metadata": {"annotations": {MODE: mode, SELINUX: selinux}}}))
        },
    )
}

fn without_our_fields(pod: &Json) -> Value {
    let ours = json!({"fsGroup": null, "fsGroupChangePolicy": null, "supplementalGroups": null, "seLinuxChangePolicy": null});
    let unmarked = json!({"metadata": {"annotations": {OWNERSHIP_CHANGED: null}}});
    pod.clone().spec(json!({"securityContext": ours})).with(unmarked).0
}

fn groups_of(pod: &Json) -> Vec<i64> {
    let context = pod.parse::<Pod>().spec.security_context.unwrap_or_default();
    context.supplemental_groups.iter().copied().chain(context.fs_group).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_patch_is_idempotent_and_touches_only_its_own_fields(pod in any_pod(), gid in "0|7|2000|x") {
        let cluster = cluster(&[claim("data").annotation(GID, &gid)]);
        let (once, _) = patched(&pod, &cluster, ALL_FEATURES);
        prop_assert_eq!(patched(&once, &cluster, ALL_FEATURES).1.patch.len(), 0);
        let is_changed = once.0["spec"] != pod.0["spec"];
        prop_assert_eq!(mark_of(&once).is_some(), is_changed);
        let understood = once.parse::<Pod>().ownership_changes().iter().sorted().join(",");
        prop_assert_eq!(mark_of(&once).unwrap_or_default(), understood);
        prop_assert_eq!(without_our_fields(&once), without_our_fields(&pod));

        let field = |pod: &Json, name: &str| pod.0["spec"]["securityContext"].get(name).cloned();
        prop_assert!(field(&once, "fsGroup").is_none_or(|group| Some(group) == field(&pod, "fsGroup")));
        prop_assert!(field(&pod, "fsGroupChangePolicy").is_none_or(|policy| Some(policy) == field(&once, "fsGroupChangePolicy")));
        prop_assert!(groups_of(&pod).iter().all(|group| groups_of(&once).contains(group)));
        prop_assert_eq!(groups_of(&once).contains(&0), groups_of(&pod).contains(&0));
    }
}
