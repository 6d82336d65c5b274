//! Pods that have our gate already, and no controller to lift it.

use std::collections::BTreeMap;

use mountguard_diagnosis::words::count;
use mountguard_model::{Kind, Pod, Workload, shell_word};

use super::finding::{Finding, FindingKind};
use super::inventory::{Inventory, Item};
use super::subject::Subject;
use super::unjudged::Reason;
use crate::leader;

fn items(inventory: &Inventory) -> impl Iterator<Item = &Item> {
    inventory.definitions.values().flatten().map(|it| &it.item)
}

pub(super) fn pods(inventory: &Inventory) -> impl Iterator<Item = &Pod> {
    items(inventory).filter_map(|it| match it {
        Item::Pod(pod) if pod.has_our_gate() => Some(&**pod),
        _ => None,
    })
}

/// A dump has no Leases, and shows that there is no controller only if it has the webhook.
pub(super) fn look_for_a_leader(inventory: &mut Inventory) {
    let makers = items(inventory).filter_map(|it| match it {
        Item::Maker(maker) => Some(&maker.workloads),
        _ => None,
    });
    let stored = makers.flatten().filter(|it| it.kind == Kind::Deployment && it.status.is_some());
    let (controllers, others): (Vec<&Workload>, Vec<_>) =
        stored.partition(|it| leader::is_controller(it));
    let is_webhook =
        |it: &&Workload| it.metadata.labels.get("app.kubernetes.io/name") == Some("mountguard");
    let has_webhook = others.iter().any(is_webhook);
    let is_unseen = controllers.is_empty() && !has_webhook;
    inventory.no_leader = leader::lack(controllers.into_iter().map(|it| (it, None)), has_webhook);
    let gated: Vec<_> = pods(inventory).filter(|_| is_unseen).map(Subject::behind).collect();
    for subject in gated {
        inventory.unjudged.add(Reason::UnseenController, subject);
    }
}

pub(super) fn stranded(inventory: &Inventory) -> Vec<Finding> {
    let Some(why) = &inventory.no_leader else { return Vec::new() };
    let mut waiting = BTreeMap::<_, usize>::new();
    pods(inventory).for_each(|pod| *waiting.entry(Subject::behind(pod)).or_default() += 1);
    let finding = |(subject, pods): (Subject, _)| {
        let message =
            format!("Nothing will lift mountguard's gate from {}, since {why}", count(pods, "pod"));
        let fix = format!(
            "start the controller, or start all waiters at once: kubectl mountguard release -n {}",
            shell_word(&subject.namespace)
        );
        Finding::new(FindingKind::NoController, subject, &message).with_fix(&fix)
    };
    waiting.into_iter().map(finding).collect()
}
