//! Plays the part of node-driver-registrar.

use std::path::Path;
use std::time::Duration;

use tonic::transport::Channel;
use tonic::{Request, Response};

use self::api::registration_server::{Registration, RegistrationServer};
use crate::csi::identity_client::IdentityClient;
use crate::plugin::Reply;
use crate::{csi, socket};

#[allow(clippy::pedantic, unreachable_pub, dead_code, reason = "generated code")]
mod api {
    tonic::include_proto!("pluginregistration");
}

/// Waits for the driver, then points the kubelet at `socket`.
pub async fn run_registrar(driver: Channel, socket: String) -> anyhow::Result<()> {
    let mut driver = IdentityClient::new(driver);
    let name = loop {
        match driver.get_plugin_info(csi::Empty {}).await {
            Ok(info) => break info.into_inner().name,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    };
    let incoming = socket::listen(&Path::new("/registration").join(format!("{name}-reg.sock")))?;
    let plugin =
        api::Plugin { kind: "CSIPlugin".into(), name, socket, versions: vec!["1.0.0".into()] };
    Ok(tonic::transport::Server::builder()
        .serve_with_incoming(RegistrationServer::new(plugin), incoming)
        .await?)
}

#[tonic::async_trait]
impl Registration for api::Plugin {
    async fn get_info(&self, _: Request<api::Empty>) -> Reply<api::Plugin> {
        Ok(Response::new(self.clone()))
    }

    async fn notify_registration_status(
        &self,
        outcome: Request<api::Outcome>,
    ) -> Reply<api::Empty> {
        eprintln!("{:?}", outcome.get_ref());
        Ok(Response::new(api::Empty {}))
    }
}
