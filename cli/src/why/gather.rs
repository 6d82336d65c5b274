//! Fills a [`Snapshot`], from files or from a cluster and its sidecars.

use std::collections::{BTreeMap, HashSet};

use anyhow::{bail, ensure};
use jiff::Timestamp;
use mountguard_proto::v1::{GetVolumeRequest, ListFindingsRequest};

use super::paste::Pastes;
use super::snapshot::Snapshot;
use super::{Scope, provisioner, report};
use crate::cluster::{Connection, Refused};
use crate::input::{Piece, Source};
use crate::object::{Id, Kind, Pod};
use crate::sidecar::{self, Sidecar};

pub(super) const KINDS: [Kind; 15] = [
    Kind::Pod,
    Kind::PersistentVolumeClaim,
    Kind::Event,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::CronJob,
    Kind::PersistentVolume,
    Kind::VolumeAttachment,
    Kind::Node,
    Kind::CSINode,
    Kind::CSIDriver,
    Kind::StorageClass,
];
const MAX_SIDECARS: usize = 128;
const MAX_VOLUMES_PER_SIDECAR: usize = 64;

pub(super) fn offline(sources: &[Source]) -> anyhow::Result<Snapshot> {
    let (mut snapshot, mut pastes) = (Snapshot::default(), Pastes::default());
    for source in sources {
        source.pieces(|piece| match piece {
            Piece::Object(object) => Kind::of(&object).map_or(Ok(()), |kind| {
                snapshot.listed.insert(kind);
                snapshot.add(kind, &object)
            }),
            Piece::Text(text, line) => {
                pastes.read(&source.name, line, text);
                Ok(())
            }
        })?;
    }
    snapshot.sort_messages();
    pastes.add_to(&mut snapshot);
    if snapshot.pods.values().any(Pod::is_stuck)
        && snapshot.messages.is_empty()
        && snapshot.loose.is_empty()
    {
        snapshot
            .unread
            .push("the input has no events, which is where most causes are named".into());
    }
    Ok(snapshot)
}

pub(super) async fn live(cluster: &Connection, scope: &Scope) -> anyhow::Result<Snapshot> {
    let mut snapshot = Snapshot::live();
    let refusals = cluster.survey(&KINDS, |kind, object| snapshot.add(kind, &object)).await?;
    snapshot.listed.extend(KINDS.into_iter().filter(|kind| refusals.of(*kind).is_none()));
    snapshot.unread = refusals.notes();
    if let Some(reason) = refusals.of(Kind::Pod) {
        ensure!(
            !scope.targets.is_empty(),
            "could not list pods: {reason}. Choose a namespace with -n, or name a pod"
        );
    }
    // A role may allow `get` without `list`.
    for target in scope.targets.iter().filter(|target| refusals.of(target.kind).is_some()) {
        let id =
            Id::new(target.kind, cluster.namespace.as_deref().unwrap_or_default(), &target.name);
        match cluster.get(&id).await {
            Ok(object) => snapshot.add(id.kind, &object)?,
            Err(error) => bail!("could not read {id}: {error}"),
        }
    }
    snapshot.sort_messages();

    let subjects = report::subjects(&snapshot, scope);
    let pods = subjects.iter().filter_map(|id| snapshot.pods.get(id));
    // Each claim that matters, and the nodes on which it does.
    let mut claims = BTreeMap::<Id, HashSet<String>>::new();
    claims.extend(
        subjects
            .iter()
            .filter(|id| snapshot.claims.contains_key(id))
            .map(|id| (id.clone(), HashSet::new())),
    );
    for pod in pods {
        for (_, claim) in pod.claims() {
            claims.entry(claim).or_default().extend(pod.node().map(String::from));
        }
    }
    provisioner::read_logs(cluster, &mut snapshot, claims.keys()).await.or_else(|error| {
        snapshot
            .unread
            .push(format!("could not look for the provisioner: {}", error.downcast::<Refused>()?));
        anyhow::Ok(())
    })?;
    if !claims.is_empty() || scope.targets.is_empty() {
        ask_sidecars(cluster, &mut snapshot, scope, &claims).await?;
    }
    snapshot.now = snapshot.now.max(Some(Timestamp::now()));
    Ok(snapshot)
}

async fn ask_sidecars(
    cluster: &Connection,
    snapshot: &mut Snapshot,
    scope: &Scope,
    claims: &BTreeMap<Id, HashSet<String>>,
) -> anyhow::Result<()> {
    let mut unread = Vec::new();
    let mut sidecars = sidecar::find(cluster, None, &mut unread).await?.unwrap_or_default();
    // A pod on the wrong disk runs happily, so with no name every node that has a claim is asked.
    let urgent: HashSet<_> = claims.values().flatten().map(String::as_str).collect();
    let in_use = snapshot
        .pods
        .values()
        .filter(|pod| scope.targets.is_empty() && pod.claims().next().is_some());
    let in_use: HashSet<_> = in_use.filter_map(Pod::node).collect();
    let is_urgent =
        |sidecar: &Sidecar| sidecar.node.as_deref().is_none_or(|node| urgent.contains(node));
    sidecars.retain(|sidecar| {
        is_urgent(sidecar) || sidecar.node.as_deref().is_some_and(|node| in_use.contains(node))
    });
    sidecars.sort_by_key(|sidecar| !is_urgent(sidecar));
    if sidecars.len() > MAX_SIDECARS {
        unread.push(format!("asked only {MAX_SIDECARS} of {} sidecars", sidecars.len()));
        sidecars.truncate(MAX_SIDECARS);
    }

    let known = &*snapshot;
    let answers =
        sidecar::ask_each(cluster, &sidecars, &mut unread, async |sidecar, mut client| {
            let active = ListFindingsRequest { active_only: true, ..Default::default() };
            let findings = client.list_findings(active).await?.into_inner().findings;
            let here = claims
                .iter()
                .filter(|(_, nodes)| sidecar.node.as_ref().is_none_or(|node| nodes.contains(node)));
            let mut timelines = Vec::new();
            for claim in
                here.filter_map(|(id, _)| known.claims.get(id)).take(MAX_VOLUMES_PER_SIDECAR)
            {
                let request = match known
                    .volume_of(&claim.id())
                    .and_then(|volume| volume.spec.csi.as_ref())
                {
                    Some(csi) => GetVolumeRequest {
                        volume_id: csi.volume_handle.clone(),
                        ..Default::default()
                    },
                    None => {
                        GetVolumeRequest { volume_name: claim.volume_name(), ..Default::default() }
                    }
                };
                match client.get_volume(request).await {
                    Ok(volume) => {
                        timelines.push((claim.volume_name(), volume.into_inner().timeline));
                    }
                    Err(status) if status.code() == tonic::Code::NotFound => {}
                    Err(status) => return Err(status),
                }
            }
            Ok((findings, timelines))
        })
        .await;

    for (sidecar, (findings, timelines)) in answers {
        for (volume, steps) in timelines {
            snapshot.steps.entry(volume).or_default().extend(steps);
        }
        for finding in findings {
            let node = sidecar.node.iter().filter(|_| finding.volume_ids.is_empty());
            for key in finding.volume_ids.iter().chain(node) {
                snapshot.findings.entry(key.clone()).or_default().push(finding.clone());
            }
        }
    }
    snapshot.unread.append(&mut unread);
    Ok(())
}
