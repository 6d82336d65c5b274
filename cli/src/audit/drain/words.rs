//! Why a pod would be stranded, and the way out.

use itertools::Itertools;
use mountguard_diagnosis::words::{count, list};
use mountguard_model::{Kind, Name, Text, printable, shell_word};
use mountguard_policy::VolumeSource;
use mountguard_policy::drain::{
    Blockage, Cause, Misfit, NewNode, Outlook, Reach, Resource, Trouble,
};

use crate::output::in_namespace;

/// The message, in which an autoscaler has the last line, and the fix.
pub(super) fn explain(trouble: &Trouble, node: &str) -> (String, String) {
    let words = Words { trouble, node };
    let (message, fix) = words.cause();
    let autoscaler = match &trouble.new_node {
        NewNode::CouldHelp(zone) => {
            let zone = zone.as_ref().map(|it| format!(", in zone {it}")).unwrap_or_default();
            format!("\nAn autoscaler could still help, if it may add a node like {node}{zone}.")
        }
        NewNode::NotAskedFor => {
            "\nNo autoscaler would add a node: the scheduler does not look at drivers.".into()
        }
        NewNode::CannotHelp if trouble.outlook == Outlook::AtRisk => String::new(),
        NewNode::CannotHelp => "\nNo autoscaler could help.".into(),
    };
    (message + &autoscaler, fix)
}

struct Words<'a> {
    trouble: &'a Trouble,
    node: &'a str,
}

