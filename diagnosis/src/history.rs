//! Which errors still stand, and which are history.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::SignedDuration;
use mountguard_model::{Pod, Text};
use regex::regex;

use crate::cause::Cause;
use crate::evidence::{Clock, Message};
use crate::index::Index;
use crate::matcher::{Match, match_message};
use crate::phase::Phase;
use crate::strength::Strength;
use crate::table::attach::{FORCE_DETACH, INSTANCE_NOT_FOUND, MULTI_ATTACH, RBD_IMAGE_IN_USE};

/// The kubelet retries every 2 minutes, but under its rate limit reports only every 5.
const SUPERSEDED_AFTER: SignedDuration = SignedDuration::from_mins(15);
/// How far a kubelet's clock may be behind the API server's.
const MAX_SKEW: SignedDuration = SignedDuration::from_mins(2);
/// The scheduler reports a binding after it is made, when an attach may already have failed.
const SCHEDULED_EVENT_LAG: SignedDuration = SignedDuration::from_secs(5);
/// Logs that seem to span more have passed New Year.
const HALF_A_YEAR: SignedDuration = SignedDuration::from_hours(183 * 24);

/// A message, and what it was found to say.
pub(crate) struct Heard<'m> {
    pub message: &'m Message,
    pub matched: Match,
    /// The name that it gives its volume.
    pub volume: Option<Text>,
    pub outdated: Option<Outdated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum Outdated {
    #[strum(to_string = "a later message shows that this step has since succeeded")]
    Succeeded,
    #[strum(to_string = "the objects show that this step has since succeeded")]
    ShownToBeOver,
    #[strum(to_string = "this error stopped long before the latest one")]
    Superseded,
    #[strum(to_string = "this is from before the pod was last scheduled")]
    BeforeThisPod,
    #[strum(to_string = "this is about another node than the pod's")]
    OtherNode,
}

/// Takes messages that are oldest first unless their times say otherwise, and returns them newest
/// first. `pod` is the one that they are said to be about.
pub(crate) fn hear<'m>(
    index: &Index,
    pod: Option<&Pod>,
    messages: &[&'m Message],
) -> Vec<Heard<'m>> {
    let read = |message: &&'m Message| {
        let matched = match_message(&message.text);
        let says_something = matched.wording.is_some()
            || matched.passed.is_some()
            || message.text.starts_with("Warning");
        says_something.then(|| Heard {
            message,
            matched,
            volume: volume_in(message),
            outdated: None,
        })
    };
    let mut heard = messages.iter().filter_map(read).collect_vec();
    for clock in [Clock::Cluster, Clock::Age, Clock::Log] {
        order_by(clock, &mut heard);
    }
    heard.reverse();

    let placements = heard.iter().filter_map(Heard::placement).collect_vec();
    let node = pod.and_then(Pod::node).or(placements.first().copied());
    let place = node.map(|node| Place::new(index, node, &placements));
    let mut later = Later { placements_left: placements.len(), ..Later::default() };
    for it in &mut heard {
        it.outdated = (pod.and_then(|pod| it.outdated_by(index, pod)))
            .or_else(|| later.outdates(it))
            .or_else(|| place.as_ref()?.excludes(it).then_some(Outdated::OtherNode));
        later.add(it);
    }
    heard
}

/// Sorts those with a time on this clock among themselves, and leaves the others in their places.
fn order_by(clock: Clock, heard: &mut Vec<Heard>) {
    let time = |it: &Heard| it.message.moment().filter(|it| it.clock == clock).map(|it| it.time);
    let span = heard.iter().filter_map(time).minmax().into_option();
    if span.is_none_or(|(first, last)| clock == Clock::Log && last - first > HALF_A_YEAR) {
        return;
    }
    let is_timed = heard.iter().map(|it| time(it).is_some()).collect_vec();
    let (mut timed, mut others): (Vec<_>, Vec<_>) =
        heard.drain(..).partition(|it| time(it).is_some());
    // Events have coarse times and no order. Within one tick, each step leads to the next.
    timed.sort_by_key(|it| {
        let Match { about, passed, .. } = it.matched;
        let step = (about.or(passed), passed >= about, it.message.text.as_str());
        (time(it), (clock != Clock::Log).then_some(step))
    });
    let (mut timed, mut others) = (timed.drain(..), others.drain(..));
    heard.extend(
        is_timed.into_iter().filter_map(|it| if it { timed.next() } else { others.next() }),
    );
}

