//! What the sidecars hold against a pod's volumes and its node.

use mountguard_model::{ObjectRef, Pod, Text};

use crate::clues::{Clue, Clues};
use crate::evidence::Message;
use crate::facts::{Circumstance, Fact};
use crate::holder::MAX_RIVALS;
use crate::index::Index;
use crate::sidecar::{Finding, FindingKind, Severity};
use crate::story::Story;
use crate::strength::Strength;
use crate::table::attach::DEVICE_NAME_IN_USE;
use crate::table::mount::WRONG_DEVICE;
use crate::table::wrong_device::{INTRUDER, OWNER};

/// Each with the claim that it is about.
pub(crate) fn on_volumes<'a>(
    index: &'a Index,
    pod: &'a Pod,
) -> impl Iterator<Item = (ObjectRef, &'a Finding)> {
    pod.claims().filter(|_| pod.holds_its_volumes()).flat_map(move |(_, claim)| {
        let handle = index.handle_of(&claim);
        let counts = move |finding: &&Finding| {
            // Wherever the owner's pod is, it is that pod's data.
            let is_owner =
                finding.kind == FindingKind::WrongDevice && finding.volumes.first() != handle;
            (is_owner || pod.node().is_some_and(|node| index.is_at(&finding.site, node)))
                && (pod.is_stuck() || finding.severity == Severity::Critical)
        };
        let all = handle.and_then(|handle| index.findings.get(handle)).into_iter().flatten();
        all.filter(counts).map(move |finding| (claim.clone(), finding))
    })
}

pub(crate) fn report_on_volumes(clues: &mut Clues, pod: &Pod) {
    let index = clues.index;
    for (claim, finding) in on_volumes(index, pod) {
        let story = Story::of(&claim);
        report(clues, &story, finding);
        if let Some(clue) =
            clues.clue(&story, &WRONG_DEVICE).filter(|_| finding.severity == Severity::Critical)
        {
            tell_sides(index, clue, (pod, &claim), finding);
        }
    }
}

pub(crate) fn report_on_node(clues: &mut Clues, node: &str) {
    for finding in clues.index.findings.get(node).into_iter().flatten() {
        report(clues, &Story::Whole, finding);
    }
}

fn report(clues: &mut Clues, story: &Story, finding: &Finding) {
    use FindingKind::{DeviceNameConflict, DeviceNameReused, DeviceShared, WrongDevice};
    let (blamed, strength) = match (finding.kind, finding.severity) {
        (WrongDevice | DeviceShared, _) | (DeviceNameConflict, Severity::Critical) => {
            (&WRONG_DEVICE, Strength::Exact)
        }
        (DeviceNameConflict, _) => (&DEVICE_NAME_IN_USE, Strength::Likely),
        (DeviceNameReused, Severity::Warning) => (&DEVICE_NAME_IN_USE, Strength::Faint),
        (FindingKind::NodeExhausted, _) => {
            let text = format!("{} {}", finding.summary, finding.evidence.join(", "));
            return clues.read_in(story, &[&Message::new("sidecar", text)]);
        }
        _ => return,
    };
    for line in [&finding.summary].into_iter().chain(&finding.evidence) {
        clues.add(story, blamed, strength, Message::new("sidecar", line).quote());
    }
}

/// Puts claims to the driver's IDs, and says who writes to whose disk where that is known.
fn tell_sides(index: &Index, clue: &mut Clue, (pod, own): (&Pod, &ObjectRef), finding: &Finding) {
    let name = |handle: &Text| match index.claim_with(handle) {
        Some(claim) => format!("{claim} in {} ({handle})", claim.namespace),
        None => handle.to_string(),
    };
    let (FindingKind::WrongDevice, [intruder, owner @ ..]) = (finding.kind, &finding.volumes[..])
    else {
        let names: Vec<_> = finding.volumes.iter().map(name).collect();
        return clue.say(format!("these share one device: {}", names.join(", ")));
    };
    let disk = owner.first().map_or_else(|| "another volume".to_owned(), name);
    let mut sides = format!("{} is mounted from the disk of {disk}", name(intruder));
    let claim = index.claim_with(intruder);
    let is_intruder = index.handle_of(own) == Some(intruder);
    let is_there = |other: &&Pod| other.node().is_some_and(|node| index.is_at(&finding.site, node));
    let seen = claim.iter().flat_map(|claim| index.users_of(claim).take(MAX_RIVALS)).find(is_there);
    let writer = if is_intruder { Some(pod) } else { seen };
    if let Some(writer) = writer {
        sides = format!("{sides}, so {} may be writing to it", writer.id());
        clue.facts.offer(Fact::Holder, &writer.metadata.name);
        clue.facts.offer(Fact::Node, &writer.spec.node_name);
    }
    clue.facts.offer(Fact::Node, finding.site.node.as_deref().unwrap_or_default());
    let namespace =
        writer.map(|it| &it.metadata.namespace).or(claim.as_ref().map(|it| &it.namespace));
    clue.facts.offer(Fact::HolderNamespace, namespace.map_or("", Text::as_str));
    clue.facts.note(Circumstance::WriterIsUnseen, writer.is_none());
    clue.variant = Some(if is_intruder { &INTRUDER } else { &OWNER });
    clue.evidence.retain(|it| *it != sides.clone().into());
    clue.evidence.insert(0, sides.into());
}
