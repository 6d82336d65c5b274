//! The clues about one object, and which of them wins.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::snapshot::{Message, Snapshot};
use crate::cause::table::node::UNKNOWN;
use crate::cause::{self, Cause, Circumstance, Fact, Facts, Phase, Reading, Strength, Variant};
use crate::output::excerpt;
use crate::pattern::{Pattern, pattern};

/// How many messages are quoted for one cause.
const MAX_QUOTES: usize = 3;

/// The kubelet retries every 2 minutes, but under its rate limit reports only every 5.
const SUPERSEDED_AFTER_SECONDS: i64 = 15 * 60;

static VOLUME: Pattern = pattern!(r#"for volume \\*"([^"\\]+)"#);

/// All that speaks for one cause.
#[derive(Clone)]
pub(super) struct Clue {
    pub cause: &'static Cause,
    pub variant: Option<&'static Variant>,
    pub strength: Strength,
    pub evidence: Vec<String>,
    pub facts: Facts,
}

pub(super) struct Case<'a> {
    pub snapshot: &'a Snapshot,
    /// What holds whatever the cause.
    pub facts: Facts,
    /// Of two that are equally strong, the first wins.
    clues: Vec<Clue>,
    /// From errors that a later success has overtaken.
    pub overtaken: Vec<Clue>,
}

impl<'a> Case<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, facts: Facts::default(), clues: Vec::new(), overtaken: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        cause: &'static Cause,
        strength: Strength,
        evidence: String,
    ) -> &mut Clue {
        let clue = clue_for(&mut self.clues, cause, strength);
        clue.strength = clue.strength.max(strength);
        clue.say(evidence);
        clue
    }

    pub(super) fn clue(&mut self, cause: &Cause) -> Option<&mut Clue> {
        self.clues.iter_mut().find(|clue| clue.cause == cause)
    }

    pub(super) fn take(&mut self, cause: &Cause) -> Option<Clue> {
        let position = self.clues.iter().position(|clue| clue.cause == cause)?;
        Some(self.clues.remove(position))
    }

    /// Whether any message reports an error, understood or not.
    pub(super) fn is_empty(&self) -> bool {
        self.clues.is_empty() && self.overtaken.is_empty()
    }

    /// Reads messages, given oldest first. `is_over` says whether the objects show a phase to have
    /// succeeded, for the volume that a message names.
    pub(super) fn hear(
        &mut self,
        messages: &[&Message],
        is_over: impl Fn(Phase, Option<&str>) -> bool,
    ) {
        let mut ended = HashSet::new();
        let mut quoted = HashSet::new();
        let snapshot = self.snapshot;
        let age_of_mount_error = |message: &Message, reading: &Reading| {
            let is_specific = reading.sign.is_some_and(|(_, it)| it.strength >= Strength::Likely);
            (is_specific && reading.about == Some(Phase::Mount))
                .then(|| snapshot.age_of(message))?
        };
        let readings = messages.iter().map(|message| {
            let reading = cause::read(&message.text);
            (message, age_of_mount_error(message, &reading), reading)
        });
        let readings: Vec<_> = readings.collect();
        let newest = readings.iter().filter_map(|(_, age, _)| *age).min();
        for (message, age, reading) in readings.into_iter().rev() {
            let volume = (reading.about == Some(Phase::Attach))
                .then(|| Some(VOLUME.captures(&message.text)?[1].replace(' ', "")))
                .flatten();
            if let Some((cause, sign)) = reading.sign
                && !reading.about.is_some_and(|phase| is_over(phase, volume.as_deref()))
            {
                let is_superseded = age
                    .zip(newest)
                    .is_some_and(|(age, newest)| age - newest > SUPERSEDED_AFTER_SECONDS);
                let is_overtaken = is_superseded
                    || reading.about.is_some_and(|phase| {
                        ended.contains(&(phase, volume.clone()))
                            || ended.contains(&(Phase::Mount, None))
                    });
                let clues = if is_overtaken { &mut self.overtaken } else { &mut self.clues };
                let clue = clue_for(clues, cause, sign.strength);
                let is_stronger = sign.strength > clue.strength;
                if (is_stronger || clue.evidence.len() < MAX_QUOTES) && quoted.insert(&message.text)
                {
                    clue.strength = clue.strength.max(sign.strength);
                    clue.facts.glean(&message.text);
                    clue.facts.note(
                        Circumstance::FromController,
                        matches!(reading.about, Some(Phase::Provision | Phase::Attach)),
                    );
                    clue.say(format!("{}: {}", message.origin, excerpt(&message.text)));
                    sign.note.into_iter().for_each(|note| clue.say(format!("note: {note}")));
                }
            }
            if let Some(phase) = reading.ends {
                if phase == Phase::Schedule && self.facts.get(Fact::Node).is_none() {
                    self.facts.glean(&message.text);
                }
                ended.extend([(phase, None), (phase, volume)]);
            }
            // Nothing is attached or mounted for a pod that has no node.
            if matches!(reading.about, Some(Phase::Attach | Phase::Mount)) {
                ended.insert((Phase::Schedule, None));
            }
        }
    }

    /// The best clue, then any other that is strong enough to be a second problem. Never empty.
    pub(super) fn verdict(mut self) -> Vec<Clue> {
        if self.clues.is_empty() {
            self.overtaken.sort_by_key(|clue| Reverse(clue.strength));
            if let Some(mut clue) = self.overtaken.into_iter().next() {
                clue.strength = clue.strength.min(Strength::Faint);
                clue.say("note: a later message shows that this step has since succeeded".into());
                self.clues.push(clue);
            }
        }
        if self.clues.is_empty() {
            clue_for(&mut self.clues, &UNKNOWN, Strength::Bare)
                .say("no message names a problem with a volume".into());
        }
        self.clues.sort_by_key(|clue| Reverse(clue.strength));
        let sure = self.clues.iter().take_while(|clue| clue.strength >= Strength::Likely).count();
        self.clues.truncate(sure.max(1));
        self.clues.iter_mut().for_each(|clue| clue.facts.offer_all(&self.facts));
        self.clues
    }
}

impl Clue {
    pub(super) fn say(&mut self, evidence: String) {
        if !self.evidence.contains(&evidence) {
            self.evidence.push(evidence);
        }
    }
}

fn clue_for<'c>(
    clues: &'c mut Vec<Clue>,
    cause: &'static Cause,
    strength: Strength,
) -> &'c mut Clue {
    let position = clues.iter().position(|clue| clue.cause == cause).unwrap_or_else(|| {
        clues.push(Clue {
            cause,
            variant: None,
            strength,
            evidence: Vec::new(),
            facts: Facts::default(),
        });
        clues.len() - 1
    });
    &mut clues[position]
}
