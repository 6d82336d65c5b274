//! When to renew and when to switch, as one replica sees it. The clock is passed in.
//!
//! ```text
//! old  |-------- served ---------------|- trusted -|
//! new                      |- trusted -|------ served ------
//!                          ^ two thirds of the old one's life
//! ```

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::generation::Generation;

const MAX_GENERATIONS: usize = 8;
const MAX_SETTLE: Duration = Duration::from_secs(30);

pub(crate) struct Schedule {
    pub names: Vec<String>,
    pub lifetime: Duration,
    /// The Secret as it was last seen.
    known: Vec<Generation>,
    trusted_since: HashMap<String, Timestamp>,
    served: Option<Generation>,
}

impl Schedule {
    pub(crate) fn new(names: Vec<String>, lifetime: Duration) -> Self {
        Self { names, lifetime, known: Vec::new(), trusted_since: HashMap::new(), served: None }
    }

    /// How long every API server and replica is given to hear of a change.
    pub(crate) fn settle(&self) -> Duration {
        MAX_SETTLE.min(self.lifetime / 10)
    }

    /// What the Secret should hold, oldest first, given what it does.
    pub(crate) fn plan(
        &self,
        stored: Option<Vec<Generation>>,
        now: Timestamp,
    ) -> anyhow::Result<Vec<Generation>> {
        // Deleting the Secret is how one asks for new keys. The old are trusted until none is served.
        let retire = |old: &Generation| {
            let expires = old.expires.min(now.checked_add(self.settle() * 3).unwrap_or(now));
            Generation { expires, serving: None, ..old.clone() }
        };
        let mut planned = stored.unwrap_or_else(|| self.known.iter().map(retire).collect());
        planned.retain(|generation| generation.expires > now);
        let is_young = |it: &Generation| {
            now.duration_since(it.issued) < it.expires.duration_since(it.issued) * 2 / 3
        };
        if !planned.iter().any(|generation| self.can_serve(generation) && is_young(generation)) {
            planned.push(Generation::issue(&self.names, now, self.lifetime)?);
        }
        Ok(planned.split_off(planned.len().saturating_sub(MAX_GENERATIONS)))
    }

    /// Takes in the Secret, and which of its CAs every `caBundle` has. Returns a generation to switch to.
    pub(crate) fn observe(
        &mut self,
        stored: Vec<Generation>,
        is_trusted: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Option<&Generation> {
        let trusted = stored.iter().map(|generation| &generation.ca).filter(|ca| is_trusted(ca));
        let since = |ca: &String| (ca.clone(), self.trusted_since.get(ca).copied().unwrap_or(now));
        self.trusted_since = trusted.map(since).collect();
        self.known = stored;

        let (settle, seconds) = (self.settle().as_secs_f64(), |from, to: Timestamp| {
            to.duration_since(from).as_secs_f64()
        });
        let is_served =
            |it: &&Generation| self.served.as_ref().is_some_and(|served| served.ca == it.ca);
        let candidates = || self.known.iter().filter(|it| self.can_serve(it) || is_served(it));
        let lasting = || candidates().filter(|it| seconds(now, it.expires) > settle / 2.0);
        let has_settled = |it: &&Generation| {
            self.trusted_since.get(&it.ca).is_some_and(|since| seconds(*since, now) >= settle)
        };
        let best = (lasting().rfind(has_settled))
            .or_else(|| lasting().find(is_served))
            .or_else(|| lasting().next())
            .or_else(|| candidates().next_back())
            .filter(|best| !is_served(best))?;
        Some(self.served.insert(best.clone()))
    }

    fn can_serve(&self, generation: &Generation) -> bool {
        generation.serving.is_some() && generation.names == self.names
    }
}

#[cfg(test)]
mod tests;
