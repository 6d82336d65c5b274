//! What the controller has said is no new evidence, but may be all that is left of the old.

use crate::{Confidence, Index, Pastes, Report, Scope, causes};

fn answers(events: &str) -> Vec<(&'static str, Confidence)> {
    answers_on("n1", events)
}

fn answers_on(node: &str, events: &str) -> Vec<(&'static str, Confidence)> {
    let text =
        format!("Name: db\nNamespace: shop\nNode: {node}\nStatus: Pending\nEvents:\n{events}");
    let (mut pastes, mut index) = (Pastes::default(), Index::default());
    pastes.read("paste", 1, &text);
    pastes.add_to(&mut index);
    let report = Report::new(&index, &Scope::default(), None).unwrap();
    let all = report.stuck.iter().flat_map(|(_, it)| &it.causes);
    all.map(|it| (it.cause.id, it.confidence())).collect()
}

fn warning(id: &str, words: &str) -> String {
    format!("  Warning  VolumeStuck  5m (x2 over 35m)  mountguard-controller  {id}: {words}\n")
}

#[test]
fn each_cause_is_read_back_by_its_id_whatever_else_the_event_says() {
    let noise =
        "Fix: if it says Multi-Attach error for volume \"x\", or no space left on device, wait.";
    for cause in causes().filter(|it| it.id != "not-a-volume") {
        let said = warning(cause.id, &format!("{} {noise}", cause.advice.summary));
        let node = if cause.id == "queued" { "<none>" } else { "n1" };
        assert_eq!(answers_on(node, &said), [(cause.id, Confidence::Medium)]);
    }
}

#[test]
fn only_the_last_word_counts_and_a_real_error_says_more() {
    let (early, late) = (warning("attach-stuck", "Slow."), warning("device-not-found", "Gone."));
    let over = "  Normal  VolumeUnstuck  1m  mountguard-controller  No volume holds it up now.\n";
    let error = "  Warning  FailedMount  1m  kubelet  MountVolume.SetUp failed for volume \"tls\" : secret \"tls\" not found\n";
    for (events, expected) in [
        (format!("{early}{late}"), ("device-not-found", Confidence::Medium)),
        (format!("{late}{over}"), ("unknown", Confidence::Low)),
        (format!("{late}{error}"), ("secret-not-found", Confidence::High)),
        (warning("attach-stuck", "Slow. (low confidence)"), ("attach-stuck", Confidence::Low)),
        (warning("from-a-later-release", "No space left on device"), ("unknown", Confidence::Low)),
    ] {
        assert_eq!(answers(&events), [expected], "{events}");
    }
}

#[test]
fn what_it_says_of_a_line_is_no_clue_to_another_cause() {
    let noise = "pvc/data: Multi-Attach error for volume \"x\", or no space left on device.";
    let (queued, unknown) = (("queued", Confidence::Medium), ("unknown", Confidence::Low));
    for (event, expected) in [
        ("Normal  Queued", queued),
        ("Warning  TurnBlocked", queued),
        ("Normal  Released", unknown),
    ] {
        // Not every listing has a column for the source.
        for source in ["mountguard-controller", ""] {
            let said = format!("  {event}  5m  {source}  {noise}\n");
            assert_eq!(answers_on("<none>", &said), [expected], "{said}");
            assert_eq!(answers_on("n1", &said), [unknown], "{said}");
        }
    }
}
