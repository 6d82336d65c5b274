//! Finding the cluster.

use std::path::Path;
use std::time::Duration;

use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{self, kx_group};

use crate::client::Client;

const SERVER_TIMEOUT: Duration = Duration::from_mins(1);

/// Each holds kube's own words, which already repeat their causes.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use KUBECONFIG={paths}: {cause}")]
    Kubeconfig { paths: String, cause: String },
    #[error("found no cluster: KUBECONFIG is not set, and this is not a pod ({0})")]
    NotInCluster(String),
    #[error("found no cluster to ask: {0}")]
    NoContext(String),
    #[error("cannot use the cluster's credentials: {0}")]
    Credentials(String),
}

/// The flags by which kubectl chooses a cluster and a user.
pub struct KubectlFlags<'a> {
    pub kubeconfig: Option<&'a Path>,
    pub context: Option<&'a str>,
    pub impersonate: Option<&'a str>,
    pub request_timeout: Duration,
}

impl Client {
    /// For a server: through `KUBECONFIG`, or else as a pod does.
    pub async fn for_server() -> Result<Self, ConnectError> {
        dial_cheaply();
        let mut config = match std::env::var("KUBECONFIG").ok().filter(|paths| !paths.is_empty()) {
            // Never fall back from a file that was asked for: that could guard another cluster.
            Some(paths) => Config::from_kubeconfig(&KubeConfigOptions::default())
                .await
                .map_err(|error| ConnectError::Kubeconfig { paths, cause: error.to_string() })?,
            None => Config::incluster().map_err(|it| ConnectError::NotInCluster(it.to_string()))?,
        };
        let mut client = Self::new(connect(config.clone())?, SERVER_TIMEOUT);
        config.default_retry = false;
        client.unretried = connect(config)?;
        Ok(client)
    }

    /// As kubectl would. Also returns the server's address.
    pub async fn for_user(flags: KubectlFlags<'_>) -> Result<(Self, String), ConnectError> {
        let options =
            KubeConfigOptions { context: flags.context.map(Into::into), ..Default::default() };
        let config = async {
            Ok::<_, Box<dyn std::error::Error>>(match flags.kubeconfig {
                Some(file) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                None if flags.context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await?,
            })
        };
        let mut config =
            config.await.map_err(|error| ConnectError::NoContext(error.to_string()))?;
        config.auth_info.impersonate =
            flags.impersonate.map(Into::into).or(config.auth_info.impersonate);
        // A port-forward may be silent for long. Each request has a deadline of its own instead.
        config.read_timeout = None;
        let server = config.cluster_url.to_string();
        Ok((Self::new(connect(config)?, flags.request_timeout), server))
    }
}

/// A burst opens dozens of connections at once, and rustls would start each with P-384, which is slow.
#[expect(deprecated, reason = "it is the provider that kube links")]
fn dial_cheaply() {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    // It fails only if one is installed already.
    CryptoProvider { kx_groups, ..ring::default_provider() }.install_default().ok();
}

fn connect(config: Config) -> Result<kube::Client, ConnectError> {
    kube::Client::try_from(config).map_err(|error| ConnectError::Credentials(error.to_string()))
}
