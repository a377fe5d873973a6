//! Runs passes over a tensor that is not in memory, keeps the journal, and recovers from the loss of state.

use std::io::SeekFrom;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use polyad_linalg::{Real, threads};
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

use super::blocks::{Ranges, grid, pieces, runs};
use super::part::{Kept, Setting, decode, encode, heading};
use super::pass::{Cut, Merge, Pass};
use super::source::{Journal, Scratch, Source, Stream};
use crate::error::{ensure, ensure_shape};
use crate::solve::{Observer, Progress, check};
use crate::{Error, Result};

/// How often in a row workers may be lost before a fit gives up.
const LOSSES: usize = 5;
/// A summary is recorded if it has at most one byte for so many entries of the data, or at most so many bytes.
const ENTRIES_PER_RECORDED_BYTE: usize = 64;
const SMALL_RECORD: usize = 1 << 20;
/// A slab takes this share of a thread's memory, which leaves room for its copies and state, within these bounds.
const SLABS_PER_THREAD: usize = 32;
const SMALLEST_SLAB: usize = 1 << 10;
const LARGEST_SLAB: usize = 1 << 21;
/// A pass over more slabs than this reports its progress.
const MANY_SLABS: usize = 100;

/// The state of the tiles along one mode.
enum Store {
    /// In the scratch file, the tiles of each slab lie together. These are their lengths.
    Scratch(Mutex<Box<dyn Scratch>>, Vec<Vec<usize>>),
    Workers(u64),
}

type Again<'a, T> = Box<dyn Fn(&mut OutOfCore<'a, T>, &mut dyn Observer) -> Result<bool> + Send + Sync + 'a>;

pub struct OutOfCore<'a, T> {
    source: Source<'a, T>,
    journal: Option<&'a dyn Journal>,
    pub setting: Setting,
    store: Option<Store>,
    /// The mode that the tiles lie along, and the last pass that set their state.
    ///
    /// State is soft. Where it is lost, or was never made because the journal had the summaries, running that pass again gives
    /// CP its weights exactly, and the ADMM multipliers from which it converges to the same point.
    inner: usize,
    last: Option<Again<'a, T>>,
}

impl<'a, T: Real> OutOfCore<'a, T> {
    pub fn new(source: Source<'a, T>, journal: Option<&'a dyn Journal>, setting: Setting) -> Self {
        Self { source, journal, setting, store: None, inner: 0, last: None }
    }

    /// Records a summary and returns it. One that is too large to be worth it leaves an empty record, and is worked out again.
    fn record<S: Serialize + DeserializeOwned>(&self, journal: &dyn Journal, key: u64, summary: S) -> Result<S> {
        let mut room =
            vec![0; (self.setting.shape.iter().product::<usize>() / ENTRIES_PER_RECORDED_BYTE).max(SMALL_RECORD)];
        match postcard::to_slice(&summary, &mut room) {
            // It is read back, because the layout of an array sways the rounding of all that follows.
            Ok(bytes) => journal.record(key, bytes).and_then(|()| Ok(decode(bytes)?.0)),
            Err(_) => journal.record(key, &[]).map(|()| summary),
        }
    }

    pub fn run<P: Pass<T>>(&mut self, pass: &P, observer: &mut dyn Observer) -> Result<P::Summary> {
        let tiled = if let Cut::Tiles(inner) = pass.cut() { Some(inner) } else { None };
        if tiled.is_some_and(|inner| inner != std::mem::replace(&mut self.inner, inner)) {
            self.forget();
            self.last = None;
        }
        // A pass that takes a digest always runs, and its key depends on the digest. Where that key is new, the journal
        // drops all that follows.
        let fresh = pass.digest().map(|_| self.recovering(pass, tiled.is_some(), observer)).transpose()?;
        let digest = pass.digest().zip(fresh.as_ref()).map(|(digest, summary)| digest(summary));
        let key = self
            .journal
            .map(|journal| (journal, XxHash3_64::oneshot(&encode(&(heading::<P>(), &self.setting, pass, digest)))));
        let summary = match key.map(|(journal, key)| journal.recall(key)).transpose()?.flatten() {
            Some(recalled) if !recalled.is_empty() => {
                check(observer)?;
                tiled.iter().for_each(|_| self.forget());
                decode(&recalled)?.0
            }
            recalled => {
                let summary = fresh.map_or_else(|| self.recovering(pass, tiled.is_some(), observer), Ok)?;
                match key.filter(|_| recalled.is_none()) {
                    Some((journal, key)) => self.record(journal, key, summary)?,
                    None => summary,
                }
            }
        };
        if pass.sets_state() {
            let bytes = encode(pass);
            self.last = Some(Box::new(move |out_of_core, observer| {
                Ok(out_of_core.once(&decode::<P>(&bytes)?.0, true, observer)?.is_some())
            }));
        }
        Ok(summary)
    }

    fn recovering<P: Pass<T>>(&mut self, pass: &P, tiled: bool, observer: &mut dyn Observer) -> Result<P::Summary> {
        for _ in 0..LOSSES {
            let last = self.last.take();
            let ready =
                last.as_ref().filter(|_| tiled && self.store.is_none()).map_or(Ok(true), |again| again(self, observer));
            self.last = last;
            if let Some(summary) = if ready? { self.once(pass, tiled, observer)? } else { None } {
                return Ok(summary);
            }
            tiled.then(|| self.forget());
        }
        Err(Error::Invalid(format!("workers were lost {LOSSES} times in a row; they may have too little memory")))
    }

