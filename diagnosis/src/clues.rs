//! The clues about one object, each in its own story.

use std::collections::{HashMap, HashSet};

use hashlink::LinkedHashMap;
use jiff::Timestamp;
use mountguard_model::{ObjectRef, Pod, Testimony};

use crate::cause::{Cause, Variant};
use crate::evidence::{Evidence, Message};
use crate::facts::{Circumstance, Fact, Facts};
use crate::fix::KnownDriver;
use crate::history::{self, Heard, Outdated};
use crate::index::Index;
use crate::phase::Phase;
use crate::story::{Story, Volumes};
use crate::strength::Strength;
use crate::table::rest::UNKNOWN;
use crate::words::excerpt;

/// How many messages are quoted for one cause.
pub(crate) const MAX_QUOTES: usize = 3;

/// In a cluster, something younger than this with no error is starting, not stuck.
pub(crate) const STARTING_SECONDS: i64 = 30;

/// All that speaks for one cause in one story.
pub(crate) struct Clue {
    pub cause: &'static Cause,
    pub variant: Option<&'static Variant>,
    pub strength: Strength,
    pub evidence: Vec<Evidence>,
    /// The newest message that names the cause outright.
    pub testimony: Option<Testimony>,
    /// From objects. They come before those of its story.
    pub facts: Facts,
    /// From its messages. They count only where no object knows better.
    pub mentions: Facts,
    /// The one that its messages give away.
    pub driver: Option<&'static KnownDriver>,
}

/// In the order in which they were found. Of two that are equally strong, the first wins.
pub(crate) type Ledger = LinkedHashMap<(Story, &'static str), Clue>;

pub(crate) struct Clues<'a> {
    pub index: &'a Index,
    pub now: Option<Timestamp>,
    /// None for text that names no object.
    pub subject: Option<ObjectRef>,
    /// In seconds, how long a pod may wait before it counts as stuck, if the user has said.
    pub patience: Option<i64>,
    /// What holds in every story.
    pub facts: Facts,
    pub volumes: Volumes,
    pub stories: HashMap<Story, Facts>,
    pub current: Ledger,
    /// From errors that no longer stand.
    pub history: Ledger,
    /// What no rule explains. It is shown even beside a stronger clue.
    pub unexplained: Vec<Evidence>,
    /// The object was asked about, and not just come across.
    pub is_named: bool,
    /// It is in a state that is normal for a moment, and nothing shows for how long.
    pub is_undated: bool,
    /// In pasted text, what shows that the pod has got past its volumes.
    pub mounted: Option<Evidence>,
}

impl<'a> Clues<'a> {
    pub(crate) fn new(index: &'a Index, now: Option<Timestamp>) -> Self {
        let (facts, volumes, stories, current, history) = Default::default();
        let (unexplained, is_named, is_undated) = Default::default();
        Self {
            index,
            now,
            subject: None,
            patience: None,
            facts,
            volumes,
            stories,
            current,
            history,
            unexplained,
            is_named,
            is_undated,
            mounted: None,
        }
    }

    pub(crate) fn add_unexplained(&mut self, story: &Story, evidence: Evidence) -> &mut Clue {
        self.unexplained.push(evidence.clone());
        self.add(story, &UNKNOWN, Strength::Bare, evidence)
    }

    pub(crate) fn add(
        &mut self,
        story: &Story,
        cause: &'static Cause,
        strength: Strength,
        evidence: impl Into<Evidence>,
    ) -> &mut Clue {
        let clue = clue_for(&mut self.current, story.clone(), cause, strength);
        clue.strength = clue.strength.max(strength);
        clue.say(evidence);
        clue
    }

    /// That of this story, or else one whose volume could not be told.
    pub(crate) fn clue(&mut self, story: &Story, cause: &Cause) -> Option<&mut Clue> {
        let key = self.key(story, cause);
        self.current.get_mut(&key)
    }

    pub(crate) fn take(&mut self, story: &Story, cause: &Cause) -> Option<Clue> {
        let key = self.key(story, cause);
        self.current.remove(&key)
    }

    fn key(&self, story: &Story, cause: &Cause) -> (Story, &'static str) {
        let own = (story.clone(), cause.id);
        if self.current.contains_key(&own) { own } else { (Story::Whole, cause.id) }
    }

    /// In any story.
    pub(crate) fn has(&self, cause: &Cause) -> bool {
        self.current.values().any(|clue| clue.cause == cause)
    }

    /// In every story.
    pub(crate) fn forget(&mut self, cause: &Cause) {
        self.current.retain(|_, clue| clue.cause != cause);
    }

    pub(crate) fn facts_of(&mut self, story: &Story) -> &mut Facts {
        self.stories.entry(story.clone()).or_default()
    }

