//! Pods as the webhook would have seen them.

use std::ptr;

use mountguard_model::{Kind, ObjectMeta, Pod, PodStatus, Reference, Volume, Workload};

use super::inventory::Maker;

/// As it was before the scheduler gave it a node.
pub(super) fn unscheduled(pod: &Pod) -> Pod {
    let mut pod = Pod { status: PodStatus::default(), ..pod.clone() };
    pod.spec.node_name.clear();
    pod
}

/// A pod as one of the maker's workloads would make it.
pub(super) fn first_pod(maker: &Maker, workload: &Workload) -> Pod {
    let (Workload { kind, metadata, .. }, mut pod) = (workload, workload.template());
    let suffix = match &maker.custom {
        _ if *kind == Kind::StatefulSet => "0".into(),
        None => format!("<{kind}>"),
        Some(custom) => {
            let kind = custom.id.kind.to_lowercase();
            match maker.workloads.iter().position(|it| ptr::eq(it, workload)) {
                Some(position @ 1..) => format!("<{kind} {}>", position + 1),
                _ => format!("<{kind}>"),
            }
        }
    };
    let name = format!("{}-{suffix}", metadata.name);
    for claim in &workload.template_spec().volume_claim_templates {
        let volume = &claim.metadata.name;
        pod.spec.volumes.push(Volume::for_claim(volume, &format!("{volume}-{name}")));
    }
    let owner = maker.custom.as_ref().filter(|_| *kind < Kind::Job).map(|custom| custom.id.clone());
    let owner = owner.unwrap_or_else(|| Reference {
        kind: if *kind == Kind::CronJob { Kind::Job } else { *kind }.name().into(),
        name: metadata.name.clone(),
        controller: true,
        ..Reference::default()
    });
    pod.metadata = ObjectMeta { name: name.into(), owner_references: vec![owner], ..pod.metadata };
    pod
}
