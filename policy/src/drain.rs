//! Which pods would not come back if a node were drained.
//!
//! ```text
//! Survey ──> Mover: each evicted pod's successor ──> refuge: the nodes that would take it alone
//!                                                      │
//!            budget: who cannot be evicted <── contest: who competes <── company: who goes together
//! ```
//!
//! The scheduler's order and choice are not guessed. A pod that is not named has a place in any
//! order, and one that has a place in only some orders is [`Outlook::AtRisk`].

mod budget;
mod company;
mod contest;
mod gaps;
mod mover;
mod neighbours;
mod order;
mod outcome;
mod refuge;
mod room;
mod scene;
mod survey;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use self::mover::Mover;
use self::outcome::Fates;
pub use self::outcome::{
    Blockage, Cause, Forecast, Gap, Misfit, NewNode, Outlook, Reach, Resource, Trouble,
};
use self::scene::Scene;
pub use self::survey::Survey;
use crate::settings::Settings;

/// None if the survey has no such node.
pub fn foresee(survey: &Survey, node: &str, settings: &Settings) -> Option<Forecast> {
    let scene = Scene::of(survey, node)?;
    let movers: Vec<_> = scene.evicted.iter().map(|it| Mover::of(it, &scene, settings)).collect();
    let mut fates = Fates::new(movers.len());
    for (at, mover) in movers.iter().enumerate() {
        if let Some((outlook, cause)) = mover.own_trouble(&scene) {
            fates.worsen(at, outlook, cause, NewNode::CannotHelp);
        }
    }
    company::find_held(&scene, &movers, &mut fates);
    let refuges = refuge::find(&scene, &movers, &mut fates);
    let parties = company::parties(&scene, &movers, &refuges, &mut fates);
    contest::settle(&scene, &parties, &refuges, &mut fates);
    order::find_blocked(&scene, &movers, &mut fates);
    let mut troubles = budget::blocked(&scene, &movers, &mut fates);
    let moving = movers.iter().zip(&refuges).filter(|(_, refuge)| !refuge.nodes.is_empty());
    troubles.extend(moving.flat_map(|(mover, _)| mover.losses()));
    troubles.extend(fates.into_troubles(movers.iter().map(Mover::name)));
    troubles.sort_by_key(|it| (it.pod.clone(), Reverse(it.outlook)));
    Some(Forecast { evicted: movers.len(), troubles, gaps: gaps::find(&scene, &movers) })
}
