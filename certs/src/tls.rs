//! A rustls configuration whose parts can be replaced while it is in use.

use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::RwLock;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};

#[derive(Clone)]
pub struct Tls {
    identity: Arc<Identity>,
    config: Arc<RwLock<Arc<ServerConfig>>>,
}

#[derive(Debug, Default)]
struct Identity(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

impl Tls {
    /// Handshakes fail until it has been given a certificate.
    pub fn new() -> anyhow::Result<Self> {
        let identity = Arc::<Identity>::default();
        let config = Arc::new(RwLock::new(config(identity.clone(), None)?));
        Ok(Self { identity, config })
    }

    /// For one new connection.
    pub fn config(&self) -> Arc<ServerConfig> {
        self.config.read().clone()
    }

    pub fn has_certificate(&self) -> bool {
        self.identity.0.read().is_some()
    }

    pub(crate) fn serve(
        &self,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<(), rustls::Error> {
        *self.identity.0.write() = Some(CertifiedKey::from_der(chain, key, &provider())?.into());
        Ok(())
    }

    pub(crate) fn require_clients_of(
        &self,
        authorities: Vec<CertificateDer<'static>>,
    ) -> anyhow::Result<()> {
        let mut roots = RootCertStore::empty();
        for authority in authorities {
            roots.add(authority)?;
        }
        *self.config.write() = config(self.identity.clone(), Some(roots))?;
        Ok(())
    }
}

fn config(
    identity: Arc<Identity>,
    clients: Option<RootCertStore>,
) -> anyhow::Result<Arc<ServerConfig>> {
    let verifier = match clients {
        Some(roots) => {
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(identity);
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(config.into())
}

/// Given P-384, rustls has the API server start each handshake again with it, at many times the cost.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but kube links it already")]
fn provider() -> Arc<CryptoProvider> {
    let kx_groups = vec![ring::kx_group::X25519, ring::kx_group::SECP256R1];
    CryptoProvider { kx_groups, ..ring::default_provider() }.into()
}

pub(crate) fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()?;
    ensure!(!found.is_empty(), "it holds no PEM certificate");
    Ok(found)
}

pub(crate) fn private_key(pem: &[u8]) -> anyhow::Result<PrivateKeyDer<'static>> {
    let first = PrivateKeyDer::pem_slice_iter(pem).next().transpose()?;
    first.context("it holds no unencrypted PEM private key")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::{ClientConfig, ClientConnection, Connection, HandshakeKind, ServerConnection};

    use super::*;
    use crate::generation::Generation;

    #[test]
    fn a_client_like_the_api_server_gets_the_cheapest_handshake() {
        let names = ["mountguard".to_owned()];
        let issued = Generation::issue(&names, jiff::Timestamp::now(), Duration::from_hours(1));
        let (Generation { ca, serving, .. }, tls) = (issued.unwrap(), Tls::new().unwrap());
        let serving = serving.unwrap();
        let key = private_key(serving.key.as_bytes()).unwrap();
        let signer = provider().key_provider.load_private_key(key.clone_key()).unwrap();
        assert!(signer.choose_scheme(&[rustls::SignatureScheme::ECDSA_NISTP256_SHA256]).is_some());
        tls.serve(certificates(serving.certificate.as_bytes()).unwrap(), key).unwrap();

        let (mut roots, mut offer) = (RootCertStore::empty(), CryptoProvider::clone(&provider()));
        roots.add_parsable_certificates(certificates(ca.as_bytes()).unwrap());
        offer.kx_groups =
            vec![ring::kx_group::X25519, ring::kx_group::SECP256R1, ring::kx_group::SECP384R1];
        let client = ClientConfig::builder_with_provider(offer.into());
        let client = client.with_safe_default_protocol_versions().unwrap();
        let client = client.with_root_certificates(roots).with_no_client_auth();
        let client = ClientConnection::new(client.into(), "mountguard".try_into().unwrap());
        let mut client = Connection::from(client.unwrap());
        let mut server = Connection::from(ServerConnection::new(tls.config()).unwrap());
        pass(&mut client, &mut server);
        pass(&mut server, &mut client);
        assert_eq!(client.handshake_kind(), Some(HandshakeKind::Full));
        assert!(!client.is_handshaking());
    }

    fn pass(from: &mut Connection, to: &mut Connection) {
        let mut bytes = Vec::new();
        from.write_tls(&mut bytes).unwrap();
        to.read_tls(&mut &bytes[..]).unwrap();
        to.process_new_packets().unwrap();
    }
}
