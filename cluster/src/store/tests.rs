use std::collections::{BTreeMap, BTreeSet};

use mountguard_fixtures::objects::{self as fixture, Json};
use mountguard_fixtures::seeded;
use mountguard_policy::sharing::judge;
use proptest::prelude::*;
use serde_json::json;

use super::table::probe;
use super::*;

fn store(objects: &[Json]) -> Store {
    let mut store = Store::default();
    fixture::after_base(objects).for_each(|object| store.apply(object.object()));
    store
}

fn consumer(pod: &Json) -> Consumer {
    Consumer::new(&pod.parse())
}

fn excerpt(store: &Store, pod: &Consumer) -> ClusterView {
    let mut excerpt = store.excerpt(pod);
    store.add_rivals_of(pod, &mut excerpt, &Settings::default());
    excerpt
}

#[derive(Clone, Debug)]
enum Event {
    Apply(Kind, Json),
    Remove(Kind, Name),
}

/// Few names, so that events keep hitting the same objects.
fn name() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["a", "b", "c"][..])
}

fn pod() -> impl Strategy<Value = Json> {
    (name(), name(), prop::collection::vec((name(), 0..3), 0..3), 0..7).prop_map(
        |(name, uid, volumes, state)| {
            // A pod never changes its volumes, or loses its node.
            let uid = format!("{uid}{volumes:?}{}", matches!(state, 2 | 3));
            let volumes = volumes.into_iter().map(|(id, how)| match how {
                0 => json!({"awsElasticBlockStore": {"volumeID": format!("vol-{id}")}}),
                _ => json!({"persistentVolumeClaim": {"claimName": id}}),
            });
            let pod =
                fixture::pod(name).volumes(volumes.collect::<Vec<_>>()).of("StatefulSet", name);
            let pod = pod.with(json!({"metadata": {"uid": format!("{name}{uid}")}}));
            match state {
                0 => pod.terminating(),
                1 => pod.phase("Succeeded"),
                2 => pod.selecting(fixture::HOST, "host-1"),
                3 => pod.beside("a"),
                _ => pod.running_on("n1"),
            }
        },
    )
}

fn object() -> impl Strategy<Value = (Kind, Json)> {
    let volume = (name(), name()).prop_map(|(name, disk)| {
        let only = json!({"required": {"nodeSelectorTerms": [fixture::term(fixture::HOST, "In", &["host-1"])]}});
        let csi = json!({"volumeHandle": format!("vol-{disk}")});
        fixture::volume(name).spec(json!({"csi": csi, "nodeAffinity": (disk == "c").then_some(only)}))
    });
    prop_oneof![
        4 => pod().prop_map(|pod| (Kind::Pod, pod)),
        2 => volume.prop_map(|volume| (Kind::PersistentVolume, volume)),
        1 => name().prop_map(|name| (Kind::PersistentVolumeClaim, fixture::claim(name))),
        1 => name().prop_map(|name| (Kind::PersistentVolumeClaim, fixture::unbound_claim(name))),
        1 => (1..3u8, name()).prop_map(|(number, zone)| (Kind::Node, fixture::node(number, zone))),
        1 => (name(), name()).prop_map(|(name, driver)| (Kind::StorageClass, fixture::class(name, driver))),
        1 => name().prop_map(|team| (Kind::Namespace, fixture::namespace().label("mountguard.io/rwo", if team == "a" { "warn" } else { team }))),
    ]
}

fn name_of(object: &Json) -> Name {
    object.object().metadata().full_name()
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => object().prop_map(|(kind, object)| Event::Apply(kind, object)),
        1 => object().prop_map(|(kind, object)| Event::Remove(kind, name_of(&object))),
    ]
}

/// The disk that a pod's volume leads to, or else its claim, found by looking through every object.
fn naive_identity(volume: &serde_json::Value, objects: &BTreeMap<(Kind, Name), Json>) -> String {
    let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() else {
        return volume["awsElasticBlockStore"]["volumeID"].to_string();
    };
    let bound = objects
        .get(&(Kind::PersistentVolumeClaim, Name::new("shop", claim)))
        .and_then(|claim| claim.0["spec"]["volumeName"].as_str());
    let volume =
        bound.and_then(|volume| objects.get(&(Kind::PersistentVolume, Name::global(volume))));
    volume.map_or(claim.into(), |volume| volume.0["spec"]["csi"]["volumeHandle"].to_string())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_index_equals_a_naive_recomputation(events in prop::collection::vec(event(), 0..40), newcomer in pod()) {
        let (mut index, mut store, mut objects) = (ClusterView::default(), Store::default(), BTreeMap::new());
        for event in events {
            match event {
                Event::Apply(kind, object) => {
                    index.apply(object.object());
                    store.apply(object.object());
                    objects.insert((kind, name_of(&object)), object);
                }
                Event::Remove(kind, name) => {
                    index.remove(kind, &name);
                    store.remove(&name.of(kind));
                    objects.remove(&(kind, name));
                }
            }
        }

        for claim in ["a", "b", "c"] {
            let wanted = naive_identity(&json!({"persistentVolumeClaim": {"claimName": claim}}), &objects);
            let holds = |pod: &Json| {
                pod.0["kind"] == "Pod" && pod.0["status"]["phase"] != "Succeeded" && pod.0["metadata"]["deletionTimestamp"].is_null()
                    && pod.0["spec"]["volumes"].as_array().unwrap().iter().any(|volume| naive_identity(volume, &objects) == wanted)
            };
            let expected: Vec<_> = objects.iter().filter(|(_, pod)| holds(pod)).map(|((_, name), _)| name).collect();
            let source = VolumeSource::Claim(Name::new("shop", claim));
            let holders = index.pods_on(&index.routes_to(&source));
            prop_assert_eq!(holders.iter().map(|pod| &pod.name).collect::<Vec<_>>(), expected);
            let excerpt = excerpt(&store, &consumer(&fixture::pod("new").claiming(claim)));
            for holder in &holders {
                let outlived = |view: &ClusterView| view.outlived.get(&holder.uid).into_iter().flatten().map(|it| format!("{it:?}")).collect::<BTreeSet<_>>();
                prop_assert_eq!(outlived(&excerpt), outlived(&index));
            }
            prop_assert_eq!(excerpt.pods_on(&excerpt.routes_to(&source)), holders);
        }

        // An excerpt gives the verdict that the whole cluster gives.
        let newcomer = consumer(&newcomer);
        let verdict = |view: &ClusterView| judge(&newcomer, view, &[], &Settings::default(), fixture::NOW);
        prop_assert_eq!(verdict(&excerpt(&store, &newcomer)), verdict(&index));

        // Nothing is left over from objects that have gone.
        for kind in Kind::all() {
            for name in store.names(kind).collect::<Vec<_>>() {
                prop_assert!(objects.contains_key(&(kind, name.clone())));
                store.remove(&name.of(kind));
            }
        }
        prop_assert!(store.pods.is_blank() && store.seats.is_blank() && store.claims.is_blank() && store.volumes.is_blank());
        prop_assert_eq!(store.rest, ClusterView::default());
        let mut rebuilt = ClusterView::default();
        for object in objects.values() {
            rebuilt.apply(object.object());
        }
        for uid in std::mem::take(&mut index.outlived).keys() {
            prop_assert!(objects.keys().filter_map(|(_, name)| index.pod(name)).any(|pod| pod.uid == *uid));
        }
        prop_assert_eq!(index, rebuilt);
    }
}

