//! Every step of every fix, for the page of causes and for the tests that run them.

use mountguard_model::ObjectRef;

use crate::cause::{Advice, Cause, Variant};
use crate::clues::Clues;
use crate::facts::{Circumstance, Fact, Facts};
use crate::fix::{Fix, Step};
use crate::index::Index;
use crate::pod;
use crate::table::{self, attach, claim, common, mount, multi_attach, node, wrong_device};

/// With the cause that each belongs to, or none for one that several causes can have.
pub(crate) static VARIANTS: [(Option<&Cause>, &Variant); 15] = [
    (Some(&claim::ADMISSION_DENIED), &claim::CLAIM_IS_FREE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::ROLLOUT),
    (Some(&attach::MULTI_ATTACH), &multi_attach::SECOND_WORKLOAD),
    (Some(&attach::MULTI_ATTACH), &multi_attach::SECOND_REPLICA),
    (Some(&attach::MULTI_ATTACH), &multi_attach::SINGLE_POD),
    (Some(&attach::MULTI_ATTACH), &multi_attach::FINISHING_HOLDER),
    (Some(&attach::MULTI_ATTACH), &multi_attach::TERMINATING_HOLDER),
    (Some(&attach::MULTI_ATTACH), &multi_attach::DEAD_NODE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::DELETED_NODE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::UNREADY_NODE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::STALE_ATTACHMENT),
    (Some(&mount::WRONG_DEVICE), &wrong_device::INTRUDER),
    (Some(&mount::WRONG_DEVICE), &wrong_device::OWNER),
    (None, &common::SIDECAR_DOWN),
    (None, &node::HISTORY),
];

/// Those for which `is_wanted` holds, each followed by its own.
pub(crate) fn steps(is_wanted: &dyn Fn(&Step) -> bool) -> Vec<&'static Step> {
    fn with_theirs(
        steps: &'static [Step],
        is_wanted: &dyn Fn(&Step) -> bool,
    ) -> Vec<&'static Step> {
        let wanted = steps.iter().filter(|step| is_wanted(step));
        wanted.flat_map(|step| [vec![step], with_theirs(step.then, is_wanted)].concat()).collect()
    }
    let variants = VARIANTS.iter().map(|(_, variant)| &variant.advice);
    let advice = table::causes().map(|cause| &cause.advice).chain(variants);
    advice.flat_map(|it: &Advice| with_theirs(it.fix, is_wanted)).collect()
}

/// Each step that any cause could give for this pod's kind of workload, justified or not. They are
/// worded twice: with all the names that the pod leads to, and with those of the pod alone.
///
/// The pod stands in for the holder of its volume too, and its node for the holder's.
pub fn rehearse(index: &Index, id: &ObjectRef) -> Vec<Fix> {
    let Some(pod) = index.pod(id) else { return Vec::new() };
    let mut clues = Clues::new(index, None);
    pod::examine(&mut clues, pod, None, &[]);
    clues.facts.offer(Fact::OldNode, &pod.spec.node_name);
    let (alone, mut full) = (clues.facts.clone(), clues.facts);
    clues.stories.values().for_each(|story| full.offer_all(story));
    let classes = pod.claims().filter_map(|(_, claim)| index.claim(&claim)?.class());
    let containers = pod.spec.containers.iter().map(|it| (Fact::Container, it.name.to_string()));
    let owner = [(Fact::Refused, pod.metadata.owner().unwrap_or_else(|| pod.id()).to_string())];
    let same_as = [
        (Fact::Holder, Fact::Pod),
        (Fact::HolderNamespace, Fact::Namespace),
        (Fact::OldPlugin, Fact::Plugin),
        (Fact::OldPluginNamespace, Fact::PluginNamespace),
    ];
    let stand_ins =
        same_as.map(|(fact, other)| (fact, full.get(other).unwrap_or_default().to_owned()));
    let install = index.installs.iter().flat_map(|it| {
        [(Fact::Install, it.name.to_string()), (Fact::InstallNamespace, it.namespace.to_string())]
    });
    let more = classes.map(|it| (Fact::Class, it.to_owned())).chain(containers).chain(owner);
    more.chain(stand_ins).chain(install).for_each(|(fact, name)| full.offer(fact, &name));

    let steps = steps(&|step| suits_the_workload(step, &full));
    let fallbacks = steps.iter().filter(|step| step.has_fallback()).map(|step| step.word(&alone));
    steps.iter().map(|step| step.word(&full)).chain(fallbacks).collect()
}

fn suits_the_workload(step: &Step, facts: &Facts) -> bool {
    use Circumstance::{
        CannotMove, CannotRestart, HasNoController, IsCronJob, IsImmutable, IsKeptByHand,
        IsManaged, KeepsOldPods, NeedsItsManifest,
    };
    let of_the_workload = |it: &&Circumstance| {
        [
            CannotMove,
            CannotRestart,
            HasNoController,
            IsCronJob,
            IsImmutable,
            IsKeptByHand,
            IsManaged,
            KeepsOldPods,
            NeedsItsManifest,
        ]
        .contains(it)
    };
    step.given.iter().filter(of_the_workload).all(|it| facts.holds(*it))
        && !step.unless.iter().filter(of_the_workload).any(|it| facts.holds(*it))
}
