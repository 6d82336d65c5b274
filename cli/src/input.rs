//! What `-f` names: files, folders and standard input, holding manifests, pasted text or both.

mod decode;
mod long_list;
mod split;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use serde_json::Value;
use walkdir::WalkDir;

use self::split::Syntax;
use crate::manifest;

/// For all inputs together. A dump of 5,000 pods is some 20 to 60 MiB.
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 20_000;
const MAX_DEPTH: usize = 16;
/// What is read from a folder. A file that is named outright may be called anything.
const EXTENSIONS: [&str; 8] = ["yaml", "yml", "json", "jsonl", "txt", "log", "md", "out"];

/// One file, decoded.
pub(crate) struct Source {
    pub name: String,
    text: String,
}

pub(crate) enum Piece<'a> {
    /// A document, or one item of a list. It has a `kind`.
    Object(Value),
    /// Anything that is not a manifest, and the line on which it starts.
    Text(&'a str, usize),
}

impl Source {
    pub(crate) fn new(name: impl Into<String>, bytes: &[u8]) -> anyhow::Result<Self> {
        let name = name.into();
        match decode::text(bytes) {
            Ok(text) => Ok(Self { name, text }),
            Err(at) => bail!("{name}:{at}: this is not text. Unpack it, or save it as UTF-8"),
        }
    }

    /// Hands over each piece as it is parsed, so that a long list is never held whole. An error,
    /// also one from `take`, is given the file and the line.
    pub(crate) fn pieces<'a>(
        &'a self,
        mut take: impl FnMut(Piece<'a>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for part in split::parts(&self.text) {
            let mut take_object = |object| take(Piece::Object(object));
            let read = match part.syntax {
                Syntax::Json => manifest::json(part.text, &mut take_object),
                Syntax::Yaml => long_list::yaml(part.text, &mut take_object),
                Syntax::Text => {
                    take(Piece::Text(part.text, part.line))?;
                    continue;
                }
            };
            read.map_err(|error| error.locate(&self.name, part.line))?;
        }
        Ok(())
    }
}

/// Reads every path. `-` is standard input.
pub(crate) fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Source>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        find_files(path, &mut files)?;
        let (folder, known) = (path.display(), EXTENSIONS.join(", ."));
        ensure!(files.len() > before, "{folder}: no .{known} file in it");
    }
    // Sizes first, so that too much is refused before any of it is read.
    let mut total = 0;
    for file in &files {
        total += fs::metadata(file).map_or(0, |metadata| metadata.len());
        ensure!(total <= MAX_BYTES, too_much(&file.display().to_string()));
    }

    let (mut sources, mut left) = (Vec::new(), MAX_BYTES);
    for file in &files {
        let (name, bytes) = load(file, left)?;
        left -= bytes.len() as u64;
        sources.push(Source::new(name, &bytes)?);
    }
    if let Some(first) = sources.first() {
        let is_empty = sources.iter().all(|source| source.text.trim().is_empty());
        ensure!(!is_empty, "{}: it is empty", first.name);
    }
    Ok(sources)
}

/// One file's name and text, for a command that writes that text out again.
pub(crate) fn read_verbatim(path: &Path) -> anyhow::Result<(String, String)> {
    ensure!(is_stdin(path) || !path.is_dir(), "{}: name a file, not a folder", path.display());
    let (name, bytes) = load(path, MAX_BYTES)?;
    // The byte order mark stays in the text, so that it is written out again.
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let (text, is_lossy) = encoding.decode_without_bom_handling(&bytes);
    if let Some(at) = text.find(|it| it == '\0' || is_lossy && it == char::REPLACEMENT_CHARACTER) {
        bail!("{name}:{}: this is not UTF-8", text[..at].split('\n').count());
    }
    ensure!(!text.trim().is_empty(), "{name}: it is empty");
    Ok((name, text.into_owned()))
}

fn load(path: &Path, limit: u64) -> anyhow::Result<(String, Vec<u8>)> {
    let (name, reader): (_, Box<dyn Read>) = if is_stdin(path) {
        ("standard input".into(), Box::new(io::stdin()))
    } else {
        let name = path.display().to_string();
        let file = File::open(path).with_context(|| name.clone())?;
        ensure!(file.metadata()?.len() <= limit, too_much(&name));
        (name, Box::new(file))
    };
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes).with_context(|| name.clone())?;
    ensure!(bytes.len() as u64 <= limit, too_much(&name));
    Ok((name, bytes))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn too_much(name: &str) -> String {
    let limit = MAX_BYTES >> 30;
    format!("{name}: the input is over the limit of {limit} GiB. Dump one namespace at a time")
}

fn find_files(path: &Path, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    let mut add = |file: &Path| {
        ensure!(files.len() < MAX_FILES, "{}: over the limit of {MAX_FILES} files", file.display());
        files.push(file.into());
        Ok(())
    };
    if is_stdin(path) || !path.is_dir() {
        return add(path);
    }
    // This follows no link to a folder, which could lead in a circle.
    let entries = WalkDir::new(path).min_depth(1).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|it| !it.file_name().as_encoded_bytes().starts_with(b".")) {
        let entry = entry.map_err(|error| anyhow::Error::msg(error.to_string()))?;
        let (path, extension) = (entry.path(), entry.path().extension().unwrap_or_default());
        let is_too_deep = entry.file_type().is_dir() && entry.depth() >= MAX_DEPTH;
        ensure!(!is_too_deep, "{}: over the limit of {MAX_DEPTH} nested folders", path.display());
        if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && path.is_file() {
            add(path)?;
        }
    }
    Ok(())
}
