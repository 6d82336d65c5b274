//! TLS from PEM files.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

pub(crate) fn tls(
    cert_file: &Path,
    key_file: &Path,
    client_ca_file: Option<&Path>,
) -> anyhow::Result<TlsAcceptor> {
    let chain = certificates(cert_file).with_context(|| unusable("--tls-cert-file", cert_file))?;
    let key = private_key(key_file).with_context(|| unusable("--tls-key-file", key_file))?;
    let clients = match client_ca_file {
        Some(file) => client_verifier(file).with_context(|| unusable("--client-ca-file", file))?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(chain, key)
        .with_context(|| {
            format!(
                "{} is not a certificate for the key in {}",
                cert_file.display(),
                key_file.display()
            )
        })?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but kube links it already")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn unusable(flag: &str, file: &Path) -> String {
    format!("cannot use {flag} {}", file.display())
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&pem(file)?).collect::<Result<Vec<_>, _>>()?;
    ensure!(!found.is_empty(), "it holds no PEM certificate");
    Ok(found)
}

fn private_key(file: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::pem_slice_iter(&pem(file)?)
        .next()
        .transpose()?
        .context("it holds no unencrypted PEM private key")
}

/// Windows editors put a byte order mark in front, which would hide the first section.
fn pem(file: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = std::fs::read(file)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn client_verifier(file: &Path) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
        roots.add(certificate)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?)
}
