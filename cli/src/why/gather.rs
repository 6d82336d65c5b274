//! Fills an [`Index`], from files or from a cluster and its sidecars.
//!
//! Each way also returns notes on what it had to do without.

mod drivers;
mod files;
mod log_files;
mod logs;
mod related;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};

use anyhow::{anyhow, bail};
use futures::future::join_all;
use mountguard_cluster::sidecar::Observed;
use mountguard_cluster::{Query, Sidecar, Tail};
use mountguard_diagnosis::words::list;
use mountguard_diagnosis::{Index, Scope, provisioner};
use mountguard_model::{Cache, Kind, ObjectRef, Pod, Text};

pub(super) use self::files::from_files;
use crate::connection::Connection;
use crate::leader;

const MAX_DRIVERS: usize = 8;
const PROVISIONERS_LOG: Tail = Tail { lines: 2000, bytes: 2 << 20, is_previous: false };
const MAX_SIDECARS: usize = 128;
const MAX_VOLUMES_PER_SIDECAR: usize = 64;

/// Each claim or volume that matters, and the nodes on which it does.
type Claims = BTreeMap<ObjectRef, HashSet<Text>>;

pub(super) async fn from_cluster(
    cluster: &Connection,
    scope: &Scope,
) -> anyhow::Result<(Index, Vec<String>)> {
    let mut index = Index::live();
    let refusals = cluster.list_all(Index::takes, |object| index.apply(object)).await?;
    let listed = Kind::all().filter(|kind| Index::takes(*kind) && !refusals.contains_key(kind));
    listed.for_each(|kind| index.mark_listed(kind));
    if let Some(reason) = refusals.get(&Kind::Pod).filter(|_| scope.targets.is_empty()) {
        bail!("could not list pods: {reason}. Choose a namespace with -n, or name a pod");
    }
    // A role may allow `get` without `list`.
    let unlisted = scope.targets.iter().filter(|it| refusals.contains_key(&it.kind));
    for ObjectRef { kind, name, .. } in unlisted {
        let id = ObjectRef::new(*kind, cluster.namespace.as_deref().unwrap_or_default(), name);
        let found = cluster.client.get(&id).await;
        match found.map_err(|error| anyhow!("could not read {id}: {}", cluster.describe(error)))? {
            Some(object) => index.apply(object),
            None => bail!("could not read {id}: {} {name:?} not found", kind.plural()),
        }
    }

    related::read(cluster, &mut index, scope).await?;

    let is_empty = index.pods().next().is_none() && scope.subjects(&index).is_empty();
    if let Some(namespace) = cluster.namespace.as_ref().filter(|_| is_empty) {
        cluster
            .note(format!("{namespace} has no pods. Choose a namespace with -n, or all with -A"));
    }

    // One that was released and has no node may be holding up a line.
    let is_gated = |pod: &Pod| pod.has_our_gate() || pod.node().is_none() && pod.ticket().is_some();
    if scope.subjects(&index).iter().filter_map(|id| index.pod(id)).any(is_gated) {
        index.no_leader = leader::lack_in(cluster).await?;
    }
    logs::read(cluster, &mut index, scope).await;
    let mut claims = Claims::new();
    for id in scope.subjects(&index) {
        if let Some(pod) = index.pod(&id) {
            for (_, claim) in pod.claims() {
                claims.entry(claim).or_default().extend(pod.node().map(Text::from));
            }
        } else if index.volume_behind(&id).is_some() {
            // A volume with no attach step is on the nodes of its pods.
            let used = index.users_of(&id).filter_map(Pod::node).map(Text::from);
            let nodes: Vec<_> = index.nodes_with(&id).cloned().chain(used).collect();
            claims.entry(id).or_default().extend(nodes);
        }
    }
    read_provisioner_logs(cluster, &mut index, &claims).await?;
    if cluster.namespace.is_some() {
        let attached = claims.keys().flat_map(|claim| index.nodes_with(claim));
        let nodes = claims.values().flatten().chain(attached).cloned().collect();
        drivers::find(cluster, &mut index, nodes).await;
    }
    if !claims.is_empty() || scope.targets.is_empty() {
        ask_sidecars(cluster, &mut index, scope, &claims).await?;
    }
    Ok((index, cluster.unread.take()))
}

