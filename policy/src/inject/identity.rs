//! Keeps the driver's cloud identity from the sidecar.
//!
//! A cloud's own webhook gives its token to every container that an annotation does not name. On
//! EKS it acts on the service account, which a pod does not show, so every pod gets the annotations.

use itertools::Itertools;
use mountguard_model::DriverPod;

use super::names::NAME;

/// Each annotation and its separator. The first is for both IRSA and EKS Pod Identity.
const SKIP_LISTS: [(&str, &str); 2] =
    [("eks.amazonaws.com/skip-containers", ","), ("azure.workload.identity/skip-containers", ";")];

struct SkipList<'a> {
    key: &'static str,
    separator: &'static str,
    /// Not trimmed, since EKS does not trim them.
    names: Vec<&'a str>,
    /// Such as the line end of a YAML block, after which EKS reads no more.
    tail: &'a str,
}

impl SkipList<'_> {
    fn spell(&self) -> String {
        self.names.join(self.separator) + self.tail
    }
}

fn lists(pod: &DriverPod) -> impl Iterator<Item = SkipList<'_>> {
    SKIP_LISTS.into_iter().map(|(key, separator)| {
        let value = pod.metadata.annotations.get(key).unwrap_or_default();
        let (names, tail) = value.split_at(value.trim_end_matches('\n').len());
        let names = names.split(separator).filter(|_| !names.is_empty()).collect_vec();
        SkipList { key, separator, names, tail }
    })
}

/// The annotations that name the sidecar already.
pub(super) fn withheld(pod: &DriverPod) -> impl Iterator<Item = &'static str> {
    lists(pod).filter(|list| list.names.contains(&NAME)).map(|list| list.key)
}

/// The other annotations, with the sidecar added.
pub(super) fn withhold(pod: &DriverPod) -> impl Iterator<Item = (&'static str, String)> {
    lists(pod).filter(|list| !list.names.contains(&NAME)).map(|mut list| {
        list.names.push(NAME);
        (list.key, list.spell())
    })
}

/// The annotations that name the sidecar, without it. None where no name is left.
pub(super) fn restore(pod: &DriverPod) -> impl Iterator<Item = (&'static str, Option<String>)> {
    lists(pod).filter(|list| list.names.contains(&NAME)).map(|mut list| {
        list.names.retain(|name| *name != NAME);
        (list.key, (!list.names.is_empty()).then(|| list.spell()))
    })
}
