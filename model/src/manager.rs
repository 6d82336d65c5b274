//! Tools that write an object again from its source, and so undo a patch or fail on it.

use crate::meta::{ObjectMeta, Reference};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Manager {
    Helm,
    #[strum(to_string = "Argo CD")]
    ArgoCd,
    Flux,
    #[strum(to_string = "its operator")]
    Operator,
    #[strum(to_string = "a deployment tool")]
    Other,
}

impl ObjectMeta {
    /// What manages this object, as far as its marks tell. Argo CD and Flux also install charts, so
    /// they come before Helm.
    pub fn manager(&self) -> Option<Manager> {
        let has_label = |start| self.labels.iter().any(|(key, _)| key.starts_with(start));
        let has_annotation = |key| self.annotations.get(key).is_some();
        let named = self.labels.get("app.kubernetes.io/managed-by").or(self.labels.get("heritage"));
        if self.controller().is_some_and(Reference::is_custom) {
            Some(Manager::Operator)
        } else if has_annotation("argocd.argoproj.io/tracking-id")
            || has_label("argocd.argoproj.io/instance")
        {
            Some(Manager::ArgoCd)
        } else if has_label("kustomize.toolkit.fluxcd.io/") || has_label("helm.toolkit.fluxcd.io/")
        {
            Some(Manager::Flux)
        } else if has_annotation("meta.helm.sh/release-name")
            || has_label("helm.sh/chart")
            || named.is_some_and(|name| name.eq_ignore_ascii_case("helm"))
        {
            Some(Manager::Helm)
        } else {
            let is_marked = has_label("kapp.k14s.io/") || has_label("objectset.rio.cattle.io/");
            (is_marked || named.is_some_and(|name| name != "kubectl")).then_some(Manager::Other)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn a_manager_is_known_by_its_marks() {
        let owned = |version, kind| json!({"ownerReferences": [{"apiVersion": version, "kind": kind, "controller": true}]});
        for (metadata, expected) in [
            (json!({"labels": {"app.kubernetes.io/instance": "db"}}), None),
            (json!({"labels": {"app.kubernetes.io/managed-by": "kubectl"}}), None),
            (owned("batch/v1", "CronJob"), None),
            (owned("example.com/v1", "Database"), Some(Manager::Operator)),
            (json!({"annotations": {"meta.helm.sh/release-name": "db"}}), Some(Manager::Helm)),
            (json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}}), Some(Manager::Helm)),
            (json!({"labels": {"helm.sh/chart": "db-1", "helm.toolkit.fluxcd.io/name": "db"}}), Some(Manager::Flux)),
            (json!({"annotations": {"argocd.argoproj.io/tracking-id": "db"}}), Some(Manager::ArgoCd)),
            (json!({"labels": {"app.kubernetes.io/managed-by": "pulumi"}}), Some(Manager::Other)),
        ] {
            let parsed: ObjectMeta = serde_json::from_value(metadata.clone()).unwrap();
            assert_eq!(parsed.manager(), expected, "{metadata}");
        }
    }
}
