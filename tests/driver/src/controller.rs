//! The CSI controller service: making disks and attaching them.

use clap::ValueEnum;
use sha2::{Digest, Sha256};
use tonic::{Request, Response, Status};

use crate::cable::Cable;
use crate::cloud::{Attachment, Naming, Volume};
use crate::csi::controller_server::Controller;
use crate::csi::{
    Attach, Attached, Create, Created, Delete, Detach, Empty, Expand, Expanded, created,
};
use crate::fault::{Effect, Step};
use crate::names::{CLAIM_NAME, CLAIM_NAMESPACE};
use crate::plugin::{Disks, Plugin, Reply};
use crate::{disk, ext4};

#[tonic::async_trait]
impl Controller for Plugin {
    async fn create_volume(&self, request: Request<Create>) -> Reply<Created> {
        let Create { name, size, access, parameters } = request.into_inner();
        let parameter =
            |key: &str, default: &'static str| parameters.get(key).map_or(default, String::as_str);
        let number = |key| {
            parameter(key, "0")
                .parse()
                .map_err(|_| Status::invalid_argument(format!("{key} is no number")))
        };
        let files = number("files")?;
        let bytes = size.unwrap_or_default().bytes;
        let is_block = access.iter().any(|access| access.block.is_some());
        let volume = Volume {
            id: format!("vol-{:.17x}", Sha256::digest(&name)),
            claim: format!(
                "{}/{}",
                parameter(CLAIM_NAMESPACE, "default"),
                parameters.get(CLAIM_NAME).unwrap_or(&name)
            ),
            naming: Naming::from_str(parameter("naming", "device-path"), true)
                .map_err(Status::invalid_argument)?,
            skip_names: number("skip-names")?,
            bytes: bytes.unsigned_abs(),
            ceiling: (!is_block).then(|| bytes.unsigned_abs() + ext4::HEADROOM),
            attachment: None,
        };
        self.perform(Step::Create, volume, move |plugin, volume, _| {
            if plugin.cloud.volume(&volume.id)?.is_none() {
                if plugin.disks == Disks::Loop {
                    let path = plugin.cloud.disk(&volume.id);
                    disk::set_size(&path, volume.ceiling.unwrap_or(volume.bytes))?;
                    if !is_block {
                        disk::format(&path, files)?;
                    }
                }
                plugin.cloud.save(&volume)?;
            }
            Ok(Created { volume: Some(created::Volume { bytes, id: volume.id }) })
        })
        .await
    }

    async fn delete_volume(&self, request: Request<Delete>) -> Reply<Empty> {
        let Some(volume) = self.cloud.volume(&request.get_ref().volume_id)? else {
            return Ok(Response::new(Empty {}));
        };
        self.perform(Step::Delete, volume, |plugin, volume, _| {
            if let Some(attachment) = volume.attachment {
                return Err(Status::failed_precondition(format!(
                    "{} is attached to {}",
                    volume.id, attachment.node
                )));
            }
            plugin.cloud.remove(&volume.id)?;
            Ok(Empty {})
        })
        .await
    }

    async fn controller_publish_volume(&self, request: Request<Attach>) -> Reply<Attached> {
        let Attach { volume_id, node_id, .. } = request.into_inner();
        self.perform(Step::Attach, self.find(&volume_id)?, move |plugin, volume, effect| {
            let key = volume.naming.key().to_owned();
            let name = match &volume.attachment {
                None => plugin.attach(volume, node_id, effect)?,
                Some(attachment) if attachment.node == node_id => attachment.name.clone(),
                Some(attachment) => {
                    return Err(Status::internal(format!(
                        "Could not attach volume \"{volume_id}\" to node \"{node_id}\": VolumeInUse on {}",
                        attachment.node
                    )));
                }
            };
            Ok(Attached { publish_context: [(key, name)].into() })
        })
        .await
    }

    async fn controller_unpublish_volume(&self, request: Request<Detach>) -> Reply<Empty> {
        let Detach { volume_id, node_id } = request.into_inner();
        let Some(volume) = self.cloud.volume(&volume_id)? else {
            return Ok(Response::new(Empty {}));
        };
        self.perform(Step::Detach, volume, move |plugin, mut volume, _| {
            if let Some(attachment) =
                volume.attachment.take_if(|attachment| attachment.node == node_id)
            {
                if let Some(device) = &attachment.device {
                    // Linux would keep the device for as long as the node has it mounted.
                    Cable::between(device, &plugin.cloud.disk(&volume_id))?
                        .as_ref()
                        .map(Cable::pull)
                        .transpose()?;
                }
                // Saved first: a retry must never detach a device that has since gone to someone else.
                plugin.cloud.save(&volume)?;
                attachment.device.as_deref().map(disk::detach).transpose()?;
            }
            Ok(Empty {})
        })
        .await
    }

    async fn controller_expand_volume(&self, request: Request<Expand>) -> Reply<Expanded> {
        let Expand { volume_id, size } = request.into_inner();
        let wanted = size.unwrap_or_default().bytes.unsigned_abs();
        self.perform(Step::Expand, self.find(&volume_id)?, move |plugin, mut volume, _| {
            volume.bytes = volume.bytes.max(wanted);
            match volume.ceiling {
                Some(ceiling) if wanted > ceiling => {
                    return Err(Status::out_of_range(format!(
                        "{volume_id} cannot grow beyond {}Mi",
                        ceiling >> 20
                    )));
                }
                None if plugin.disks == Disks::Loop => {
                    disk::set_size(&plugin.cloud.disk(&volume_id), volume.bytes)?;
                }
                _ => {}
            }
            plugin.cloud.save(&volume)?;
            Ok(Expanded { bytes: volume.bytes.cast_signed(), needs_node: true })
        })
        .await
    }
}

impl Plugin {
    /// Attaches the volume under the first name that is free on the node, and returns that name.
    fn attach(
        &self,
        mut volume: Volume,
        node: String,
        effect: Option<Effect>,
    ) -> Result<String, Status> {
        let _naming = self.naming.lock();
        let name = if let Some(Effect::GiveName { name }) = effect {
            name
        } else {
            let attachments =
                self.cloud.volumes()?.into_iter().filter_map(|volume| volume.attachment);
            let taken: Vec<_> =
                attachments.filter(|other| other.node == node).map(|other| other.name).collect();
            let free = volume
                .naming
                .names()
                .into_iter()
                .skip(volume.skip_names)
                .find(|name| !taken.contains(name));
            free.ok_or_else(|| {
                Status::resource_exhausted(format!("Attachment limit exceeded on node \"{node}\""))
            })?
        };
        let device = (self.disks == Disks::Loop)
            .then(|| disk::attach(&self.cloud.disk(&volume.id)))
            .transpose()?;
        volume.attachment = Some(Attachment { node, name: name.clone(), device });
        self.cloud.save(&volume)?;
        Ok(name)
    }
}
