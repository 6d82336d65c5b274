//! The controller's own Events, in pasted text.
//!
//! Their summaries and fixes speak of all sorts of errors, so no wording may be looked for in them.

use std::collections::HashSet;

use mountguard_model::{CONTROLLER, ObjectRef, STUCK_REASON, UNSTUCK_REASON};
use regex::regex;

use crate::cause::{Cause, Wording};
use crate::evidence::Message;
use crate::strength::Strength;
use crate::table::causes;
use crate::table::queue::QUEUED;

/// Weaker than the error itself, which may be newer and stand beside it.
static SURE: Wording = Wording::new(Strength::Vague, "").note("that is the controller's answer");
static UNSURE: Wording = Wording::new(Strength::Faint, "").note("that is the controller's guess");

/// The cause that one of its Warnings begins with, or that its Events about a line stand for.
pub(crate) fn cause_in(text: &str) -> Option<(&'static Cause, &'static Wording)> {
    if regex!(r"(?:^|\s)(?:Normal\s+Queued|Warning\s+TurnBlocked)\s.*pvc/").is_match(text) {
        return Some((&QUEUED, &SURE));
    }
    let (_, rest) = text.split_once(STUCK_REASON)?;
    let id = regex!(r"\s([a-z]+(?:-[a-z0-9]+)*): ").captures(rest)?.get(1)?.as_str();
    let wording = if rest.contains("(low confidence)") { &UNSURE } else { &SURE };
    causes().find(|cause| cause.id == id).map(|cause| (cause, wording))
}

/// Of its Events on one object only the last still holds, and only if that names a cause.
pub(crate) fn drop_outdated(messages: &mut Vec<(Option<ObjectRef>, Message)>) {
    let is_ours = |text: &str| {
        let mut words = text.split_whitespace().take(12);
        regex!(r"(?:^|\s)(?:Normal|Warning)\s").is_match(text)
            && words.any(|word| [STUCK_REASON, UNSTUCK_REASON, CONTROLLER].contains(&word))
            || regex!(r"(?:^|\s)(?:Normal\s+(?:Queued|Released)|Warning\s+TurnBlocked)\s")
                .is_match(text)
    };
    let mut seen = HashSet::new();
    messages.reverse();
    messages.retain(|(subject, message)| {
        !is_ours(&message.text) || seen.insert(subject.clone()) && cause_in(&message.text).is_some()
    });
    messages.reverse();
}
