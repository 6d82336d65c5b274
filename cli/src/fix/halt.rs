//! Why a fix goes no further.

use std::fmt;

use mountguard_cluster::Error;

use super::report::Outcome;

#[derive(Debug)]
pub(super) enum Halt {
    /// A guard does not hold.
    Refused(String),
    Forbidden(String),
    /// The object changed between its reading and the write, so all is to be read again.
    Outdated,
    Error(anyhow::Error),
}

/// So many writes in a row may meet a change.
pub(super) const MAX_ATTEMPTS: usize = 8;

impl Halt {
    pub(super) fn outcome(&self) -> Outcome {
        match self {
            Self::Refused(_) | Self::Outdated => Outcome::Refused,
            Self::Forbidden(_) => Outcome::Forbidden,
            Self::Error(_) => Outcome::Failed,
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) | Self::Forbidden(reason) => f.write_str(reason),
            Self::Outdated => write!(f, "it changed before each of {MAX_ATTEMPTS} attempts"),
            Self::Error(error) => write!(f, "{error:#}"),
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            // Its words say which right is missing, or which policy objects.
            Error::Refused { code: 403, message } => Self::Forbidden(message),
            error if error.is_outdated() => Self::Outdated,
            error => Self::Error(anyhow::anyhow!("{error}")),
        }
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

pub(super) fn refuse<T>(reason: impl Into<String>) -> Result<T, Halt> {
    Err(Halt::Refused(reason.into()))
}
