//! Lists, a page at a time.

use kube::api::ListParams;
use kube::core::{ListMeta, Request};
use mountguard_model::{Kind, Name, Object, ObjectRef, Text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tracing::warn;

use crate::client::{Client, parse, path};
use crate::error::{Error, MAX_PAGES, within};

/// Bounds the memory that a list takes.
pub(crate) const PAGE_SIZE: u32 = 500;

/// Which objects to list or watch. An empty namespace or selector stands for all.
#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    pub api_version: &'static str,
    pub plural: &'static str,
    pub namespace: &'a str,
    pub labels: &'a str,
    pub fields: &'a str,
}

impl<'a> Query<'a> {
    pub fn of(kind: Kind, namespace: Option<&'a str>) -> Self {
        let namespace = namespace.filter(|_| kind.is_namespaced()).unwrap_or_default();
        Self {
            api_version: kind.api_version(),
            plural: kind.plural(),
            namespace,
            ..Self::default()
        }
    }

    pub(crate) fn request(self) -> Request {
        Request::new(path(self.api_version, self.plural, self.namespace))
    }
}

#[derive(Deserialize)]
pub(crate) struct Page<'a> {
    pub metadata: ListMeta,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

impl Client {
    pub async fn list<T: DeserializeOwned>(&self, query: Query<'_>) -> Result<Vec<T>, Error> {
        let mut objects = Vec::new();
        let take = |items: &[&RawValue]| {
            for item in items {
                objects.push(named_in_error(query.plural, item, serde_json::from_str)?);
            }
            Ok(())
        };
        self.pages(query, take).await.map(|_| objects)
    }

    /// Hands over each object as its page arrives.
    pub async fn list_each(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        take: impl Fn(Object),
    ) -> Result<(), Error> {
        let take =
            |items: &[&RawValue]| items.iter().try_for_each(|it| parse_item(kind, it).map(&take));
        self.pages(Query::of(kind, namespace), take).await.map(drop)
    }

    /// In all namespaces. One that cannot be read is logged, and left out.
    pub async fn ids_where(
        &self,
        kind: Kind,
        is_wanted: impl Fn(&Object) -> bool,
    ) -> Result<Vec<ObjectRef>, Error> {
        let mut ids = Vec::new();
        let take = |items: &[&RawValue]| {
            let objects = items.iter().filter_map(|it| parse_or_skip(kind, it));
            ids.extend(objects.filter(&is_wanted).map(|it| it.id()));
            Ok(())
        };
        self.pages(Query::of(kind, None), take).await.map(|_| ids)
    }

    /// Returns the list's resource version.
    pub(crate) async fn pages(
        &self,
        query: Query<'_>,
        mut take: impl FnMut(&[&RawValue]) -> Result<(), Error>,
    ) -> Result<Text, Error> {
        // A Secret's data never leaves the API server.
        let list = if query.plural == "secrets" { Request::list_metadata } else { Request::list };
        let mut options =
            ListParams::default().labels(query.labels).fields(query.fields).limit(PAGE_SIZE);
        for _ in 0..MAX_PAGES {
            let request = list(&query.request(), &options).map_err(kube::Error::BuildRequest)?;
            let json = within(self.timeout, self.kube.request_text(request)).await?;
            let Page { metadata, items } = serde_json::from_str(&json)?;
            take(&items.unwrap_or_default())?;
            options.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if options.continue_token.is_none() {
                return Ok(metadata.resource_version.unwrap_or_default().into());
            }
        }
        Err(Error::TooManyPages(query.plural))
    }
}

/// One object that we cannot read must not keep all others out of the index.
pub(crate) fn parse_or_skip(kind: Kind, object: &RawValue) -> Option<Object> {
    let skip =
        |error: &Error| warn!(resource = kind.plural(), %error, "left an object out of the index");
    parse_item(kind, object).inspect_err(skip).ok()
}

fn parse_item(kind: Kind, item: &RawValue) -> Result<Object, Error> {
    named_in_error(kind.plural(), item, |json| parse(kind, json))
}

fn named_in_error<'a, T>(
    resource: &'static str,
    item: &'a RawValue,
    parse: impl FnOnce(&'a str) -> serde_json::Result<T>,
) -> Result<T, Error> {
    parse(item.get()).map_err(|cause| {
        let Identity { namespace, name, .. } = identity(item).unwrap_or_default();
        Error::UnreadableObject { resource, name: Name { namespace, name }, cause }
    })
}

/// What can be read even of an object that is otherwise malformed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Identity {
    pub namespace: Text,
    pub name: Text,
    pub resource_version: Text,
}

impl Identity {
    pub(crate) fn id(&self, kind: Kind) -> ObjectRef {
        ObjectRef::new(kind, &self.namespace, &self.name)
    }
}

pub(crate) fn identity(object: &RawValue) -> serde_json::Result<Identity> {
    #[derive(Deserialize)]
    struct Whole {
        metadata: Identity,
    }
    serde_json::from_str(object.get()).map(|Whole { metadata }| metadata)
}