    /// Whether at least this many seconds have passed since then.
    pub(crate) fn has_lasted(&self, since: Option<Timestamp>, seconds: i64) -> bool {
        self.now.zip(since).is_some_and(|(now, then)| now.duration_since(then).as_secs() >= seconds)
    }

    /// This wait, or the user's patience if that is shorter.
    pub(crate) fn at_most(&self, seconds: i64) -> i64 {
        self.patience.map_or(seconds, |it| it.min(seconds))
    }

    /// Whether no message reports an error, understood or not.
    pub(crate) fn is_empty(&self) -> bool {
        self.current.is_empty() && self.history.is_empty()
    }

    /// Reads messages, given oldest first, that may be about any volume of this pod. Returns the
    /// newest warning that stands.
    pub(crate) fn read<'m>(
        &mut self,
        pod: Option<&Pod>,
        messages: &[&'m Message],
    ) -> Option<&'m Message> {
        let heard = history::hear(self.index, pod, None, messages);
        let is_complaint =
            |it: &&Heard| it.outdated.is_none() && it.message.text.starts_with("Warning");
        let complaint = heard.iter().find(is_complaint).map(|it| it.message);
        let volumes = std::mem::take(&mut self.volumes);
        self.file(heard, |it| volumes.story_of(it.volume.as_ref(), it.message));
        self.volumes = volumes;
        complaint
    }

    /// Reads messages that are known to belong to this story.
    pub(crate) fn read_in(&mut self, story: &Story, messages: &[&Message]) {
        let medium = self.stories.get(story).and_then(|it| it.medium);
        self.file(history::hear(self.index, None, medium, messages), |_| story.clone());
    }

    fn file(&mut self, heard: Vec<Heard>, story_of: impl Fn(&Heard) -> Story) {
        let mut quoted = HashSet::new();
        for it in heard {
            let Heard { message, matched, outdated, .. } = it;
            if matched.passed == Some(Phase::Schedule) && self.facts.get(Fact::Node).is_none() {
                self.facts.take_names_from(&message.text);
            }
            if message.is_loose && outdated.is_none() && matched.passed >= Some(Phase::Mount) {
                self.mounted.get_or_insert_with(|| message.quote());
            }
            let Some((cause, wording)) = matched.wording else { continue };
            let ceiling = if matched.is_contested { Strength::Likely } else { Strength::Exact };
            let strength = wording.strength.min(ceiling);
            // Every pod that has a node once had none.
            let is_over = outdated == Some(Outdated::ShownToBeOver)
                || outdated.is_some() && strength <= Strength::Broad;
            if matched.about == Some(Phase::Schedule) && is_over {
                continue;
            }
            let ledger = if outdated.is_some() { &mut self.history } else { &mut self.current };
            let clue = clue_for(ledger, story_of(&it), cause, strength);
            let is_stronger = strength > clue.strength;
            if !is_stronger && clue.evidence.len() >= MAX_QUOTES
                || !quoted.insert((&message.text, outdated.is_some()))
            {
                continue;
            }
            clue.strength = clue.strength.max(strength);
            if strength == Strength::Exact {
                clue.testimony.get_or_insert_with(|| Testimony(excerpt(&message.text)));
            }
            clue.mentions.take_names_from(&message.text);
            clue.mentions.medium = clue.mentions.medium.or(matched.medium);
            clue.driver = clue.driver.or(matched.driver);
            let is_remote = matches!(
                matched.about,
                Some(Phase::Provision | Phase::Attach | Phase::Detach | Phase::Delete)
            );
            clue.mentions.note(Circumstance::FromController, is_remote);
            clue.mentions.note(Circumstance::IsUnscheduled, matched.about == Some(Phase::Schedule));
            clue.say(message.quote());
            if let Some(note) = outdated.map(|it| it.to_string()).or(wording.note.map(String::from))
            {
                clue.say(Evidence::Note(note));
            }
        }
    }
}

impl Clue {
    pub(crate) fn new(cause: &'static Cause, strength: Strength) -> Self {
        let (variant, evidence, testimony, facts, mentions) = Default::default();
        Self { cause, variant, strength, evidence, testimony, facts, mentions, driver: None }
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

fn clue_for<'c>(
    ledger: &'c mut Ledger,
    story: Story,
    cause: &'static Cause,
    strength: Strength,
) -> &'c mut Clue {
    match ledger.entry((story, cause.id)) {
        // `or_insert` would move it to the back.
        hashlink::linked_hash_map::Entry::Occupied(found) => found.into_mut(),
        hashlink::linked_hash_map::Entry::Vacant(place) => place.insert(Clue::new(cause, strength)),
    }
}
