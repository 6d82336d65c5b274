//! Whether a message is about another node than the pod's.

use std::collections::HashSet;

use itertools::Itertools;
use regex::regex;

use crate::cause::Cause;
use crate::evidence::Message;
use crate::index::Index;
use crate::matcher::Match;
use crate::table::{attach, mount, provision};

/// Any node that these name is the one that they were tried on.
const OF_THE_NODE: [&Cause; 4] = [
    &provision::ATTACH_LIMIT,
    &attach::DEVICE_NAME_IN_USE,
    &attach::DISK_TYPE_INCOMPATIBLE,
    &mount::DRIVER_NOT_REGISTERED,
];
/// These name another node although they are about this one.
const OF_TWO_NODES: [&Cause; 4] = [
    &attach::MULTI_ATTACH,
    &attach::FORCE_DETACH,
    &attach::RBD_IMAGE_IN_USE,
    &attach::INSTANCE_NOT_FOUND,
];

pub(crate) struct Place<'a> {
    index: &'a Index,
    /// The node's name, then the IDs that drivers know it by.
    names: Vec<&'a str>,
    earlier: HashSet<&'a str>,
}

impl<'a> Place<'a> {
    /// `placements` are all the nodes that a pod of this name has been on.
    pub(crate) fn new(index: &'a Index, node: &'a str, placements: &[&'a str]) -> Self {
        let drivers = index.csi_nodes.get(node).into_iter().flat_map(|it| &it.spec.drivers);
        let names = [node].into_iter().chain(drivers.map(|it| it.node_id.as_str())).collect();
        Self { index, names, earlier: placements.iter().copied().collect() }
    }

    pub(crate) fn excludes(&self, Message { text, host, .. }: &Message, matched: Match) -> bool {
        let is_one_of =
            |causes: &[&Cause]| matched.wording.is_some_and(|(it, _)| causes.contains(&it));
        if self.names[0].is_empty() {
            return false;
        } else if !host.is_empty() {
            return self.is_another(host);
        } else if is_one_of(&OF_TWO_NODES) || regex!("(?i)detach|unpublish").is_match(text) {
            return false;
        }
        // The sender, or the node that a volume was to go to. A driver may also name a storage node.
        let target = regex!(
            r#"(?:(?:volume|disk) \S+ (?:on|to|from) (?:node|instance)|kubelet,|\{kubelet|CSINode) \\*"?([a-z0-9][\w.-]*\w)|\d ([a-z][\w.-]*) kubelet\["#
        );
        let any = regex!(r#"(?:node|instance|CSINode) \\*"?([a-z0-9][\w.-]*\w)"#);
        let others = any.captures_iter(if is_one_of(&OF_THE_NODE) { text } else { "" });
        let nodes =
            target.captures_iter(text).chain(others).filter_map(|it| it.get(1).or(it.get(2)));
        let nodes = nodes.map(|it| it.as_str()).collect_vec();
        nodes.iter().any(|it| self.is_another(it)) && !nodes.iter().any(|it| self.is_own(it))
    }

    fn is_own(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// A driver may call the pod's own node by an ID that we do not know. So a name must be a known
    /// node's, or have the form of one of ours.
    fn is_another(&self, name: &str) -> bool {
        let has_its_form = |own: &&str| own.len() == name.len() && own.get(..2) == name.get(..2);
        !self.is_own(name)
            && (self.index.nodes.contains_key(name)
                || self.earlier.contains(name)
                || self.names.iter().any(has_its_form))
    }
}
