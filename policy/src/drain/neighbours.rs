//! What other pods mean for a successor: anti-affinity, spread and affinity.

use std::collections::{HashMap, HashSet};

use mountguard_model::{Name, Node, Pod, PodAffinityTerm, Spread, Text};

use super::mover::Mover;
use super::outcome::Misfit;
use super::scene::Scene;
use crate::consumer::Consumer;
use crate::placement::Placement;

/// A label's key and value, and so all nodes that have it.
type Domain<'a> = (&'a str, &'a str);

fn selects(scene: &Scene, owner: &Pod, term: &PodAffinityTerm, other: &Pod) -> bool {
    let namespace = &other.metadata.namespace;
    let labels = scene.survey.view.namespace_labels(namespace);
    term.selects(&owner.metadata.namespace, &other.metadata.labels, (namespace, labels))
}

/// Where the pods that stay keep a successor out.
pub(super) struct Repulsion<'a> {
    shunned: HashMap<Domain<'a>, &'a Pod>,
    skews: Vec<Skew<'a>>,
}

struct Skew<'a> {
    key: &'a str,
    pods: HashMap<&'a str, usize>,
    /// A domain that has this many takes no more.
    limit: usize,
}

impl<'a> Repulsion<'a> {
    pub(super) fn of(mover: &Mover<'a>, scene: &Scene<'a>) -> Self {
        let terms = |pod: &'a Pod| pod.spec.affinity.pod_anti_affinity.required.iter();
        let own = terms(mover.pod).flat_map(|term| {
            let shunned = scene.staying.iter().filter(|it| selects(scene, mover.pod, term, it));
            shunned.map(move |it| (term, *it))
        });
        let theirs = scene.shunning.iter().flat_map(|&it| terms(it).map(move |term| (term, it)));
        let theirs = theirs.filter(|(term, it)| selects(scene, it, term, mover.pod));
        let shunned = own.chain(theirs).filter_map(|(term, it)| {
            Some(((&*term.topology_key, scene.domain_of(it, &term.topology_key)?), it))
        });
        let binding = mover.spreads.iter().filter(|it| it.when_unsatisfiable == "DoNotSchedule");
        let skews = binding.map(|it| Skew::of(it, mover, scene)).collect();
        Self { shunned: shunned.collect(), skews }
    }

    pub(super) fn from(&self, node: &Node) -> Option<Misfit> {
        let labels = &node.metadata.labels;
        let is_full = |skew: &&Skew| {
            labels.get(skew.key).is_none_or(|it| *skew.pods.get(it).unwrap_or(&0) >= skew.limit)
        };
        let shunned = labels.iter().find_map(|it| self.shunned.get(&it));
        (shunned.map(|it| Misfit::Shuns(it.metadata.full_name())))
            .or_else(|| self.skews.iter().find(is_full).map(|it| Misfit::Spread(it.key.into())))
    }
}

impl<'a> Skew<'a> {
    /// The drained node stays a domain, with no pod, unless taints are honoured.
    fn of(spread: &'a Spread, mover: &Mover<'a>, scene: &Scene<'a>) -> Self {
        let (key, own) = (&*spread.topology_key, &mover.pod.metadata);
        let diskless = Consumer { sources: Vec::new(), ..mover.consumer.clone() };
        let placement = Placement::of(&diskless, &scene.survey.view);
        let counts = |node: &&Node| {
            let is_tainted = node.metadata.name == scene.drained.metadata.name
                || node.spec.taints.iter().any(|it| it.repels(&mover.pod.spec.tolerations));
            (spread.node_taints_policy != "Honor" || !is_tainted)
                && (spread.node_affinity_policy == "Ignore"
                    || placement.accepts(&node.metadata.name, &node.metadata.labels))
        };
        let nodes = scene.others.iter().copied().chain([scene.drained]).filter(counts);
        let domains: HashMap<_, _> = nodes
            .filter_map(|it| Some((&it.metadata.name, it.metadata.labels.get(key)?)))
            .collect();
        let is_counted = |pod: &Pod| {
            let labels = &pod.metadata.labels;
            let mut keys = spread.match_label_keys.iter();
            pod.metadata.namespace == own.namespace
                && spread.label_selector.as_ref().is_some_and(|it| it.accepts(labels))
                && keys.all(|key| own.labels.get(key).is_none_or(|it| labels.get(key) == Some(it)))
        };
        let mut pods: HashMap<_, _> = domains.values().map(|it| (*it, 0)).collect();
        let counted = scene.staying.iter().filter(|it| is_counted(it));
        for domain in counted.filter_map(|it| domains.get(&it.spec.node_name)) {
            *pods.entry(domain).or_default() += 1;
        }
        let fewest = pods.values().min().filter(|_| pods.len() >= spread.min_domains);
        let lead = spread.max_skew.saturating_add(usize::from(!is_counted(mover.pod)));
        Self { key, limit: lead.saturating_add(*fewest.unwrap_or(&0)), pods }
    }
}

