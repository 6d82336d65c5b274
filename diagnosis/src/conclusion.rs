//! Which clues win, and the fix for each.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use mountguard_model::Testimony;

use crate::cause::{Advice, Cause, Variant};
use crate::clues::{Clue, Clues, Ledger, MAX_QUOTES};
use crate::cure::Cure;
use crate::evidence::Evidence;
use crate::facts::Fact;
use crate::fix::{self, Fix};
use crate::proof::Grounds;
use crate::story::Story;
use crate::strength::Strength;
use crate::table::drivers;
use crate::table::rest::{HISTORY, NOT_A_VOLUME, UNKNOWN};
use crate::words::count;

/// A log can name any number of volumes.
const MAX_STORIES_PER_CAUSE: usize = 8;

/// One cause of an object's trouble, and what to do about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Conclusion {
    pub cause: &'static Cause,
    pub variant: Option<&'static Variant>,
    pub evidence: Vec<Evidence>,
    /// The steps that apply.
    pub fix: Vec<Fix>,
    /// What `kubectl mountguard fix` can do about it.
    pub cure: Option<Cure>,
    pub(crate) strength: Strength,
    pub(crate) testimony: Option<Testimony>,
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

    pub fn variant_id(&self) -> Option<&'static str> {
        self.variant?.id
    }

    pub fn confidence(&self) -> Confidence {
        match self.strength {
            Strength::Exact => Confidence::High,
            Strength::Likely | Strength::Vague => Confidence::Medium,
            Strength::Broad | Strength::Faint | Strength::Bare => Confidence::Low,
        }
    }

    /// Takes in one that differs only in its evidence, such as a full disk's error on each volume.
    fn absorb(&mut self, other: &Self) -> bool {
        let is_alike =
            (self.cause, self.variant, &self.fix) == (other.cause, other.variant, &other.fix);
        if is_alike {
            let new = other.evidence.iter().filter(|it| !self.evidence.contains(it)).cloned();
            let room = MAX_QUOTES.saturating_sub(self.evidence.len());
            let (quotes, rest): (Vec<_>, Vec<_>) = new.partition(Evidence::is_quote);
            self.evidence.extend(quotes.into_iter().take(room).chain(rest));
        }
        is_alike
    }
}

/// The best clue, then any other that is strong enough to be a second problem. Never empty.
pub(crate) fn conclude(mut clues: Clues) -> Vec<Conclusion> {
    let winners = winners(&mut clues);
    let stories = winners.iter().counts_by(|(_, clue)| clue.cause.id);
    let mut seen = HashMap::<_, usize>::new();
    let mut conclusions = Vec::<Conclusion>::new();
    for (story, clue) in winners {
        let place = seen.entry(clue.cause.id).or_default();
        *place += 1;
        if *place > MAX_STORIES_PER_CAUSE {
            continue;
        }
        let rest = stories[clue.cause.id] - *place;
        let mut new = conclusion(&clues, &story, clue);
        if *place == MAX_STORIES_PER_CAUSE && rest > 0 {
            new.evidence
                .push(Evidence::Note(format!("the same on {}", count(rest, "more volume"))));
        }
        if !conclusions.iter_mut().any(|earlier| earlier.absorb(&new)) {
            conclusions.push(new);
        }
    }
    conclusions.sort_by_key(|it| *it.cause == NOT_A_VOLUME);
    conclusions
}

fn winners(clues: &mut Clues) -> Vec<(Story, Clue)> {
    let strongest_first = |ledger: Ledger| {
        let all = ledger.into_iter().map(|((story, _), clue)| (story, clue));
        all.sorted_by_key(|(_, clue)| (Reverse(clue.strength), *clue.cause == UNKNOWN))
            .collect_vec()
    };
    let mut current = strongest_first(std::mem::take(&mut clues.current));
    if current.is_empty() {
        let past = strongest_first(std::mem::take(&mut clues.history)).into_iter().next();
        return vec![past.map_or_else(
            || nothing_known(clues.mounted.take()),
            |(story, clue)| {
                let strength = clue.strength.min(Strength::Faint);
                (
                    story,
                    Clue {
                        strength,
                        variant: (*clue.cause != UNKNOWN).then_some(&HISTORY),
                        ..clue
                    },
                )
            },
        )];
    }
    let sure = current.iter().take_while(|(_, clue)| clue.strength >= Strength::Likely).count();
    let losers = current.split_off(sure.max(1));
    // A clue whose volume could not be told adds nothing to one whose volume could.
    let told = current.iter().filter(|(story, _)| matches!(story, Story::Claim(_)));
    let told: HashSet<_> = told.map(|(_, clue)| (clue.cause.id, clue.strength as u8)).collect();
    current.retain(|(story, clue)| {
        *story != Story::Whole || !told.contains(&(clue.cause.id, clue.strength as u8))
    });
    for (story, clue) in losers {
        if clue.strength == Strength::Broad && *clue.cause != NOT_A_VOLUME {
            keep_in_sight(&mut current, story, clue);
        }
    }
    current
}

/// An error that no rule knows may be the known one in other words, or a second fault.
fn keep_in_sight(winners: &mut Vec<(Story, Clue)>, story: Story, unexplained: Clue) {
    let may_be_its = |other: &Story| *other == story || [other, &story].contains(&&Story::Whole);
    match winners.iter_mut().find(|(other, _)| may_be_its(other)) {
        Some((_, winner)) => {
            unexplained
                .evidence
                .into_iter()
                .filter(Evidence::is_quote)
                .for_each(|it| winner.say(it));
        }
        None => winners.push((story, unexplained)),
    }
}

fn nothing_known(mounted: Option<Evidence>) -> (Story, Clue) {
    let cause = if mounted.is_some() { &NOT_A_VOLUME } else { &UNKNOWN };
    let mut clue = Clue::new(cause, Strength::Bare);
    clue.say("no message names a problem with a volume".to_owned());
    if let Some(sign) = mounted {
        clue.say(sign);
        clue.say(Evidence::note("the kubelet gets this far only once every volume is mounted. If a container crashes, pass its log with -f"));
    }
    (Story::Whole, clue)
}

fn conclusion(clues: &Clues, story: &Story, clue: Clue) -> Conclusion {
    let Clue { cause, variant, strength, evidence, testimony, mut facts, mentions, driver } = clue;
    for more in clues.stories.get(story).into_iter().chain([&clues.facts, &mentions]) {
        facts.offer_all(more);
    }
    let driver = facts.get(Fact::Driver).and_then(drivers::named).or(driver);
    let grounds =
        Grounds { index: clues.index, facts: &facts, strength, testimony: testimony.as_ref() };
    let fix = fix::fill(variant.map_or(&cause.advice, |it| &it.advice).fix, &grounds, driver);
    let cure = Cure::find(clues, (cause, variant), &facts, &fix);
    Conclusion { cause, variant, evidence, fix, cure, strength, testimony }
}
