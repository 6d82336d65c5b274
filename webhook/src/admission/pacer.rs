//! Spreading a burst of creates, so that each verdict has the API server's attention in time.
//!
//! An API server that runs a thousand creates at once answers none of our requests within a review.
//! But each create calls twice, with a timeout for each call, and the first needs next to none of its
//! own. So that is where a create waits.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, sleep_until};

/// Any less, and bursts would be slowed whose verdicts come in time anyway.
const SLOW_HANDSHAKE: Duration = Duration::from_millis(300);
const CROWD_LASTS: Duration = Duration::from_secs(2);
const TIME_PER_POD: Duration = Duration::from_millis(10);
const MAX_HOLD: Duration = Duration::from_millis(700);

#[derive(Clone, Default)]
pub(crate) struct Pacer {
    crowd: Arc<Mutex<Option<Crowd>>>,
    held: Counter,
}

struct Crowd {
    /// The time until then is how much of a call's timeout may have gone before we see it. So the
    /// slowest handshake counts, and fades.
    lag_fades: Instant,
    ends: Instant,
    next_turn: Instant,
}

impl Pacer {
    pub(crate) fn new(held: Counter) -> Self {
        Self { held, ..Self::default() }
    }

    /// The API server dials for each call of a burst, so this shows one before any verdict is late.
    pub(crate) fn note_handshake(&self, took: Duration) {
        if took >= SLOW_HANDSHAKE {
            let (mut crowd, now) = (self.crowd.lock(), Instant::now());
            let crowd = crowd.get_or_insert(Crowd { lag_fades: now, ends: now, next_turn: now });
            crowd.lag_fades = crowd.lag_fades.max(now + took);
            crowd.ends = now + CROWD_LASTS;
        }
    }

    pub(super) fn sees_a_crowd(&self) -> bool {
        self.crowd.lock().as_ref().is_some_and(|it| Instant::now() < it.ends)
    }

    /// Ends well before `deadline`, whether or not the turn has come.
    pub(super) async fn wait_turn(&self, deadline: Instant) {
        let now = Instant::now();
        let turn = self.crowd.lock().as_mut().map(|crowd| {
            let spare = deadline.duration_since(crowd.lag_fades.max(now));
            let turn = crowd.next_turn.clamp(now, now + MAX_HOLD.min(spare * 2 / 3));
            crowd.next_turn = crowd.next_turn.max(turn + TIME_PER_POD);
            turn
        });
        if let Some(turn) = turn.filter(|it| *it > now) {
            self.held.inc();
            sleep_until(turn).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// How many milliseconds each of these pods waits, if all come at once.
    async fn waits(pacer: &Pacer, pods: usize, remaining: u64) -> Vec<u128> {
        let began = Instant::now();
        let wait = async |_| {
            pacer.wait_turn(began + millis(remaining)).await;
            began.elapsed().as_millis()
        };
        join_all((0..pods).map(wait)).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_lasts_two_seconds_from_the_last_slow_handshake() {
        let pacer = Pacer::default();
        for (took, then, expected) in
            [(299, 0, false), (300, 1900, true), (300, 1900, true), (5, 0, true), (5, 100, false)]
        {
            pacer.note_handshake(millis(took));
            sleep(millis(then)).await;
            assert_eq!(pacer.sees_a_crowd(), expected, "{took} {then}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_pods_that_come_faster_than_the_pace_wait() {
        let pacer = Pacer::default();
        pacer.note_handshake(millis(300));
        for _ in 0..3 {
            assert_eq!(waits(&pacer, 1, 1750).await, [0]);
            sleep(TIME_PER_POD).await;
        }
        assert_eq!(waits(&pacer, 4, 1750).await, [0, 10, 20, 30]);
        pacer.note_handshake(millis(300));
        assert_eq!(waits(&pacer, 1, 1750).await, [10]);
        assert_eq!(pacer.held.get(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn the_later_a_call_reaches_us_the_less_it_is_held() {
        for (remaining, lag, longest) in [
            (1750, 300, 700),
            (1750, 1000, 500),
            (1750, 9000, 0),
            (875, 425, 300),
            (0, 300, 0),
            (26_250, 1000, 700),
        ] {
            let pacer = Pacer::default();
            pacer.note_handshake(millis(lag));
            let waits = waits(&pacer, 1000, remaining).await;
            assert_eq!(waits.into_iter().max(), Some(longest), "{remaining} {lag}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_quicker_handshake_does_not_hide_a_slow_one() {
        let pacer = Pacer::default();
        pacer.note_handshake(millis(1600));
        pacer.note_handshake(millis(300));
        assert_eq!(waits(&pacer, 1000, 1750).await.into_iter().max(), Some(100));
        sleep(millis(500)).await;
        assert_eq!(waits(&pacer, 1000, 1750).await.into_iter().max(), Some(500));
    }

    #[tokio::test(start_paused = true)]
    async fn those_who_could_not_wait_leave_no_debt() {
        let pacer = Pacer::default();
        pacer.note_handshake(millis(300));
        waits(&pacer, 1000, 1750).await;
        assert_eq!(waits(&pacer, 1, 1750).await, [10]);
    }
}
