//! What `-f` names: files, folders and standard input, holding manifests, pasted text or both.
//!
//! ```text
//! files ──> decode ──> margin ──> split ──> parse ──> objects, runs of text, and gaps
//! ```

mod decode;
mod files;
mod gap;
mod margin;
mod parse;
mod pattern;
mod split;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{bail, ensure};
use serde_json::Value;

pub(crate) use self::files::read_verbatim;
use self::files::{Found, MAX_BYTES, Purpose};
pub(crate) use self::gap::{Gap, Notes, place};
pub(crate) use self::pattern::pattern;
use self::split::Role;

const NOT_TEXT: &str = "this is not text. Unpack it, or save it as UTF-8";

/// One file, decoded.
pub(crate) struct Source {
    pub name: String,
    /// Or else why there is none, with the line that shows it.
    text: Result<String, (usize, Gap)>,
    purpose: Purpose,
}

pub(crate) enum Piece<'a> {
    /// A document, or one item of a list. It has a `kind`, and comes with its text.
    Object(Value, &'a str),
    /// A run of anything that is not a manifest.
    Text(&'a str),
    /// Text that came along with a dump or a bundle, and may be any application's.
    Log(&'a str),
    Gap(Gap, &'a str),
}

impl Source {
    #[cfg(test)]
    pub(crate) fn new(name: impl Into<String>, bytes: &[u8]) -> anyhow::Result<Self> {
        let sources =
            [Self { name: name.into(), text: Self::decode(bytes), purpose: Purpose::Input }];
        ensure_some_text(&sources)?;
        let [source] = sources;
        Ok(source)
    }

    fn decode(bytes: &[u8]) -> Result<String, (usize, Gap)> {
        decode::text(bytes).map(margin::strip).map_err(|at| (at, Gap::Broken(NOT_TEXT.into())))
    }

    /// Hands over each piece with its line as it is parsed, so that a long list is never held whole.
    pub(crate) fn pieces<'a>(
        &'a self,
        mut take: impl FnMut(usize, Piece<'a>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let text = match &self.text {
            Ok(text) => text,
            Err((line, gap)) => return take(*line, Piece::Gap(gap.clone(), "")),
        };
        let (is_structured, mut is_read) = (files::is_structured(&self.name), false);
        parse::ahead(
            &split::parts(text),
            |&split::Part { ref role, text, line }, parsed| match role {
                Role::Text | Role::Tail(_) if self.purpose == Purpose::Log => {
                    take(line, Piece::Log(text))
                }
                Role::Tail(document) if is_read && (is_structured || document.goes_on) => {
                    if let Some((within, gap)) = parse::mistake(document) {
                        take(document.line + within - 1, Piece::Gap(gap, ""))?;
                    }
                    take(line, Piece::Text(text))
                }
                Role::Text | Role::Tail(_) => take(line, Piece::Text(text)),
                Role::Log => take(line, Piece::Log(text)),
                Role::Gap(gap) => take(line, Piece::Gap(gap.clone(), text)),
                Role::Object(object) => match parse::objects(text, *object, parsed) {
                    Ok(objects) => {
                        is_read = true;
                        objects.into_iter().try_for_each(|it| take(line, Piece::Object(it, text)))
                    }
                    Err((within, gap)) => {
                        is_read = false;
                        take(line + within - 1, Piece::Gap(gap, text))
                    }
                },
            },
        )
    }
}

/// The first line of a text that is neither blank nor a comment.
pub(crate) fn first_words(text: &str, line: usize) -> Option<usize> {
    let has_words =
        |it: &str| !it.trim_start().starts_with('#') && it.contains(char::is_alphanumeric);
    text.lines().position(has_words).map(|within| line + within)
}

/// Hands over every object with its file and line, for a command that must not miss one. A manifest
/// that cannot be read is an error, and so is one from `take`. Returns notes on all the rest.
pub(crate) fn manifests<'a>(
    sources: &'a [Source],
    mut take: impl FnMut(&'a Source, usize, Value) -> anyhow::Result<()>,
) -> anyhow::Result<Vec<String>> {
    let (mut notes, mut has_objects) = (Notes::default(), false);
    for source in sources {
        source.pieces(|line, piece| {
            let gap = match piece {
                Piece::Object(object, _) => {
                    has_objects = true;
                    let Err(error) = take(source, line, object) else { return Ok(()) };
                    Gap::Broken(format!("{error:#}"))
                }
                Piece::Gap(gap, _) => gap,
                Piece::Text(text) | Piece::Log(text) => {
                    if let Some(line) = first_words(text, line) {
                        notes.add(&source.name, line, "this is not a Kubernetes object");
                    }
                    return Ok(());
                }
            };
            if matches!(gap, Gap::Broken(_) | Gap::CutShort) && source.purpose == Purpose::Input {
                bail!("{}: {gap}", place(&source.name, line));
            }
            notes.add(&source.name, line, gap);
            Ok(())
        })?;
    }
    let notes = notes.into_lines();
    ensure!(has_objects || !notes.is_empty(), "the input has no Kubernetes objects");
    ensure!(has_objects, "{}", notes.join("; "));
    Ok(notes)
}

/// Reads every path. `-` is standard input.
pub(crate) fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Source>> {
    let (mut sources, mut left) = (Vec::new(), MAX_BYTES);
    for Found { path, is_named, skipped } in files::find(paths)? {
        let mut source = Source {
            name: files::name(&path),
            text: Ok(String::new()),
            purpose: if is_named { Purpose::Input } else { files::purpose(&path) },
        };
        source.text = match skipped {
            Some(reason) => Err((0, Gap::Skipped(reason))),
            None => match files::load(&path, left)? {
                Ok(bytes) => {
                    left -= bytes.len() as u64;
                    Source::decode(&bytes)
                }
                Err(error) if is_named => bail!("{}: {error}", source.name),
                Err(error) => Err((0, Gap::Broken(error.to_string()))),
            },
        };
        sources.push(source);
    }
    ensure_some_text(&sources)?;
    Ok(sources)
}

fn ensure_some_text(sources: &[Source]) -> anyhow::Result<()> {
    if sources.iter().any(|it| it.text.as_ref().is_ok_and(|text| !text.trim().is_empty())) {
        return Ok(());
    }
    let complaint = |Source { name, text, .. }: &Source| match text {
        Ok(_) => Some(format!("{name}: it is empty")),
        Err((_, Gap::Skipped(_))) => None,
        Err((line, gap)) => Some(format!("{}: {gap}", place(name, *line))),
    };
    sources.iter().find_map(complaint).map_or(Ok(()), |complaint| bail!(complaint))
}
