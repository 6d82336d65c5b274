//! What the controller has written about the lines, and what it leaves behind.

use itertools::Itertools;
use mountguard_lab::api;
use mountguard_lab::install::NAMESPACE;
use mountguard_lab::wait::until;
use mountguard_model::{QUEUED_REASON, STUCK};
use serde_json::Value;

use crate::churn::Churn;

/// For when no pod is in line any more. Prints its rows.
pub(crate) fn check(churns: &[Churn], kills: u32) {
    let all = |kind| churns.iter().flat_map(|it| it.space.list(kind, "")).collect_vec();
    until("no pod to be said to wait", || !all("Pod").iter().any(is_said_to_wait));

    let events = all("Event");
    let [released, queued, blocked] = ["Released", QUEUED_REASON, "TurnBlocked"]
        .map(|reason| events.iter().filter(|it| it["reason"] == reason).collect_vec());
    let pod = |it: &Value| it["involvedObject"]["uid"].to_string();
    let again = released.iter().duplicates_by(|it| pod(it));
    let again = again.chain(queued.iter().duplicates_by(|it| pod(it) + &it["message"].to_string()));
    let is_over = |most: u32| move |it: &&&Value| it["count"].as_u64() > Some(most.into());
    let again = again.chain(released.iter().filter(is_over(1)));
    // A new leader renews the Event of each pod that waits, and so does one that was cut off.
    let again = again.chain(queued.iter().filter(is_over(1 + kills))).collect_vec();
    println!(
        "| Events `Queued`, `Released` and `TurnBlocked`, and those repeated without cause | {}, {} and {}, and {} |",
        queued.len(),
        released.len(),
        blocked.len(),
        again.len()
    );
    assert!(again.is_empty(), "{again:?}");
    // A leader that is killed after a release loses its Event.
    let most = churns.iter().map(Churn::released).sum();
    assert!((1..=most).contains(&released.len()) && !queued.is_empty(), "of {most} releases");

    let claims = all("PersistentVolumeClaim");
    let gating = claims
        .iter()
        .filter(|it| it["metadata"]["annotations"]["mountguard.io/rwo"] != "deny")
        .count();
    println!("| Turn Leases, for {gating} claims that have lines | {} |", leases());
    assert_eq!(leases(), gating);
}

fn leases() -> usize {
    api::list("Lease", NAMESPACE, "mountguard.io/turn").len()
}

fn is_said_to_wait(pod: &Value) -> bool {
    api::items(&pod["status"]["conditions"])
        .iter()
        .any(|it| it["type"] == STUCK && it["status"] == "True" && it["reason"] == QUEUED_REASON)
}
