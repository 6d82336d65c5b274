//! One incident on one side: its setting, its clock and its outcome.

use std::fmt::{self, Display, Formatter};
use std::thread;
use std::time::{Duration, Instant};

use mountguard_lab::gate::await_gating;
use mountguard_lab::objects::disk;
use mountguard_lab::space::Space;

pub(super) const LIMIT: Duration = Duration::from_mins(7);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Mode {
    Default,
    Queue,
    Colocate,
    Fenced,
    Move,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Plain { limit: Duration },
    Guarded(Mode),
}

/// What is left to do once an incident is staged: to wait for its end, and to check that.
pub(super) type Ending = Box<dyn FnOnce() -> Outcome + Send>;

pub(super) struct Clock {
    began: Instant,
    side: Side,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Time {
    Took(Duration),
    GaveUp(Duration),
}

pub(super) struct Outcome {
    time: Time,
    /// What the time alone does not say.
    remark: Option<&'static str>,
}

impl Side {
    /// A namespace in this side's mode, with the bound disk `data`.
    pub(super) fn space(self) -> Space {
        let space = Space::guarded_by("chart");
        space.create(&disk("data"));
        space.volume("data");
        let rwo = match self {
            Self::Guarded(Mode::Queue) => "queue",
            Self::Guarded(Mode::Colocate) => "colocate",
            _ => return space,
        };
        space.label("mountguard.io/rwo", rwo);
        await_gating(&space);
        space
    }

    pub(super) fn is_guarded(self) -> bool {
        matches!(self, Self::Guarded(_))
    }

    pub(super) fn start_clock(self) -> Clock {
        Clock { began: Instant::now(), side: self }
    }
}

impl Clock {
    /// It is late by 2% at most, or by 20 ms. Only plain Kubernetes may fail to get there.
    #[track_caller]
    pub(super) fn stop_when(self, mut is_over: impl FnMut() -> bool) -> Time {
        while !is_over() {
            let elapsed = self.began.elapsed();
            match self.side {
                Side::Plain { limit } if elapsed >= limit => return Time::GaveUp(limit),
                Side::Plain { .. } => {}
                Side::Guarded(_) => assert!(elapsed < LIMIT, "no recovery with mountguard"),
            }
            thread::sleep((elapsed / 50).clamp(Duration::from_millis(20), Duration::from_secs(1)));
        }
        Time::Took(self.began.elapsed())
    }
}

impl Time {
    pub(super) fn gave_up(self) -> bool {
        matches!(self, Self::GaveUp(_))
    }

    pub(super) fn bare(self) -> Outcome {
        Outcome { time: self, remark: None }
    }

    pub(super) fn remarking(self, remark: &'static str) -> Outcome {
        Outcome { time: self, remark: Some(remark) }
    }
}

impl Display for Mode {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Default => "Default",
            Self::Queue => "`queue`",
            Self::Colocate => "`colocate`",
            Self::Fenced => "`failover: fenced`",
            Self::Move => "`sickNode: move`",
        })
    }
}

impl Display for Side {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Plain { .. } => f.write_str("plain"),
            Self::Guarded(mode) => write!(f, "guarded ({mode})"),
        }
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Took(time) if time.as_secs() < 1 => f.write_str("Under 1 s"),
            Self::Took(time) if time.as_secs() < 10 => write!(f, "{:.1} s", time.as_secs_f64()),
            Self::Took(time) => write!(f, "{:.0} s", time.as_secs_f64()),
            Self::GaveUp(LIMIT) => write!(f, "Not in {} minutes", LIMIT.as_secs() / 60),
            Self::GaveUp(limit) => write!(f, "Not in {} s", limit.as_secs()),
        }
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}", self.time)?;
        self.remark.map_or(Ok(()), |remark| write!(f, " ({remark})"))
    }
}
