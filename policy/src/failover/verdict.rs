//! Whether one pod qualifies, taken by itself.

use jiff::Timestamp;
use mountguard_model::{HOSTNAME, Kind, ObjectMeta, Pod, Sharing, Taint};

use super::hindrance::Hindrance;
use super::plan::Grounds;
use super::rules::{Mode, Rules, choice_of};
use super::scene::Scene;

/// The hindrances that no wait or proof would lift come first.
pub(super) fn judge(
    scene: &Scene,
    rules: &Rules,
    pod: &Pod,
    now: Timestamp,
) -> Result<Grounds, Hindrance> {
    let is_resident = pod.spec.node_name == scene.vitals.name;
    pod.claims().next().ok_or(Hindrance::NoVolume)?;
    let mode = mode_of(scene, rules, pod)?;
    if is_resident {
        check_successor(scene, pod)?;
    }
    if !Taint::failed_over().repels(&pod.spec.tolerations) && scene.vitals.node.is_some() {
        return Err(Hindrance::Tolerates);
    }
    scene.holdings(pod).try_for_each(|it| it.check_mobility(scene))?;
    scene.check_silence(now)?;
    scene.proof(rules).or_else(|no_proof| {
        let fencing = rules.fencing.as_ref().filter(|_| mode == Mode::Fenced).ok_or(no_proof)?;
        scene.holdings(pod).try_for_each(|it| {
            it.check_fence(&fencing.drivers, is_resident || it.attachment().is_some())
        })?;
        scene.check_wait(fencing, now)
    })
}

/// The most careful of its claims' modes, unless that is off.
fn mode_of(scene: &Scene, rules: &Rules, pod: &Pod) -> Result<Mode, Hindrance> {
    if rules.mode == Mode::Off {
        return Err(Hindrance::Off);
    }
    let chosen = |kind, object: Option<&ObjectMeta>| match object.zip(object.and_then(choice_of)) {
        Some((by, (Mode::Off, value))) => {
            let is_mistyped = !value.trim().eq_ignore_ascii_case("off");
            Some(Err(Hindrance::OptedOut { by: by.id(kind), value: value.into(), is_mistyped }))
        }
        other => other.map(|(_, (mode, _))| Ok(mode)),
    };
    let namespace = scene.namespaces.get(&pod.metadata.namespace);
    let inherited = chosen(Kind::Namespace, namespace).unwrap_or(Ok(rules.mode));
    pod.claims().try_fold(Mode::Fenced, |least, (_, id)| {
        let claim = scene.backings.get(&id).map(|it| &it.claim.metadata);
        let mode = match chosen(Kind::PersistentVolumeClaim, claim) {
            Some(own) if rules.claim_annotations => own?,
            own => own.unwrap_or(Ok(least))?.min(inherited.clone()?),
        };
        Ok(least.min(mode))
    })
}

/// Whether another pod would take its place, on another node.
fn check_successor(scene: &Scene, pod: &Pod) -> Result<(), Hindrance> {
    match pod.metadata.controller().map(|it| &*it.kind) {
        None | Some("Node") => return Err(Hindrance::NoController),
        Some("DaemonSet") => return Err(Hindrance::DaemonSet),
        Some(_) => {}
    }
    if is_pinned(scene, pod) {
        return Err(Hindrance::Pinned);
    }
    let placed = pod.condition("PodScheduled").and_then(|it| it.last_transition_time.get());
    let registered = scene.vitals.node.as_ref().and_then(|it| it.metadata.created());
    let is_older = placed.max(pod.started()).is_some_and(|it| Some(it) < registered);
    if is_older { Err(Hindrance::NewNode) } else { Ok(()) }
}

fn is_pinned(scene: &Scene, pod: &Pod) -> bool {
    let has_a_hostname = |it: &Pod| it.spec.node_selector.get(HOSTNAME).is_some();
    // A pin that the queue has added is not its successor's.
    let may_be_ours =
        || pod.ticket().is_some_and(|it| it.claims.values().any(|it| *it != Sharing::Queue));
    let template = pod.metadata.owner().and_then(|it| scene.templates.get(&it));
    // No scheduler picks a silent node.
    let silence = scene.fell_silent().filter(|_| !scene.vitals.answers());
    template.is_some_and(|it| it.node().is_some() || has_a_hostname(it))
        || has_a_hostname(pod) && !may_be_ours()
        || pod.spec.affinity.node_affinity.required.iter().any(|it| scene.is_only_choice(it))
        || silence.is_some_and(|it| pod.metadata.created() > Some(it))
}
