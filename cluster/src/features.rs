//! Finding out which fields the API server accepts.

use std::time::Duration;

use k8s_openapi::api::core::v1::{
    Container, PodSecurityContext, PodSpec, PodTemplate, PodTemplateSpec,
};
use kube::api::{ObjectMeta, PostParams};
use mountguard_policy::ownership::Features;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::info;

use crate::client::Client;

/// A feature gate changes only when the API server restarts.
const REMEMBER_FOR: Duration = Duration::from_mins(1);

pub struct FeatureProbe {
    client: Client,
    /// Where it may create a `PodTemplate`.
    namespace: String,
    answer: Mutex<Option<(Features, Instant)>>,
}

impl FeatureProbe {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into(), answer: Mutex::default() }
    }

    pub async fn features(&self) -> Features {
        let mut cache = self.answer.lock().await;
        if let Some((features, _)) = cache.filter(|(_, asked)| asked.elapsed() < REMEMBER_FOR) {
            return features;
        }
        let features = Features { selinux_mount: self.accepts_selinux_mount().await };
        *cache = Some((features, Instant::now()));
        features
    }

    /// Without the gate SELinuxMount, validation refuses `MountOption`. A dry run of a `PodTemplate`
    /// meets the same validation as a pod, and needs no right to create one.
    async fn accepts_selinux_mount(&self) -> bool {
        let spec = PodSpec {
            containers: vec![Container {
                name: "probe".into(),
                image: Some("probe".into()),
                ..Default::default()
            }],
            security_context: Some(PodSecurityContext {
                se_linux_change_policy: Some("MountOption".into()),
                ..Default::default()
            }),
            ..Default::default()
        };
        let probe = PodTemplate {
            metadata: ObjectMeta { name: Some("mountguard-probe".into()), ..Default::default() },
            template: Some(PodTemplateSpec { metadata: None, spec: Some(spec) }),
        };
        let templates = kube::Api::namespaced(self.client.kube.clone(), &self.namespace);
        let dry_run = PostParams { dry_run: true, field_manager: None };
        // An older API server drops the field instead.
        let kept =
            |echo: PodTemplate| echo.template?.spec?.security_context?.se_linux_change_policy;
        let answer = self.client.send("podtemplates", templates.create(&dry_run, &probe)).await;
        let log = |error: &_| info!(%error, "seLinuxChangePolicy MountOption is unavailable");
        answer.inspect_err(log).ok().and_then(kept).is_some()
    }
}
