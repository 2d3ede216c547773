//! The thread on which replies are read.
//!
//! A runtime wakes for every packet, whether or not anyone wants it yet, and those wake-ups are most of what
//! a long reply costs. A thread of its own can sleep through them while the interface still takes keys.

use std::io;
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub(super) struct Wire {
    runtime: Handle,
    thread: Thread,
    readers: TaskTracker,
    /// The thread ends when this is dropped.
    _running: oneshot::Sender<()>,
}

/// Lets a reader put the thread to sleep.
pub(super) struct Rest(TaskTracker);

impl Wire {
    pub fn start() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (handle, (running, ended)) = (runtime.handle().clone(), oneshot::channel());
        let thread = thread::Builder::new().name("wire".into()).spawn(move || runtime.block_on(ended))?;
        let thread = thread.thread().clone();
        Ok(Self { runtime: handle, thread, readers: TaskTracker::new(), _running: running })
    }

    pub fn spawn<F>(&self, reader: impl FnOnce(Rest) -> F) -> AbortOnDropHandle<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let task = self.readers.spawn_on(reader(Rest(self.readers.clone())), &self.runtime);
        self.thread.unpark();
        AbortOnDropHandle::new(task)
    }
}

impl Rest {
    /// Blocks, unless that would hold up another reader. A new one cuts it short. Says whether it rested.
    pub fn take(&self, time: Duration) -> bool {
        let alone = self.0.len() == 1;
        if alone {
            thread::park_timeout(time);
        }
        alone
    }
}
