//! A namespace that lasts as long as one test.

use futures::future::join_all;
use mountguard_lab_driver::{Effect, Fault, NAME, Step};
use serde_json::{Value, json};

use crate::api::{self, Reply};
use crate::lab::{self, RUNTIME};
use crate::objects::{Object, claim, pod};
use crate::process::{Output, sh, try_sh, try_sh_with};
use crate::sidecar::Sidecar;
use crate::wait::{eventually, until};

/// On a namespace, it names the one webhook that sees its pods.
pub const GUARD: &str = "guarded-by";

pub struct Space {
    pub name: String,
}

impl Space {
    /// One that no webhook sees.
    pub fn unguarded() -> Self {
        Self::guarded_by("nobody")
    }

    pub fn guarded_by(guard: &str) -> Self {
        Self::named(&lab::unique("test"), guard)
    }

    pub fn named(name: &str, guard: &str) -> Self {
        api::try_create("", &Object::new("Namespace", name).label(GUARD, guard)).ok();
        let space = Self { name: name.into() };
        // Sooner than the controller manager would.
        space.try_create(&Object::new("ServiceAccount", "default"));
        space
    }

    /// Leaves it in the cluster.
    pub fn keep(self) {
        std::mem::forget(self);
    }

    pub fn label(&self, key: &str, value: &str) {
        api::patch("Namespace", "", &self.name, &json!({"metadata": {"labels": {key: value}}}));
    }

    pub fn try_create(&self, object: &Object) -> Reply {
        api::try_create(&self.name, object)
    }

    #[track_caller]
    pub fn create(&self, object: &Object) -> Reply {
        self.try_create(object).ok()
    }

    pub fn create_at_once(&self, objects: &[Object]) -> Vec<Reply> {
        let paths: Vec<_> =
            objects.iter().map(|object| api::collection(object.kind(), &self.name)).collect();
        RUNTIME.block_on(join_all(
            objects.iter().zip(&paths).map(|(object, path)| api::send("POST", path, &object.0)),
        ))
    }

