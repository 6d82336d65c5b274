//! Two volumes with one device name on a node, as far as VolumeAttachments show.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use mountguard_device::{DeviceName, is_xen_instance_type};
use mountguard_model::{Kind, ObjectRef, Text, VolumeAttachment, shell_word};
use mountguard_policy::ClusterView;

use super::finding::{Finding, FindingKind};

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

pub(super) fn conflicts(attachments: &[VolumeAttachment], cluster: &ClusterView) -> Vec<Finding> {
    let mut holders = BTreeMap::<_, BTreeSet<_>>::new();
    for VolumeAttachment { metadata, spec, status } in
        attachments.iter().filter(|it| it.status.attached)
    {
        let context = |key: &str| status.attachment_metadata.get(key).map(Text::as_str);
        let Some(name) = DeviceName::from_publish_context(context) else { continue };
        let machine = cluster.node_labels(&spec.node_name).and_then(|it| it.get(INSTANCE_TYPE));
        let name = if machine.is_some_and(is_xen_instance_type) { name.on_xen() } else { name };
        let volume = match spec.source.persistent_volume_name.as_str() {
            "" => metadata.id(Kind::VolumeAttachment).to_string(),
            volume => format!("pv/{volume}"),
        };
        let state = if metadata.is_terminating() { " (being detached)" } else { "" };
        let device = (&spec.node_name, &spec.attacher, name);
        holders.entry(device).or_default().insert(format!("{volume}{state}"));
    }
    let contested = holders.into_iter().filter(|(_, volumes)| volumes.len() > 1);
    contested
        .map(|((node, driver, name), volumes)| {
            let volumes = volumes.iter().join(" and ");
            let text =
                format!("{driver} gave {name} to {volumes}, so a pod may mount the wrong disk.");
            let fix = format!(
                "keep new pods off the node, and see at the provider which disk has that name: \
                 kubectl cordon {}",
                shell_word(node)
            );
            let node = ObjectRef::new(Kind::Node, "", node).into();
            Finding::new(FindingKind::DeviceNameConflict, node, &text).with_fix(&fix)
        })
        .collect()
}
