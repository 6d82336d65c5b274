//! The two questions that the sidecar itself may put to the driver, each on a connection of its own.

use std::{path::Path, time::Duration};

use mountguard_proto::csi::{
    GetPluginInfoRequest, GetPluginInfoResponse, ProbeRequest, identity_client::IdentityClient,
};
use tokio::time::timeout;
use tonic::transport::Channel;

const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn is_ready(socket: &Path) -> bool {
    let probe = async { connect(socket).await?.probe(ProbeRequest {}).await.ok() };
    let answer = timeout(TIMEOUT, probe).await.ok().flatten();
    answer.is_some_and(|answer| answer.into_inner().ready != Some(false))
}

pub(crate) async fn plugin_info(socket: &Path) -> Option<GetPluginInfoResponse> {
    let ask = async { connect(socket).await?.get_plugin_info(GetPluginInfoRequest {}).await.ok() };
    Some(timeout(TIMEOUT, ask).await.ok()??.into_inner())
}

async fn connect(socket: &Path) -> Option<IdentityClient<Channel>> {
    IdentityClient::connect(format!("unix://{}", socket.display())).await.ok()
}