    pub fn dry_run(&self, object: &Object) -> Reply {
        api::dry_run(&self.name, object)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        api::get(kind, &self.name, name).unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    pub fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        api::list(kind, &self.name, labels)
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Reply {
        api::patch(kind, &self.name, name, patch)
    }

    /// Deletes a pod and waits until its kubelet has let it go.
    pub fn stop(&self, pod: &str) {
        api::delete("Pod", &self.name, pod).ok();
        until(&format!("{pod} to go"), || api::get("Pod", &self.name, pod).is_none());
    }

    #[track_caller]
    pub fn evict(&self, pod: &str) {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("{}/{pod}/eviction", api::collection("Pod", &self.name));
        api::request("POST", &path, &eviction).ok();
    }

    pub fn force_delete(&self, pod: &str) {
        api::delete("Pod", &self.name, &format!("{pod}?gracePeriodSeconds=0")).ok();
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        sh(&format!("kubectl -n {} {arguments}", self.name))
    }

    pub fn apply(&self, object: &Object, flags: &str) -> Output {
        try_sh_with(&format!("kubectl -n {} apply {flags} -f -", self.name), &object.0.to_string())
    }

    /// Makes a pod look as if it ran on `paper-1`.
    pub fn hold(&self, pod: Object) {
        let name = pod.name().to_owned();
        self.create(&pod.on("paper-1"));
        self.set_phase(&name, "Running");
    }

    pub fn set_phase(&self, pod: &str, phase: &str) {
        self.patch("Pod", &format!("{pod}/status"), &json!({"status": {"phase": phase}}));
    }

    /// Makes a claim that is bound to a new PersistentVolume with these fields, and returns the latter's name.
    pub fn bound_claim(&self, name: &str, fields: impl Into<Value>) -> String {
        let volume = format!("{}-{name}", self.name);
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "16Mi"},
            "claimRef": {"namespace": self.name, "name": name},
            "csi": {"driver": "paper.mountguard.io", "volumeHandle": volume},
        });
        self.create(&Object::new("PersistentVolume", &volume).spec(spec).spec(fields));
        self.create(&claim(name).spec(json!({"volumeName": volume})));
        volume
    }

    /// Makes a StorageClass of the lab's driver with this namespace's name.
    pub fn own_class(&self, fields: impl Into<Value>) -> &str {
        self.create(
            &Object::new("StorageClass", &self.name)
                .with(json!({"provisioner": NAME}))
                .with(fields),
        );
        &self.name
    }

    /// Waits for a claim to be bound, and returns its PersistentVolume.
    pub fn volume(&self, claim: &str) -> Value {
        eventually(&format!("{claim} to be bound"), || {
            api::get(
                "PersistentVolume",
                "",
                self.get("PersistentVolumeClaim", claim)["spec"]["volumeName"].as_str()?,
            )
        })
    }

    pub fn volume_id(&self, claim: &str) -> String {
        self.volume(claim)["spec"]["csi"]["volumeHandle"].as_str().unwrap().into()
    }

    /// Waits until a claim's volume is attached nowhere.
    pub fn await_detached(&self, claim: &str) {
        let volume = self.volume(claim);
        until(&format!("{claim} to be detached"), || {
            let attachments = api::list("VolumeAttachment", "", "");
            attachments
                .iter()
                .all(|it| it["spec"]["source"]["persistentVolumeName"] != api::name_of(&volume))
        });
    }

    /// Unmounts a claim's staging path on `node-1`, as an operator must when the kubelet will not.
    pub fn unmount_by_hand(&self, claim: &str) {
        let staged = Sidecar::on("node-1").volume(&self.volume_id(claim)).unwrap().mounts;
        let staged = staged.iter().find(|mount| mount.path.ends_with("/globalmount")).unwrap();
        let mut operator = pod("operator")
            .on("node-1")
            .mounting("var", json!({"hostPath": {"path": "/var/lib/kubelet"}}))
            .script(&format!("umount {}", staged.path.replace("/var/lib/kubelet", "/var")));
        let container = &mut operator.0["spec"]["containers"][0];
        container["securityContext"] = json!({"privileged": true});
        container["volumeMounts"][0]["mountPropagation"] = json!("Bidirectional");
        self.create(&operator);
        assert_eq!(self.outcome("operator"), (true, String::new()));
    }

    pub fn inflict(&self, claim: &str, step: Step, effect: Effect) {
        lab::cloud().inflict(&format!("{}/{claim}", self.name), &Fault { step, effect }).unwrap();
    }

    pub fn lift(&self, claim: &str) {
        lab::cloud().lift(&format!("{}/{claim}", self.name)).unwrap();
    }

    /// Has the kernel make a claim's mounted file system read-only, as it does after an error.
    pub fn turn_read_only(&self, claim: &str) {
        lab::cloud().damage(&format!("{}/{claim}", self.name)).unwrap();
    }

    /// Asks for a claim to have this size, such as `32Mi`.
    pub fn resize(&self, claim: &str, size: &str) {
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        self.patch("PersistentVolumeClaim", claim, &patch).ok();
    }

    /// Waits until both the driver and the kubelet have grown a claim to this size.
    #[track_caller]
    pub fn await_size(&self, claim: &str, size: &str) {
        until(&format!("{claim} to have {size}"), || {
            self.get("PersistentVolumeClaim", claim)["status"]["capacity"]["storage"] == size
        });
    }

    /// Runs a script in a pod's first container.
    pub fn exec(&self, pod: &str, script: &str) -> Output {
        try_sh_with(&format!("kubectl -n {} exec -i {pod} -- sh -e", self.name), script)
    }

    /// Uses up the space of a claim that the pod has at `/CLAIM`, with the file `filler`.
    #[track_caller]
    pub fn fill(&self, pod: &str, claim: &str) {
        // A large write is refused while there is still room for small ones.
        self.exhaust(pod, &format!("dd if=/dev/zero of=/{claim}/filler bs=4k conv=fsync"));
    }

    /// Likewise its inodes, with empty files in the folder `fillers`.
    #[track_caller]
    pub fn fill_inodes(&self, pod: &str, claim: &str) {
        let folder = format!("/{claim}/fillers");
        self.exhaust(pod, &format!("mkdir {folder}; cd {folder}; seq 9999 | xargs touch"));
    }

    #[track_caller]
    fn exhaust(&self, pod: &str, script: &str) {
        let errors = self.exec(pod, script).stderr;
        assert!(errors.contains("No space left on device"), "{errors}");
    }

    /// Creates a pod and waits until it runs.
    #[track_caller]
    pub fn start(&self, pod: &Object) -> Value {
        self.create(pod);
        self.await_ready(pod.name())
    }

    #[track_caller]
    pub fn await_ready(&self, pod: &str) -> Value {
        eventually(&format!("{pod} to run"), || Some(self.get("Pod", pod)).filter(api::is_ready))
    }

    /// Waits until exactly `count` pods have these labels, and all of them run.
    #[track_caller]
    pub fn await_pods(&self, labels: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} of {labels} to run"), || {
            Some(self.list("Pod", labels))
                .filter(|pods| pods.len() == count && pods.iter().all(api::is_ready))
        })
    }

    /// Waits for a pod's script to end, and returns whether it succeeded and what it printed.
    #[track_caller]
    pub fn outcome(&self, pod: &str) -> (bool, String) {
        let phase = eventually(&format!("{pod} to end"), || {
            Some(self.get("Pod", pod)["status"]["phase"].clone())
                .filter(|phase| phase == "Succeeded" || phase == "Failed")
        });
        (phase == "Succeeded", self.kubectl(&format!("logs {pod}")))
    }

    pub fn events(&self, reason: &str) -> Vec<String> {
        let events = self.list("Event", "").into_iter().filter(|event| event["reason"] == reason);
        events.map(|event| event["message"].as_str().unwrap_or_default().into()).collect()
    }

    /// Waits for an event with this reason and these words.
    #[track_caller]
    pub fn event(&self, reason: &str, words: &str) -> String {
        eventually(&format!("{reason} with {words:?}"), || {
            self.events(reason).into_iter().find(|it| it.contains(words))
        })
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                try_sh(&format!(
                    "kubectl -n {} get pods,pvc,events -o wide | tail -n 40",
                    self.name
                ))
                .stdout
            );
        }
        let _ = std::fs::remove_dir_all(lab::file("cloud/faults").join(&self.name));
        api::delete("Namespace", "", &self.name);
        // No kubelet will confirm the end of these.
        for node in ["paper-1", "paper-2"] {
            api::delete(
                "Pod",
                &self.name,
                &format!("?gracePeriodSeconds=0&fieldSelector=spec.nodeName%3D{node}"),
            );
        }
    }
}
