//! Every step of every fix, for the page of causes and for the tests that run them.

use mountguard_model::ObjectRef;

use crate::cause::{Advice, Cause, Variant};
use crate::clues::Clues;
use crate::facts::{Circumstance, Fact, Facts};
use crate::fix::{Fix, Step};
use crate::index::Index;
use crate::pod;
use crate::table::{
    self, attach, claim, common, deletion, files, in_use, mount, multi_attach, provision, queue,
    resize, rest, restore, start, teardown, unmount, unwritable, waits, warning, wrong_device,
};

/// With the cause that each belongs to, or none for one that several causes can have.
pub(crate) static VARIANTS: &[(Option<&Cause>, &Variant)] = &[
    (Some(&claim::ADMISSION_DENIED), &claim::CLAIM_IS_FREE),
    (Some(&queue::QUEUED), &queue::LASTING_HOLDER),
    (Some(&queue::QUEUED), &queue::ROLLOUT),
    (Some(&queue::QUEUED), &queue::UNSCHEDULABLE_HOLDER),
    (Some(&queue::QUEUED), &queue::STUCK_HOLDER),
    (Some(&queue::QUEUED), &queue::HOLDERS_NODE),
    (Some(&queue::QUEUED), &queue::HOLDERS_NODE_IS_DOWN),
    (Some(&queue::QUEUED), &queue::UNHELD),
    (Some(&queue::QUEUED), &queue::NO_CONTROLLER),
    (Some(&queue::QUEUED), &queue::MISSING_CLAIM),
    (Some(&queue::QUEUED), &queue::FOREIGN_GATE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::ROLLOUT),
    (Some(&attach::MULTI_ATTACH), &multi_attach::SECOND_WORKLOAD),
    (Some(&attach::MULTI_ATTACH), &multi_attach::SECOND_REPLICA),
    (Some(&attach::MULTI_ATTACH), &multi_attach::SINGLE_POD),
    (Some(&attach::MULTI_ATTACH), &multi_attach::FINISHING_HOLDER),
    (Some(&attach::MULTI_ATTACH), &multi_attach::TERMINATING_HOLDER),
    (Some(&attach::MULTI_ATTACH), &multi_attach::STUCK_HOLDER),
    (Some(&attach::MULTI_ATTACH), &multi_attach::DEAD_NODE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::DELETED_NODE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::UNREADY_NODE),
    (Some(&attach::MULTI_ATTACH), &multi_attach::STALE_ATTACHMENT),
    (Some(&attach::MULTI_ATTACH), &multi_attach::TWO_NODES),
    (Some(&start::SUBPATH_FAILED), &files::SUBPATH_UNCREATABLE),
    (Some(&start::SUBPATH_FAILED), &files::SUBPATH_WAS_REPLACED),
    (Some(&start::SUBPATH_FAILED), &files::SUBPATH_OF_WRONG_TYPE),
    (Some(&in_use::PERMISSION_DENIED), &files::NO_FS_GROUP),
    (Some(&in_use::PERMISSION_DENIED), &files::FS_GROUP_IGNORED),
    (Some(&in_use::PERMISSION_DENIED), &files::NOT_OWNER),
    (Some(&in_use::PERMISSION_DENIED), &files::TOO_OPEN),
    (Some(&in_use::PERMISSION_DENIED), &files::CLOSED_FILE),
    (Some(&in_use::PERMISSION_DENIED), &files::ROOT_REFUSED),
    (Some(&in_use::PERMISSION_DENIED), &files::FILE_MODE),
    (Some(&in_use::VOLUME_FULL), &unwritable::NO_INODES),
    (Some(&in_use::VOLUME_FULL), &files::ON_THE_NODE),
    (Some(&in_use::VOLUME_READ_ONLY), &files::MOUNTED_READ_ONLY),
    (Some(&rest::NOT_A_VOLUME), &waits::RESOURCES),
    (Some(&rest::NOT_A_VOLUME), &waits::PLACEMENT),
    (Some(&rest::NOT_A_VOLUME), &waits::IMAGE),
    (Some(&rest::NOT_A_VOLUME), &waits::NETWORK),
    (Some(&rest::NOT_A_VOLUME), &waits::OWN_FILES),
    (Some(&mount::WRONG_DEVICE), &wrong_device::INTRUDER),
    (Some(&mount::WRONG_DEVICE), &wrong_device::OWNER),
    (Some(&mount::WRONG_DEVICE), &wrong_device::REFUSED),
    (Some(&mount::WRONG_DEVICE), &wrong_device::SPARED),
    (Some(&teardown::UNMOUNT_FAILED), &unmount::UNMOUNT),
    (Some(&teardown::UNMOUNT_FAILED), &unmount::DETACH),
    (Some(&teardown::DELETION_BLOCKED), &deletion::IN_USE),
    (Some(&teardown::DELETION_BLOCKED), &deletion::HOLDER_IS_STUCK),
    (Some(&teardown::DELETION_BLOCKED), &deletion::CLAIM_FINALIZER),
    (Some(&teardown::DELETION_BLOCKED), &deletion::UNHELD),
    (Some(&teardown::DELETION_BLOCKED), &deletion::BOUND),
    (Some(&teardown::DELETION_BLOCKED), &deletion::ATTACHED),
    (Some(&teardown::DELETION_BLOCKED), &deletion::DELETE_FAILED),
    (Some(&teardown::DELETION_BLOCKED), &deletion::VOLUME_FINALIZER),
    (Some(&teardown::DELETION_BLOCKED), &deletion::UNANSWERED),
    (Some(&teardown::NODE_UNREACHABLE), &multi_attach::DELETED_NODE),
    (Some(&teardown::NODE_UNREACHABLE), &multi_attach::UNREADY_NODE),
    (Some(&in_use::RESIZE_FAILED), &resize::INFEASIBLE),
    (Some(&in_use::RESIZE_FAILED), &resize::OFFLINE),
    (Some(&in_use::RESIZE_FAILED), &resize::ON_NODE),
    (Some(&in_use::RESIZE_FAILED), &resize::UNANSWERED),
    (Some(&provision::SNAPSHOT_NOT_READY), &restore::MISSING),
    (Some(&provision::SNAPSHOT_NOT_READY), &restore::SNAPSHOT),
    (Some(&provision::SNAPSHOT_NOT_READY), &restore::CLONE),
    (Some(&rest::NOT_A_VOLUME), &unmount::OWN_FINALIZER),
    (Some(&rest::UNKNOWN), &warning::ON_CLAIM),
    (Some(&rest::UNKNOWN), &warning::ON_VOLUME),
    (None, &common::SIDECAR_DOWN),
    (None, &rest::HISTORY),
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
    let of_drivers = table::drivers::ALL.iter().map(|it| it.next);
    let lists = advice.map(|it: &Advice| it.fix).chain(of_drivers);
    lists.flat_map(|it| with_theirs(it, is_wanted)).collect()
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
        (Fact::Holders, Fact::Pod),
        (Fact::Sharers, Fact::Pod),
        (Fact::SourceNamespace, Fact::Namespace),
        (Fact::HolderNamespace, Fact::Namespace),
        (Fact::OldPlugin, Fact::Plugin),
        (Fact::OldPluginNamespace, Fact::PluginNamespace),
    ];
    let stand_ins =
        same_as.map(|(fact, other)| (fact, full.get(other).unwrap_or_default().to_owned()));
    pod.claims().for_each(|(_, claim)| full.offer(Fact::Source, &claim.to_string()));
    let install = index.installs.iter().flat_map(|it| {
        [(Fact::Install, it.name.to_string()), (Fact::InstallNamespace, it.namespace.to_string())]
    });
    let more = classes.map(|it| (Fact::Class, it.to_owned())).chain(containers).chain(owner);
    more.chain(stand_ins).chain(install).for_each(|(fact, name)| full.offer(fact, &name));

    let mounts = pod.spec.containers.iter().flat_map(|it| &it.volume_mounts);
    mounts.for_each(|it| full.offer(Fact::MountPath, &it.mount_path));
    full.offer(Fact::Group, "1000");
    full.offer(Fact::Path, "/var/lib");

    let steps = steps(&|step| suits_the_workload(step, &full));
    let fallbacks = steps.iter().filter(|step| step.has_fallback()).map(|step| step.word(&alone));
    steps.iter().map(|step| step.word(&full)).chain(fallbacks).collect()
}

fn suits_the_workload(step: &Step, facts: &Facts) -> bool {
    use Circumstance::{
        CannotMove, CannotRestart, HasNoController, IgnoresCordon, IsCronJob, IsImmutable,
        IsKeptByHand, IsManaged, KeepsOldPods, NeedsItsManifest,
    };
    let of_the_workload = |it: &&Circumstance| {
        [
            CannotMove,
            CannotRestart,
            HasNoController,
            IgnoresCordon,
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
