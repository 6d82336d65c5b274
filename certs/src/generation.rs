//! A CA and the one certificate that it signs. They are made together and renewed together, so the
//! CA's key is never stored.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use serde::{Deserialize, Serialize};

/// For an API server whose clock is behind ours.
const BACKDATE: Duration = Duration::from_hours(1);

/// The Secret stores this as JSON, so fields may be added to it but never changed. It has no `Debug`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Generation {
    pub names: Vec<String>,
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// As PEM, like the rest.
    pub ca: String,
    /// Absent once the generation is only trusted for the sake of replicas that still serve it.
    pub serving: Option<Serving>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Serving {
    pub certificate: String,
    pub key: String,
}

impl Generation {
    pub(crate) fn issue(
        names: &[String],
        now: Timestamp,
        lifetime: Duration,
    ) -> anyhow::Result<Self> {
        let expires = now.checked_add(lifetime)?;
        let describe = |names: &[String], subject: String| {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name.push(DnType::CommonName, subject);
            params.not_before = (SystemTime::from(now) - BACKDATE).into();
            // A certificate counts in whole seconds, and must not end before we think that it does.
            params.not_after = (SystemTime::from(expires) + Duration::from_secs(1)).into();
            Ok::<_, rcgen::Error>(params)
        };

        let mut ca = describe(&[], format!("mountguard CA {now}"))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;

        let (mut serving, key) = (describe(names, "mountguard".into())?, new_key()?);
        serving.use_authority_key_identifier_extension = true;
        serving.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let serving =
            Serving { certificate: serving.signed_by(&key, &ca)?.pem(), key: key.serialize_pem() };
        Ok(Self {
            names: names.to_vec(),
            issued: now,
            expires,
            ca: ca.pem(),
            serving: Some(serving),
        })
    }
}

/// In a burst the API server dials anew for most reviews, and rcgen's own choice, P-384, is slow.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

/// What the API server should trust.
pub(crate) fn bundle(generations: &[Generation]) -> String {
    generations.iter().map(|generation| generation.ca.as_str()).collect()
}
