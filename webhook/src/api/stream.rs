//! Lists and watches.

use std::time::Duration;

use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt};
use kube::api::{ListParams, WatchParams};
use kube::core::Request;
use mountguard_policy::Consumer;
use mountguard_policy::object::{Kind, Metadata, Object, Text};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::warn;

use super::{Api, Error, collection, decode, is_addressable, plural};

/// Bounds the memory that a list takes.
const PAGE_SIZE: u32 = 500;
/// Finished pods hold nothing, and some clusters keep a great many.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

pub(crate) enum Change {
    Applied(Object),
    Deleted(Object),
    /// Nothing that we watch has changed up to this resource version.
    Bookmark(Text),
}

pub(crate) struct Page {
    pub objects: Vec<Object>,
    pub version: Text,
    pub next: Option<String>,
}

impl Api {
    pub(crate) async fn list(&self, kind: Kind, page: Option<String>) -> Result<Page, Error> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        let options = ListParams {
            field_selector: fields(kind),
            limit: Some(PAGE_SIZE),
            continue_token: page,
            ..Default::default()
        };
        let request =
            Request::new(collection(kind, "")).list(&options).map_err(kube::Error::BuildRequest)?;
        let json = self.client.request_text(request).await?;
        let List { metadata, items } = serde_json::from_str(&json)?;
        Ok(Page {
            objects: items.iter().filter_map(|item| decode_or_skip(kind, item)).collect(),
            version: metadata.resource_version.unwrap_or_default().into(),
            next: metadata.continue_.filter(|token| !token.is_empty()),
        })
    }

    /// The changes after `version`. The API server ends the stream when `length` has passed.
    pub(crate) async fn watch(
        &self,
        kind: Kind,
        version: &str,
        length: Duration,
    ) -> Result<impl Stream<Item = Result<Change, Error>> + use<>, Error> {
        let request = watch_request(collection(kind, ""), fields(kind), version, length)?;
        Ok(changes(kind, self.client.request_stream(request).await?))
    }

    /// Whether this very pod has been stored at any time after `version`, or is within `patience`.
    ///
    /// Reading the pod cannot tell "not stored yet" from "already deleted". The history can.
    pub(crate) async fn sees_stored(
        &self,
        pod: &Consumer,
        version: &str,
        patience: Duration,
    ) -> bool {
        let search = async {
            let name = Some(format!("metadata.name={}", pod.name.name));
            let request = watch_request(
                collection(Kind::Pod, &pod.name.namespace),
                name,
                version,
                patience * 2,
            )
            .ok()?;
            let stream = self.send("pods", self.client.request_stream(request)).await.ok()?;
            let mut history = std::pin::pin!(changes(Kind::Pod, stream));
            loop {
                if let Change::Applied(found) | Change::Deleted(found) =
                    history.next().await?.ok()?
                    && found.metadata().uid == pod.uid
                {
                    return Some(());
                }
            }
        };
        is_addressable(Kind::Pod, &pod.name)
            && matches!(tokio::time::timeout(patience, search).await, Ok(Some(())))
    }
}

fn fields(kind: Kind) -> Option<String> {
    (kind == Kind::Pod).then(|| UNFINISHED.into())
}

fn watch_request(
    path: String,
    field_selector: Option<String>,
    version: &str,
    length: Duration,
) -> kube::Result<http::Request<Vec<u8>>> {
    let timeout = u32::try_from(length.as_secs().max(1)).ok();
    let options = WatchParams { field_selector, timeout, ..Default::default() };
    Request::new(path).watch(&options, version).map_err(kube::Error::BuildRequest)
}

fn changes(kind: Kind, body: impl AsyncBufReadExt) -> impl Stream<Item = Result<Change, Error>> {
    body.lines()
        .map_err(|error| Error::Unreachable(error.into()))
        .map(move |line| change(kind, &line?))
}

fn change(kind: Kind, line: &str) -> Result<Change, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    enum Type {
        Added,
        Modified,
        Deleted,
        Bookmark,
        Error,
    }
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: Type,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let Event { r#type, object } = serde_json::from_str(line)?;
    let change = match r#type {
        Type::Added | Type::Modified => decode_or_skip(kind, object).map(Change::Applied),
        Type::Deleted => decode_or_skip(kind, object).map(Change::Deleted),
        Type::Bookmark => None,
        Type::Error => return Err(Error::Refused(serde_json::from_str(object.get())?)),
    };
    change.map_or_else(|| Ok(Change::Bookmark(metadata(object)?.resource_version)), Ok)
}

/// One object that we cannot read must not keep all others out of the index.
fn decode_or_skip(kind: Kind, object: &RawValue) -> Option<Object> {
    let skip = |error: &Error| {
        let name = metadata(object).unwrap_or_default().full_name();
        warn!(resource = plural(kind), %name, %error, "left an object out of the index");
    };
    decode(kind, object.get()).inspect_err(skip).ok()
}

fn metadata(object: &RawValue) -> serde_json::Result<Metadata> {
    #[derive(Deserialize)]
    struct Any {
        metadata: Metadata,
    }
    serde_json::from_str(object.get()).map(|Any { metadata }| metadata)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_object_only_moves_the_watch_on() {
        let line = r#"{"type":"ADDED","object":{"metadata":{"resourceVersion":"7"},"spec":{"volumes":1}}}"#;
        assert!(matches!(change(Kind::Pod, line), Ok(Change::Bookmark(version)) if version == "7"));
    }
}
