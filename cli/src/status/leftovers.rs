//! What an uninstall has left. Nothing is called that where its owner could not be looked for.

use mountguard_model::{ObjectMeta, Pod, RoleBinding, Text, Webhook, WebhookConfiguration};
use mountguard_policy::inject;
use serde::Serialize;

use super::gather::{Objects, Reach, switched_by};

#[derive(Serialize)]
pub(super) struct Leftover {
    pub object: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    pub effect: &'static str,
}

/// `homes` are the namespaces that have a webhook.
pub(super) fn find(seen: &Objects, homes: &[&str]) -> Vec<Leftover> {
    let is_vacant =
        |namespace: &str| seen.deployments.reach.covers(namespace) && !homes.contains(&namespace);
    let mut found = Vec::new();
    let mut add = |kind: &str, metadata: &ObjectMeta, effect| {
        let (object, namespace) = (format!("{kind}/{}", metadata.name), metadata.namespace.clone());
        found.push(Leftover { object, namespace, effect });
    };

    for (kind, WebhookConfiguration { metadata, webhooks }) in seen.configurations() {
        // An entry with a URL in place of a Service is served from outside the cluster.
        let is_orphan = |entry: &Webhook| {
            let namespace = &entry.client_config.service.namespace;
            entry.name.ends_with(".mountguard.io") && !namespace.is_empty() && is_vacant(namespace)
        };
        if webhooks.iter().any(|entry| is_orphan(entry) && entry.failure_policy == "Fail") {
            add(kind, metadata, "rejects every new pod that has a claim");
        } else if webhooks.iter().any(is_orphan) {
            add(kind, metadata, "calls a webhook that is gone");
        }
    }
    let switches = seen.bindings.items.iter().filter(|it| switched_by(it).is_some());
    for RoleBinding { metadata, .. } in switches.filter(|it| is_vacant(&it.metadata.namespace)) {
        add("rolebinding", metadata, "would switch a new install off");
    }
    for (kind, listing, effect) in [
        ("secret", &seen.secrets, "holds the webhook's keys"),
        ("lease", &seen.leases, "is a reservation that nothing reads"),
        ("lease", &seen.turns, "lists a claim's tenants, which nothing reads"),
    ] {
        for item in listing.items.iter().filter(|it| is_vacant(&it.metadata.namespace)) {
            add(kind, &item.metadata, effect);
        }
    }
    if homes.is_empty() && seen.deployments.reach == Reach::Everywhere {
        let has_it = |pod: &&Pod| pod.container(inject::NAME).is_some() && !pod.has_finished();
        for pod in seen.pods.items.iter().filter(has_it) {
            add("pod", &pod.metadata, "has the sidecar until it is created again without it");
        }
    }
    if seen.lacks_a_controller() {
        found.extend(seen.marked_nodes.iter().map(|it| Leftover {
            object: format!("node/{}", it.node),
            namespace: Text::default(),
            effect: if it.tainted {
                "has the taint mountguard.io/sick, which keeps new pods away"
            } else {
                "has the condition mountguard.io/Sick, which nothing updates"
            },
        }));
        found.extend(seen.stuck_pods.iter().map(|it| Leftover {
            object: format!("pod/{}", it.pod.name),
            namespace: it.pod.namespace.clone(),
            effect: "has the condition mountguard.io/Stuck, which nothing updates",
        }));
    }
    found
}
