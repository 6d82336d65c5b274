//! How generations are stored in a Secret. Every later release must read what this one writes.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::generation::{Generation, Serving, bundle};
use crate::tls::{certificates, private_key};

const KEY: &str = "certificates.json";
const VERSION: u32 = 1;
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "mountguard");

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    generations: Vec<Generation>,
}

/// `None` if the Secret is ours but damaged, so that it may be overwritten.
pub(crate) fn read(secret: &Secret) -> anyhow::Result<Option<Vec<Generation>>> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let (label, ours) = MANAGED_BY;
    ensure!(
        secret.labels().get(label).is_some_and(|manager| manager == ours),
        "it is someone else's, since it lacks the label {label}={ours}"
    );
    let json = secret.data.as_ref().and_then(|data| data.get(KEY)).map_or(&[][..], |json| &json.0);
    if let Ok(Header { version: newer @ 2.. }) = serde_json::from_slice(json) {
        bail!("it has version {newer}, and this release reads version {VERSION}");
    }
    let generations = serde_json::from_slice(json).ok().map(|stored: Stored| stored.generations);
    let whole = generations.filter(|generations| generations.iter().all(is_whole));
    if whole.is_none() {
        warn!(secret = secret.name_any(), "replacing damaged certificates");
    }
    Ok(whole)
}

fn is_whole(generation: &Generation) -> bool {
    let is_usable = |Serving { certificate, key }: &Serving| {
        certificates(certificate.as_bytes()).is_ok() && private_key(key.as_bytes()).is_ok()
    };
    certificates(generation.ca.as_bytes()).is_ok() && generation.serving.iter().all(is_usable)
}

pub(crate) fn write(secret: &mut Secret, generations: &[Generation]) -> serde_json::Result<()> {
    let json = serde_json::to_vec(&Stored { version: VERSION, generations: generations.to_vec() })?;
    secret.labels_mut().insert(MANAGED_BY.0.into(), MANAGED_BY.1.into());
    let data = secret.data.get_or_insert_with(BTreeMap::new);
    data.insert(KEY.into(), ByteString(json));
    // For people and their tools. Nothing reads it back.
    data.insert("ca.crt".into(), ByteString(bundle(generations).into()));
    Ok(())
}

#[cfg(test)]
mod tests;
