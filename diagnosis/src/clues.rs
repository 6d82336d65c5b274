//! The clues about one object, and which of them wins.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;
use regex::regex;

use crate::cause::{Advice, Cause, Strength, Variant};
use crate::evidence::{Evidence, Message};
use crate::facts::{Circumstance, Fact, Facts};
use crate::fix::{Fix, Step};
use crate::index::Index;
use crate::matcher::{Match, Phase, match_message};
use crate::table::node::UNKNOWN;

/// How many messages are quoted for one cause.
const MAX_QUOTES: usize = 3;

/// The kubelet retries every 2 minutes, but under its rate limit reports only every 5.
const SUPERSEDED_AFTER_SECONDS: i64 = 15 * 60;

/// In a cluster, something younger than this with no error is starting, not stuck.
pub(crate) const STARTING_SECONDS: i64 = 30;

/// One cause of an object's trouble, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub cause: &'static Cause,
    pub variant: Option<&'static Variant>,
    pub evidence: Vec<Evidence>,
    /// The steps that apply.
    pub fix: Vec<Fix>,
    pub(crate) strength: Strength,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    Low,
    Medium,
    High,
}

impl Conclusion {
    pub fn advice(&self) -> &'static Advice {
        self.variant.map_or(&self.cause.advice, |variant| &variant.advice)
    }

    pub fn confidence(&self) -> Confidence {
        match self.strength {
            Strength::Exact => Confidence::High,
            Strength::Likely | Strength::Vague => Confidence::Medium,
            Strength::Faint | Strength::Bare => Confidence::Low,
        }
    }
}

/// All that speaks for one cause.
pub(crate) struct Clue {
    pub cause: &'static Cause,
    pub variant: Option<&'static Variant>,
    pub strength: Strength,
    pub evidence: Vec<Evidence>,
    pub facts: Facts,
}

pub(crate) struct Clues<'a> {
    pub index: &'a Index,
    pub now: Option<Timestamp>,
    /// What holds whatever the cause.
    pub facts: Facts,
    /// Of two that are equally strong, the first wins.
    current: Vec<Clue>,
    /// From errors that a later success has overtaken.
    pub history: Vec<Clue>,
}

impl<'a> Clues<'a> {
    pub(crate) fn new(index: &'a Index, now: Option<Timestamp>) -> Self {
        Self { index, now, facts: Facts::default(), current: Vec::new(), history: Vec::new() }
    }

    pub(crate) fn add(
        &mut self,
        cause: &'static Cause,
        strength: Strength,
        evidence: impl Into<Evidence>,
    ) -> &mut Clue {
        let clue = clue_for(&mut self.current, cause, strength);
        clue.strength = clue.strength.max(strength);
        clue.say(evidence);
        clue
    }

    pub(crate) fn clue(&mut self, cause: &Cause) -> Option<&mut Clue> {
        self.current.iter_mut().find(|clue| clue.cause == cause)
    }

    pub(crate) fn take(&mut self, cause: &Cause) -> Option<Clue> {
        let position = self.current.iter().position(|clue| clue.cause == cause)?;
        Some(self.current.remove(position))
    }

    /// Whether at least this many seconds have passed since then.
    pub(crate) fn has_lasted(&self, since: Option<Timestamp>, seconds: i64) -> bool {
        self.seconds_since(since).is_some_and(|passed| passed >= seconds)
    }

    fn seconds_since(&self, then: Option<Timestamp>) -> Option<i64> {
        Some(self.now?.duration_since(then?).as_secs())
    }

    /// Whether no message reports an error, understood or not.
    pub(crate) fn is_empty(&self) -> bool {
        self.current.is_empty() && self.history.is_empty()
    }

