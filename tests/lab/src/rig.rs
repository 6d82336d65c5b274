//! The lab's driver and a sidecar as processes of this machine, with a plain gRPC client in the
//! place of Kubernetes. It has no disks, so it needs no root.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mountguard_lab_driver::csi::controller_client::ControllerClient;
use mountguard_lab_driver::csi::node_client::NodeClient;
use mountguard_lab_driver::{Cloud, csi};
use tonic::transport::{Channel, Endpoint};

use crate::lab::{self, RUNTIME};
use crate::process::Process;
use crate::sidecar::Sidecar;
use crate::wait::{eventually, until};

pub const NODE: &str = "rig";

pub struct Rig {
    pub folder: PathBuf,
    pub driver: Process,
    pub relay: Relay,
    pub controller: ControllerClient<Channel>,
    node: NodeClient<Channel>,
}

/// A sidecar from `FOLDER/csi.sock` to `FOLDER/driver.sock`.
pub struct Relay {
    pub process: Process,
    pub sidecar: Sidecar,
    pub admin: String,
}

impl Relay {
    pub fn start(folder: &Path, flags: &[&str]) -> Self {
        let at = folder.display();
        let usual = format!(
            "--listen={at}/csi.sock --upstream={at}/driver.sock --state-dir={at}/state \
             --api-listen=127.0.0.1:0 --admin-listen=127.0.0.1:0 --min-free-inotify=0 --poll-interval=100ms"
        );
        let process =
            Process::start("mountguard-sidecar", usual.split(' ').chain(flags.iter().copied()));
        let [api, admin] = ["api", "admin"]
            .map(|port| process.logged("port", port)["address"].as_str().unwrap().to_owned());
        until("the sidecar to listen", || folder.join("csi.sock").exists());
        Self { sidecar: Sidecar::at(&api), process, admin }
    }
}

impl Rig {
    pub fn start(flags: &[&str]) -> Self {
        let folder = lab::scratch("rig");
        let at = folder.display();
        let serve = format!(
            "serve --endpoint=unix:{at}/driver.sock --cloud={at} --node={NODE} --disks=none"
        );
        let driver = Process::start("lab-driver", serve.split(' '));
        let relay = Relay::start(&folder, flags);
        let socket = Endpoint::try_from(format!("unix://{at}/csi.sock")).unwrap();
        let channel = eventually("the socket", || RUNTIME.block_on(socket.connect()).ok());
        Self {
            folder,
            driver,
            relay,
            controller: ControllerClient::new(channel.clone()),
            node: NodeClient::new(channel),
        }
    }

    /// Its claims are in the namespace `default`.
    pub fn cloud(&self) -> Cloud {
        Cloud::new(&self.folder)
    }

    /// Returns the volume's ID.
    pub fn create(&self, name: &str, naming: &str) -> String {
        let request = csi::Create {
            name: name.into(),
            parameters: [("naming".into(), naming.into())].into(),
            ..Default::default()
        };
        RUNTIME
            .block_on(self.controller.clone().create_volume(request))
            .unwrap()
            .into_inner()
            .volume
            .unwrap()
            .id
    }

    /// Attaches, stages and publishes, and returns the `publish_context`.
    pub fn mount(&self, volume: &str) -> HashMap<String, String> {
        let (mut controller, mut node, volume_id) =
            (self.controller.clone(), self.node.clone(), || volume.to_owned());
        RUNTIME.block_on(async {
            let attach = csi::Attach { volume_id: volume_id(), node_id: NODE.into(), access: None };
            let context = controller
                .controller_publish_volume(attach)
                .await
                .unwrap()
                .into_inner()
                .publish_context;
            let (staging_path, target_path) =
                (format!("/staged/{volume}"), format!("/published/{volume}"));
            let stage = csi::Stage {
                volume_id: volume_id(),
                publish_context: context.clone(),
                staging_path,
                ..Default::default()
            };
            node.node_stage_volume(stage).await.unwrap();
            let publish = csi::Publish {
                volume_id: volume_id(),
                publish_context: context.clone(),
                target_path,
                ..Default::default()
            };
            node.node_publish_volume(publish).await.unwrap();
            context
        })
    }

    pub fn unmount(&self, volume: &str) {
        let (mut controller, mut node) = (self.controller.clone(), self.node.clone());
        let at =
            |folder| csi::Unmount { volume_id: volume.into(), path: format!("/{folder}/{volume}") };
        RUNTIME.block_on(async {
            node.node_unpublish_volume(at("published")).await.unwrap();
            node.node_unstage_volume(at("staged")).await.unwrap();
            controller
                .controller_unpublish_volume(csi::Detach {
                    volume_id: volume.into(),
                    node_id: NODE.into(),
                })
                .await
                .unwrap();
        });
    }
}
