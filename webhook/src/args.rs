//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{ArgAction, Parser};
use mountguard_policy::Settings;
use mountguard_policy::settings::{NETWORK_DRIVERS, Ownership, Rollout, Rwo, Selinux};

/// Rejects a second pod on a ReadWriteOnce claim, and spares pods the ownership walk.
///
/// It finds the cluster through KUBECONFIG, or else as a pod does.
#[derive(Debug, Parser)]
#[command(name = "mountguard-webhook", version)]
pub(crate) struct Args {
    /// Where to serve /mutate and /validate, over HTTPS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8443")]
    pub listen: SocketAddr,

    /// Where to serve /livez, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    pub admin_listen: SocketAddr,

    /// The namespace for the webhook's own objects
    #[arg(long, value_name = "NS", value_parser = namespace)]
    pub namespace: String,

    /// The serving certificate and its chain, as PEM
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: PathBuf,

    /// The certificate's key, as PEM
    #[arg(long, value_name = "FILE")]
    pub tls_key_file: PathBuf,

    /// Take reviews only from clients with a certificate from one of these CAs
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,

    /// For a second pod on a ReadWriteOnce claim: deny, exclusive, warn or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().rwo)]
    rwo: Rwo,

    /// For a pod with fsGroup: on-root-mismatch, supplemental-groups or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().ownership)]
    ownership: Ownership,

    /// For SELinux relabelling: mount-option or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().selinux)]
    selinux: Selinux,

    /// For a Deployment that would hang in a rollout: recreate or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().rollout)]
    rollout: Rollout,

    /// Whether mountguard.io annotations on claims count
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true)]
    claim_annotations: bool,

    /// CSI drivers whose volumes any node can mount, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_values = NETWORK_DRIVERS)]
    network_drivers: Vec<String>,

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
    /// The arguments, or what is wrong with them. `--help` and `--version` end the program here.
    pub(crate) fn read() -> Result<Self, String> {
        Self::try_parse().map_err(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            let text = error.to_string();
            let cause = text
                .split("\n\n")
                .take_while(|part| !part.starts_with("Usage") && !part.starts_with("For more"));
            cause.collect::<Vec<_>>().join(";").trim_start_matches("error: ").to_owned()
        })
    }

    pub(crate) fn settings(&self) -> Settings {
        let drivers = self
            .network_drivers
            .iter()
            .map(|driver| driver.trim())
            .filter(|driver| !driver.is_empty());
        Settings {
            rwo: self.rwo,
            ownership: self.ownership,
            selinux: self.selinux,
            rollout: self.rollout,
            claim_annotations: self.claim_annotations,
            network_drivers: drivers.map(String::from).collect(),
        }
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_valid = crate::api::is_name(text) && text.len() <= 63 && !text.contains('.');
    is_valid
        .then(|| text.to_owned())
        .ok_or("a namespace has up to 63 lower-case letters, digits and dashes")
}