impl Words<'_> {
    fn cause(&self) -> (String, String) {
        let (node, is_an_error) = (self.node, self.trouble.outlook > Outlook::AtRisk);
        match &self.trouble.cause {
            Cause::Bare => (
                "It has no controller. A drain refuses it, and with --force deletes it for good.".into(),
                "save its manifest and create it again afterwards, or give it a Deployment or StatefulSet".into(),
            ),
            Cause::OneRun(kind) => (
                format!("Its {kind} may count the eviction as a failure, and make no new pod."),
                "cordon the node, and drain it once the run has ended".into(),
            ),
            Cause::NodeName => (
                format!("Its template has nodeName: {node}, so its successor goes straight back, past the cordon."),
                "take nodeName out of the template".into(),
            ),
            Cause::ClaimDeleted(claim) => (
                format!(
                    "pvc/{claim} is deleted, or goes with this pod. Its successor {}.",
                    if is_an_error { "will find no claim" } else { "gets a new, empty one" }
                ),
                "first set its volume's reclaim policy to Retain, or copy the data out".into(),
            ),
            Cause::VolumeDeleted(claim) => (
                format!("The PersistentVolume of pvc/{claim} no longer exists, so no successor can mount it."),
                "copy the data out, or create that PersistentVolume again".into(),
            ),
            Cause::Unreachable => (
                format!("{node} has stopped answering, so nothing confirms this pod's end, and its successor waits for that."),
                format!("bring the node back, or once its machine is off: kubectl mountguard fix node/{node} --powered-off"),
            ),
            Cause::Behind(earlier) => (
                format!("Its StatefulSet makes it again only once {} is ready, and that pod is not, or would not come back.", self.pod(earlier)),
                format!("first mend {}", self.pod(earlier)),
            ),
            Cause::Trails(leaders) => (
                format!("It has to run near {}, which may go where it cannot follow.", self.pods(leaders)),
                "keep that companion to the places that this pod can run in".into(),
            ),
            Cause::HostData(path) => (
                format!("It keeps files in {} on {node}. On another node it starts without them.", printable(path)),
                "copy them to a claim first, if they matter".into(),
            ),
            Cause::Nowhere { refusals, tolerates_cordon } => self.nowhere(refusals, *tolerates_cordon),
            Cause::Driverless { driver, nodes } => (
                format!("The scheduler may send it to {}, where {driver} is not registered.", list(nodes)),
                format!("run the node plugin of {driver} there, or cordon those nodes too"),
            ),
            Cause::Held { volume, by } => (
                format!("It shares {} with {}, which stays on {node} and keeps it attached there.", name(volume), self.pod(by)),
                format!("stop {} first, or give it a volume of its own", self.pod(by)),
            ),
            Cause::SharesWithStranded { volume, with, is_colocated } => {
                let (volume, with) = (name(volume), self.pod(with));
                let outcome = if *is_colocated {
                    "Under colocate, if that one's successor is released first, this one's waits behind it."
                } else {
                    "If this one takes the volume elsewhere, that one cannot run even once the node is back."
                };
                (
                    format!("It shares {volume} with {with}, which cannot leave {node}. {outcome}"),
                    format!("mend what keeps {with} there, or stop it first"),
                )
            }
            Cause::Party(others) => (
                format!(
                    "It has to run on one node with {}, and {}.",
                    self.pods(others),
                    if is_an_error { "no other node can take them all" } else { "the first to go may get a node that cannot take them all" }
                ),
                "give them the same selectors and tolerations, and a node with room for all".into(),
            ),
            Cause::Split { volume, with } => (
                format!(
                    "It shares {} with {}, and nothing sends their successors to one node. All but the first may be rejected, wait, or hang on Multi-Attach.",
                    name(volume),
                    self.pods(with)
                ),
                "set mountguard.io/rwo=colocate on the claim, or give them a pod affinity".into(),
            ),
            Cause::Contest { resource, nodes, pods } => (
                format!(
                    "{pods} of the drained pods compete for {} on {}. {}",
                    what(resource),
                    list(nodes),
                    if is_an_error {
                        "There is not enough for all, and the order decides which stay Pending."
                    } else {
                        "If the others are placed first, there may not be enough for this one."
                    }
                ),
                if is_an_error { make_room(resource) } else { "cordon the node, and delete this pod before the drain".into() },
            ),
            Cause::Budget { name, blockage } => self.budget(name, blockage),
        }
    }

    fn nowhere(
        &self,
        refusals: &[(Misfit, Vec<Text>)],
        tolerates_cordon: bool,
    ) -> (String, String) {
        let node = self.node;
        let (headline, fix) = match refusals.last() {
            None => (format!("{node} is the only node."), "add a node first".into()),
            Some((nearest, _)) => self.nearest(nearest),
        };
        let is_all_said = matches!(refusals, [(Misfit::OutOfReach { .. } | Misfit::Pinned, _)]);
        let each = refusals.iter().rev().filter(|_| !is_all_said);
        let each =
            each.map(|(misfit, nodes)| format!("- {}: {}", list(nodes), self.misfit(misfit)));
        let returns = tolerates_cordon
            .then(|| format!("It tolerates the cordon, so it may start on {node} again."));
        ([headline].into_iter().chain(each).chain(returns).join("\n"), fix)
    }

    /// By the nodes that it comes nearest to running on.
    fn nearest(&self, misfit: &Misfit) -> (String, String) {
        let node = self.node;
        let no_other = |that: &str| format!("No other node that it could run on {that}.");
        match misfit {
            Misfit::OutOfReach { claim, reach: Reach::Local } => (
                format!("pvc/{claim} is a local volume, which no other node can have."),
                format!("move its data to another volume first, or accept that it is down until {node} is back"),
            ),
            Misfit::OutOfReach { claim, reach: Reach::Zone(zones) } => (
                format!("No other node is in the zone of pvc/{claim}{}.", in_brackets(zones)),
                "add a node in that zone first".into(),
            ),
            Misfit::Pinned => (
                format!("Its own nodeSelector or node affinity ties it to {node}."),
                "take that out of its template".into(),
            ),
            Misfit::Selector => (
                no_other("matches its nodeSelector and node affinity"),
                "add or label a node that does, or loosen them".into(),
            ),
            Misfit::Unready | Misfit::Cordoned | Misfit::Tainted(_) => (
                no_other("takes new pods"),
                "uncordon or mend one of these nodes, tolerate its taint, or add a node".into(),
            ),
            Misfit::Shuns(_) => (
                no_other("is left by a required anti-affinity"),
                "add a node first, or make the anti-affinity a preference".into(),
            ),
            Misfit::Spread(_) => (
                no_other(&format!("keeps its topology spread, for as long as {node} counts in that")),
                "add a node first, or set nodeTaintsPolicy: Honor or whenUnsatisfiable: ScheduleAnyway".into(),
            ),
            Misfit::Lacks(resource) => (no_other(&format!("has {} for it", what(resource))), make_room(resource)),
            Misfit::Affinity(companions) if companions.is_empty() => (
                no_other("is near a pod that its required affinity asks for"),
                "start such a pod elsewhere, or loosen the affinity".into(),
            ),
            Misfit::Affinity(companions) => (
                format!("It has to run near {}, which will not be where it could follow.", self.pods(companions)),
                "mend what keeps that companion from moving, or loosen the affinity".into(),
            ),
            Misfit::Unlabelled(driver) | Misfit::NoDriver(driver) => (
                no_other(&format!("has the driver {driver}")),
                "run the driver's node plugin there: look at its DaemonSet's selector and tolerations".into(),
            ),
        }
    }

    fn misfit(&self, misfit: &Misfit) -> String {
        match misfit {
            Misfit::OutOfReach { claim, reach: Reach::Local } => {
                format!("cannot have the local pvc/{claim}")
            }
            Misfit::OutOfReach { claim, reach: Reach::Zone(zones) } => {
                format!("outside the zone of pvc/{claim}{}", in_brackets(zones))
            }
            Misfit::Pinned | Misfit::Selector => {
                "ruled out by its nodeSelector or node affinity".into()
            }
            Misfit::Unready => "not ready".into(),
            Misfit::Cordoned => "cordoned".into(),
            Misfit::Tainted(key) => format!("tainted {key}"),
            Misfit::Shuns(pod) => format!("too near {}", self.pod(pod)),
            Misfit::Spread(key) => format!("over the maxSkew for {key}"),
            Misfit::Lacks(resource) => format!("out of {}", what(resource)),
            Misfit::Affinity(_) => "ruled out by its pod affinity".into(),
            Misfit::Unlabelled(driver) | Misfit::NoDriver(driver) => {
                format!("{driver} is not registered")
            }
        }
    }

    fn budget(&self, budget: &str, blockage: &Blockage) -> (String, String) {
        let namespace = shell_word(&self.trouble.pod.namespace);
        match blockage {
            Blockage::Second(other) => (
                format!("Both pdb/{budget} and pdb/{other} select it. Kubernetes evicts no such pod, so the drain fails."),
                "narrow or delete one of the two".into(),
            ),
            Blockage::Spent { healthy, desired } => (
                format!("pdb/{budget} allows no disruption, with {} where it wants {desired}. That blocks the drain.", count(*healthy, "healthy pod")),
                format!(
                    "get another replica ready, loosen the budget, or accept the outage after the cordon: kubectl -n {namespace} delete pod {}",
                    shell_word(&self.trouble.pod.name)
                ),
            ),
            Blockage::Group { volume, pods, allowed } => (
                format!(
                    "{pods} pods share {}, and none starts elsewhere until all have left. pdb/{budget} lets only {allowed} go, which blocks the drain for ever.",
                    name(volume)
                ),
                "loosen the budget, or delete these pods together after the cordon, and accept the outage".into(),
            ),
            Blockage::UsedUp { lost, allowed } => (
                format!(
                    "pdb/{budget} allows {}, and {lost} of its pods here would not come back. Once they have used it up, it blocks the drain.",
                    count(*allowed, "disruption")
                ),
                "mend what strands those pods first".into(),
            ),
        }
    }

    fn pod(&self, pod: &Name) -> String {
        let is_near = pod.namespace == self.trouble.pod.namespace;
        in_namespace(&pod.of(Kind::Pod).to_string(), if is_near { "" } else { &pod.namespace })
    }

    fn pods(&self, pods: &[Name]) -> String {
        list(&pods.iter().map(|it| self.pod(it)).collect_vec())
    }
}

fn name(volume: &VolumeSource) -> String {
    match volume {
        VolumeSource::Claim(claim) => claim.of(Kind::PersistentVolumeClaim).to_string(),
        VolumeSource::Disk(_) => volume.to_string(),
    }
}

fn in_brackets(zones: &[Text]) -> String {
    if zones.is_empty() { String::new() } else { format!(" ({})", list(zones)) }
}

fn what(resource: &Resource) -> String {
    match resource {
        Resource::Slots(driver) => format!("attach slots of {driver}"),
        Resource::Port(number, protocol) => format!("host port {number}/{protocol}"),
        Resource::Named(name) if name == "pods" => "places for pods".into(),
        Resource::Named(name) => format!("unrequested {name}"),
    }
}

fn make_room(resource: &Resource) -> String {
    let users = if matches!(resource, Resource::Slots(_)) { "pods with volumes" } else { "pods" };
    format!("add a node first, or move other {users} off those nodes")
}
