//! The CSI node service: finding a volume's device and mounting it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use tonic::{Request, Response, Status};

use crate::cloud::Volume;
use crate::csi::node_capabilities::{Call, Calls, Capability};
use crate::csi::node_server::Node;
use crate::csi::{Access, Empty, NodeCapabilities, NodeInfo, Publish, Stage, Unmount};
use crate::disk;
use crate::fault::{Effect, Step};
use crate::plugin::{Disks, Plugin, Reply};

#[tonic::async_trait]
impl Node for Plugin {
    async fn node_get_info(&self, _: Request<Empty>) -> Reply<NodeInfo> {
        Ok(Response::new(NodeInfo { node_id: self.node.clone() }))
    }

    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<NodeCapabilities> {
        let stage = Capability { calls: Some(Calls { call: Call::Stage.into() }) };
        Ok(Response::new(NodeCapabilities { capabilities: vec![stage] }))
    }

    async fn node_stage_volume(&self, request: Request<Stage>) -> Reply<Empty> {
        let Stage { volume_id, publish_context, staging_path, access, .. } = request.into_inner();
        self.perform(Step::Stage, self.find(&volume_id)?, move |plugin, volume, effect| {
            if !is_block(access)
                && let Some(device) = plugin.device(volume, &publish_context, effect)?
            {
                disk::mount_ext4(&device, Path::new(&staging_path))?;
            }
            Ok(Empty {})
        })
        .await
    }

    async fn node_publish_volume(&self, request: Request<Publish>) -> Reply<Empty> {
        let Publish { volume_id, publish_context, staging_path, target_path, access, read_only } =
            request.into_inner();
        self.perform(Step::Publish, self.find(&volume_id)?, move |plugin, volume, effect| {
            if let Some(device) = plugin.device(volume, &publish_context, effect)? {
                let source = if is_block(access) { device } else { staging_path.into() };
                disk::bind(&source, Path::new(&target_path), read_only)?;
            }
            Ok(Empty {})
        })
        .await
    }

    async fn node_unpublish_volume(&self, request: Request<Unmount>) -> Reply<Empty> {
        self.unmount(Step::Unpublish, request.into_inner()).await
    }

    async fn node_unstage_volume(&self, request: Request<Unmount>) -> Reply<Empty> {
        self.unmount(Step::Unstage, request.into_inner()).await
    }
}

fn is_block(access: Option<Access>) -> bool {
    access.is_some_and(|access| access.block.is_some())
}

impl Plugin {
    /// The loop device behind the name in `publish_context`.
    fn device(
        &self,
        volume: Volume,
        publish_context: &HashMap<String, String>,
        effect: Option<Effect>,
    ) -> Result<Option<PathBuf>, Status> {
        let name = publish_context.get(volume.naming.key()).map_or("", String::as_str);
        let attachment = match effect {
            Some(Effect::WrongDisk { claim }) => self
                .cloud
                .volumes()?
                .into_iter()
                .find(|other| other.claim == claim)
                .and_then(|other| other.attachment),
            _ => volume.attachment.filter(|attachment| attachment.name == name),
        };
        let here = attachment.filter(|attachment| attachment.node == self.node);
        Ok(here
            .ok_or_else(|| Status::not_found(format!("Failed to find device path {name}")))?
            .device)
    }

    async fn unmount(&self, step: Step, Unmount { volume_id, path }: Unmount) -> Reply<Empty> {
        self.perform(step, self.find(&volume_id)?, move |plugin, _, _| {
            if plugin.disks == Disks::Loop {
                disk::unmount(Path::new(&path))?;
                if step == Step::Unpublish {
                    let _ = fs::remove_dir(&path).or_else(|_| fs::remove_file(&path));
                }
            }
            Ok(Empty {})
        })
        .await
    }
}
