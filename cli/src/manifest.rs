//! Objects out of JSON and YAML, with lists taken apart as they are parsed.

use std::fmt;

use anyhow::anyhow;
use mountguard_model::{Kind, Object};
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

/// Maps whose keys are not fields.
const USERS_KEYS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];

pub(crate) type Take<'a> = &'a mut dyn FnMut(Value) -> anyhow::Result<()>;

/// Why a manifest could not be read. The line counts from its start, and is 0 if unknown.
#[derive(Debug)]
pub(crate) struct ParseError {
    line: usize,
    reason: String,
}

impl ParseError {
    /// For a manifest that starts on this line of a file.
    pub(crate) fn locate(self, file: &str, start: usize) -> anyhow::Error {
        anyhow!("{file}:{}: {}", start + self.line.max(1) - 1, self.reason)
    }
}

impl From<serde_saphyr::Error> for ParseError {
    fn from(error: serde_saphyr::Error) -> Self {
        Self {
            line: error.location().and_then(|at| at.line().try_into().ok()).unwrap_or(0),
            reason: UserMessageFormatter.format_message(error.without_snippet()).into_owned(),
        }
    }
}

/// Custom resources reuse Kubernetes' names, so the API group has to be its own.
pub(crate) fn kind_of(object: &Value) -> Option<Kind> {
    let group = object["apiVersion"].as_str().and_then(|version| version.split_once('/'));
    let is_built_in = group.is_none_or(|(group, _)| {
        ["apps", "batch", "extensions", "events.k8s.io", "storage.k8s.io"].contains(&group)
    });
    Kind::parse(object["kind"].as_str().filter(|_| is_built_in)?)
}

pub(crate) fn parse(kind: Kind, mut object: Value, unneeded: &str) -> anyhow::Result<Object> {
    // A template that prints nothing leaves a null, even as a label or in a list.
    prune(&mut object, "", &|_, _, value| value.is_null());
    let parsed = despite(unneeded, &object, |object| Object::parse(kind, object));
    parsed.map_err(|error| anyhow!("{} {}: {error}", kind.name(), object["metadata"]["name"]))
}

/// The model has fields for every command, and a value such as `${MODE}` in one must not stop a
/// command that has no use for it. `unneeded` names those, each as `field` or `parent.field`.
pub(crate) fn despite<T>(
    unneeded: &str,
    object: &Value,
    parse: impl Fn(&Value) -> serde_json::Result<T>,
) -> serde_json::Result<T> {
    parse(object).or_else(|_| {
        let mut object = object.clone();
        prune(&mut object, "", &|parent, key, _| {
            let is_field = |it: &str| it == key && !USERS_KEYS.contains(&parent);
            let is_named = |it: &str| is_field(it) || it.split_once('.') == Some((parent, key));
            unneeded.split_whitespace().any(is_named)
        });
        parse(&object)
    })
}

/// The test is given the parent's key, the key and the value. A list's item has no key.
fn prune(value: &mut Value, parent: &str, goes: &impl Fn(&str, &str, &Value) -> bool) {
    let keep = |key: &str, it: &mut Value| {
        prune(it, if key.is_empty() { parent } else { key }, goes);
        !goes(parent, key, it)
    };
    match value {
        Value::Object(fields) => fields.retain(|key, value| keep(key, value)),
        Value::Array(items) => items.retain_mut(|item| keep("", item)),
        _ => {}
    }
}

/// Any number of values, one after the other.
pub(crate) fn json(text: &str, take: Take) -> Result<(), ParseError> {
    let mut parser = serde_json::Deserializer::from_str(text);
    while parser.end().is_err() {
        Objects { take, kind: None }.deserialize(&mut parser).map_err(|error| {
            let text = error.to_string();
            let reason = text.rsplit_once(" at line ").map_or(&*text, |(reason, _)| reason);
            let hint = if error.is_eof() { ". The JSON is cut short" } else { "" };
            ParseError { line: error.line(), reason: format!("{reason}{hint}") }
        })?;
    }
    Ok(())
}

/// One document.
pub(crate) fn yaml(text: &str, take: Take) -> Result<(), ParseError> {
    yaml_with(text, options(text), take)
}

/// One document that has no alias, so that its objects cannot outgrow its text.
pub(crate) fn yaml_without_aliases(text: &str, take: Take) -> Result<(), ParseError> {
    let mut options = options(text);
    options.budget.iter_mut().for_each(|budget| budget.max_aliases = 0);
    yaml_with(text, options, take)
}

fn yaml_with(text: &str, options: serde_saphyr::Options, take: Take) -> Result<(), ParseError> {
    let objects = Objects { take, kind: None };
    Ok(serde_saphyr::with_deserializer_from_str_with_options(text, options, |parser| {
        objects.deserialize(parser)
    })?)
}

/// One document, whole.
pub(crate) fn yaml_value(text: &str) -> Result<Value, ParseError> {
    Ok(serde_saphyr::from_str_with_options(text, options(text))?)
}

fn options(text: &str) -> serde_saphyr::Options {
    // The input's size bounds its nodes. The limits on depth and on aliases stay.
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: text.len().saturating_mul(4).max(1 << 24),
        },
        // `defaultMode: 0400`
        legacy_octal_numbers: true,
        // kubectl lets a repeated key pass, and charts rely on that.
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        emit_comments: false,
        with_snippet: false,
    }
}

/// An object, a list of them, or a bare sequence of them.
struct Objects<'a> {
    take: Take<'a>,
    /// The items of a `PodList` do not repeat their kind.
    kind: Option<&'a str>,
}

impl<'de> DeserializeSeed<'de> for Objects<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Objects<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Objects { take: self.take, kind: self.kind })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let (mut object, mut is_list) = (Map::new(), false);
        while let Some(key) = fields.next_key::<String>()? {
            if key == "items" {
                let list = object.get("kind").and_then(Value::as_str);
                let kind = list.and_then(|list| list.strip_suffix("List"));
                fields.next_value_seed(Objects { take: self.take, kind })?;
                is_list = true;
            } else if key == "kind" && object.contains_key(&key) {
                let advice = "a second \"kind\". Put a line of --- between documents";
                return Err(Error::custom(advice));
            } else {
                object.insert(key, fields.next_value()?);
            }
        }
        if is_list {
            return Ok(());
        }
        if !object.contains_key("kind") {
            let kind = self.kind.filter(|kind| !kind.is_empty());
            let kind = kind.ok_or_else(|| Error::custom("this object has no \"kind\""))?;
            object.insert("kind".into(), kind.into());
        }
        (self.take)(object.into()).map_err(|error| Error::custom(format_args!("{error:#}")))
    }
}
