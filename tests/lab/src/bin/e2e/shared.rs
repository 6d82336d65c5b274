//! What is set up once, for every test that asks.

use std::sync::LazyLock;

pub(crate) use mountguard_lab::install::SIDECAR_IMAGE;
use mountguard_lab::install::{self, NAMESPACE};
use mountguard_lab::objects::{claim, unplaced};
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::{GUARD, Space};
use mountguard_lab::webhook::{Options, Webhook};
use parking_lot::Mutex;

/// Two replicas with the default modes. They fail closed, so that no admission is an accident.
pub(crate) static WEBHOOK: LazyLock<Webhook> = LazyLock::new(|| {
    Webhook::start(&Options { replicas: 2, values: &["failClosed=true"], ..Options::default() })
});

pub(crate) static IS_INSTALLED: Mutex<bool> = Mutex::new(false);

/// Installs or upgrades the chart, which sees only the namespaces that [`installed`] makes.
pub(crate) fn set_chart(flags: &str) {
    install::chart(&format!(
        "--set failClosed=true,timeoutSeconds=30,namespaceSelector.matchLabels.{GUARD}=chart {flags}"
    ));
}

/// A namespace under the chart's webhook, in a cluster whose driver has the sidecar.
pub(crate) fn installed() -> Space {
    let mut is_installed = IS_INSTALLED.lock();
    if !*is_installed {
        set_chart("");
        install::await_injection(Some(SIDECAR_IMAGE));
        install::driver();
        *is_installed = true;
    }
    Space::guarded_by("chart")
}

/// As the chart's notes say. It may be off already.
pub(crate) fn switch_off() {
    let notes = sh(&format!("helm -n {NAMESPACE} get notes mountguard"));
    try_sh(notes.lines().find(|line| line.contains("create rolebinding")).unwrap());
}

pub(crate) fn switch_on() {
    sh(&format!("kubectl -n {NAMESPACE} delete rolebinding mountguard-off"));
}

/// Gives a namespace the claim `data`, which the pod `db` holds on `paper-1`.
pub(crate) fn held(space: Space) -> Space {
    space.create(&claim("data"));
    space.hold(unplaced("db", "data").label("app", "db"));
    space
}
