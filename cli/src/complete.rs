//! Shell completion, for the program on its own and behind `kubectl`.

use std::env;
use std::io::{self, Write};
use std::path::Path;

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;

use crate::args::Args;

/// kubectl completes a plugin's arguments by running a program of this name.
const HELPER: &str = "kubectl_complete-mountguard";
/// The last line of an answer tells the shell whether to offer file names.
const OFFER_FILES: &str = ":0";
const NO_FILES: &str = ":4";

pub(crate) fn script(shell: Shell) -> io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "kubectl-mountguard", &mut script);
    io::stdout().write_all(&script)
}

/// The words typed so far, if this program was started under the helper's name.
pub(crate) fn asked_by_kubectl() -> Option<Vec<String>> {
    let mut words = env::args_os();
    (Path::new(&words.next()?).file_stem()? == HELPER)
        .then(|| words.map(|word| word.to_string_lossy().into_owned()).collect())
}

pub(crate) fn answer(words: &[String]) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", candidates(words).join("\n"))?)
}

fn candidates(words: &[String]) -> Vec<String> {
    let (typed, before) = words.split_last().map_or(("", words), |(last, rest)| (last, rest));
    let mut root = Args::command();
    root.build();
    let command = before.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let values = |arg: &Arg| {
        arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
    };
    let flags = command.get_arguments().filter_map(Arg::get_long);
    let mut found: Vec<String> = match before.last().and_then(|word| awaits_value(command, word)) {
        Some(flag) if matches!(flag.get_long(), Some("filename" | "kubeconfig")) => {
            return vec![OFFER_FILES.into()];
        }
        Some(flag) => values(flag),
        None if typed.starts_with('-') => flags.map(|flag| format!("--{flag}")).collect(),
        None => {
            let commands = command.get_subcommands().map(|command| command.get_name().to_owned());
            commands.chain(command.get_positionals().flat_map(values)).collect()
        }
    };
    found.retain(|candidate| candidate.starts_with(typed));
    found.push(NO_FILES.into());
    found
}

fn awaits_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    command.get_arguments().filter(|arg| arg.get_action().takes_values()).find(|arg| {
        arg.get_long().is_some_and(|long| word == format!("--{long}"))
            || arg.get_short().is_some_and(|short| word == format!("-{short}"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn completes_commands_flags_and_values() {
        for (typed, expected) in [
            ("wh", "why :4"),
            ("f", "fix :4"),
            ("fix node/a --p", "--powered-off :4"),
            ("calls --wa", "--watch :4"),
            ("why -o j", "json :4"),
            ("audit -f ", ":0"),
            ("completion z", "zsh :4"),
        ] {
            let words: Vec<_> = typed.split(' ').map(String::from).collect();
            assert_eq!(super::candidates(&words).join(" "), expected, "{typed}");
        }
    }
}
