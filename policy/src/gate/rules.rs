//! Whether the pod that is next in one line gets all its claims now.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use mountguard_model::{HOSTNAME, Kind, Name, Pod, Sharing, Text};

use super::facts::{Claim, Facts, MAX_TENANTS};
use super::line::{Right, Waiter};
use super::outcome::{Holding, Obstacle, Release, Unfit, Wait};
use super::seat::Seat;
use super::user::{Stay, User, keepers};
use crate::consumer::{Consumer, Controller};
use crate::guarded::GuardedVolume;
use crate::settings::Settings;
use crate::sharing::judge;
use crate::source::VolumeSource;
use crate::turn::OPERATOR_GRACE;
use crate::view::ClusterView;

/// Time for a kubelet that was just mounting a vanished pod's volume to say so, or to stop.
const VANISHING: SignedDuration = SignedDuration::from_secs(3);
/// A detach that takes longer is trouble, which is better told of a pod that has a node.
const DETACHING: SignedDuration = SignedDuration::from_mins(1);

/// `facts` has each claim that the pod awaits.
pub fn decide(
    pod: &Pod,
    facts: &Facts,
    settings: &Settings,
    now: Timestamp,
) -> Result<Release, Wait> {
    let (view, waiter) = (facts.view(&pod.metadata.namespace), Waiter::of(pod));
    let consumer = Consumer { awaited: Vec::new(), ..Consumer::new(pod) };
    let seat = Seat { pod, consumer: &consumer, view: &view };
    let mut turn = Turn { seat, waiter, claims: Vec::new(), facts, settings, now };
    for (name, ticket) in pod.awaited_claims() {
        let exists =
            |it: &&Claim| it.object.as_ref().is_some_and(|it| !it.metadata.is_terminating());
        let Some(claim) = facts.claims.get(&name).filter(exists) else {
            return Err(Wait { claim: name, obstacle: Obstacle::NoClaim });
        };
        let source = VolumeSource::Claim(Name::new(&pod.metadata.namespace, &name));
        let sharing = sharing(&source, ticket, &consumer, &view, settings);
        turn.claims.extend(sharing.map(|sharing| Awaited { name, source, sharing, claim }));
    }
    turn.release()
}

/// By the mode that it has now. None if that lets any pod have it.
fn sharing(
    source: &VolumeSource,
    ticket: Sharing,
    pod: &Consumer,
    view: &ClusterView,
    settings: &Settings,
) -> Option<Sharing> {
    match GuardedVolume::of(source, pod, view, settings, &mut Vec::new())?.mode.sharing()? {
        // It was promised the volume to itself, and in an upgrade our default may be the old one.
        Sharing::Deny if ticket == Sharing::Queue => Some(Sharing::Queue),
        sharing => Some(sharing),
    }
}

struct Awaited<'a> {
    name: Text,
    source: VolumeSource,
    sharing: Sharing,
    claim: &'a Claim,
}

struct Turn<'a> {
    seat: Seat<'a>,
    waiter: Waiter,
    claims: Vec<Awaited<'a>>,
    facts: &'a Facts,
    settings: &'a Settings,
    now: Timestamp,
}

impl Awaited<'_> {
    fn blame(&self) -> impl Fn(Obstacle) -> Wait {
        |obstacle| Wait { claim: self.name.clone(), obstacle }
    }

    fn is_held(&self) -> bool {
        self.claim.pods().next().is_some()
    }
}

impl<'a> Turn<'a> {
    fn release(&self) -> Result<Release, Wait> {
        let (mut node, mut pin) = (None, None);
        for it in &self.claims {
            self.check_holders(it).and_then(|()| self.check_order(it)).map_err(it.blame())?;
            if it.sharing == Sharing::Colocate && it.is_held() {
                let (name, hostname) = self.join(it, node).map_err(it.blame())?;
                (node, pin) = (Some(name), Some(hostname.into()));
            }
        }
        for it in self.claims.iter().filter(|it| !it.is_held()) {
            node = self.take_over(it.claim, node).map_err(it.blame())?;
        }
        let claims = self.claims.iter().map(|it| it.name.clone()).collect();
        Ok(Release { claims, nominee: node.filter(|_| pin.is_none()).map(Text::from), pin })
    }

