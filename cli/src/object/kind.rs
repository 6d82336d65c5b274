//! The kinds of object that the plugin reads, and where the API server keeps them.

use std::fmt;

macro_rules! kinds {
    ($($kind:ident: $api:literal, $plural:literal, $short:literal;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) enum Kind {
            $($kind),+
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind),+];

            fn names(self) -> Names {
                match self {
                    $(Self::$kind => Names { kind: stringify!($kind), api: $api, plural: $plural, short: $short }),+
                }
            }
        }
    };
}

struct Names {
    kind: &'static str,
    api: &'static str,
    plural: &'static str,
    short: &'static str,
}

// Those that live in a namespace come before `Namespace`.
kinds! {
    Pod: "api/v1", "pods", "po";
    PersistentVolumeClaim: "api/v1", "persistentvolumeclaims", "pvc";
    Event: "api/v1", "events", "ev";
    Deployment: "apis/apps/v1", "deployments", "deploy";
    ReplicaSet: "apis/apps/v1", "replicasets", "rs";
    StatefulSet: "apis/apps/v1", "statefulsets", "sts";
    DaemonSet: "apis/apps/v1", "daemonsets", "ds";
    Job: "apis/batch/v1", "jobs", "job";
    CronJob: "apis/batch/v1", "cronjobs", "cj";
    Namespace: "api/v1", "namespaces", "ns";
    Node: "api/v1", "nodes", "no";
    PersistentVolume: "api/v1", "persistentvolumes", "pv";
    StorageClass: "apis/storage.k8s.io/v1", "storageclasses", "sc";
    VolumeAttachment: "apis/storage.k8s.io/v1", "volumeattachments", "volumeattachment";
    CSINode: "apis/storage.k8s.io/v1", "csinodes", "csinode";
    CSIDriver: "apis/storage.k8s.io/v1", "csidrivers", "csidriver";
}

impl Kind {
    /// Takes any spelling that kubectl does: `Pod`, `pods`, `po`, `deployment.apps`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.split('.').next()?;
        Self::ALL.iter().copied().find(|kind| {
            let Names { kind, plural, short, .. } = kind.names();
            [kind, plural, short].iter().any(|name| text.eq_ignore_ascii_case(name))
        })
    }

    /// Custom resources reuse these names, so the API group has to be Kubernetes' own.
    pub(crate) fn of(object: &serde_json::Value) -> Option<Self> {
        let group = object["apiVersion"].as_str().and_then(|version| version.split_once('/'));
        let is_built_in = group.is_none_or(|(group, _)| {
            ["apps", "batch", "extensions", "events.k8s.io", "storage.k8s.io"].contains(&group)
        });
        Self::parse(object["kind"].as_str().filter(|_| is_built_in)?)
    }

    pub(crate) fn name(self) -> &'static str {
        self.names().kind
    }

    pub(crate) fn plural(self) -> &'static str {
        self.names().plural
    }

    pub(crate) fn is_namespaced(self) -> bool {
        self < Self::Namespace
    }

    pub(crate) fn is_workload(self) -> bool {
        (Self::Deployment..=Self::CronJob).contains(&self)
    }

    pub(crate) fn path(self, namespace: Option<&str>) -> String {
        let Names { api, plural, .. } = self.names();
        match namespace.filter(|_| self.is_namespaced()) {
            Some(namespace) => format!("/{api}/namespaces/{namespace}/{plural}"),
            None => format!("/{api}/{plural}"),
        }
    }
}

/// As kubectl takes it before a slash.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PersistentVolumeClaim | Self::PersistentVolume => f.write_str(self.names().short),
            _ => f.write_str(&self.name().to_ascii_lowercase()),
        }
    }
}