async fn read_provisioner_logs(
    cluster: &Connection,
    index: &mut Index,
    claims: &Claims,
) -> anyhow::Result<()> {
    let mut by_driver = BTreeMap::<Text, Vec<_>>::new();
    for claim in claims.keys().filter_map(|id| index.claim(id)).filter(|claim| claim.is_stuck()) {
        if let Some(driver) = claim.provisioner() {
            by_driver.entry(driver.into()).or_default().push(claim.id());
        }
    }
    let may_provision = |pod: &&Pod| provisioner::containers(pod).next().is_some();
    let pods = match cluster.namespace {
        _ if by_driver.is_empty() => return Ok(()),
        Some(_) => cluster.client.list(Query::of(Kind::Pod, None)).await,
        None => Ok(index.pods().filter(may_provision).cloned().collect()),
    };
    let Some(pods) = cluster.if_allowed("look for the provisioner", pods)? else { return Ok(()) };
    if by_driver.len() > MAX_DRIVERS {
        cluster.note(format!(
            "read the logs of only {MAX_DRIVERS} of {} provisioners",
            by_driver.len()
        ));
    }
    for (driver, claims) in by_driver.into_iter().take(MAX_DRIVERS) {
        let (candidates, mut logs) = (provisioner::candidates(&pods, &driver), Vec::new());
        let reads = candidates
            .iter()
            .map(async |it| cluster.client.log(&it.pod.id(), it.container, PROVISIONERS_LOG).await);
        for (candidate, log) in candidates.iter().zip(join_all(reads).await) {
            let origin = candidate.origin();
            match log.map_err(|error| cluster.describe(error)) {
                Ok(log) => logs.push((origin, log)),
                Err(_) if candidate.resemblance == 0 => {}
                Err(error) => cluster.note(format!("could not read the {origin}: {error}")),
            }
        }
        provisioner::record(index, &driver, &candidates, &logs, &claims);
    }
    Ok(())
}

async fn ask_sidecars(
    cluster: &Connection,
    index: &mut Index,
    scope: &Scope,
    claims: &Claims,
) -> anyhow::Result<()> {
    let mut sidecars = cluster.sidecars(None).await?.unwrap_or_default();
    // A pod on the wrong disk runs happily, so with no name every node that has a claim is asked.
    let urgent: HashSet<_> = claims.values().flatten().collect();
    let in_use =
        index.pods().filter(|pod| scope.targets.is_empty() && pod.claims().next().is_some());
    let in_use: HashSet<_> = in_use.map(|pod| &pod.spec.node_name).collect();
    let is_urgent = |sidecar: &Sidecar| sidecar.node.as_ref().is_none_or(|it| urgent.contains(it));
    sidecars.retain(|it| is_urgent(it) || it.node.as_ref().is_some_and(|it| in_use.contains(it)));
    // A port-forward goes through the kubelet, so each of these would only time out.
    let is_cut_off =
        |it: &mut Sidecar| it.node.as_ref().is_some_and(|it| index.silent_node(it).is_some());
    let cut_off: Vec<_> = sidecars.extract_if(.., is_cut_off).collect();
    if !cut_off.is_empty() {
        cluster
            .note(format!("did not ask the sidecar in {}: its kubelet is silent", list(&cut_off)));
    }
    sidecars.sort_by_key(|sidecar| !is_urgent(sidecar));
    if sidecars.len() > MAX_SIDECARS {
        cluster.note(format!("asked only {MAX_SIDECARS} of {} sidecars", sidecars.len()));
        sidecars.truncate(MAX_SIDECARS);
    }

    let question = async |sidecar: &Sidecar, observer| {
        let is_here =
            |nodes: &HashSet<_>| sidecar.node.as_ref().is_none_or(|it| nodes.contains(it));
        let here = claims.iter().filter(|(_, nodes)| is_here(nodes)).map(|(id, _)| id);
        if here.clone().nth(MAX_VOLUMES_PER_SIDECAR).is_some() {
            cluster.note(format!("asked {sidecar} about only {MAX_VOLUMES_PER_SIDECAR} volumes"));
        }
        let volumes = here.take(MAX_VOLUMES_PER_SIDECAR).filter_map(|id| index.volume_behind(id));
        Observed::ask(observer, volumes).await
    };
    for (sidecar, observed) in cluster.ask_each(&sidecars, question).await {
        observed.add_to(index, sidecar);
    }
    Ok(())
}
