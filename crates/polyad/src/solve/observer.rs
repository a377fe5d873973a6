//! Progress and cancellation.

use crate::{Error, Result};

/// How far a piece of work has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress<'a> {
    /// What is being done, in a few words.
    pub stage: &'a str,
    /// Steps finished in this stage.
    pub done: usize,
    /// Steps in all, where that is known beforehand.
    pub total: Option<usize>,
}

/// Watches a computation. It is called only on the thread that started the computation.
pub trait Observer {
    /// Told after each step.
    fn progress(&mut self, _progress: Progress) {}

    /// Asked many times a second. Answering true ends the call with [`Error::Cancelled`].
    fn cancelled(&mut self) -> bool {
        false
    }
}

/// The observer that shows nothing and never cancels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Observer for Silent {}

/// Fails if the observer wants to stop.
pub(crate) fn check(observer: &mut dyn Observer) -> Result<()> {
    if observer.cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}

/// Shows the steps of inner solvers as one stage of a larger job.
pub(crate) struct Staged<'a> {
    observer: &'a mut dyn Observer,
    stage: &'static str,
    done: usize,
}

impl<'a> Staged<'a> {
    pub fn new(observer: &'a mut dyn Observer, stage: &'static str) -> Self {
        Self { observer, stage, done: 0 }
    }
}

impl Observer for Staged<'_> {
    fn progress(&mut self, _: Progress) {
        self.done += 1;
        self.observer.progress(Progress { stage: self.stage, done: self.done, total: None });
    }

    fn cancelled(&mut self) -> bool {
        self.observer.cancelled()
    }
}
