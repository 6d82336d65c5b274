//! Running the plugin.

use mountguard_lab::objects::Object;
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use serde_json::{Value, json};

#[track_caller]
pub(crate) fn ask(arguments: &str) -> Value {
    serde_json::from_str(&sh(&format!("kubectl mountguard {arguments} -o json"))).unwrap()
}

/// The flags with which to act as someone who may read this namespace, and nothing else.
pub(super) fn as_tenant(space: &Space) -> String {
    let rule =
        json!({"apiGroups": ["", "apps", "batch"], "resources": ["*"], "verbs": ["get", "list"]});
    space.create(&Object::new("Role", "reader").with(json!({"rules": [rule]})));
    space.kubectl("create rolebinding reader --role reader --user tenant");
    let flags = format!("-n {} --as tenant", space.name);
    until("the role to apply", || try_sh(&format!("kubectl auth can-i list pods {flags}")).is_ok);
    flags
}
