//! Two volumes with one device name on a node, as far as VolumeAttachments show.

use std::collections::{BTreeMap, BTreeSet};

use mountguard_device::DeviceName;

use super::{Finding, FindingKind};
use crate::object::{Attachment, Id, Kind};
use crate::output::shell_word;

pub(super) fn conflicts(attachments: &[Attachment]) -> Vec<Finding> {
    let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
    for Attachment { metadata, spec, status } in attachments.iter().filter(|it| it.status.attached)
    {
        let context = |key: &str| status.attachment_metadata.get(key).map(String::as_str);
        let Some(name) = DeviceName::from_publish_context(context) else { continue };
        let volume = match spec.source.persistent_volume_name.as_str() {
            "" => metadata.id(Kind::VolumeAttachment).to_string(),
            volume => format!("pv/{volume}"),
        };
        let state = if metadata.deletion_timestamp.is_some() { " (being detached)" } else { "" };
        holders
            .entry((&spec.node_name, &spec.attacher, name))
            .or_default()
            .insert(format!("{volume}{state}"));
    }
    let contested = holders.into_iter().filter(|(_, volumes)| volumes.len() > 1);
    contested
        .map(|((node, driver, name), volumes)| {
            let text = format!(
                "{driver} gave {name} to {}, so a pod may mount the wrong disk.\n\
                 Fix: keep new pods off the node, and see at the provider which disk has that name: kubectl cordon {}",
                Vec::from_iter(volumes).join(" and "),
                shell_word(node),
            );
            Finding::new(FindingKind::DeviceNameConflict, &Id::new(Kind::Node, "", node), &text)
        })
        .collect()
}