impl<'m> Heard<'m> {
    /// The node to which it says that the pod was assigned.
    fn placement(&self) -> Option<&'m str> {
        let text = (self.matched.passed == Some(Phase::Schedule)).then_some(&self.message.text)?;
        let node = regex!(r"assigned \S+ to ([a-z0-9][\w.-]*)").captures(text);
        Some(node.and_then(|it| it.get(1)).map_or("", |node| node.as_str()))
    }

    /// Whether it would not have been said of another pod, or on another node.
    fn is_tied_to_the_pod(&self) -> bool {
        !self.matched.about.is_some_and(Phase::is_before_the_pod)
    }

    fn outdated_by(&self, index: &Index, pod: &Pod) -> Option<Outdated> {
        let is_attached = |volume: &Text| {
            index.attachment(volume, &pod.spec.node_name).is_some_and(|it| it.status.attached)
        };
        let node = index.nodes.get(&pod.spec.node_name);
        let is_over = match self.matched.about {
            Some(Phase::Schedule) => pod.node().is_some(),
            _ if index.pasted.contains(&pod.id()) => false,
            Some(Phase::Attach) => {
                pod.has_mounted() || self.volume.as_ref().is_some_and(is_attached)
            }
            Some(phase) if phase.is_mounting() => pod.has_mounted(),
            Some(Phase::Start) => !pod.is_stuck(),
            Some(Phase::NodeReady) => node.is_some_and(|it| it.unready().is_none()),
            _ => false,
        };
        if is_over {
            return Some(Outdated::ShownToBeOver);
        }
        let scheduled = pod.condition("PodScheduled").filter(|it| it.is_true());
        let since =
            scheduled.and_then(|it| it.last_transition_time.get()).or(pod.metadata.created())?;
        // With the pod's UID it is surely the pod's, and a small lead is a clock that is behind.
        let is_own = !self.message.uid.is_empty() && self.message.uid == pod.metadata.uid;
        let skew = if is_own { MAX_SKEW } else { SignedDuration::ZERO };
        (self.is_tied_to_the_pod() && since.duration_since(self.message.last?) > skew)
            .then_some(Outdated::BeforeThisPod)
    }

    /// What a newer error must share with this one to replace it. The kubelet retries all of a
    /// pod's mounts together, while a failed attach may be reported only once.
    fn series(&self) -> Option<(Clock, Phase, Option<Text>)> {
        let (phase, clock) = (self.matched.about?, self.message.moment()?.clock);
        let of_volume =
            self.volume.clone().filter(|_| phase == Phase::Attach || clock == Clock::Log);
        Some((clock, if phase.is_mounting() { Phase::Mount } else { phase }, of_volume))
    }
}

/// What the messages after a given one show.
#[derive(Default)]
struct Later {
    passed: HashSet<(Phase, Option<Text>)>,
    passed_by_all_volumes: HashSet<Phase>,
    newest_errors: HashMap<(Clock, Phase, Option<Text>), SignedDuration>,
    /// When the pod was last scheduled, by each clock, and its UID then.
    scheduled: HashMap<Option<Clock>, (SignedDuration, Text)>,
    placements_left: usize,
}

impl Later {
    fn outdates(&self, heard: &Heard) -> Option<Outdated> {
        let has_passed = |phase| {
            self.passed_by_all_volumes.contains(&phase)
                || self.passed.contains(&(phase, heard.volume.clone()))
        };
        if heard.matched.about.is_some_and(has_passed) {
            return Some(Outdated::Succeeded);
        }
        let moment = heard.message.moment();
        let is_earlier = match moment
            .and_then(|it| Some((it, self.scheduled.get(&Some(it.clock))?)))
        {
            Some((moment, (scheduled, uid))) => {
                // kubectl rounds an age down, by up to an eighth.
                let rounding =
                    if moment.clock == Clock::Age { -*scheduled / 8 } else { SignedDuration::ZERO };
                let is_of_that_pod = !uid.is_empty() && *uid == heard.message.uid;
                !is_of_that_pod && *scheduled - moment.time > SCHEDULED_EVENT_LAG + rounding
            }
            // People paste an error above the events, so it takes an earlier scheduling too.
            None => !self.scheduled.is_empty() && self.placements_left > 0,
        };
        if is_earlier && heard.is_tied_to_the_pod() {
            return Some(Outdated::BeforeThisPod);
        }
        let newest = self.newest_errors.get(&heard.series()?)?;
        (*newest - moment?.time > SUPERSEDED_AFTER).then_some(Outdated::Superseded)
    }

