//! Removes a request's secrets from the driver's error message, which often quotes them.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    ops::Range,
};

use hashlink::LinkedHashSet;
use mountguard_proto::csi::VolumeCapability;
use serde::Deserialize;

use crate::text::{self, MAX_TEXT};

const REDACTED: &str = "[redacted]";
const TOKENS_KEY: &str = "csi.storage.k8s.io/serviceAccount.tokens";
/// A request with more has its message withheld.
const MAX_SECRETS: usize = 256;
/// Any this many bytes in a row of a secret are removed, which catches a shortened quote.
const RUN: usize = 12;
/// A shorter secret, such as the flag `ro`, is removed only where it stands as a word.
const MIN_SUBSTRING: usize = 4;
/// A shorter secret is not looked for in the messages of later calls.
const MIN_REMEMBERED: usize = 8;
const MAX_REMEMBERED: usize = 512;

/// One request's secrets, held until its call ends. It must never implement `Debug`.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(secrets: HashMap<String, String>) -> Self {
        let mut found = Self::default().and_tokens(&secrets);
        secrets.into_values().for_each(|value| found.add(value));
        found
    }

    /// A flag may be a list, as in `user=db,password=x`, of which a driver quotes any part.
    pub(super) fn and_flags(mut self, of: impl IntoIterator<Item = VolumeCapability>) -> Self {
        for flags in of.into_iter().filter_map(|c| c.mount).flat_map(|mount| mount.mount_flags) {
            for flag in flags.split(',') {
                self.add(flag.to_owned());
                if let Some((_, value)) = flag.split_once('=') {
                    self.add(value.trim_matches('"').to_owned());
                }
            }
        }
        self
    }

    pub(super) fn and_tokens(mut self, map: &HashMap<String, String>) -> Self {
        #[derive(Deserialize)]
        struct Audience {
            token: String,
        }
        if let Some(json) = map.get(TOKENS_KEY) {
            let audiences = serde_json::from_str::<HashMap<String, Audience>>(json);
            audiences.into_iter().flatten().for_each(|(_, audience)| self.add(audience.token));
            self.add(json.clone());
        }
        self
    }

    fn add(&mut self, secret: String) {
        // A Secret made from a file ends in a newline, which drivers drop.
        let secret = if secret.trim().len() < secret.len() { secret.trim().into() } else { secret };
        if secret.is_empty() || !self.is_complete() {
            return;
        }
        if secret.contains(['"', '\\', '\n', '\t']) {
            // As Go's %q and JSON would quote it.
            self.0.push(secret.escape_debug().to_string().replace("\\'", "'"));
        }
        self.0.push(secret);
    }

    pub(super) fn is_complete(&self) -> bool {
        self.0.len() <= MAX_SECRETS
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(String::len).sum()
    }

    /// Returns at most `MAX_TEXT` bytes.
    pub(super) fn redact(&self, message: &str, earlier: &Fingerprints) -> String {
        // Far enough past the cut to recognise a secret that straddles it.
        let message = text::prefix(message, 4 * MAX_TEXT);
        let mut hidden = vec![false; message.len()];
        for range in self.find_short(message).chain(self.find_runs(message)) {
            hidden[range].fill(true);
        }
        earlier.find(message).for_each(|range| hidden[range].fill(true));

        let mut redacted = String::new();
        let mut was_hidden = false;
        for (at, character) in text::prefix(message, MAX_TEXT).char_indices() {
            let is_hidden = hidden[at..at + character.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => redacted.push(character),
                (true, false) => redacted.push_str(REDACTED),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        text::prefix(&redacted, MAX_TEXT).to_owned()
    }

    fn find_short(&self, message: &str) -> impl Iterator<Item = Range<usize>> {
        let is_word = |Range { start, end }: &Range<usize>| {
            !message[..*start].ends_with(char::is_alphanumeric)
                && !message[*end..].starts_with(char::is_alphanumeric)
        };
        (self.0.iter().filter(|secret| secret.len() < RUN))
            .flat_map(|secret| message.match_indices(secret.as_str()))
            .map(|(at, found)| at..at + found.len())
            .filter(move |range| range.len() >= MIN_SUBSTRING || is_word(range))
    }

    fn find_runs(&self, message: &str) -> impl Iterator<Item = Range<usize>> {
        let runs: HashSet<_> =
            self.0.iter().flat_map(|secret| secret.as_bytes().windows(RUN)).collect();
        (message.as_bytes().windows(RUN).enumerate())
            .filter(move |(_, run)| runs.contains(run))
            .map(|(at, _)| at..at + RUN)
    }
}

/// Keyed hashes of recent secrets, so that one which a later call's error quotes whole is still
/// recognised. An unmount that fails may print the options of the mount.
#[derive(Default)]
pub(super) struct Fingerprints {
    key: RandomState,
    recent: LinkedHashSet<Fingerprint>,
}

#[derive(PartialEq, Eq, Hash)]
struct Fingerprint {
    start: u64,
    length: usize,
    whole: u64,
}

impl Fingerprints {
    pub(super) fn remember(&mut self, secrets: &Secrets) {
        for secret in secrets.0.iter().map(String::as_bytes) {
            let Some(start) = secret.get(..MIN_REMEMBERED) else { continue };
            self.recent.insert(Fingerprint {
                start: self.key.hash_one(start),
                length: secret.len(),
                whole: self.key.hash_one(secret),
            });
            if self.recent.len() > MAX_REMEMBERED {
                self.recent.pop_front();
            }
        }
    }

    fn find(&self, message: &str) -> impl Iterator<Item = Range<usize>> {
        let message = message.as_bytes();
        let mut lengths = HashMap::<u64, HashSet<usize>>::new();
        for print in &self.recent {
            lengths.entry(print.start).or_default().insert(print.length);
        }
        let mut found = Vec::new();
        for (at, start) in message.windows(MIN_REMEMBERED).enumerate().take(MAX_TEXT) {
            let start = self.key.hash_one(start);
            for &length in lengths.get(&start).into_iter().flatten() {
                // What runs past the end cannot be checked, and begins as a secret does.
                let is_secret = message.get(at..at + length).is_none_or(|text| {
                    self.recent.contains(&Fingerprint {
                        start,
                        length,
                        whole: self.key.hash_one(text),
                    })
                });
                if is_secret {
                    found.push(at..message.len().min(at + length));
                }
            }
        }
        found.into_iter()
    }
}

#[cfg(test)]
mod tests;