    /// Whether those who have the claim let the pod have it too.
    fn check_holders(&self, awaited: &Awaited) -> Result<(), Obstacle> {
        let Awaited { claim, sharing, source, .. } = awaited;
        let is_admissible = || {
            let pins_it_there =
                |it: &Awaited| it.sharing == Sharing::Colocate && it.claim.node() == claim.node();
            let verdict = judge(self.seat.consumer, self.seat.view, &[], self.settings, self.now);
            claim.node().is_some() && self.claims.iter().any(pins_it_there)
                || !verdict.conflicts.iter().any(|it| it.source == *source)
        };
        let may_join = claim.pods().any(Pod::holds_its_volumes)
            && (*sharing == Sharing::Colocate || *sharing == Sharing::Deny && is_admissible());
        let obstacle = |user: &User| {
            let how = match &user.stay {
                // Whoever shares a volume, a database must not meet its own last process.
                Stay::Live(pod)
                    if may_join && (pod.holds_its_volumes() || !self.replaces(user)) =>
                {
                    return None;
                }
                Stay::Live(pod) => self.holding(pod, user),
                Stay::Gated => Holding::AwaitsNode,
                Stay::Reserved(until) => Holding::ReservedUntil(*until),
                Stay::Vanished(at) if !awaited.is_held() => self.lingering(user, *at, claim)?,
                Stay::Vanished(_) | Stay::Stopped { .. } => return None,
            };
            Some(held(user, how))
        };
        let mut others = claim.users.iter().filter(|it| it.tenant.uid != self.waiter.tenant.uid);
        others.find_map(obstacle).map_or(Ok(()), Err)
    }

    fn replaces(&self, user: &User) -> bool {
        user.tenant.workload.is_some() && user.tenant.workload == self.waiter.tenant.workload
    }

    fn holding(&self, pod: &Pod, user: &User) -> Holding {
        let is_of_another_version =
            self.replaces(user) && pod.metadata.controller() != self.seat.pod.metadata.controller();
        match pod.metadata.deletion_due() {
            Some(due) if self.now.duration_since(due) > VANISHING => Holding::Overdue,
            _ if pod.metadata.is_terminating() => Holding::Terminates,
            _ if pod.node().is_none() && pod.unschedulable_since().is_some() => {
                Holding::Unschedulable
            }
            _ if pod.foreign_gates().next().is_some() => Holding::Unschedulable,
            _ if is_of_another_version => Holding::InSameRollout,
            _ if pod.node().is_none() => Holding::AwaitsNode,
            _ => Holding::Runs,
        }
    }

    /// A kubelet gives the containers of a pod that was deleted by force their whole grace period.
    fn lingering(&self, user: &User, at: Timestamp, claim: &Claim) -> Option<Holding> {
        let mut nodes = claim.attached_to.iter().filter_map(|it| self.facts.node(it));
        if nodes.any(|it| claim.is_in_use_on(it)) {
            return Some(Holding::Vanished(None));
        }
        let grace = if claim.attaches { SignedDuration::ZERO } else { user.tenant.grace() };
        self.ahead(at, grace.saturating_add(VANISHING)).map(|it| Holding::Vanished(Some(it)))
    }

    /// The end of a span, if that is still to come.
    fn ahead(&self, start: Timestamp, span: SignedDuration) -> Option<Timestamp> {
        Some(start.checked_add(span).unwrap_or(Timestamp::MAX)).filter(|end| *end > self.now)
    }

    /// Whether nobody comes before the pod on this claim.
    fn check_order(&self, awaited: &Awaited) -> Result<(), Obstacle> {
        let (claim, own) = (awaited.claim, &self.waiter);
        match claim.next.as_deref().filter(|it| it.tenant.uid != own.tenant.uid) {
            Some(next) if !self.may_overtake(next, next.right_among(&claim.users)) => {
                Err(Obstacle::Behind(next.tenant.name.clone()))
            }
            Some(next) if next.right_among(&claim.users) > Right::None => Ok(()),
            _ if awaited.is_held() || own.right_among(&claim.users) > Right::None => Ok(()),
            _ => keepers(&claim.users)
                .find_map(|it| self.keeping(it, &awaited.name))
                .map_or(Ok(()), Err),
        }
    }

