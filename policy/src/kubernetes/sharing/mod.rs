//! Who may share a ReadWriteOnce volume.
//!
//! ReadWriteOnce means one node, not one pod. A second pod is harmless on the holder's node and
//! hangs anywhere else, and at admission it usually has no node yet.

mod contest;
mod holder;
mod message;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::contest::Contest;
use self::holder::holders;
use super::guard::{Guard, Nature};
use super::object::Text;
use super::settings::Rwo;
use super::{Cluster, Consumer, Settings, Source};

/// A pod that was admitted, but is not known to have been stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub pod: Arc<Consumer>,
    pub expires: Timestamp,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// Volumes that the pod may not be able to mount. The first that rejects it comes first.
    pub conflicts: Vec<Conflict>,
    pub warnings: Vec<String>,
    /// What to reserve before admitting the pod, in the order in which to take them.
    pub to_reserve: Vec<Source>,
}

#[derive(Debug)]
pub struct Conflict {
    pub source: Source,
    /// All who hold the volume. The one that the message is about comes first.
    pub holders: Vec<Arc<Consumer>>,
    /// The node of that one, or the only one that it can go to.
    pub node: Option<Text>,
    /// False in the mode `warn`.
    pub rejects: bool,
    /// The problem and its fix, a line each.
    pub message: String,
}

impl Verdict {
    pub fn rejection(&self) -> Option<&Conflict> {
        self.conflicts.first().filter(|conflict| conflict.rejects)
    }
}

pub fn judge(
    newcomer: &Consumer,
    cluster: &Cluster,
    reserved: &[Reservation],
    settings: &Settings,
    now: Timestamp,
) -> Verdict {
    let mut verdict = Verdict::default();
    for guard in Guard::all(newcomer, cluster, settings, &mut verdict.warnings) {
        if guard.mode == Rwo::Off {
            continue;
        }
        let routes = cluster.routes_to(guard.source);
        let holders = holders(newcomer, &routes, cluster, reserved, now);
        if guard.mode == Rwo::Exclusive
            || (guard.mode.rejects() && guard.nature != Nature::NetworkFileSystem)
        {
            // Two rivals always have one of these in common: a pod that names a disk inline also
            // reserves each claim on it.
            let meeting_points = routes
                .into_iter()
                .filter(|route| route == guard.source || matches!(route, Source::Claim(_)));
            verdict.to_reserve.extend(meeting_points);
        }
        let contest = Contest { newcomer, cluster, guard, holders, now };
        match contest.decide() {
            None => {}
            Some(Ok((holder, reason))) => {
                verdict.warnings.push(message::shared(&contest, holder, reason));
            }
            Some(Err(holder)) => {
                let conflict = contest.conflict_with(holder);
                if !conflict.rejects {
                    verdict.warnings.extend(conflict.message.lines().map(String::from));
                }
                verdict.conflicts.push(conflict);
            }
        }
    }
    verdict.conflicts.sort_by_key(|conflict| !conflict.rejects);
    verdict.to_reserve.sort_unstable();
    verdict.to_reserve.dedup();
    verdict
}