    /// `None` if a worker was lost.
    fn once<P: Pass<T>>(&mut self, pass: &P, tiled: bool, observer: &mut dyn Observer) -> Result<Option<P::Summary>> {
        static STATES: AtomicU64 = AtomicU64::new(0);
        let cluster = match self.source {
            Source::Stream(stream, memory) => return self.stream(stream, memory, pass, observer).map(Some),
            Source::Cluster(cluster) => cluster,
        };
        let fresh = || Store::Workers(STATES.fetch_add(1, Ordering::Relaxed));
        let state =
            if tiled && let Store::Workers(state) = self.store.get_or_insert_with(fresh) { Some(*state) } else { None };
        let Some(answers) = cluster.run(&encode(&(heading::<P>(), &self.setting, pass)), state)? else {
            return Ok(None);
        };
        let mut total = None;
        answers.iter().try_for_each(|answer| decode(answer).map(|(summary, _)| total.merge(summary)))?;
        ensure!(total.is_some(), "the workers hold no chunk");
        check(observer).map(|()| total)
    }

    fn stream<P: Pass<T>>(
        &mut self,
        stream: &dyn Stream<T>,
        memory: usize,
        pass: &P,
        observer: &mut dyn Observer,
    ) -> Result<P::Summary> {
        let (setting, cut) = (&self.setting, pass.cut());
        let slabs = stream.chunks().map_or_else(
            || {
                Ok(runs(
                    &setting.shape,
                    stream.is_fortran(),
                    &cut.long(),
                    (memory / (SLABS_PER_THREAD * size_of::<T>() * threads::count()))
                        .clamp(SMALLEST_SLAB, LARGEST_SLAB),
                ))
            },
            |chunks| pieces(&setting.shape, &chunks).map(|pieces| grid(&pieces)),
        )?;
        if matches!(cut, Cut::Tiles(_)) && self.store.is_none() {
            self.store = Some(Store::Scratch(Mutex::new(stream.scratch()?), vec![Vec::new(); slabs.len()]));
        }
        let mut unused = vec![Vec::new(); slabs.len()];
        let (scratch, lengths) = match &mut self.store {
            Some(Store::Scratch(scratch, lengths)) if matches!(cut, Cut::Tiles(_)) => (Some(&*scratch), lengths),
            _ => (None, &mut unused),
        };
        let sizes = |ranges: &Ranges| ranges.iter().map(|range| range.len()).collect::<Vec<_>>();
        let starts: Vec<u64> = slabs
            .iter()
            .scan(0, |end, slab| Some(std::mem::replace(end, *end + 4 * sizes(slab).iter().product::<usize>() as u64)))
            .collect();
        let (failure, done, mut total) = (Mutex::new(None), AtomicUsize::new(0), None);
        let slab = |((ranges, &start), lengths): ((&Ranges, &u64), &mut Vec<usize>)| -> Result<Vec<P::Summary>> {
            let transfer = |kept: &mut Kept, writing: bool| {
                let mut file = scratch.expect("only tiles have state").lock().unwrap_or_else(PoisonError::into_inner);
                let moved = file.seek(SeekFrom::Start(start)).and_then(|_| {
                    let mut tiles = kept.0.iter_mut().map(|tile| bytemuck::cast_slice_mut(tile));
                    tiles.try_for_each(|bytes| if writing { file.write_all(bytes) } else { file.read_exact(bytes) })
                });
                moved.map_err(|source| Error::Io { path: "the temporary file of the fit".into(), source })
            };
            let (values, mut summaries) = (stream.read(ranges)?, Vec::new());
            ensure_shape("a block that was read", values.shape(), &sizes(ranges))?;
            let (mut kept, origin) = (
                Kept(lengths.iter().map(|&length| vec![0.0; length]).collect()),
                ranges.iter().map(|range| range.start).collect::<Vec<_>>(),
            );
            (!lengths.is_empty()).then(|| transfer(&mut kept, false)).transpose()?;
            setting.map(pass, &origin, values.into(), &mut kept, |summary| summaries.push(summary));
            if pass.sets_state() {
                transfer(&mut kept, true)?;
                *lengths = kept.0.iter().map(Vec::len).collect();
            }
            done.fetch_add(1, Ordering::Relaxed);
            Ok(summaries)
        };
        let fail = |error: Error| _ = failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        let failed = || failure.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err);
        let merge = |summaries: Vec<P::Summary>| summaries.into_iter().for_each(|summary| total.merge(Some(summary)));
        threads::map_merge(
            slabs.iter().zip(&starts).zip(lengths),
            |job| slab(job).map_err(fail).unwrap_or_default(),
            merge,
            &mut || {
                if slabs.len() > MANY_SLABS {
                    observer.progress(Progress {
                        stage: "reading",
                        done: done.load(Ordering::Relaxed),
                        total: Some(slabs.len()),
                    });
                }
                failed().and_then(|()| check(observer))
            },
        )?;
        failed().map(|()| total.expect("a tensor has at least one block"))
    }
}

impl<T> OutOfCore<'_, T> {
    fn forget(&mut self) {
        if let (Some(Store::Workers(state)), Source::Cluster(cluster)) = (self.store.take(), &self.source) {
            cluster.release(state);
        }
    }
}

impl<T> Drop for OutOfCore<'_, T> {
    fn drop(&mut self) {
        self.forget();
    }
}
