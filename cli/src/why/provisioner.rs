//! Finds the provisioner of each pending claim, and reads its logs.
//!
//! Nothing in Kubernetes links a driver's name to its pods, so they are found by resemblance. That
//! is safe, because only lines that name the claim or the driver's lease are kept.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::future::join_all;
use kube::api::ListParams;

use super::snapshot::{Message, Snapshot};
use crate::cause::{self, Phase};
use crate::cluster::Connection;
use crate::object::{Claim, Id, Kind, Pod};

const MAX_DRIVERS: usize = 8;
const MAX_LOGS_PER_DRIVER: usize = 6;
const MAX_LINES_PER_LOG: usize = 20;
/// Parts of a driver's name that tell nothing about which driver it is.
const COMMON_WORDS: [&str; 9] =
    ["csi", "com", "org", "io", "k8s", "sigs", "storage", "driver", "kubernetes"];

pub(super) async fn read_logs(
    cluster: &Connection,
    snapshot: &mut Snapshot,
    claims: impl Iterator<Item = &Id>,
) -> anyhow::Result<()> {
    let mut by_driver = BTreeMap::<String, Vec<Claim>>::new();
    for claim in claims.filter_map(|id| snapshot.claims.get(id)).filter(|claim| claim.is_stuck()) {
        if let Some(driver) = claim.provisioner() {
            by_driver.entry(driver.into()).or_default().push(claim.clone());
        }
    }
    if by_driver.is_empty() {
        return Ok(());
    }
    let pods: Vec<Pod> = match cluster.namespace {
        Some(_) => cluster.list(Kind::Pod, None, ListParams::default()).await?,
        None => snapshot
            .pods
            .values()
            .filter(|pod| provisioners(pod).next().is_some())
            .cloned()
            .collect(),
    };

    for (driver, claims) in by_driver.into_iter().take(MAX_DRIVERS) {
        let mut candidates: Vec<_> = pods
            .iter()
            .flat_map(|pod| provisioners(pod).map(move |container| (pod, container)))
            .map(|(pod, container)| (resemblance(pod, &driver), pod, container))
            .collect();
        candidates.sort_by_key(|(resemblance, ..)| Reverse(*resemblance));
        candidates.truncate(MAX_LOGS_PER_DRIVER);
        let best = candidates.first().filter(|(resemblance, ..)| *resemblance > 0);
        snapshot.provisioners.insert(driver.clone(), state(&driver, best.map(|(_, pod, _)| *pod)));

        let reads = candidates
            .iter()
            .map(async |(_, pod, container)| cluster.log(&pod.id(), container).await);
        let mut logs = Vec::new();
        for ((resemblance, pod, container), log) in candidates.iter().zip(join_all(reads).await) {
            let origin =
                format!("log of {}/{} -c {container}", pod.metadata.namespace, pod.metadata.name);
            match log {
                Ok(log) => logs.push((origin, log)),
                Err(error) if *resemblance > 0 => {
                    snapshot.unread.push(format!("could not read the {origin}: {error}"));
                }
                Err(_) => {}
            }
        }
        for claim in claims {
            snapshot
                .messages
                .entry(claim.id())
                .or_default()
                .extend(lines_about(&claim, &driver, &logs));
        }
    }
    Ok(())
}

/// The containers of a pod that could be a provisioner.
fn provisioners(pod: &Pod) -> impl Iterator<Item = &str> {
    let containers = pod.spec.containers.iter().filter(|_| !pod.has_finished());
    containers
        .filter(|it| it.name.contains("provisioner") || it.image.contains("provisioner"))
        .map(|it| it.name.as_str())
}

/// How many words of the driver's name appear in the pod's names and images.
fn resemblance(pod: &Pod, driver: &str) -> usize {
    let images = pod.spec.containers.iter().map(|container| &container.image);
    let names: Vec<_> = images.chain([&pod.metadata.name, &pod.metadata.namespace]).collect();
    let words = driver
        .split(['.', '/', '-'])
        .filter(|word| !word.is_empty() && !COMMON_WORDS.contains(word));
    words.filter(|word| names.iter().any(|name| name.contains(word))).count()
}

fn state(driver: &str, pod: Option<&Pod>) -> String {
    let Some(pod) = pod else {
        return format!(
            "no pod looks like the provisioner of {driver}. On GKE and AKS it is hidden"
        );
    };
    let state = pod.waiting().next().map_or(&pod.status.phase, |waiting| &waiting.reason);
    format!(
        "its provisioner seems to be {}/{}, which is {state}",
        pod.metadata.namespace, pod.metadata.name
    )
}

/// What the logs say about a claim. If that is nothing, and no replica leads, what they say about that.
fn lines_about(claim: &Claim, driver: &str, logs: &[(String, String)]) -> Vec<Message> {
    let lines_where = |is_wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
        let last_of = |(origin, log): &(String, String)| {
            let wanted = log.lines().rev().filter(|line| is_wanted(line)).take(MAX_LINES_PER_LOG);
            let mut lines: Vec<_> = wanted.map(|line| Message::new(origin, line)).collect();
            lines.reverse();
            lines
        };
        logs.iter().map(last_of).collect()
    };
    let (name, uid) =
        (format!("\"{}/{}\"", claim.metadata.namespace, claim.metadata.name), &claim.metadata.uid);
    let about_claim =
        lines_where(&|line| line.contains(&name) || !uid.is_empty() && line.contains(uid)).concat();
    if !about_claim.is_empty() {
        return about_claim;
    }
    let lease = driver.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    let elections = lines_where(&|line| {
        line.contains("leaderelection.go")
            && (line.contains(&lease)
                || line.contains(&driver.replace('/', "-"))
                || line.contains("error initially"))
    });
    let leads = |lines: &Vec<Message>| {
        lines.last().is_some_and(|line| cause::read(&line.text).ends == Some(Phase::Elect))
    };
    if elections.iter().any(leads) { Vec::new() } else { elections.concat() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_claims_lines_or_else_a_lost_election() {
        let mut claim = Claim::default();
        (claim.metadata.namespace, claim.metadata.name) = ("shop".into(), "data".into());
        let own = r#"E0101 controller.go:1] provision "shop/data" class "a": boom"#;
        let other = r#"E0101 controller.go:1] provision "shop/data2" class "a": boom"#;
        let lost = "E0101 leaderelection.go:3] error retrieving resource lock csi/disk-example-com";
        let won = "I0101 leaderelection.go:4] successfully acquired lease csi/disk-example-com";
        let foreign =
            "E0101 leaderelection.go:3] error retrieving resource lock csi/nfs-example-com";
        for (logs, expected) in [
            (vec![format!("{lost}\n{other}\n{own}")], vec![own]),
            (vec![lost.into(), foreign.into()], vec![lost]),
            (vec![lost.into(), format!("{lost}\n{won}")], vec![]),
        ] {
            let logs: Vec<_> = logs.into_iter().map(|log| (String::new(), log)).collect();
            let lines = lines_about(&claim, "disk.example.com", &logs);
            assert_eq!(lines.iter().map(|line| &line.text).collect::<Vec<_>>(), expected);
        }
    }
}
