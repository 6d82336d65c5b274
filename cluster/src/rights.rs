//! Asking what the caller may do, before it tries.

use std::fmt;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use mountguard_model::ObjectRef;

use crate::client::Client;
use crate::error::Error;

/// To one kind of write on one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    Patch(ObjectRef),
    PatchStatus(ObjectRef),
    Delete(ObjectRef),
}

impl Right {
    /// The verb, the object and the subresource.
    fn parts(&self) -> (&'static str, &ObjectRef, Option<&'static str>) {
        match self {
            Self::Patch(id) => ("patch", id, None),
            Self::PatchStatus(id) => ("patch", id, Some("status")),
            Self::Delete(id) => ("delete", id, None),
        }
    }
}

/// As a role would give it: `patch pods/status in shop`.
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, id, subresource) = self.parts();
        write!(f, "{verb} {}", id.kind.plural())?;
        if let Some(subresource) = subresource {
            write!(f, "/{subresource}")?;
        }
        if id.kind.is_namespaced() { write!(f, " in {}", id.namespace) } else { Ok(()) }
    }
}

impl Client {
    /// An admission policy may still refuse the write.
    pub async fn has_right(&self, right: &Right) -> Result<bool, Error> {
        let (verb, id, subresource) = right.parts();
        let attributes = ResourceAttributes {
            group: id.kind.api_version().split_once('/').map(|(group, _)| group.into()),
            resource: Some(id.kind.plural().into()),
            subresource: subresource.map(Into::into),
            namespace: id.kind.is_namespaced().then(|| id.namespace.to_string()),
            name: Some(id.name.to_string()),
            verb: Some(verb.into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..SelfSubjectAccessReviewSpec::default()
        };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let (reviews, options) = (kube::Api::all(self.kube.clone()), PostParams::default());
        let answer = self.read("selfsubjectaccessreviews", || reviews.create(&options, &review));
        Ok(answer.await?.status.is_some_and(|it| it.allowed))
    }
}
