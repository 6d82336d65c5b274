//! Background tasks that the program cannot do without.

use tokio::sync::watch;

/// A server that has lost one would go on answering from facts that nothing renews. So it waits for
/// [`first_to_end`](Self::first_to_end), and exits.
#[derive(Clone, Default)]
pub struct Tasks {
    ended: watch::Sender<Option<&'static str>>,
}

impl Tasks {
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        let (task, ended) = (tokio::spawn(task), self.ended.clone());
        tokio::spawn(async move {
            let _returned_or_panicked = task.await;
            ended.send_modify(|first| *first = first.or(Some(name)));
        });
    }

    /// Its name.
    pub async fn first_to_end(&self) -> &'static str {
        let mut ended = self.ended.subscribe();
        ended.wait_for(Option::is_some).await.ok().and_then(|name| *name).unwrap_or_default()
    }
}
