//! The command line.

use std::net::SocketAddr;

use jiff::SignedDuration;
use mountguard_model::{parse_name, parse_namespace};
use mountguard_policy::failover::{self, FENCING_DRIVERS, Fencing, Rules};
use mountguard_policy::settings::{Mode, Rwo};

/// Puts the cause on each stuck pod, wakes rejected workloads, releases gated pods, marks sick nodes and frees the volumes of dead ones.
///
/// It finds the cluster through KUBECONFIG, or else as a pod does.
#[derive(Debug, clap::Parser)]
#[command(name = "mountguard-controller", version)]
pub(crate) struct Args {
    /// The namespace for the controller's Lease, and of the off switch
    #[arg(long, value_name = "NS", value_parser = parse_namespace)]
    pub namespace: String,

    /// Where to serve /livez, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    pub admin_listen: SocketAddr,

    #[command(flatten)]
    pub settings: Settings,

    #[command(flatten)]
    failover: Failover,

    /// The Lease through which the replicas choose their leader
    #[arg(long, value_name = "NAME", default_value = "mountguard-controller", value_parser = parse_name)]
    pub lease: String,

    /// The Deployment in that namespace with which the Lease is to be deleted
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub owner_deployment: Option<String>,

    /// The webhook's service account, to which the off switch is bound
    #[arg(long, value_name = "NAME", default_value = "mountguard", value_parser = parse_name)]
    pub webhook_service_account: String,

    /// Stop the leader for 5 minutes, take our taints, gates and conditions off all nodes and pods, and exit
    #[arg(long)]
    pub clean_up: bool,

    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Settings {
    /// How long a volume may hold a pod up before its cause is put on it
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = patience)]
    pub stuck_after: SignedDuration,

    /// What to do about a node on which pods fail that work elsewhere
    #[arg(long, value_name = "MODE", value_enum, default_value_t = SickNode::Report)]
    pub sick_node: SickNode,

    /// The webhook's --rwo, which is the mode of a gated pod's claims where nothing names another
    #[arg(long, value_name = "MODE", default_value_t, value_parser = Rwo::parse)]
    pub rwo: Rwo,

    /// The webhook's --claim-annotations
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true)]
    pub claim_annotations: bool,
}

#[derive(Debug, clap::Args)]
struct Failover {
    /// When to take a pod and its volumes from an unreachable node: off, proven or fenced
    #[arg(long = "failover", value_name = "MODE", default_value_t, value_parser = failover::Mode::parse)]
    mode: failover::Mode,

    /// How long a node must stay unreachable before fenced acts with no proof
    #[arg(long = "failover-after", value_name = "DURATION", default_value = "30s", value_parser = patience)]
    after: SignedDuration,

    /// CSI drivers whose detach cuts the old node off from the disk, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_values = FENCING_DRIVERS)]
    fencing_drivers: Vec<String>,
}

impl Args {
    pub(crate) fn failover(&self) -> Rules {
        let Failover { mode, after, ref fencing_drivers } = self.failover;
        let drivers = fencing_drivers.iter().map(|it| it.trim().into()).collect();
        Rules::for_a_controller(mode, Fencing { after, drivers }, self.settings.claim_annotations)
    }
}

/// Each does what the one before it does, too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum SickNode {
    /// Set the node condition mountguard.io/Sick
    Report,
    /// Also keep new pods away
    Taint,
    /// Also evict the pods that fail there
    Move,
}

fn patience(text: &str) -> Result<SignedDuration, &'static str> {
    let parsed = text.parse::<SignedDuration>().ok().filter(|it| it.as_secs() >= 1);
    parsed.ok_or("expected a duration of at least 1s, such as 20s or 2m")
}
