//! Evictions that a disruption budget would refuse for ever.

use itertools::Itertools;
use mountguard_model::{BudgetStatus, DisruptionBudget, Pod, PodPhase};

use super::company::strand_sharers;
use super::mover::Mover;
use super::outcome::{Blockage, Cause, Fates, NewNode, Outlook, Trouble};
use super::scene::Scene;
use super::survey::Survey;

/// No budget counts for a pod that is Pending, or is being deleted already.
pub(super) fn budgets_of<'a>(pod: &Pod, survey: &'a Survey) -> Vec<&'a DisruptionBudget> {
    let all = survey.budgets.iter().flat_map(|it| it.values());
    let covers = |it: &&DisruptionBudget| {
        it.metadata.namespace == pod.metadata.namespace
            && it.spec.selector.as_ref().is_some_and(|it| it.accepts(&pod.metadata.labels))
    };
    let counts = pod.status.phase != PodPhase::Pending && !pod.metadata.is_terminating();
    all.filter(|_| counts).filter(covers).collect()
}

/// Also strands those whose volume a pod that cannot be evicted keeps on the node.
pub(super) fn blocked(scene: &Scene, movers: &[Mover], fates: &mut Fates) -> Vec<Trouble> {
    let budgets = movers.iter().map(|it| budgets_of(it.pod, scene.survey)).collect_vec();
    let trouble = |at: usize| {
        let budget = *budgets[at].first()?;
        let draws_on_it = |it: &usize| budgets[*it] == [budget] && movers[*it].pod.is_ready();
        let (outlook, blockage, new_node) = if let Some(second) = budgets[at].get(1) {
            (Outlook::Stranded, Blockage::Second(second.metadata.name.clone()), NewNode::CannotHelp)
        } else {
            let counted = (0..movers.len()).filter(draws_on_it).collect_vec();
            judge(at, budget, &counted, movers, fates)?
        };
        let cause = Cause::Budget { name: budget.metadata.name.clone(), blockage };
        Some(Trouble { pod: movers[at].name(), outlook, cause, new_node })
    };
    let troubles = (0..movers.len()).map(trouble).collect_vec();
    let stays = |at: usize| troubles[at].as_ref().is_some_and(|it| it.outlook == Outlook::Stranded);
    for at in (0..movers.len()).filter(|it| stays(*it)) {
        strand_sharers(movers[at].pod, scene, movers, fates, |it| !stays(it));
    }
    troubles.into_iter().flatten().collect()
}

/// `counted` are the movers whose eviction takes one from the budget until a successor is ready.
fn judge(
    at: usize,
    budget: &DisruptionBudget,
    counted: &[usize],
    movers: &[Mover],
    fates: &Fates,
) -> Option<(Outlook, Blockage, NewNode)> {
    let BudgetStatus { disruptions_allowed: allowed, current_healthy, desired_healthy, .. } =
        budget.status;
    budget.status.observed_generation?;
    let spent = Blockage::Spent { healthy: current_healthy, desired: desired_healthy };
    if !counted.contains(&at) {
        let is_let_go = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            || current_healthy >= desired_healthy && desired_healthy > 0;
        return (allowed == 0 && !is_let_go).then_some((
            Outlook::Stranded,
            spent,
            NewNode::CannotHelp,
        ));
    }
    if allowed == 0 {
        return Some((Outlook::Stranded, spent, NewNode::CannotHelp));
    }
    for share in &movers[at].shares {
        let pods =
            counted.iter().filter(|it| movers[**it].share_of(&share.identity).is_some()).count();
        if pods > allowed {
            let group = Blockage::Group { volume: share.source.clone(), pods, allowed };
            return Some((Outlook::Stranded, group, NewNode::CannotHelp));
        }
    }
    let lost = counted.iter().copied().filter(|it| fates.is_stranded(*it)).collect_vec();
    let outlook = match lost.contains(&at) {
        true if lost.len() > allowed => Outlook::Contested,
        false if lost.len() >= allowed => Outlook::AtRisk,
        _ => return None,
    };
    Some((outlook, Blockage::UsedUp { lost: lost.len(), allowed }, fates.new_node(*lost.first()?)))
}