    /// Reads messages, given oldest first. `is_over` says whether the objects show a phase to have
    /// succeeded, for the volume that a message names.
    pub(crate) fn read(
        &mut self,
        messages: &[&Message],
        is_over: impl Fn(Phase, Option<&str>) -> bool,
    ) {
        let mut ended = HashSet::new();
        let mut quoted = HashSet::new();
        let age_of_mount_error = |message: &Message, matched: &Match| {
            let is_specific =
                matched.wording.is_some_and(|(_, it)| it.strength >= Strength::Likely);
            (is_specific && matched.about == Some(Phase::Mount))
                .then(|| self.seconds_since(message.last).or(message.age))?
        };
        let matches = messages.iter().map(|message| {
            let matched = match_message(&message.text);
            (message, age_of_mount_error(message, &matched), matched)
        });
        let matches: Vec<_> = matches.collect();
        let newest = matches.iter().filter_map(|(_, age, _)| *age).min();
        for (message, age, matched) in matches.into_iter().rev() {
            let volume =
                (matched.about == Some(Phase::Attach)).then(|| volume_in(message)).flatten();
            if let Some((cause, wording)) = matched.wording
                && !matched.about.is_some_and(|phase| is_over(phase, volume.as_deref()))
            {
                let lag = age.zip(newest).map(|(age, newest)| age - newest);
                let is_superseded = lag > Some(SUPERSEDED_AFTER_SECONDS);
                let is_overtaken = is_superseded
                    || matched.about.is_some_and(|phase| {
                        ended.contains(&(phase, volume.clone()))
                            || ended.contains(&(Phase::Mount, None))
                    });
                let clues = if is_overtaken { &mut self.history } else { &mut self.current };
                let clue = clue_for(clues, cause, wording.strength);
                let is_stronger = wording.strength > clue.strength;
                if (is_stronger || clue.evidence.len() < MAX_QUOTES) && quoted.insert(&message.text)
                {
                    clue.strength = clue.strength.max(wording.strength);
                    clue.facts.take_names_from(&message.text);
                    let is_remote = matches!(matched.about, Some(Phase::Provision | Phase::Attach));
                    clue.facts.note(Circumstance::FromController, is_remote);
                    clue.say(message.quote());
                    wording.note.into_iter().for_each(|note| clue.say(Evidence::Note(note.into())));
                }
            }
            if let Some(phase) = matched.ends {
                if phase == Phase::Schedule && self.facts.get(Fact::Node).is_none() {
                    self.facts.take_names_from(&message.text);
                }
                ended.extend([(phase, None), (phase, volume)]);
            }
            // Nothing is attached or mounted for a pod that has no node.
            if matches!(matched.about, Some(Phase::Attach | Phase::Mount)) {
                ended.insert((Phase::Schedule, None));
            }
        }
    }

    /// The best clue, then any other that is strong enough to be a second problem. Never empty.
    pub(crate) fn conclude(mut self) -> Vec<Conclusion> {
        if self.current.is_empty() {
            self.history.sort_by_key(|clue| Reverse(clue.strength));
            if let Some(mut clue) = self.history.into_iter().next() {
                clue.strength = clue.strength.min(Strength::Faint);
                clue.say(Evidence::note(
                    "a later message shows that this step has since succeeded",
                ));
                self.current.push(clue);
            }
        }
        if self.current.is_empty() {
            clue_for(&mut self.current, &UNKNOWN, Strength::Bare)
                .say("no message names a problem with a volume".to_owned());
        }
        self.current.sort_by_key(|clue| Reverse(clue.strength));
        let sure = self.current.iter().take_while(|clue| clue.strength >= Strength::Likely).count();
        self.current.truncate(sure.max(1));
        self.current.into_iter().map(|clue| clue.conclude(&self.facts, self.index)).collect()
    }
}

impl Clue {
    fn conclude(self, common: &Facts, index: &Index) -> Conclusion {
        let Self { cause, variant, strength, evidence, mut facts } = self;
        facts.offer_all(common);
        let mut conclusion = Conclusion { cause, variant, evidence, fix: Vec::new(), strength };
        let fill = |step: &Step| {
            let mut fix = step.fill(&facts);
            fix.remedy.iter_mut().for_each(|remedy| remedy.uid = index.uid_of(&remedy.target));
            fix
        };
        conclusion.fix =
            conclusion.advice().fix.iter().filter(|it| it.applies(&facts)).map(fill).collect();
        conclusion
    }

    /// Whether Kubernetes or a driver said this.
    pub(crate) fn quotes(&self, words: &str) -> bool {
        let has = |it: &_| matches!(it, Evidence::Quote { text, .. } if text.contains(words));
        self.evidence.iter().any(has)
    }

    pub(crate) fn say(&mut self, evidence: impl Into<Evidence>) {
        let evidence = evidence.into();
        if !self.evidence.contains(&evidence) {
            self.evidence.push(evidence);
        }
    }
}

fn volume_in(message: &Message) -> Option<String> {
    Some(regex!(r#"for volume \\*"([^"\\]+)"#).captures(&message.text)?[1].replace(' ', ""))
}

fn clue_for<'c>(all: &'c mut Vec<Clue>, cause: &'static Cause, strength: Strength) -> &'c mut Clue {
    let position = all.iter().position(|clue| clue.cause == cause).unwrap_or_else(|| {
        let (variant, evidence, facts) = Default::default();
        all.push(Clue { cause, variant, strength, evidence, facts });
        all.len() - 1
    });
    &mut all[position]
}
