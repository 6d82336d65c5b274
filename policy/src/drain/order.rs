//! A StatefulSet makes a pod again only once all before it are ready, unless it is `Parallel`.

use mountguard_model::Name;

use super::mover::Mover;
use super::outcome::{Cause, Fates, NewNode, Outlook};
use super::scene::Scene;

/// Of one pod. An ordinal can be any number.
const MAX_PREDECESSORS: usize = 1024;

pub(super) fn find_blocked(scene: &Scene, movers: &[Mover], fates: &mut Fates) {
    let survey = scene.survey;
    for (at, mover) in movers.iter().enumerate() {
        let Some((set, ordinal)) = survey.place_in_set(mover.pod).filter(|it| it.0.is_in_order)
        else {
            continue;
        };
        let ordinals = (set.ordinals.start..ordinal).rev().take(MAX_PREDECESSORS);
        let namespace = &mover.pod.metadata.namespace;
        for earlier in ordinals.map(|it| Name::new(namespace, &format!("{}-{it}", set.name))) {
            let evicted = movers.iter().position(|it| it.name() == earlier);
            let is_down = match survey.pods.get(&earlier) {
                Some(it) => !it.pod.is_ready(),
                None => survey.is_of_whole_cluster || survey.unplaced.contains(&earlier),
            };
            if let Some(lost) = evicted.filter(|it| fates.is_stranded(*it)) {
                // It does come back if it is evicted well before the other.
                fates.worsen(at, Outlook::Contested, Cause::Behind(earlier), fates.new_node(lost));
            } else if is_down {
                fates.worsen(at, Outlook::Stranded, Cause::Behind(earlier), NewNode::CannotHelp);
            }
        }
    }
}
