//! Certificates that someone else keeps in files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use tracing::{info, warn};

use crate::tls::{Tls, certificates, private_key};

/// The contents are compared. Watching for writes would miss the kubelet, which swaps a link.
const POLL: Duration = Duration::from_secs(1);
const MAX_BYTES: u64 = 1 << 20;

pub struct Files {
    /// The certificate's and the key's.
    identity: Option<(PathBuf, PathBuf)>,
    client_ca: Option<PathBuf>,
    tried: Vec<Option<Vec<u8>>>,
}

impl Files {
    pub fn load(
        identity: Option<(PathBuf, PathBuf)>,
        client_ca: Option<PathBuf>,
        tls: &Tls,
    ) -> anyhow::Result<Self> {
        let mut files = Self { identity, client_ca, tried: Vec::new() };
        files.tried = files.contents();
        files.apply(tls)?;
        Ok(files)
    }

    /// Never ends. Files that are unusable, as in the middle of an update, leave the old ones in use.
    pub async fn follow(mut self, tls: Tls, on_error: impl Fn()) {
        loop {
            tokio::time::sleep(POLL).await;
            let contents = self.contents();
            if contents == self.tried {
                continue;
            }
            self.tried = contents;
            match self.apply(&tls) {
                Ok(()) => info!("reloaded the certificate files"),
                Err(error) => {
                    warn!(error = format!("{error:#}"), "keeping the old certificate files");
                    on_error();
                }
            }
        }
    }

    fn contents(&self) -> Vec<Option<Vec<u8>>> {
        let paths = self.identity.iter().flat_map(|(certificate, key)| [certificate, key]);
        paths.chain(&self.client_ca).map(|path| read(path).ok()).collect()
    }

    fn apply(&self, tls: &Tls) -> anyhow::Result<()> {
        if let Some((certificate, key)) = &self.identity {
            let chain = parse("--tls-cert-file", certificate, certificates)?;
            tls.serve(chain, parse("--tls-key-file", key, private_key)?).with_context(|| {
                let (certificate, key) = (certificate.display(), key.display());
                format!("{certificate} is not a certificate for the key in {key}")
            })?;
        }
        self.client_ca.as_ref().map_or(Ok(()), |file| {
            parse("--client-ca-file", file, |pem| tls.require_clients_of(certificates(pem)?))
        })
    }
}

fn parse<T>(
    flag: &str,
    file: &Path,
    parse: impl Fn(&[u8]) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // Windows editors put a byte order mark in front, which would hide the first section.
    let parse = |bytes: Vec<u8>| parse(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    let parsed = read(file).map_err(anyhow::Error::new).and_then(parse);
    parsed.with_context(|| format!("cannot use {flag} {}", file.display()))
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
