//! The API server, as JSON, with the warnings that typed clients hide.

use std::sync::LazyLock;

use http::header::{CONTENT_TYPE, WARNING};
use serde_json::Value;

use crate::lab::RUNTIME;
use crate::objects::{Object, api_version};
pub use crate::objects::{items, name_of};

static CLIENT: LazyLock<kube::Client> = LazyLock::new(|| {
    let connect = async {
        let mut config = kube::Config::infer().await.unwrap();
        // A test wants the first answer, even if that is 503.
        config.default_retry = false;
        config.try_into().unwrap()
    };
    std::thread::spawn(|| RUNTIME.block_on(connect)).join().unwrap()
});

pub fn client() -> kube::Client {
    CLIENT.clone()
}

#[derive(Debug, Default)]
pub struct Reply {
    /// Zero if there was no answer.
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.is_ok(), "{} {}", self.code, self.message());
        self
    }

    /// Asserts that the rules rejected it, and returns their words.
    #[track_caller]
    pub fn rejection(&self) -> &str {
        let denied = self.message().split_once("\"validate.mountguard.io\" denied the request: ");
        denied
            .filter(|_| self.code == 403)
            .unwrap_or_else(|| {
                panic!("not rejected: {} {} {:?}", self.code, self.message(), self.warnings)
            })
            .1
    }

    pub fn warns(&self, words: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(words))
    }
}

pub fn collection(kind: &str, namespace: &str) -> String {
    let version = api_version(kind);
    let root = if version == "v1" { "api" } else { "apis" };
    let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
    let is_global = matches!(kind, "Node" | "Namespace" | "PersistentVolume")
        || kind.starts_with("Cluster")
        || version.starts_with("storage")
        || version.starts_with("admission");
    if is_global || namespace.is_empty() {
        format!("/{root}/{version}/{plural}")
    } else {
        format!("/{root}/{version}/namespaces/{namespace}/{plural}")
    }
}

pub async fn send(method: &str, path: &str, body: &Value) -> Reply {
    send_as(None, method, path, body).await
}

pub async fn send_as(user: Option<&str>, method: &str, path: &str, body: &Value) -> Reply {
    let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
    let request = http::Request::builder().method(method).uri(path).header(CONTENT_TYPE, media);
    let request = user.into_iter().fold(request, |it, user| it.header("impersonate-user", user));
    let Ok(response) = CLIENT.send(request.body(body.into()).unwrap()).await else {
        return Reply::default();
    };
    let (head, body) = response.into_parts();
    let warnings = head.headers.get_all(WARNING).into_iter().map(|header| {
        let quoted = String::from_utf8_lossy(header.as_bytes());
        serde_json::from_str(quoted.trim_start_matches("299 - ")).unwrap()
    });
    let body =
        serde_json::from_slice(&body.collect_bytes().await.unwrap_or_default()).unwrap_or_default();
    Reply { code: head.status.as_u16(), body, warnings: warnings.collect() }
}

pub fn request(method: &str, path: &str, body: &Value) -> Reply {
    RUNTIME.block_on(send(method, path, body))
}

pub fn try_create(namespace: &str, object: &Object) -> Reply {
    request("POST", &collection(object.kind(), namespace), &object.0)
}

pub fn dry_run(namespace: &str, object: &Object) -> Reply {
    request("POST", &(collection(object.kind(), namespace) + "?dryRun=All"), &object.0)
}

pub fn get(kind: &str, namespace: &str, name: &str) -> Option<Value> {
    let reply = request("GET", &format!("{}/{name}", collection(kind, namespace)), &Value::Null);
    (reply.code != 404).then(|| reply.ok().body)
}

/// `labels` is a selector, and may be empty.
pub fn list(kind: &str, namespace: &str, labels: &str) -> Vec<Value> {
    let path = format!("{}?labelSelector={labels}", collection(kind, namespace));
    items(&request("GET", &path, &Value::Null).ok().body["items"]).to_vec()
}

/// `name` may end in a subresource.
#[track_caller]
pub fn patch(kind: &str, namespace: &str, name: &str, patch: &Value) -> Reply {
    request("PATCH", &format!("{}/{name}", collection(kind, namespace)), patch).ok()
}

/// `name` may end in a query.
pub fn delete(kind: &str, namespace: &str, name: &str) -> Reply {
    request("DELETE", &format!("{}/{name}", collection(kind, namespace)), &Value::Null)
}

/// Null if it has none of this type.
pub fn condition(object: &Value, r#type: &str) -> Value {
    let all = items(&object["status"]["conditions"]);
    all.iter().find(|it| it["type"] == r#type).cloned().unwrap_or_default()
}

pub fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null() && condition(pod, "Ready")["status"] == "True"
}
