//! The steps of a fix.

use mountguard_model::{Action, Guard, Kind, ObjectRef, Remedy};

use crate::facts::{Circumstance, Fact, Facts};

/// One thing to do. `{pod}` and the like stand for a [`Fact`].
#[derive(Debug, PartialEq)]
pub(crate) struct Step {
    text: &'static str,
    command: Option<&'static str>,
    precondition: Option<&'static str>,
    /// What the command does, and the fact that names its target.
    action: Option<(Action, Fact)>,
    pub given: Option<Circumstance>,
    unless: &'static [Circumstance],
}

/// A step with its names filled in.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Fix {
    /// What must be true first. Without it the step can lose data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precondition: Option<String>,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// What the command does, where that is one change to an object whose name is known.
    #[serde(skip)]
    pub remedy: Option<Remedy>,
}

pub(crate) const fn step(text: &'static str) -> Step {
    Step { text, command: None, precondition: None, action: None, given: None, unless: &[] }
}

impl Step {
    /// With a command that is no [`Remedy`].
    pub(crate) const fn run(self, command: &'static str) -> Self {
        Self { command: Some(command), ..self }
    }

    pub(crate) const fn apply(self, action: Action, target: Fact, command: &'static str) -> Self {
        Self { action: Some((action, target)), ..self.run(command) }
    }

    /// For a step that is no [`Remedy`]. One that is gets this from its [`Guard`].
    pub(crate) const fn only_if(self, precondition: &'static str) -> Self {
        Self { precondition: Some(precondition), ..self }
    }

    pub(crate) const fn given(self, circumstance: Circumstance) -> Self {
        Self { given: Some(circumstance), ..self }
    }

    pub(crate) const fn unless(self, any: &'static [Circumstance]) -> Self {
        Self { unless: any, ..self }
    }

    pub(crate) fn applies(&self, facts: &Facts) -> bool {
        self.given.is_none_or(|it| facts.holds(it))
            && !self.unless.iter().any(|it| facts.holds(*it))
    }

    /// Its remedy has no UID yet.
    pub(crate) fn fill(&self, facts: &Facts) -> Fix {
        let guard = self.action.and_then(|(action, _)| action.guard());
        let remedy = self.action.and_then(|(action, fact)| {
            let target = match fact {
                Fact::Workload => {
                    let ObjectRef { kind, name, .. } = facts.workload.as_ref()?;
                    ObjectRef::new(*kind, facts.get(Fact::Namespace)?, name)
                }
                Fact::Attachment => ObjectRef::new(Kind::VolumeAttachment, "", facts.get(fact)?),
                _ => ObjectRef::new(Kind::Node, "", facts.get(fact)?),
            };
            Some(Remedy { action, target, uid: None })
        });
        Fix {
            precondition: guard.map(precondition).or(self.precondition).map(|it| facts.fill(it)),
            text: facts.fill(self.text),
            command: self.command.map(|command| facts.fill(command)),
            remedy,
        }
    }
}

fn precondition(guard: Guard) -> &'static str {
    match guard {
        Guard::MachineIsOff => {
            "the machine is powered off or deleted. If it still writes, the file system is corrupted"
        }
        Guard::MachineIsGone => "the machine no longer exists",
        Guard::VolumeIsUnmounted => {
            "the volume is not mounted on {old_node}, or that machine is gone. Otherwise unwritten data is lost"
        }
        Guard::PodsCanMove => {
            "the other nodes have room, and nothing in an emptyDir there is needed"
        }
    }
}
