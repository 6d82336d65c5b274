//! The CSI node service: finding a volume's device and mounting it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use tonic::{Request, Response, Status};

use crate::cloud::Volume;
use crate::csi::measured::{Condition, Unit, Usage};
use crate::csi::node_capabilities::{Call, Calls, Capability};
use crate::csi::node_server::Node;
use crate::csi::{
    Access, Empty, Measure, Measured, NodeCapabilities, NodeExpand, NodeInfo, Publish, Stage,
    Unmount,
};
use crate::fault::{Effect, Step};
use crate::plugin::{Disks, Plugin, Reply, on_own_thread};
use crate::{disk, ext4};

#[tonic::async_trait]
impl Node for Plugin {
    async fn node_get_info(&self, _: Request<Empty>) -> Reply<NodeInfo> {
        Ok(Response::new(NodeInfo { node_id: self.node.clone() }))
    }

    async fn node_get_capabilities(&self, _: Request<Empty>) -> Reply<NodeCapabilities> {
        let capabilities = [Call::Stage, Call::Stats, Call::Expand, Call::Condition]
            .map(|call| Capability { calls: Some(Calls { call: call.into() }) });
        Ok(Response::new(NodeCapabilities { capabilities: capabilities.into() }))
    }

    async fn node_stage_volume(&self, request: Request<Stage>) -> Reply<Empty> {
        let Stage { volume_id, publish_context, staging_path, access, .. } = request.into_inner();
        self.perform(Step::Stage, self.find(&volume_id)?, move |plugin, volume, effect| {
            let spare = volume.spare();
            if !is_block(access)
                && let Some(device) = plugin.device(volume, &publish_context, effect)?
            {
                disk::mount_ext4(&device, Path::new(&staging_path))?;
                ext4::hold_back(&device, spare)?;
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

    async fn node_expand_volume(&self, request: Request<NodeExpand>) -> Reply<Empty> {
        self.perform(Step::NodeExpand, self.find(&request.get_ref().volume_id)?, |_, volume, _| {
            match (volume.device(), volume.ceiling) {
                (Some(device), Some(_)) => ext4::hold_back(device, volume.spare())?,
                (Some(device), None) => disk::refresh_size(device)?,
                (None, _) => {}
            }
            Ok(Empty {})
        })
        .await
    }

    /// It takes no lock on the volume, so it neither refuses another call nor is refused.
    async fn node_get_volume_stats(&self, request: Request<Measure>) -> Reply<Measured> {
        let Measure { volume_id, path } = request.into_inner();
        let (plugin, volume) = (self.clone(), self.find(&volume_id)?);
        on_own_thread(move || {
            let effect = plugin.suffer(Step::Stats, &volume.claim)?;
            measure(&volume, Path::new(&path), effect)
        })
        .await
    }
}

fn measure(volume: &Volume, path: &Path, effect: Option<Effect>) -> Result<Measured, Status> {
    let mut usage = vec![Usage {
        total: volume.bytes.cast_signed(),
        unit: Unit::Bytes.into(),
        ..Usage::default()
    }];
    let mut trouble = None;
    if let Some(device) = volume.device().filter(|_| volume.ceiling.is_some()) {
        // Or it would measure the machine's own disk.
        if !disk::is_mounted(path)? {
            return Err(Status::not_found(format!("{} is not mounted", path.display())));
        }
        usage = ext4::usage(path, volume.spare())?;
        trouble = ext4::is_stopped_by_errors(device, path)?
            .then(|| format!("the file system on {} is read-only after errors", device.display()));
    }
    if let Some(Effect::Abnormal { message }) = effect {
        trouble = Some(message);
    }
    let condition = Condition {
        abnormal: trouble.is_some(),
        message: trouble.unwrap_or_else(|| "the volume is healthy".into()),
    };
    Ok(Measured { usage, condition: Some(condition) })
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
        let disks = self.disks;
        let work = move || {
            if disks == Disks::Loop {
                disk::unmount(Path::new(&path))?;
                if step == Step::Unpublish {
                    let _ = fs::remove_dir(&path).or_else(|_| fs::remove_file(&path));
                }
            }
            Ok(Empty {})
        };
        match self.cloud.volume(&volume_id)? {
            Some(volume) => self.perform(step, volume, move |_, _, _| work()).await,
            // A node that was away may still have mounted what has since been deleted.
            None => on_own_thread(work).await,
        }
    }
}
