use jiff::SignedDuration;
use serde_json::json;

use super::*;
use mountguard_fixtures::objects::*;

fn with_reservation(
    objects: &[Json],
    reserved: &Json,
    seconds_left: i64,
    newcomer: &Json,
) -> Verdict {
    let reservation = Reservation {
        pod: consumer(reserved).into(),
        expires: NOW + SignedDuration::from_secs(seconds_left),
    };
    judge(&consumer(newcomer), &cluster(objects), &[reservation], &Settings::default(), NOW)
}

#[test]
#[rustfmt::skip]
fn a_reservation_is_judged_as_a_holder() {
    for (row, objects, reserved, seconds_left, newcomer) in [
        ("another name -> rejected", vec![], pod("a"), 30, pod("b")),
        ("its own retry -> free", vec![], pod("a"), 30, pod("a")),
        ("expired -> free", vec![], pod("a"), 0, pod("b")),
        ("both pinned to one node -> shares", vec![], pod("a").selecting(HOST, "host-1"), 30, pod("b").on("n1")),
        ("since stored and scheduled -> shares", vec![pod("a").on("n1")], pod("a"), 30, pod("b").on("n1")),
        ("for another claim -> free", vec![], pod("a").claiming("logs"), 30, pod("b")),
    ] {
        let verdict = with_reservation(&objects, &reserved, seconds_left, &newcomer);
        assert_eq!(Some(outcome(&verdict)), row.rsplit(" -> ").next(), "{row}");
    }
}

#[test]
fn a_pod_that_is_reserved_twice_is_one_holder() {
    let reservation = Reservation {
        pod: consumer(&pod("a")).into(),
        expires: NOW + SignedDuration::from_secs(9),
    };
    let (twice, settings) = ([reservation.clone(), reservation], Settings::default());
    let verdict = judge(&consumer(&pod("b")), &cluster(&[]), &twice, &settings, NOW);
    assert_eq!(verdict.conflicts[0].holders.len(), 1);
}

#[test]
fn a_rejection_by_a_reservation_says_when_it_expires() {
    let message = words(&with_reservation(&[], &pod("a"), 20, &pod("b")).conflicts[0]);
    assert!(
        message.contains(r#"is reserved for pod "a""#) && message.contains("expires in 21 s"),
        "{message}"
    );
}

#[test]
fn a_controller_that_meets_its_own_refused_pod_is_told_to_wait() {
    let [refused, retry] = ["a", "b"].map(|name| pod(name).of_deployment("web", "1"));
    let message = words(&with_reservation(&[], &refused, 20, &retry).conflicts[0]);
    assert!(message.contains("Fix: wait."), "{message}");
}

#[test]
#[rustfmt::skip]
fn what_is_reserved() {
    let uses = |claims: &[&str]| pod("new").volumes(claims.iter().map(|name| json!({"persistentVolumeClaim": {"claimName": name}})).collect::<Vec<_>>());
    let mode = |mode: &str| vec![claim("data").annotation("mountguard.io/rwo", mode)];
    let twin = vec![claim("twin"), volume("twin").spec(json!({"csi": {"volumeHandle": "vol-data"}}))];
    let inline = pod("new").volumes(json!([{"awsElasticBlockStore": {"volumeID": "vol-data"}}]));
    for (situation, objects, newcomer, expected) in [
        ("each claim once, sorted", vec![], uses(&["z", "data", "z"]), r#"claim "data", claim "z""#),
        ("every claim on the same disk", twin, uses(&["twin"]), r#"claim "data", claim "twin""#),
        ("an inline disk and the claims on it", vec![], inline, r#"claim "data", disk "vol-data""#),
        ("exclusive", mode("exclusive"), pod("new"), r#"claim "data""#),
        ("warn", mode("warn"), pod("new"), ""),
        ("off", mode("off"), pod("new"), ""),
        ("a network file system", vec![volume("data").spec(json!({"nfs": {}}))], pod("new"), ""),
    ] {
        let reserved: Vec<_> = verdict(&objects, &newcomer, &Settings::default()).to_reserve.iter().map(VolumeSource::to_string).collect();
        assert_eq!(reserved.join(", "), expected, "{situation}");
    }
}
