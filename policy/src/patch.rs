//! The result of a mutation.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use mountguard_model::Pod;
use serde_json::{Value, json};

use crate::warning::Warning;

/// Changes to single fields, never a difference between two decoded objects: that would strip every
/// field that our types do not know.
#[derive(Debug, Default)]
pub struct Mutation {
    pub patch: Patch,
    pub warnings: Vec<Warning>,
}

impl Mutation {
    /// Sets a field. As the last step of a path, `-` appends to a list.
    pub(crate) fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let (path, value) = (pointer(path), value.into());
        self.patch.0.push(PatchOperation::Add(AddOperation { path, value }));
    }

    /// A pod with no annotations has no map to put one in, until a change has made it.
    pub(crate) fn annotate(&mut self, pod: &Pod, key: &str, value: String) {
        let map = ["metadata", "annotations"];
        let is_made = self.patch.iter().any(|it| *it.path() == *pointer(&map));
        if pod.metadata.annotations.count() == 0 && !is_made {
            self.set(&map, json!({ key: value }));
        } else {
            self.set(&["metadata", "annotations", key], value);
        }
    }

    pub(crate) fn replace(&mut self, path: &[&str], value: impl Into<Value>) {
        let (path, value) = (pointer(path), value.into());
        self.patch.0.push(PatchOperation::Replace(ReplaceOperation { path, value }));
    }

    pub(crate) fn remove(&mut self, path: &[&str]) {
        self.patch.0.push(PatchOperation::Remove(RemoveOperation { path: pointer(path) }));
    }
}

fn pointer(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(path.iter().copied())
}
