//! A pod that crashes after the webhook changed how its files get their owner.

use itertools::Itertools;
use mountguard_model::{OWNERSHIP_CHANGED, OwnershipChange, Pod};
use regex::regex;

use crate::clues::Clues;
use crate::evidence::{Evidence, Message};
use crate::facts::Fact;
use crate::index::Index;
use crate::story::Story;
use crate::strength::Strength;
use crate::table::start::{FSGROUP_SLOW, OWNERSHIP_SKIPPED};

/// A signal is no error of the program's own.
const KILLED: std::ops::RangeInclusive<i32> = 129..=159;

struct Crash<'a> {
    /// Empty if it is not known.
    container: &'a str,
    exit_code: i32,
    last_words: &'a str,
}

/// Whether it crashes, and the kubelet did less to its files than the pod asked for.
pub(crate) fn may_be_our_doing(index: &Index, pod: &Pod) -> bool {
    crash(index, pod).is_some() && skipped(index, pod).is_some()
}

pub(crate) fn examine(clues: &mut Clues, pod: &Pod, loose: &[&Message]) {
    let index = clues.index;
    let Some(changes) = skipped(index, pod) else { return };
    let ours = format!("mountguard set {changes} on {}, as {OWNERSHIP_CHANGED} says", pod.id());
    if let Some(clue) = clues.clue(&Story::Whole, &FSGROUP_SLOW) {
        clue.say(ours.clone());
    }
    let Some(Crash { container, exit_code, last_words }) = crash(index, pod) else { return };
    let last_words = Message::new(format!("status of {}", pod.id()), last_words);
    let own = index.messages_on(&pod.id(), &pod.metadata.uid);
    let refusal = regex!(
        "(?i)permission denied|operation not permitted|EACCES|AccessDeniedException|wrong ownership"
    );
    let mut said = [&last_words].into_iter().chain(own).chain(loose.iter().copied());
    let refused = said.find(|it| refusal.is_match(&it.text));

    let strength = if refused.is_some() { Strength::Likely } else { Strength::Faint };
    let clue = clues.add(&Story::Whole, &OWNERSHIP_SKIPPED, strength, ours);
    clue.facts.offer(Fact::Container, container);
    let which = if container.is_empty() { "a container" } else { container };
    clue.say(format!("{which} has exited with {exit_code}, and is not ready"));
    clue.say(refused.map_or_else(
        || Evidence::note("nothing here says why it exits, so this is only a possibility"),
        Message::quote,
    ));
}

/// The changes that took something away. Another group only adds to what a pod may do.
fn skipped(index: &Index, pod: &Pod) -> Option<String> {
    let changes = pod.ownership_changes().into_iter();
    let stored = changes.filter(|it| !matches!(it, OwnershipChange::AddedGroup(_))).join(", ");
    let described = || {
        let listed =
            in_description(index, pod, regex!(r"mountguard\.io/ownership-changed: (\S+)"))?;
        Some(listed.split(',').filter(|it| !it.contains("+=")).join(", "))
    };
    described().or(Some(stored)).filter(|changes| !changes.is_empty())
}

/// A container that is not ready, and last ended by an error of its own.
fn crash<'a>(index: &'a Index, pod: &'a Pod) -> Option<Crash<'a>> {
    let stored = pod.container_statuses().filter(|it| !it.ready).filter_map(|container| {
        let run =
            container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
        Some(Crash {
            container: &container.name,
            exit_code: run.exit_code,
            last_words: &run.message,
        })
    });
    let described = in_description(index, pod, regex!(r"Exit Code: ([1-9]\d*)\b.* Ready: False"));
    let described = described.and_then(|code| code.parse().ok());
    let described = described.map(|exit_code| Crash { container: "", exit_code, last_words: "" });
    let is_an_error = |it: &Crash| it.exit_code != 0 && !KILLED.contains(&it.exit_code);
    stored.chain(described).find(is_an_error).filter(|_| !pod.metadata.is_terminating())
}

fn in_description<'a>(index: &'a Index, pod: &Pod, field: &regex::Regex) -> Option<&'a str> {
    let id = Some(pod.id()).filter(|id| index.pasted.contains(id))?;
    index.messages.get(&id)?.iter().find_map(|it| Some(field.captures(&it.text)?.get(1)?.as_str()))
}
