//! Taking back our marks, when the controller is switched off or removed and cannot keep them true.

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use mountguard_cluster::{Client, Notice, Target};
use mountguard_model::{FAILOVER_CONDITION, Kind, Node, Object, ObjectRef, STUCK};

use crate::metrics::{Act, Outcome};
use crate::writer::Writer;

/// For the three marks that one object may have, and changes between our read and our write.
const TRIES: usize = 7;

/// It goes on past an object that fails, and says at the end how many did.
pub(crate) async fn everything(client: &Client, writer: &Writer) -> anyhow::Result<()> {
    from(client, writer, &mut None).await
}

/// As [`everything`], for a caller that tries again. The cluster is listed only while `left` is none.
pub(crate) async fn from(
    client: &Client,
    writer: &Writer,
    left: &mut Option<Vec<ObjectRef>>,
) -> anyhow::Result<()> {
    if left.is_none() {
        let nodes =
            client.ids_where(Kind::Node, is_marked).await.context("cannot list the nodes")?;
        let pods = client.ids_where(Kind::Pod, is_marked).await.context("cannot list the pods")?;
        *left = Some([nodes, pods].concat());
    }
    let mut failed = Vec::new();
    for id in left.iter().flatten() {
        if !clean(client, writer, id).await? {
            failed.push(id.clone());
        }
    }
    let failures = left.insert(failed).len();
    ensure!(failures == 0, "{failures} objects keep their marks: the log says why");
    Ok(())
}

fn is_marked(object: &Object) -> bool {
    match object {
        Object::Pod(pod) => {
            pod.is_marked_stuck() || pod.is_waiting() || pod.withheld_failover().is_some()
        }
        Object::Node(node) => has_sick_marks(node) || node.has_failover_marks(),
        _ => false,
    }
}

fn has_sick_marks(node: &Node) -> bool {
    node.has_sick_taint() || node.has_a_record()
}

/// Whether it ends with no mark.
async fn clean(client: &Client, writer: &Writer, id: &ObjectRef) -> anyhow::Result<bool> {
    for _ in 0..TRIES {
        let found = client.get(id).await.with_context(|| format!("cannot read {id}"))?;
        let Some(object) = found.filter(is_marked) else { return Ok(true) };
        let target = Target::new(id.kind, object.metadata());
        let outcome = match &object {
            Object::Node(node) if has_sick_marks(node) => {
                clean_node(client, writer, node, target).await
            }
            // With no right to taint, these marks are those of `fix`, and must not hold up an uninstall.
            Object::Node(_) => match readmit(client, writer, target).await {
                Outcome::Forbidden => return Ok(true),
                outcome => outcome,
            },
            Object::Pod(pod) if pod.is_waiting() => release(client, writer, target).await,
            Object::Pod(pod) if pod.is_marked_stuck() => {
                writer.act(Act::Clear, id, client.remove_condition(&target, STUCK)).await
            }
            _ => {
                writer
                    .act(Act::Clear, id, client.remove_condition(&target, FAILOVER_CONDITION))
                    .await
            }
        };
        if !matches!(outcome, Outcome::Done | Outcome::Outdated) {
            break;
        }
    }
    Ok(false)
}

async fn release(client: &Client, writer: &Writer, pod: Target) -> Outcome {
    let outcome = writer.act(Act::Release, &pod.id, client.lift_gate(&pod, None)).await;
    if outcome == Outcome::Done {
        let text = "The controller is switched off or removed, so all waiting pods start at once.";
        announce(client, writer, pod, "Released", text).await;
    }
    outcome
}

async fn readmit(client: &Client, writer: &Writer, mut node: Target) -> Outcome {
    let outcome = writer.act(Act::Readmit, &node.id.clone(), client.readmit(&mut node)).await;
    if outcome == Outcome::Done {
        let text =
            "The controller is switched off or removed. The node may still have stale mounts.";
        announce(client, writer, node, "FailoverMarkWithdrawn", text).await;
    }
    outcome
}

/// Only a taint takes the right to patch nodes. Without that right, all else still goes.
async fn clean_node(client: &Client, writer: &Writer, node: &Node, mut target: Target) -> Outcome {
    let (id, mut untainted) = (target.id.clone(), Outcome::Done);
    if node.has_sick_taint() {
        untainted = writer.act(Act::Untaint, &id, client.set_sick_taint(&mut target, false)).await;
    }
    let unmarked = writer.act(Act::Unmark, &id, client.forget_sickness(&mut target)).await;
    let outcome = if untainted == Outcome::Done { unmarked } else { untainted };
    if outcome == Outcome::Done && (node.is_marked_sick() || node.has_sick_taint()) {
        let text = "The controller is switched off or removed. The node may still be sick.";
        announce(client, writer, target, "SickMarkWithdrawn", text).await;
    }
    outcome
}

async fn announce(
    client: &Client,
    writer: &Writer,
    about: Target,
    reason: &'static str,
    text: &str,
) {
    let notice =
        Notice { about, is_warning: false, reason, topic: String::new(), text: text.into() };
    writer
        .act(Act::Event, &notice.about.id, Box::pin(client.publish(&notice, Timestamp::now())))
        .await;
}
