//! Our marks on a node. Each write moves its target on to the version that it made, so that another
//! can follow.

use kube::api::GetParams;
use mountguard_model::{MOVED, PROBATION, SICK, Taint};
use serde_json::{Value, json};

use crate::client::Client;
use crate::error::Error;
use crate::write::{NewCondition, Part, Target};

impl Client {
    /// All in one write. Conditions of other types stay as they are.
    pub async fn set_node_conditions(
        &self,
        node: &mut Target,
        conditions: &[NewCondition],
    ) -> Result<(), Error> {
        self.advance(node, Part::Status, json!({"status": {"conditions": conditions}})).await
    }

    pub async fn set_moved(&self, node: &mut Target, moved: &str) -> Result<(), Error> {
        let patch = json!({"metadata": {"annotations": {MOVED: moved}}});
        self.advance(node, Part::Whole, patch).await
    }

    /// Takes off our conditions and our annotation.
    pub async fn forget_sickness(&self, node: &mut Target) -> Result<(), Error> {
        let gone = [SICK, PROBATION].map(|it| json!({"type": it, "$patch": "delete"}));
        let patch =
            json!({"metadata": {"annotations": {MOVED: null}}, "status": {"conditions": gone}});
        self.advance(node, Part::Status, patch).await
    }

    pub async fn set_sick_taint(&self, node: &mut Target, is_on: bool) -> Result<(), Error> {
        let taints = self.taints_with(node, &Taint::sick(), is_on).await?;
        self.advance(node, Part::Whole, json!({"spec": {"taints": taints}})).await
    }

    /// The node's taints, with ours on or off.
    pub(crate) async fn taints_with(
        &self,
        node: &Target,
        Taint { key, effect, .. }: &Taint,
        is_on: bool,
    ) -> Result<Vec<Value>, Error> {
        let mut taints = self.stored_list(node, "/spec/taints").await?;
        taints.retain(|it| it["key"] != **key);
        taints.extend(is_on.then(|| json!({"key": key, "effect": effect})));
        Ok(taints)
    }

    /// A patch replaces such a list whole, so the others' entries are read and sent back as they
    /// came, with all that the model lacks.
    pub(crate) async fn stored_list(&self, node: &Target, at: &str) -> Result<Vec<Value>, Error> {
        let request = node.collection().get(&node.id.name, &GetParams::default());
        let request = request.map_err(kube::Error::BuildRequest)?;
        let stored = self.read("nodes", || self.kube.request_text(request.clone())).await?;
        let stored: Value = serde_json::from_str(&stored)?;
        Ok(stored.pointer(at).and_then(Value::as_array).cloned().unwrap_or_default())
    }
}