#[test]
fn a_pod_without_such_volumes_is_not_kept() {
    let store = store(&[fixture::pod("web").volumes(json!([{"name": "tmp", "emptyDir": {}}]))]);
    assert_eq!(store.pods.len(), 0);
}

#[test]
fn every_field_of_a_pod_survives_packing() {
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": fixture::NOW});
    let pod = (fixture::pod("db").of("Job", "import").selecting("disk", "ssd").beside("web"))
        .node_terms([fixture::term("rank", "Gt", &["1"]), fixture::term("rank", "Novel", &[])])
        .volumes(json!([{"name": "own", "ephemeral": {}}, {"azureDisk": {"diskURI": "é"}}]))
        .with(json!({"status": {"conditions": [unschedulable]}}));
    let name = Name::new("shop", "db");
    assert_eq!(store(std::slice::from_ref(&pod)).pods.get(&name), Some((consumer(&pod), 0)));
}

#[test]
fn the_users_of_a_read_write_many_claim_are_never_unpacked() {
    let open = fixture::volume("data").spec(json!({"accessModes": ["ReadWriteMany"]}));
    let store = store(&[open, fixture::pod("web")]);
    assert_eq!(
        excerpt(&store, &consumer(&fixture::pod("new"))).pod(&Name::new("shop", "web")),
        None
    );
}

#[test]
fn a_time_past_the_calendars_end_is_no_error() {
    let condition = json!({"type": "PodScheduled", "lastTransitionTime": "9999-12-31T23:59:59Z"});
    let pod = fixture::pod("db").with(json!({"status": {"conditions": [condition]}}));
    assert_eq!(store(&[pod]).pods.len(), 1);
}

#[test]
fn only_the_latest_departures_are_remembered() {
    let mut store = Store::default();
    for uid in 0..=MAX_DEPARTURES {
        store.note_departure(Consumer::new(&Json::new("Pod", "shop", &uid.to_string()).parse()));
    }
    assert_eq!((store.has_departed("uid-0"), store.has_departed("uid-1")), (false, true));
}

#[test]
fn a_companion_outlives_only_those_that_left_its_node_while_it_was_there() {
    let app = |name: &str| fixture::pod(&format!("{name}-0")).of("StatefulSet", name);
    let companion = || fixture::pod("companion").of("DaemonSet", "companion");
    let apps =
        [app("early").running_on("n1"), app("db").running_on("n1"), app("far").running_on("n2")];
    let mut store = store(&[&apps[..], &[companion()]].concat());
    for change in [
        app("early").terminating(),
        companion().on("n1"),
        app("db").terminating(),
        app("far").terminating(),
        companion().running_on("n1"),
    ] {
        store.apply(change.object());
    }
    let outlived = excerpt(&store, &consumer(&fixture::pod("new"))).outlived;
    assert_eq!(outlived["uid-companion"], [consumer(&app("db")).workload().unwrap()]);
}

#[test]
fn the_work_for_one_pod_does_not_grow_with_the_pods_on_its_claim() {
    probe::HASH_MASK.set(u32::MAX);
    let member = |number: usize| {
        let pod = fixture::pod(&format!("p{number}")).running_on("n1");
        pod.of("StatefulSet", &format!("set-{}", number % 50))
    };
    let unpacked_among = |count: usize| {
        let mut store = store(&[fixture::volume("data").spec(json!({"nfs": {}}))]);
        (0..count).for_each(|number| store.apply(member(number).object()));
        probe::UNPACKED.set(0);
        excerpt(&store, &consumer(&member(count)));
        store.apply(member(count).object());
        store.apply(member(count).label("changed", "yes").object());
        store.apply(member(count).terminating().object());
        probe::UNPACKED.get()
    };
    // By rare chance another name has the same hash, and is unpacked too.
    let (few, many) = (unpacked_among(20), unpacked_among(2000));
    assert!(few > 0 && many < 2 * few, "{few} among 20, and {many} among 2,000");
}
