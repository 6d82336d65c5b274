//! Plays the part of node-driver-registrar.
//!
//! The kubelet sends the socket's path as `:authority` here, which h2's server refuses. So this
//! answers its two calls frame by frame.

use std::path::Path;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures::{SinkExt, StreamExt, TryStreamExt};
use h2::frame::{Data, Frame, Headers, Ping, Pseudo, Settings};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use prost::Message;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tonic::transport::Channel;

use crate::csi::identity_client::IdentityClient;
use crate::{csi, socket};

/// The answer to `pluginregistration.Registration/GetInfo`.
#[derive(Message)]
struct Plugin {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(string, tag = 3)]
    socket: String,
    #[prost(string, repeated, tag = 4)]
    versions: Vec<String>,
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
    let plugin = &Plugin { kind: "CSIPlugin".into(), name, socket, versions: vec!["1.0.0".into()] };
    let serve = async |kubelet| {
        eprintln!("the kubelet called: {:?}", answer(kubelet, plugin).await);
        Ok(())
    };
    Ok(incoming.try_for_each_concurrent(4, serve).await?)
}

async fn answer(mut kubelet: UnixStream, plugin: &Plugin) -> anyhow::Result<()> {
    let header = |name, value| {
        HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_static(value))])
    };
    let mut preface = [0; 24];
    kubelet.read_exact(&mut preface).await?;
    let mut frames = h2::Codec::<_, Bytes>::new(kubelet);
    frames.send(Settings::default().into()).await?;
    while let Some(Ok(frame)) = frames.next().await {
        match frame {
            Frame::Settings(settings) if !settings.is_ack() => {
                frames.send(Settings::ack().into()).await?;
            }
            Frame::Ping(ping) if !ping.is_ack() => {
                frames.send(Ping::pong(ping.into_payload()).into()).await?;
            }
            Frame::Headers(request) => {
                let stream = request.stream_id();
                // The other call only tells us the outcome, and its answer is empty.
                let is_get_info =
                    request.into_parts().0.path.is_some_and(|path| path.ends_with("/GetInfo"));
                let message = if is_get_info { plugin.encode_to_vec() } else { Vec::new() };
                let mut body = vec![0];
                body.put_u32(message.len().try_into()?);
                body.extend(message);
                let grpc = header("content-type", "application/grpc");
                frames
                    .send(Headers::new(stream, Pseudo::response(StatusCode::OK), grpc).into())
                    .await?;
                frames.send(Data::new(stream, body.into()).into()).await?;
                frames.send(Headers::trailers(stream, header("grpc-status", "0")).into()).await?;
            }
            _ => {}
        }
    }
    Ok(())
}
