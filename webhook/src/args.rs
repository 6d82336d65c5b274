//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use jiff::SignedDuration;
use mountguard_cluster::Owner;
use mountguard_model::{CONTROLLER, parse_name, parse_namespace};
use mountguard_policy::Settings;

/// Rejects a second pod on a ReadWriteOnce claim, and spares pods the ownership walk.
///
/// It finds the cluster through KUBECONFIG, or else as a pod does.
#[derive(Debug, Parser)]
#[command(name = "mountguard-webhook", version)]
pub(crate) struct Args {
    /// Where to serve /mutate, /validate and /inject, over HTTPS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8443")]
    pub listen: SocketAddr,

    /// Where to serve /livez, /readyz, /peerz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    pub admin_listen: SocketAddr,

    /// The namespace for the webhook's own objects
    #[arg(long, value_name = "NS", value_parser = parse_namespace)]
    pub namespace: String,

    /// The Deployment in that namespace with which those objects are to be deleted
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub owner_deployment: Option<String>,

    /// The Lease of the controller's leader. Pods are gated only while it is fresh
    #[arg(long, value_name = "NAME", default_value = CONTROLLER, value_parser = parse_name)]
    pub controller_lease: String,

    /// The serving certificate and its chain, as PEM. Without it the webhook makes its own
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    pub tls_cert_file: Option<PathBuf>,

    /// The certificate's key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub tls_key_file: Option<PathBuf>,

    /// The Secret for the certificates that it makes
    #[arg(long, value_name = "NAME", default_value = "mountguard-tls", value_parser = parse_name)]
    tls_secret: String,

    /// A DNS name or address in those certificates. Repeatable [default: mountguard.NS.svc]
    #[arg(long, value_name = "HOST")]
    tls_name: Vec<String>,

    /// How long each of those certificates lasts
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime)]
    tls_lifetime: Duration,

    /// The mutating and validating configurations whose caBundle it then keeps up to date
    #[arg(long, value_name = "NAME", default_value = "mountguard", value_parser = parse_name)]
    webhook_configuration: String,

    /// Which driver pods /inject adds the sidecar to, as JSON
    #[arg(long, value_name = "FILE")]
    pub inject_config: Option<PathBuf>,

    /// Take reviews only from clients with a certificate from one of these CAs
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,

    #[command(flatten)]
    pub settings: Settings,

    /// Reject a pod that /validate cannot decide on, instead of admitting it with a warning
    #[arg(long)]
    pub fail_closed: bool,

    /// How long to keep serving after SIGTERM, while traffic moves to other replicas
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    pub shutdown_delay_seconds: u64,

    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

impl Args {
    pub(crate) fn certificates(&self, owner: Owner) -> mountguard_certs::Options {
        let service = || vec![format!("mountguard.{}.svc", self.namespace)];
        mountguard_certs::Options {
            namespace: self.namespace.clone(),
            secret: self.tls_secret.clone(),
            configuration: self.webhook_configuration.clone(),
            names: if self.tls_name.is_empty() { service() } else { self.tls_name.clone() },
            lifetime: self.tls_lifetime,
            owner,
        }
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    let allowed = Duration::from_secs(5)..=Duration::from_hours(87_600);
    parsed.filter(|it| allowed.contains(it)).ok_or("expected a duration from 5s to 87600h")
}