    /// A pod for which one claim is kept must get its others too, or nobody would ever have that one.
    /// It passes another such pod only where each waits for the other.
    fn may_overtake(&self, other: &Waiter, others_right: Right) -> bool {
        let own = &self.waiter;
        let is_next = |it: &&Awaited| {
            it.claim.next.as_ref().is_some_and(|next| next.tenant.uid == own.tenant.uid)
        };
        self.claims.iter().filter(is_next).any(|it| {
            let right = own.right_among(&it.claim.users);
            let outranks =
                (right, Reverse(&own.seniority)) > (others_right, Reverse(&other.seniority));
            right > Right::None
                && (others_right == Right::None || outranks && other.claims.contains(&it.name))
        })
    }

    fn keeping(&self, user: &User, claim: &Text) -> Option<Obstacle> {
        let workload: &Controller = user.tenant.workload.as_ref()?;
        let until = match workload.built_in_kind().filter(|it| Kind::is_workload(*it)) {
            Some(_) => self.facts.is_wanted_by(workload, claim).then_some(None)?,
            None => Some(self.ahead(user.ended()?, OPERATOR_GRACE)?),
        };
        Some(Obstacle::Kept { workload: workload.clone(), until })
    }

    /// The holders' node and its hostname. `chosen` is the node that another claim has led to.
    fn join(
        &self,
        awaited: &Awaited<'a>,
        chosen: Option<&str>,
    ) -> Result<(&'a str, &'a str), Obstacle> {
        let claim = awaited.claim;
        let Some(name) = claim.node() else {
            let waits =
                claim.users.iter().find_map(|it| Some(held(it, self.holding(it.pod()?, it))));
            return Err(waits.unwrap_or(Obstacle::NoClaim));
        };
        let hostname = self.seat.on(self.facts.node(name)).and_then(|node| {
            if chosen.is_some_and(|it| it != name) || claim.pods().any(|it| self.seat.shuns(it)) {
                Err(Unfit::RuledOut)
            } else if claim.pods().count() >= MAX_TENANTS {
                Err(Unfit::Full)
            } else {
                node.metadata.labels.get(HOSTNAME).ok_or(Unfit::Nameless)
            }
        });
        hostname.map(|it| (name, it)).map_err(|why| {
            let staying = claim.pods().filter(|it| it.holds_its_volumes());
            let holders = staying.map(|it| it.metadata.name.clone()).sorted().collect();
            Obstacle::Unfit { node: name.into(), why, holders }
        })
    }

    /// For a claim that nobody holds. On the node that still has it attached the pod starts soonest,
    /// and anywhere else it would meet Multi-Attach. Returns the node that it is to go to.
    fn take_over(
        &self,
        claim: &'a Claim,
        chosen: Option<&'a str>,
    ) -> Result<Option<&'a str>, Obstacle> {
        let Some(name) = claim.attached_to.first() else { return Ok(chosen) };
        let was_evicted = |it: &User| matches!(it.stay, Stay::Stopped { was_evicted: true, .. });
        let suits = || {
            self.seat.on(self.facts.node(name)).is_ok()
                && self.seat.is_as_good_as_any(claim.users.iter().any(was_evicted))
        };
        if chosen.map_or_else(suits, |it| it == name) {
            return Ok(Some(name));
        }
        let idle_since = claim.users.iter().filter_map(User::ended).max();
        match idle_since.and_then(|it| self.ahead(it, DETACHING)) {
            Some(until) => Err(Obstacle::Detaching { node: name.clone(), until }),
            None => Ok(chosen),
        }
    }
}

fn held(user: &User, how: Holding) -> Obstacle {
    let node = user.pod().and_then(Pod::node).map(Text::from);
    Obstacle::Held { pod: user.tenant.name.clone(), node, how }
}
