//! How a request fails.

use std::time::Duration;

#[cfg(feature = "sidecar")]
use kube::client::UpgradeConnectionError::ProtocolSwitch;
use mountguard_model::{Name, Text};

/// No list has more pages than this.
pub(crate) const MAX_PAGES: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the API server answered {code}: {message}")]
    Refused { code: u16, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot reach the API server: no answer in {0:?}")]
    TimedOut(Duration),
    #[error("cannot read the API server's answer: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("cannot read {name} among the {resource}: {cause}")]
    UnreadableObject { resource: &'static str, name: Name, cause: serde_json::Error },
    #[error("there are over {MAX_PAGES} pages of {0}")]
    TooManyPages(&'static str),
    #[error("node/{0} has changed, or has given a sign of life, since it was read")]
    Stirred(Text),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self::Refused { code: status.code, message: status.message }
            }
            #[cfg(feature = "sidecar")]
            kube::Error::UpgradeConnection(ProtocolSwitch(status)) => {
                let message = status.canonical_reason().unwrap_or("refused").to_lowercase();
                Self::Refused { code: status.as_u16(), message }
            }
            other => Self::unreachable(&other),
        }
    }
}

impl Error {
    /// With the innermost cause. The layers around it only repeat that.
    pub(crate) fn unreachable(error: &dyn std::error::Error) -> Self {
        error.source().map_or_else(|| Self::Unreachable(error.to_string()), Self::unreachable)
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether what a write rested on has changed, so that nothing was written.
    pub fn is_outdated(&self) -> bool {
        matches!(self, Self::Stirred(_) | Self::Refused { code: 404 | 409, .. })
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    step: impl Future<Output = Result<T, impl Into<Error>>>,
) -> Result<T, Error> {
    tokio::time::timeout(limit, step).await.map_err(|_| Error::TimedOut(limit))?.map_err(Into::into)
}
