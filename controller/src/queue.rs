//! Lets the pods behind our gate through, each in its turn.
//!
//! ```text
//! a claim's line ──> inquiry: fresh facts on its next pod ──> policy::gate ──> release
//!                                                                 └── wait ──> board: conditions, Events
//! ```
//!
//! Each line is followed by itself, and is looked at again when anything that was read has changed.

mod board;
mod desk;
mod hearing;
mod inquiry;
mod release;
mod situation;
mod sweep;
#[cfg(test)]
mod tests;
mod words;

use std::collections::HashSet;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use mountguard_model::ObjectRef;
use tokio::sync::watch;

use self::desk::Desk;
use crate::context::Context;

pub(crate) async fn run(context: &Context) {
    let desk = Desk::new(context);
    tokio::join!(follow_lines(&desk), sweep::forever(&desk));
}

async fn follow_lines(desk: &Desk<'_>) {
    let known = &desk.context.known;
    let follow = async |claim: ObjectRef| {
        let (situation, seen) = watch::channel(None);
        tokio::select! {
            biased;
            () = hearing::until_empty(desk, &claim, situation) => {}
            () = board::keep(desk.context, &claim, seen) => {}
        }
        claim
    };
    let (mut open, mut lines) = (HashSet::new(), FuturesUnordered::new());
    let news = known.read().cache.lines.news.clone();
    known.write().cache.lines.reopen_all();
    loop {
        let opened = known.write().cache.lines.take_opened();
        lines.extend(opened.into_iter().filter(|it| open.insert(it.clone())).map(&follow));
        tokio::select! {
            Some(closed) = lines.next() => drop(open.remove(&closed)),
            () = news.notified() => {}
        }
    }
}
