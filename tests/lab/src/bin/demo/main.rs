//! A short story, told with real commands and their real output.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod controller;
mod queue;
mod stage;
mod with_kubelets;
mod without_kubelets;

use mountguard_lab::lab;

use crate::stage::Stage;

fn main() {
    let stage = Stage::new();
    if lab::has_kubelets() {
        with_kubelets::tell(&stage);
    } else {
        without_kubelets::tell(&stage);
    }
    if std::env::args().any(|word| word == "--keep") {
        let folder = lab::file("");
        let folder = folder.to_str().unwrap().trim_end_matches('/');
        let sudo = if std::env::var_os("SUDO_USER").is_some() { "sudo " } else { "" };
        stage.chapter("The cluster stays up");
        println!("  {sudo}tests/cluster/lab exec {folder} kubectl get pods -A");
        println!(
            "  {sudo}tests/cluster/lab exec {folder} bash    # with kubectl, its plugin, helm and grpcurl"
        );
        println!("  {sudo}tests/cluster/lab down {folder}");
    }
}
