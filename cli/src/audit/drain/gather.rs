//! Fills the survey from a cluster or from a dump.

use anyhow::{anyhow, bail};
use mountguard_cluster::Query;
use mountguard_model::{DisruptionBudget, Kind, Object, Sizing};
use mountguard_policy::drain::Survey;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::audit::required;
use crate::connection::Connection;
use crate::input::{self, Source};
use crate::manifest;

const UNNEEDED: &str = "args securityContext hostPID imagePullSecrets defaultMode mode finalizers \
    serviceAccount serviceAccountName shareProcessNamespace dataSource dataSourceRef \
    spec.resources storageCapacity containerStatuses initContainerStatuses";

pub(in crate::audit) struct Gathered {
    pub survey: Survey,
    pub unread: Vec<String>,
}

/// A pod or a node, and what only the scheduler reads of it.
#[derive(Deserialize)]
#[serde(try_from = "Box<RawValue>", bound = "T: DeserializeOwned")]
struct Measured<T>(Box<T>, Sizing);

impl<T: DeserializeOwned> TryFrom<Box<RawValue>> for Measured<T> {
    type Error = serde_json::Error;

    fn try_from(json: Box<RawValue>) -> serde_json::Result<Self> {
        Ok(Self(serde_json::from_str(json.get())?, serde_json::from_str(json.get())?))
    }
}

/// Of all namespaces, as a drain is.
pub(in crate::audit) async fn from_cluster(mut cluster: Connection) -> anyhow::Result<Gathered> {
    cluster.namespace = None;
    let mut survey = Survey::default();
    survey.is_of_whole_cluster = true;
    for Measured(node, sizing) in needed(&cluster, Kind::Node).await? {
        survey.add(Object::Node(node), sizing);
    }
    for Measured(pod, sizing) in needed(&cluster, Kind::Pod).await? {
        survey.add(Object::Pod(pod), sizing);
    }
    let is_left = |kind| Survey::takes(kind) && !matches!(kind, Kind::Node | Kind::Pod);
    let refusals = cluster.list_all(is_left, |it| survey.add(it, Sizing::default())).await?;
    for kind in Kind::all().filter(|it| Survey::takes(*it)) {
        match refusals.get(&kind) {
            None => survey.mark_listed(kind),
            Some(reason)
                if matches!(kind, Kind::PersistentVolumeClaim | Kind::PersistentVolume) =>
            {
                return Err(cannot_do_without(kind, reason));
            }
            Some(_) => {}
        }
    }
    let budgets =
        Query { api_version: "policy/v1", plural: "poddisruptionbudgets", ..Query::default() };
    let budgets = cluster.client.list(budgets).await;
    if let Some(budgets) = cluster.if_allowed("list poddisruptionbudgets", budgets)? {
        survey.add_budgets(budgets);
    }
    Ok(Gathered { survey, unread: cluster.unread.take() })
}

async fn needed<T: DeserializeOwned>(cluster: &Connection, kind: Kind) -> anyhow::Result<Vec<T>> {
    let listed = cluster.client.list(Query::of(kind, None)).await;
    listed.or_else(|error| Err(cannot_do_without(kind, &cluster.refusal(error)?)))
}

fn cannot_do_without(kind: Kind, reason: &str) -> anyhow::Error {
    anyhow!("could not list {}: {reason}. --node needs those of the whole cluster", kind.plural())
}

pub(in crate::audit) fn from_files(sources: &[Source]) -> anyhow::Result<Gathered> {
    let mut survey = Survey::default();
    let unread = input::manifests(sources, |_, _, object| take(&mut survey, object))?;
    Ok(Gathered { survey, unread })
}

fn take(survey: &mut Survey, mut object: Value) -> anyhow::Result<()> {
    let kind = manifest::kind_of(&object).filter(|it| Survey::takes(*it));
    if let Some(metadata) = object["metadata"].as_object_mut()
        && kind.is_none_or(Kind::is_namespaced)
        && metadata.get("namespace").is_none_or(|it| it.is_null() || it == "")
    {
        metadata.insert("namespace".into(), "default".into());
    }
    if object["kind"] == "PodDisruptionBudget" {
        survey.add_budgets([read::<DisruptionBudget>(&object)?]);
    } else if let Some(kind) = kind {
        required::check(kind, &object)?;
        if object["metadata"]["name"].is_null() && matches!(kind, Kind::Pod | Kind::Node) {
            bail!("this {} has no name. --node reads dumps, and not manifests", kind.name());
        }
        let is_sized = matches!(kind, Kind::Pod | Kind::Node);
        let sizing = if is_sized { read(&object)? } else { Sizing::default() };
        survey.add(manifest::parse(kind, object, UNNEEDED)?, sizing);
    }
    Ok(())
}

fn read<T: DeserializeOwned>(object: &Value) -> anyhow::Result<T> {
    let (kind, name) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]["name"]);
    manifest::despite("", object, |it| T::deserialize(it))
        .map_err(|error| anyhow!("{kind} {name}: {error}"))
}
