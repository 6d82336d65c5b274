//! From a file's parts to objects, on every core. YAML is several times slower than JSON.

use std::collections::VecDeque;
use std::num::NonZero;
use std::thread;

use regex::regex;
use serde_json::Value;

use super::gap::Gap;
use super::split::{Document, Object, Part, Role, Syntax};
use crate::manifest::{self, ParseError};

const BATCH_BYTES: usize = 256 << 10;
/// Each thread holds one batch of objects until its turn comes.
const MAX_THREADS: usize = 16;
/// As deep as the main thread's, which the parser's limit on nesting is made for.
const STACK_BYTES: usize = 8 << 20;

/// Hands over each part in order, with its value if a thread has parsed it ahead.
pub(super) fn ahead<'a>(
    parts: &[Part<'a>],
    mut take: impl FnMut(&Part<'a>, Option<Value>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut size = 0;
    let batches = parts.split_inclusive(|part| {
        size = if size < BATCH_BYTES { size } else { 0 } + part.text.len();
        size >= BATCH_BYTES
    });
    let batches: Vec<_> = batches.collect();
    if batches.len() < 2 {
        return parts.iter().try_for_each(|part| take(part, None));
    }
    // With aliases a batch could outgrow its text, so what has any is left for its turn.
    let parse = |part: &Part| match part.role {
        Role::Object(object) => value(part.text, object, manifest::yaml_without_aliases).ok(),
        _ => None,
    };
    let threads = (2 * thread::available_parallelism().map_or(1, NonZero::get)).min(MAX_THREADS);
    let mut batches = batches.into_iter();
    thread::scope(|scope| {
        let mut parsing = VecDeque::new();
        loop {
            for batch in batches.by_ref().take(threads - parsing.len()) {
                let work = move || batch.iter().map(parse).collect::<Vec<_>>();
                let thread = thread::Builder::new().stack_size(STACK_BYTES);
                parsing.push_back((batch, thread.spawn_scoped(scope, work).ok()));
            }
            let Some((batch, thread)) = parsing.pop_front() else { return Ok(()) };
            let mut values = thread.and_then(|it| it.join().ok()).into_iter().flatten();
            batch.iter().try_for_each(|part| take(part, values.next().flatten()))?;
        }
    })
}

/// The objects in a part, or else why it has none, with the line within it.
pub(super) fn objects(
    text: &str,
    object: Object,
    parsed: Option<Value>,
) -> Result<Vec<Value>, (usize, Gap)> {
    let parsed = parsed.map_or_else(|| value(text, object, manifest::yaml), Ok);
    let mut objects = Vec::new();
    let outcome = match parsed {
        Ok(value) => {
            flatten(value, object.kind, object.is_item, &mut objects).map_err(|it| (1, it))
        }
        Err(error) => Err(gap(text, object, error)),
    };
    if object.is_at_cut {
        // The cut has a note of its own.
        objects.retain(is_whole_enough);
        return Ok(objects);
    }
    outcome.map(|()| objects)
}

/// Why an object and its tail are not one document, with the line within that.
pub(super) fn mistake(&Document { object, text, .. }: &Document) -> Option<(usize, Gap)> {
    value(text, object, manifest::yaml).err().map(|error| gap(text, object, error))
}

fn gap(text: &str, object: Object, ParseError { line, reason }: ParseError) -> (usize, Gap) {
    if object.has_actions || regex!(r"\{\{[^}\n]*\.(?:Values|Release|Chart)\.").is_match(text) {
        (1, Gap::Template)
    } else {
        (line.clamp(1, text.lines().count().max(1)), Gap::Broken(reason))
    }
}

fn value(
    text: &str,
    object: Object,
    yaml: fn(&str) -> Result<Value, ParseError>,
) -> Result<Value, ParseError> {
    let text = text.strip_prefix(',').unwrap_or(text);
    let indent = &text[..text.len() - text.trim_start_matches([' ', '\t']).len()];
    match object.syntax {
        // YAML lets JSON have a comment or a last comma.
        Syntax::Json => manifest::json(text).or_else(|error| yaml(text).map_err(|_| error)),
        // Editors indent a whole paste with a tab, which YAML does not allow.
        Syntax::Yaml if indent.contains('\t') => {
            let lines = text.split_inclusive('\n');
            yaml(&lines.map(|it| it.strip_prefix(indent).unwrap_or(it)).collect::<String>())
        }
        Syntax::Yaml => yaml(text),
    }
}

fn flatten(
    value: Value,
    listed: Option<&str>,
    is_item: bool,
    objects: &mut Vec<Value>,
) -> Result<(), Gap> {
    let mut object = match value {
        Value::Null => return Ok(()),
        Value::Array(items) => {
            return items.into_iter().try_for_each(|it| flatten(it, listed, true, objects));
        }
        Value::Object(_) => value,
        _ => return Err(Gap::Broken("this is not a Kubernetes object".into())),
    };
    let of_items = object["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    if let Some((kind, items)) = of_items.map(String::from).zip(object.get_mut("items")) {
        return flatten(items.take(), Some(&*kind).filter(|it| !it.is_empty()), true, objects);
    }
    if object["kind"].is_null() {
        let kind = listed.or_else(|| kind_by_shape(&object).filter(|_| is_item));
        object["kind"] =
            kind.ok_or_else(|| Gap::Broken("this object has no \"kind\"".into()))?.into();
    }
    objects.push(object);
    Ok(())
}

/// For the items of a `PodList` or the like, where a cut or a support bundle has lost that name.
fn kind_by_shape(object: &Value) -> Option<&'static str> {
    let telling_fields = [
        ("/involvedObject", "Event"),
        ("/spec/containers", "Pod"),
        ("/spec/capacity", "PersistentVolume"),
        ("/spec/accessModes", "PersistentVolumeClaim"),
        ("/spec/strategy", "Deployment"),
        ("/spec/serviceName", "StatefulSet"),
        ("/status/nodeInfo", "Node"),
        ("/spec/attacher", "VolumeAttachment"),
        ("/provisioner", "StorageClass"),
    ];
    telling_fields.into_iter().find(|(field, _)| object.pointer(field).is_some()).map(|it| it.1)
}

/// kubectl sorts the keys, and what matters of an object comes before these.
fn is_whole_enough(object: &Value) -> bool {
    let phase = object["status"]["phase"].as_str().unwrap_or_default();
    matches!(phase, "Pending" | "Running" | "Succeeded" | "Failed" | "Bound" | "Lost")
        || object["involvedObject"].is_object() && object["message"].is_string()
}
