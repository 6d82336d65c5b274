//! The cluster that this process runs in.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use mountguard_lab_driver::Cloud;

use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A file in the lab's folder.
pub fn file(name: &str) -> PathBuf {
    Path::new(&std::env::var("MOUNTGUARD_LAB").expect("run this under tests/cluster/lab"))
        .join(name)
}

/// A file of the project.
pub fn source(name: &str) -> String {
    format!("{}/../../{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn has_kubelets() -> bool {
    fs::read_to_string(file("nodes")).unwrap().trim() != "0"
}

pub fn cloud() -> Cloud {
    Cloud::new(file("cloud"))
}

/// A name that nothing else in this lab has, even after another run in it.
pub fn unique(stem: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}-{:x}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// A new, empty folder that goes with the lab.
pub fn scratch(stem: &str) -> PathBuf {
    let folder = file(&unique(stem));
    fs::create_dir(&folder).unwrap();
    folder
}
