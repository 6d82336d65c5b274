//! The command line. Each command's own flags are declared beside it.

use clap::{Parser, Subcommand};
use clap_complete::Shell;

use crate::connection::Access;
use crate::output::Format;
use crate::{audit, calls, fix, inject, release, sidecars, why};

const EXAMPLES: &str = "\
Examples:
  kubectl mountguard why -A                              everything that is stuck
  kubectl mountguard why pod/db-0                        one pod, with its start-up timeline
  kubectl mountguard why -f describe.txt                 a paste or a dump, with no cluster
  kubectl mountguard fix pod/db-0                        a plan that gets it running, applied if you agree
  helm template chart | kubectl mountguard audit -f -    what would hang or be rejected";

/// Names the cause of a stuck pod or claim. Only `fix` and `release` write.
#[derive(Debug, Parser)]
#[command(name = "kubectl-mountguard", bin_name = "kubectl mountguard", version)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub command: Command,

    /// How to print the answer
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text")]
    pub output: Format,

    #[command(flatten)]
    pub access: Access,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Name the cause of a stuck pod, claim or workload, and its fix
    Why(why::Args),
    /// Get a pod running after a dead node, a stuck rollout or a back-off. It shows its plan, and asks
    Fix(fix::Args),
    /// Show what the webhook would reject or change, and which rollouts or drains will hang
    Audit(audit::Args),
    /// Show the modes in force, the sidecars, and what an uninstall has left
    Status,
    /// Lift mountguard's gate from the pods that wait for a claim, which starts them all at once
    Release(release::Args),
    /// List the CSI calls that the sidecars have seen
    Calls(calls::Args),
    /// List which volume holds each device name on each node
    Devices(sidecars::Args),
    /// Print a CSI driver's manifests with the sidecar added, or removed
    Inject(Box<inject::Args>),
    /// Print a shell's completion script for kubectl-mountguard
    Completion { shell: Shell },
}
