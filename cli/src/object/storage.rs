//! Claims, volumes, attachments and drivers.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::{Id, Kind, Metadata, fields};

fields! {
    Claim { metadata: Metadata, spec: ClaimSpec, status: ClaimStatus }
    ClaimSpec { volume_name: String, storage_class_name: Option<String> }
    ClaimStatus { phase: String }

    Volume { metadata: Metadata, spec: VolumeSpec }
    VolumeSpec {
        access_modes: Vec<String>,
        volume_mode: String,
        csi: Option<Csi>,
        local: Option<IgnoredAny>,
        node_affinity: NodeAffinity,
    }
    Csi { driver: String, volume_handle: String }
    NodeAffinity { required: NodeSelector }
    NodeSelector { node_selector_terms: Vec<Term> }
    Term { match_expressions: Vec<Requirement> }
    Requirement { key: String, operator: String, values: Vec<String> }

    Class { metadata: Metadata, provisioner: String, volume_binding_mode: String }

    Attachment { metadata: Metadata, spec: AttachmentSpec, status: AttachmentStatus }
    AttachmentSpec { attacher: String, node_name: String, source: AttachmentSource }
    AttachmentSource { persistent_volume_name: String }
    AttachmentStatus {
        attached: bool,
        attachment_metadata: BTreeMap<String, String>,
        attach_error: Option<AttachmentError>,
        detach_error: Option<AttachmentError>,
    }
    AttachmentError { message: String }

    CsiNode { metadata: Metadata, spec: CsiNodeSpec }
    CsiNodeSpec { drivers: Vec<Registration> }
    Registration { name: String, #[serde(rename = "nodeID")] node_id: String }

    CsiDriver { metadata: Metadata, spec: CsiDriverSpec }
    CsiDriverSpec { attach_required: Option<bool>, fs_group_policy: String }
}

impl Claim {
    pub(crate) fn id(&self) -> Id {
        self.metadata.id(Kind::PersistentVolumeClaim)
    }

    pub(crate) fn is_stuck(&self) -> bool {
        matches!(&*self.status.phase, "Pending" | "Lost")
    }

    pub(crate) fn class(&self) -> Option<&str> {
        let annotated = self.metadata.annotations.beta_class.as_deref();
        annotated.or(self.spec.storage_class_name.as_deref()).filter(|class| !class.is_empty())
    }

    /// Set once Kubernetes has handed the claim over.
    pub(crate) fn provisioner(&self) -> Option<&str> {
        let annotations = &self.metadata.annotations;
        annotations.provisioner.as_deref().or(annotations.beta_provisioner.as_deref())
    }

    /// The name that its volume has, or that a provisioner would give it.
    pub(crate) fn volume_name(&self) -> String {
        match self.spec.volume_name.as_str() {
            "" => format!("pvc-{}", self.metadata.uid),
            name => name.into(),
        }
    }
}

impl Volume {
    /// Whether Kubernetes refuses to attach it to a second node.
    pub(crate) fn is_single_node(&self) -> bool {
        let modes = &self.spec.access_modes;
        !modes.is_empty() && !modes.iter().any(|mode| mode.ends_with("Many"))
    }

    /// Where it can be used, in words. Empty if that is anywhere.
    pub(crate) fn place(&self) -> String {
        let terms = self.spec.node_affinity.required.node_selector_terms.iter().map(|term| {
            let parts =
                term.match_expressions.iter().map(|Requirement { key, operator, values }| {
                    format!("{key} {} ({})", operator.to_lowercase(), values.join(", "))
                });
            parts.collect::<Vec<_>>().join(" and ")
        });
        terms.collect::<Vec<_>>().join(", or ")
    }
}

impl CsiNode {
    pub(crate) fn node_id(&self, driver: &str) -> Option<&str> {
        let registration = self.spec.drivers.iter().find(|registered| registered.name == driver);
        registration.map(|registration| registration.node_id.as_str())
    }
}