/// The pods that a successor has to be near.
pub(super) struct Attraction<'a> {
    terms: &'a [PodAffinityTerm],
    /// Where those that stay are.
    anchors: HashSet<Domain<'a>>,
    /// Those that are evicted too.
    pub leaders: Vec<usize>,
    /// The first of its kind may go anywhere.
    pub may_be_first: bool,
    /// Those on the drained node, whether they leave or stay.
    pub companions: Vec<Name>,
}

impl<'a> Attraction<'a> {
    /// None if it may be anywhere. As for the scheduler, only a pod that all terms select counts.
    pub(super) fn of(at: usize, movers: &[Mover<'a>], scene: &Scene<'a>) -> Option<Self> {
        let pod = movers[at].pod;
        let terms = Some(&*pod.spec.affinity.pod_affinity.required).filter(|it| !it.is_empty())?;
        let draws = |other: &Pod| terms.iter().all(|term| selects(scene, pod, term, other));
        let staying: Vec<_> = scene.staying.iter().copied().filter(|it| draws(it)).collect();
        let anchors = staying.iter().flat_map(|it| {
            terms.iter().filter_map(|term| {
                Some((&*term.topology_key, scene.domain_of(it, &term.topology_key)?))
            })
        });
        let leaders: Vec<_> =
            (0..movers.len()).filter(|it| *it != at && draws(movers[*it].pod)).collect();
        let here = staying.iter().copied().filter(|it| scene.is_on_drained(it));
        let companions = here.chain(leaders.iter().map(|it| movers[*it].pod));
        Some(Self {
            terms,
            anchors: anchors.collect(),
            may_be_first: staying.is_empty() && draws(pod),
            companions: companions.map(|it| it.metadata.full_name()).collect(),
            leaders,
        })
    }

    pub(super) fn is_about_a_node(&self) -> bool {
        self.terms.iter().any(PodAffinityTerm::is_about_a_node)
    }

    /// Whether a leader that has these nodes may get none, or one that is near none of its own.
    pub(super) fn may_part(&self, leaders: &[&Node], own: &[&Node]) -> bool {
        let domains = |node: &&Node| {
            let values = self.terms.iter().map(|it| node.metadata.labels.get(&it.topology_key));
            values.map(|it| it.map(Text::from)).collect::<Vec<_>>()
        };
        let own: HashSet<_> = own.iter().map(domains).collect();
        leaders.is_empty() || leaders.iter().any(|it| !own.contains(&domains(it)))
    }

    /// A test for a node, given the nodes that its leaders may go to.
    pub(super) fn given<'n>(
        &'n self,
        led_to: impl Iterator<Item = &'n Node>,
    ) -> impl Fn(&Node) -> bool + 'n {
        let keys = || self.terms.iter().map(|it| &*it.topology_key);
        let led: HashSet<_> = led_to
            .flat_map(|node| keys().filter_map(|key| Some((key, node.metadata.labels.get(key)?))))
            .collect();
        move |node| {
            keys().all(|key| {
                node.metadata.labels.get(key).is_some_and(|value| {
                    let domain = (key, value);
                    self.may_be_first || self.anchors.contains(&domain) || led.contains(&domain)
                })
            })
        }
    }
}
