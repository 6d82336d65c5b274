//! The `caBundle` of each entry in a webhook configuration.

use k8s_openapi::ByteString;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) const KINDS: [&str; 2] =
    ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// One configuration, as of one version of it.
pub(crate) struct Configuration {
    api: Api<DynamicObject>,
    object: DynamicObject,
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    client_config: ClientConfig,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientConfig {
    ca_bundle: ByteString,
}

impl Configuration {
    pub(crate) async fn read(
        client: &Client,
        kind: &str,
        name: &str,
    ) -> anyhow::Result<Option<Self>> {
        let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind);
        let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
        let Some(object) = api.get_opt(name).await? else { return Ok(None) };
        let entries = Option::deserialize(&object.data["webhooks"])?.unwrap_or_default();
        Ok(Some(Self { api, object, entries }))
    }

    pub(crate) fn trusts(&self, ca: &str) -> bool {
        self.entries
            .iter()
            .all(|entry| String::from_utf8_lossy(&entry.client_config.ca_bundle.0).contains(ca))
    }

    /// Writes nothing but `caBundle`, and fails if the configuration has changed since it was read.
    pub(crate) async fn publish(&mut self, bundle: &str) -> kube::Result<()> {
        if self.entries.iter().all(|entry| entry.client_config.ca_bundle.0 == bundle.as_bytes()) {
            return Ok(());
        }
        let with_bundle = |entry: &Entry| Entry {
            name: entry.name.clone(),
            client_config: ClientConfig { ca_bundle: ByteString(bundle.into()) },
        };
        let entries: Vec<_> = self.entries.iter().map(with_bundle).collect();
        let patch = json!({"metadata": {"resourceVersion": self.object.resource_version()}, "webhooks": entries});
        let options =
            PatchParams { field_manager: Some("mountguard".into()), ..Default::default() };
        self.api.patch(&self.object.name_any(), &options, &Patch::Strategic(patch)).await?;
        self.entries = entries;
        Ok(())
    }
}
