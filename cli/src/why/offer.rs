//! Pointing to `fix`, where that would act.

use jiff::Timestamp;
use mountguard_diagnosis::{Cure, Index, Treatment};
use mountguard_model::{ObjectRef, Pod, shell_word};
use mountguard_policy::failover::{Backing, Rules, Scene, Vitals, decide};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Offer {
    pub treatment: Treatment,
    /// It only shows a plan, and asks.
    pub command: String,
}

impl Offer {
    pub(super) fn of(index: &Index, id: &ObjectRef, cure: &Cure) -> Option<Self> {
        if let Cure::FailOver { node, stranded, waiter } = cure
            && !could_fail_over(index, node, stranded, waiter.as_ref())
        {
            return None;
        }
        let place = match &*id.namespace {
            "" => String::new(),
            namespace => format!(" -n {}", shell_word(namespace)),
        };
        let command = format!("kubectl mountguard fix{place} {}", shell_word(&id.to_string()));
        Some(Self { treatment: cure.treatment(), command })
    }
}

/// Given a person's word. The index has all that the decision reads but the Lease and the namespace.
fn could_fail_over(
    index: &Index,
    node: &str,
    stranded: &[ObjectRef],
    waiter: Option<&ObjectRef>,
) -> bool {
    let pod = |id| index.pod(id).cloned();
    let mut scene = Scene {
        vitals: Vitals { name: node.into(), node: index.node(node).cloned(), renewed: None },
        residents: stranded.iter().filter_map(pod).collect(),
        waiters: waiter.into_iter().filter_map(pod).collect(),
        ..Scene::default()
    };
    let owners = scene.residents.iter().filter_map(|it| index.workload(&it.metadata.owner()?));
    scene.templates = owners.map(|it| (it.id(), it.spec.template.clone())).collect();
    index.nodes().for_each(|it| scene.census.count(it));
    scene.census = scene.census.with_deleted(scene.vitals.node.is_none().into());
    let backing = |(_, id)| {
        let (claim, volume) = (index.claim(&id)?.clone(), index.volume_of(&id)?.clone());
        let attachment = index.attachment(&volume.metadata.name, node).cloned();
        Some((id, Backing { claim, volume, attachment }))
    };
    let claims = scene.residents.iter().chain(&scene.waiters).flat_map(Pod::claims);
    scene.backings = claims.filter_map(backing).collect();
    !decide(&scene, &Rules::for_a_person(true, None), Timestamp::now()).rescued.is_empty()
}
