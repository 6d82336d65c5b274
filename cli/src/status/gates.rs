//! The pods behind our gate, and their lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use mountguard_model::{Name, Pod, Seniority, Text};
use serde::Serialize;

const MAX_LINES: usize = 10;

pub(super) struct GatedPod {
    namespace: Text,
    seniority: Seniority,
    /// Those for which it is in line.
    claims: Vec<Text>,
}

#[derive(Serialize)]
pub(super) struct Gates {
    pub pods: usize,
    /// Why no controller will release them. None if one will, or may, or there are none.
    pub stranded: Option<String>,
    pub longest_lines: Vec<Line>,
}

#[derive(Serialize)]
pub(super) struct Line {
    pub namespace: Text,
    pub claim: Text,
    pub pods: usize,
    pub oldest: Text,
    pub since: jiff::Timestamp,
}

impl From<&Pod> for GatedPod {
    fn from(pod: &Pod) -> Self {
        let claims = pod.awaited_claims().into_keys().filter(|_| pod.is_in_line()).collect();
        Self { namespace: pod.metadata.namespace.clone(), seniority: pod.seniority(), claims }
    }
}

impl Gates {
    pub(super) fn new(pods: &[GatedPod], no_leader: Option<String>) -> Self {
        let mut lines = BTreeMap::<Name, (usize, &Seniority)>::new();
        for GatedPod { namespace, seniority, claims } in pods {
            for claim in claims {
                let (length, oldest) =
                    lines.entry(Name::new(namespace, claim)).or_insert((0, seniority));
                (*length, *oldest) = (*length + 1, seniority.min(oldest));
            }
        }
        let lines = lines.into_iter().sorted_by_key(|(_, (length, _))| Reverse(*length));
        let longest_lines = lines.take(MAX_LINES).map(|(claim, (pods, oldest))| Line {
            namespace: claim.namespace,
            claim: claim.name,
            pods,
            oldest: oldest.name.clone(),
            since: oldest.created,
        });
        Self {
            pods: pods.len(),
            stranded: no_leader.filter(|_| !pods.is_empty()),
            longest_lines: longest_lines.collect(),
        }
    }
}