    fn add(&mut self, heard: &Heard) {
        let (Match { wording, about, passed }, moment) = (heard.matched, heard.message.moment());
        if let Some(passed) = passed.filter(|_| heard.outdated != Some(Outdated::OtherNode)) {
            if passed.is_per_volume() {
                self.passed.extend(passed.and_earlier().map(|it| (it, heard.volume.clone())));
            } else {
                self.passed_by_all_volumes.extend(passed.and_earlier());
            }
        }
        if passed == Some(Phase::Schedule) {
            let when = (moment.map(|it| it.time).unwrap_or_default(), heard.message.uid.clone());
            self.scheduled.entry(moment.map(|it| it.clock)).or_insert(when);
            self.placements_left = self.placements_left.saturating_sub(1);
        }
        // Nothing is attached or mounted for a pod that has no node.
        if heard.outdated.is_none() && about.max(passed) > Some(Phase::Schedule) {
            self.passed_by_all_volumes.insert(Phase::Schedule);
        }
        let is_specific = wording.is_some_and(|(_, it)| it.strength >= Strength::Likely);
        if (is_specific || about == Some(Phase::Schedule))
            && heard.outdated.is_none()
            && let Some((series, moment)) = heard.series().zip(moment)
        {
            self.newest_errors.entry(series).or_insert(moment.time);
        }
    }
}

/// The pod's node, and how to tell another from it.
struct Place<'a> {
    index: &'a Index,
    /// Its name, then the IDs that drivers know it by.
    names: Vec<&'a str>,
    earlier: HashSet<&'a str>,
}

impl<'a> Place<'a> {
    fn new(index: &'a Index, node: &'a str, placements: &[&'a str]) -> Self {
        let drivers = index.csi_nodes.get(node).into_iter().flat_map(|it| &it.spec.drivers);
        let names = [node].into_iter().chain(drivers.map(|it| it.node_id.as_str())).collect();
        Self { index, names, earlier: placements.iter().copied().collect() }
    }

    fn excludes(&self, heard: &Heard) -> bool {
        const NAME_OTHER_NODES: [&Cause; 4] =
            [&MULTI_ATTACH, &FORCE_DETACH, &RBD_IMAGE_IN_USE, &INSTANCE_NOT_FOUND];
        let Message { text, host, .. } = heard.message;
        if self.names[0].is_empty() || !heard.is_tied_to_the_pod() {
            return false;
        }
        if !host.is_empty() {
            return self.is_another(host);
        }
        if heard.matched.wording.is_some_and(|(cause, _)| NAME_OTHER_NODES.contains(&cause))
            || regex!("(?i)detach|unpublish").is_match(text)
        {
            return false;
        }
        let mention = regex!(
            r#"(?:(?-u:\b)(?:on|to|from|for) (?:node|instance)|kubelet,|\{kubelet|CSINode) \\*"?([a-z0-9][\w.-]*\w)|\d ([a-z][\w.-]*) kubelet\["#
        );
        let nodes = mention.captures_iter(text).filter_map(|it| it.get(1).or(it.get(2)));
        let nodes = nodes.map(|it| it.as_str()).collect_vec();
        nodes.iter().any(|it| self.is_another(it)) && !nodes.iter().any(|it| self.is_own(it))
    }

    fn is_own(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// A driver may call the pod's own node by an ID that we do not know. So a name must be a known
    /// node's, or have the form of one of ours.
    fn is_another(&self, name: &str) -> bool {
        let has_its_form = |own: &&str| own.len() == name.len() && own.get(..2) == name.get(..2);
        !self.is_own(name)
            && (self.index.nodes.contains_key(name)
                || self.earlier.contains(name)
                || self.names.iter().any(has_its_form))
    }
}

/// An old kubelet gives a path of its own first, and the name after it.
pub(crate) fn volume_in(message: &Message) -> Option<Text> {
    let named = regex!(
        r#"(?:for|[Ff]ailedtoattach)volume\\*"([^"\\]+)\\*"(?:\(spec\.Name:\\*"([^"\\]+))?"#
    );
    // A line may have been wrapped anywhere.
    let text: String = message.text.split_whitespace().collect();
    let found = named.captures(&text)?;
    Some(found.get(2).or(found.get(1))?.as_str().into())
}
