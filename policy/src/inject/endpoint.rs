//! Where a driver is told which socket to listen on.

use mountguard_model::DriverContainer;

use super::names::PRIVATE_SOCKET;
use super::obstacle::Obstacle;
use crate::patch::Mutation;

/// Not `csi-address`, with which the CSI sidecars dial the driver.
const FLAGS: [&str; 2] = ["endpoint", "csi-endpoint"];
const VARIABLE: &str = "CSI_ENDPOINT";

/// One string in a container's `command`, `args` or `env`.
pub(super) struct Endpoint<'a> {
    field: &'static str,
    position: usize,
    /// Such as `--endpoint=`.
    prefix: &'a str,
    pub value: &'a str,
}

impl<'a> Endpoint<'a> {
    /// In this flag or variable, or else in one of the usual ones.
    pub(super) fn of(
        plugin: &'a DriverContainer,
        flag: Option<&str>,
        variable: Option<&str>,
    ) -> Result<Self, Obstacle> {
        let in_flag = || match flag {
            Some(flag) => Self::in_flag(plugin, &[flag.trim_start_matches('-')]),
            None => Self::in_flag(plugin, &FLAGS),
        };
        let found = match variable {
            Some(variable) => Self::in_variable(plugin, variable),
            None => in_flag().or_else(|| Self::in_variable(plugin, VARIABLE)),
        };
        let found = found.ok_or_else(|| Obstacle::NoEndpoint(plugin.name.clone()))?;
        let variable = found.value.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
        Ok(variable.and_then(|variable| Self::in_variable(plugin, variable)).unwrap_or(found))
    }

    /// The endpoint that injection rewrote.
    pub(super) fn moved(plugin: &'a DriverContainer) -> Option<Self> {
        let variables = plugin.env.iter().enumerate().filter_map(|(position, variable)| {
            Some(Self { field: "env", position, prefix: "", value: variable.value.as_deref()? })
        });
        Self::words(plugin).chain(variables).find(|it| it.value.ends_with(PRIVATE_SOCKET))
    }

    /// Each word of the command line, with any `-flag=` split off.
    fn words(plugin: &'a DriverContainer) -> impl Iterator<Item = Self> {
        [("command", &plugin.command), ("args", &plugin.args)].into_iter().flat_map(
            |(field, words)| {
                words.iter().enumerate().map(move |(position, word)| {
                    let equals = word.find('=').filter(|_| word.starts_with('-'));
                    let (prefix, value) = word.split_at(equals.map_or(0, |at| at + 1));
                    Self { field, position, prefix, value }
                })
            },
        )
    }

    /// Of repeated flags, the last one wins.
    fn in_flag(plugin: &'a DriverContainer, flags: &[&str]) -> Option<Self> {
        let is_wanted = |word| flag_name(word).is_some_and(|name| flags.contains(&name));
        let (mut words, mut found) = (Self::words(plugin), None);
        while let Some(word) = words.next() {
            if is_wanted(word.prefix) {
                found = Some(word);
            } else if word.prefix.is_empty() && is_wanted(word.value) {
                found = words.next();
            }
        }
        found
    }

    fn in_variable(plugin: &'a DriverContainer, name: &str) -> Option<Self> {
        let position = plugin.env.iter().rposition(|variable| variable.name == name)?;
        Some(Self {
            field: "env",
            position,
            prefix: "",
            value: plugin.env[position].value.as_deref()?,
        })
    }

    /// Drivers read `unix://csi/csi.sock` as `/csi/csi.sock` too.
    pub(super) fn path(&self) -> Result<String, Obstacle> {
        let path = self.value.strip_prefix("unix:").or(self.value.strip_prefix('/'));
        let path = path.map(|path| format!("/{}", path.trim_start_matches('/')));
        // The sidecar would refuse to start with a path that does not fit in `sun_path`.
        let is_plain = |path: &String| {
            path.len() < 108
                && !path.contains("$(")
                && path.split('/').skip(1).all(|part| !matches!(part, "" | "." | ".."))
        };
        path.filter(is_plain).ok_or_else(|| Obstacle::OpaqueEndpoint(self.value.into()))
    }

    /// The private socket, with a scheme if this driver takes one.
    pub(super) fn private(&self) -> String {
        let scheme = if self.value.starts_with('/') { "" } else { "unix://" };
        format!("{scheme}{PRIVATE_SOCKET}")
    }

    pub(super) fn rewrite(&self, container: &str, value: &str, edit: &mut Mutation) {
        let position = self.position.to_string();
        let mut path = vec!["spec", "containers", container, self.field, &position];
        path.extend((self.field == "env").then_some("value"));
        edit.replace(&path, format!("{}{value}", self.prefix));
    }
}

pub(super) fn has_flag(container: &DriverContainer, name: &str) -> bool {
    container.command.iter().chain(&container.args).any(|word| flag_name(word) == Some(name))
}

/// Go takes a flag with one dash or two.
fn flag_name(word: &str) -> Option<&str> {
    word.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}
