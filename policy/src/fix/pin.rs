//! Rules that send a pod to another's node.

use std::collections::BTreeMap;
use std::fmt;

use mountguard_model::{Beside, Text};
use serde_json::json;

use crate::consumer::Consumer;
use crate::source::VolumeSource;

/// A label that we only ever suggest, for pods that have no other in common.
const SHARES: &str = "mountguard.io/shares";
const MAX_LABEL_VALUE: usize = 63;

/// It prints as a line of YAML, and then any further steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pin {
    PodAffinity(BTreeMap<Text, Text>),
    /// For a label that both pods have yet to be given.
    NewLabel(Text),
    Hostname(Text),
}

impl Pin {
    /// To the node of this pod and of its successors, if any of its labels last.
    pub(crate) fn beside(holder: &Consumer) -> Option<Self> {
        Some(lasting_labels(holder)).filter(|labels| !labels.is_empty()).map(Self::PodAffinity)
    }

    /// To the node of a pod that will end. With no such pod left, the scheduler takes only a pod that
    /// its own affinity selects, so the labels must be the newcomer's too.
    pub(crate) fn among_runs(
        newcomer: &Consumer,
        holder: &Consumer,
        source: &VolumeSource,
    ) -> Self {
        let mut common = lasting_labels(holder);
        common.retain(|key, value| newcomer.labels.get(key) == Some(value));
        if !common.is_empty() {
            return Self::PodAffinity(common);
        }
        let name = match source {
            VolumeSource::Claim(claim) => claim.name.as_str(),
            VolumeSource::Disk(_) => "disk",
        };
        let is_allowed = |it: &char| it.is_ascii_alphanumeric() || "-.".contains(*it);
        let value: Text = name.chars().filter(is_allowed).take(MAX_LABEL_VALUE).collect();
        Self::NewLabel(value.trim_matches(['-', '.']).into())
    }

    /// Whether this is a new label that the pod was given on our earlier advice.
    pub(crate) fn has_been_added_to(&self, pod: &Consumer) -> bool {
        matches!(self, Self::NewLabel(value) if pod.labels.get(SHARES) == Some(value))
            && !pod.beside().is_empty()
    }
}

fn lasting_labels(pod: &Consumer) -> BTreeMap<Text, Text> {
    let replaced = pod.controller.as_ref().filter(|it| Some(*it) != pod.workload().as_ref());
    pod.labels.lasting(replaced.map(|it| it.name.as_str()))
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hostname(name) => Beside::Hostname(name.clone()).fmt(f),
            Self::PodAffinity(labels) => Beside::PodsWith(labels.clone()).fmt(f),
            Self::NewLabel(value) => {
                let label = json!({ SHARES: value });
                writeln!(f, "{}", Beside::PodsWith([(SHARES.into(), value.clone())].into()))?;
                write!(
                    f,
                    "Each new pod on this volume needs that affinity, and can start once the pods \
                     without it have ended. Add to its labels: {label}"
                )
            }
        }
    }
}
