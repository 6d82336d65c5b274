//! Finds and loads files, within the limits.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use regex::regex;
use walkdir::{DirEntry, WalkDir};

/// For all inputs together. A dump of 5,000 pods is some 20 to 60 MiB.
pub(super) const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 20_000;
const MAX_DEPTH: usize = 16;
/// What is read from a folder. A file that is named outright may be called anything.
const EXTENSIONS: [&str; 8] = ["yaml", "yml", "json", "jsonl", "txt", "log", "md", "out"];

pub(super) struct Found {
    pub path: PathBuf,
    /// By the user, as opposed to found in a folder.
    pub is_named: bool,
    /// Why it is not to be read.
    pub skipped: Option<&'static str>,
}

pub(super) fn find(paths: &[PathBuf]) -> anyhow::Result<Vec<Found>> {
    let (mut found, mut files, mut bytes) = (Vec::new(), 0, 0);
    for path in paths {
        let before = files;
        let mut add = |file: Found| {
            // Sizes first, so that too much is refused before any of it is read.
            if file.skipped.is_none() {
                files += 1;
                bytes += fs::metadata(&file.path).map_or(0, |metadata| metadata.len());
                ensure!(
                    files <= MAX_FILES,
                    "{}: over the limit of {MAX_FILES} files",
                    name(&file.path)
                );
                ensure!(bytes <= MAX_BYTES, too_much(&file.path));
            }
            found.push(file);
            Ok(())
        };
        if is_stdin(path) || !path.is_dir() {
            add(Found { path: path.clone(), is_named: true, skipped: None })?;
        } else {
            walk(path, add)?;
        }
        ensure!(files > before, "{}: no .{} file in it", path.display(), EXTENSIONS.join(", ."));
    }
    Ok(found)
}

/// This follows no link to a folder, which could lead in a circle.
fn walk(folder: &Path, mut add: impl FnMut(Found) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut add = |path: &Path, skipped| add(Found { path: path.into(), is_named: false, skipped });
    let mut entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.depth() == 0 => bail!("{error}"),
            Err(error) => {
                add(error.path().unwrap_or(folder), Some("skipped, since it could not be opened"))?;
                continue;
            }
        };
        let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && !is_folder {
            add(path, reason_to_skip(&entry))?;
        } else if !is_hidden {
            let is_shallow = entry.depth() < MAX_DEPTH;
            ensure!(is_shallow, "{}: over the limit of {MAX_DEPTH} nested folders", path.display());
        } else {
            if is_folder {
                entries.skip_current_dir();
            }
            if entry.file_name() != ".git" && (is_folder || reason_to_skip(&entry).is_none()) {
                add(path, Some("skipped, since it is hidden. Name it with -f to have it read"))?;
            }
        }
    }
    Ok(())
}

fn reason_to_skip(entry: &DirEntry) -> Option<&'static str> {
    let extension = entry.path().extension().unwrap_or_default();
    if !entry.path().is_file() {
        Some("skipped, since it is not a regular file. Name it with -f to have it read")
    } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        None
    } else {
        Some("skipped for its extension. Unpack it, or name it with -f to have it read")
    }
}

/// What a file that came with a folder is for, going by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Input,
    /// Its manifests are examples, which need not be whole.
    Docs,
    Log,
}

pub(super) fn purpose(path: &Path) -> Purpose {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if regex!(r"(?i)(?:\.(?:log|out)|(?:^|[._-])logs?\.(?:txt|jsonl?))$").is_match(&name) {
        Purpose::Log
    } else if regex!(r"(?i)\.md$").is_match(&name) {
        Purpose::Docs
    } else {
        Purpose::Input
    }
}

/// Whether its name promises YAML or JSON, as opposed to a paste.
pub(super) fn is_structured(name: &str) -> bool {
    regex!(r"(?i)\.(?:ya?ml|json)$").is_match(name)
}

pub(super) fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// One file's name and text, for a command that writes that text out again.
pub(crate) fn read_verbatim(path: &Path) -> anyhow::Result<(String, String)> {
    let name = name(path);
    ensure!(is_stdin(path) || !path.is_dir(), "{name}: name a file, not a folder");
    ensure!(fs::metadata(path).map_or(0, |it| it.len()) <= MAX_BYTES, too_much(path));
    let bytes = load(path, MAX_BYTES)?.with_context(|| name.clone())?;
    // The byte order mark stays in the text, so that it is written out again.
    let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
    let (text, is_lossy) = encoding.decode_without_bom_handling(&bytes);
    if let Some(at) = text.find(|it| it == '\0' || is_lossy && it == char::REPLACEMENT_CHARACTER) {
        bail!("{name}:{}: this is not UTF-8", text[..at].split('\n').count());
    }
    ensure!(!text.trim().is_empty(), "{name}: it is empty");
    Ok((name, text.into_owned()))
}

/// The outer error is for the limit, and the inner one concerns only this file.
pub(super) fn load(path: &Path, limit: u64) -> anyhow::Result<io::Result<Vec<u8>>> {
    let mut bytes = Vec::new();
    let read = if is_stdin(path) {
        io::stdin().take(limit + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
    };
    ensure!(bytes.len() as u64 <= limit, too_much(path));
    Ok(read.map(|_| bytes))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn too_much(path: &Path) -> String {
    let (name, limit) = (name(path), MAX_BYTES >> 30);
    format!("{name}: the input is over the limit of {limit} GiB. Dump one namespace at a time")
}
