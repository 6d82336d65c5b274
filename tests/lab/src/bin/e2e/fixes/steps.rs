//! Doing what a fix says, word for word.

use std::fs;
use std::path::PathBuf;

use mountguard_lab::lab;
use mountguard_lab::objects::{Object, disk, pod};
use mountguard_lab::process::sh;
use mountguard_lab::space::Space;
use serde_json::{Value, json};

use crate::shared::installed;

/// A Helm chart of a few objects.
pub(crate) struct Chart(PathBuf);

impl Chart {
    pub(crate) fn new() -> Self {
        let folder = lab::scratch("app");
        fs::create_dir(folder.join("templates")).unwrap();
        fs::write(folder.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")
            .unwrap();
        Self(folder)
    }

    pub(super) fn upgrade(&self, space: &Space, object: &Object) {
        self.upgrade_with(space, &[object], "");
    }

    pub(crate) fn upgrade_with(&self, space: &Space, objects: &[&Object], flags: &str) {
        for object in objects {
            let file = self.0.join(format!("templates/{}.yaml", object.kind()));
            fs::write(file, object.0.to_string()).unwrap();
        }
        sh(&format!("helm -n {} upgrade --install app '{}' {flags}", space.name, self.0.display()));
    }
}

pub(super) fn user(name: &str) -> Object {
    pod(name).claiming("data")
}

pub(super) fn with_disk() -> Space {
    let space = installed();
    space.create(&disk("data"));
    space
}

pub(crate) fn run_command(fix: &str) {
    sh(&fix[fix.find("kubectl -n").unwrap()..]);
}

/// What the fix says to add to a pod, as a merge patch.
pub(super) fn pasted(fix: &str) -> Value {
    let block = |lead: &str| -> Option<Value> {
        Some(serde_saphyr::from_str(fix.split_once(lead)?.1.lines().next()?).unwrap())
    };
    let labels = block("Add to its labels: ").unwrap_or(json!({}));
    json!({"metadata": {"labels": labels}, "spec": block("Add to its spec: ").unwrap()})
}
