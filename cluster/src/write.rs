//! Changes to objects that are not ours. Each fails if the object is no longer as it was read.

use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::Request;
use mountguard_model::{Kind, ObjectMeta, ObjectRef, PartialObject, Text};
use serde::Serialize;
use serde_json::{Value, json};

use crate::client::{Client, path};
use crate::error::Error;

/// One version of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub id: ObjectRef,
    pub uid: Text,
    pub version: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewCondition {
    pub r#type: &'static str,
    #[serde(serialize_with = "capitalised")]
    pub status: bool,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Timestamp,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde's signature")]
fn capitalised<S: serde::Serializer>(status: &bool, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(if *status { "True" } else { "False" })
}

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Whole,
    /// Of a node it covers the annotations too, as for a kubelet.
    Status,
}

impl Target {
    pub fn new(kind: Kind, metadata: &ObjectMeta) -> Self {
        let (uid, version) = (metadata.uid.clone(), metadata.resource_version.clone());
        Self { id: metadata.id(kind), uid, version }
    }

    pub(crate) fn collection(&self) -> Request {
        let ObjectRef { kind, namespace, .. } = &self.id;
        Request::new(path(kind.api_version(), kind.plural(), namespace))
    }

    /// A patch that applies to this version alone.
    fn guarded(&self, mut patch: Value) -> Patch<Value> {
        patch["metadata"]["uid"] = self.uid.as_str().into();
        patch["metadata"]["resourceVersion"] = self.version.as_str().into();
        Patch::Strategic(patch)
    }
}

impl Client {
    /// Conditions of other types stay as they are.
    pub async fn set_condition(&self, target: &Target, new: &NewCondition) -> Result<(), Error> {
        self.patch_status(target, json!({"conditions": [new]})).await
    }

    pub async fn remove_condition(&self, target: &Target, r#type: &str) -> Result<(), Error> {
        let gone = json!({"type": r#type, "$patch": "delete"});
        self.patch_status(target, json!({"conditions": [gone]})).await
    }

    async fn patch_status(&self, target: &Target, status: Value) -> Result<(), Error> {
        self.patch(target, Part::Status, json!({"status": status})).await.map(drop)
    }

    /// A patch that others follow. `target` becomes the version that results.
    pub(crate) async fn advance(
        &self,
        target: &mut Target,
        part: Part,
        patch: Value,
    ) -> Result<(), Error> {
        let answer = self.patch(target, part, patch).await?;
        target.version = serde_json::from_str::<PartialObject>(&answer)?.metadata.resource_version;
        Ok(())
    }

    /// Returns the object as it is afterwards, as JSON.
    pub(crate) async fn patch(
        &self,
        target: &Target,
        part: Part,
        patch: Value,
    ) -> Result<String, Error> {
        let (name, options, patch) =
            (&target.id.name, PatchParams::default(), target.guarded(patch));
        let request = match part {
            Part::Whole => target.collection().patch(name, &options, &patch),
            Part::Status => target.collection().patch_subresource("status", name, &options, &patch),
        };
        let request = request.map_err(kube::Error::BuildRequest)?;
        self.send(target.id.kind.plural(), self.kube.request_text(request)).await
    }

    /// Deletes it with no grace period. Finalizers stay.
    pub(crate) async fn remove(&self, target: &Target, version: Option<&str>) -> Result<(), Error> {
        let unchanged = Preconditions {
            uid: Some(target.uid.to_string()),
            resource_version: version.map(String::from),
        };
        let options = DeleteParams::default().grace_period(0).preconditions(unchanged);
        let request = target.collection().delete(&target.id.name, &options);
        let request = request.map_err(kube::Error::BuildRequest)?;
        self.send(target.id.kind.plural(), self.kube.request_text(request)).await.map(drop)
    }
}
