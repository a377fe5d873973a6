//! Other shapes for the same entries: folded at a period, or unfolded into a matrix.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::frame::Frame;

/// A mode is unfolded against all others only up to this size. Beyond it, a low rank says too little about its fibres.
const WIDEST_UNFOLDING: usize = 512;
/// An array of three or more modes is not folded again at a period as short as this: it has its days already.
const WEEK: usize = 7;

/// A mode of the array, or one of the two that the mode of the cycle folds into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Whole(usize),
    /// Which cycle, such as the day.
    Cycle,
    /// The place within it, such as the hour.
    Phase,
}

/// Each mode of a view merges some parts. The longest comes first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View(pub Vec<Vec<Part>>);

impl Part {
    fn size(self, frame: &Frame) -> usize {
        match (self, frame.layout.cycle) {
            (Self::Whole(mode), _) => frame.grid.shape()[mode],
            (Self::Cycle, Some(cycle)) => cycle.count(frame.grid.shape()[cycle.mode]),
            (Self::Phase, Some(cycle)) => cycle.period,
            _ => 1,
        }
    }

    /// The mode of the array that it comes from.
    fn mode(self, frame: &Frame) -> usize {
        if let Self::Whole(mode) = self { mode } else { frame.layout.cycle.map_or(0, |cycle| cycle.mode) }
    }

    /// Its index, where that mode has `index`.
    fn index(self, frame: &Frame, index: usize) -> usize {
        match (self, frame.layout.cycle) {
            (Self::Cycle, Some(cycle)) => (index + cycle.phase) / cycle.period,
            (Self::Phase, Some(cycle)) => (index + cycle.phase) % cycle.period,
            _ => index,
        }
    }
}

/// The modes that are longer than one or may grow, with that of the cycle in two parts if it is `folded`.
fn parts(frame: &Frame, folded: bool) -> Vec<Part> {
    let cycle = frame.layout.cycle.filter(|cycle| folded && (cycle.period > WEEK || frame.grid.order() < 3));
    let modes =
        (0..frame.grid.order()).filter(|&mode| frame.grid.shape()[mode] > 1 || frame.layout.samples == Some(mode));
    let of_mode = |mode: usize| {
        if cycle.is_some_and(|cycle| cycle.mode == mode) {
            vec![Part::Cycle, Part::Phase]
        } else {
            vec![Part::Whole(mode)]
        }
    };
    modes.flat_map(of_mode).collect()
}

impl View {
    fn new(frame: &Frame, mut modes: Vec<Vec<Part>>) -> Option<Self> {
        modes.sort_by_key(|parts| std::cmp::Reverse(parts.iter().map(|part| part.size(frame)).product::<usize>()));
        (modes.len() > 1 && modes.iter().all(|parts| !parts.is_empty())).then_some(Self(modes))
    }

    /// The array, folded if it has a cycle. `None` for a single series without one.
    pub fn tensor(frame: &Frame) -> Option<Self> {
        Self::new(frame, parts(frame, true).into_iter().map(|part| vec![part]).collect())
    }

    /// The matrices of one short mode against all others, and of all series against time.
    pub fn unfoldings(frame: &Frame) -> Vec<Self> {
        let whole = parts(frame, false);
        let folded = parts(frame, true);
        let against_others = |part: Part, all: &[Part]| {
            Self::new(frame, vec![vec![part], all.iter().copied().filter(|&other| other != part).collect()])
        };
        let mut all: Vec<Option<Self>> = whole.iter().map(|&part| against_others(part, &whole)).collect();
        all.push(folded.contains(&Part::Phase).then(|| against_others(Part::Phase, &folded)).flatten());
        let mut views: Vec<Self> = Vec::new();
        for view in all.into_iter().flatten().filter(|view| view.shape(frame)[1] <= WIDEST_UNFOLDING) {
            if !views.iter().any(|other| view.0.iter().all(|parts| other.0.contains(parts))) {
                views.push(view);
            }
        }
        views
    }

    pub fn shape(&self, frame: &Frame) -> Vec<usize> {
        self.0.iter().map(|parts| parts.iter().map(|part| part.size(frame)).product()).collect()
    }

    /// Whether it holds each entry of the array once.
    pub fn covers(&self, frame: &Frame) -> bool {
        let own: Vec<Part> = self.0.concat();
        [false, true]
            .map(|folded| parts(frame, folded))
            .iter()
            .any(|all| all.len() == own.len() && all.iter().all(|part| own.contains(part)))
    }

    /// The mode of the view that grows with the samples.
    pub fn sample_mode(&self, frame: &Frame) -> Option<usize> {
        let grows = |part: &Part| *part != Part::Phase && Some(part.mode(frame)) == frame.layout.samples;
        self.0.iter().position(|parts| parts.iter().any(grows))
    }

    /// The same view with `mode` first.
    pub fn led_by(&self, mode: usize) -> Self {
        let mut view = self.clone();
        view.0[..=mode].rotate_right(1);
        view
    }

    /// The position in the view of each entry of the array in turn.
    pub fn positions(&self, frame: &Frame) -> impl Iterator<Item = usize> + use<> {
        let mut offsets: Vec<Vec<usize>> = frame.grid.shape().iter().map(|&size| vec![0; size]).collect();
        let mut stride = 1;
        for &part in self.0.iter().flatten().rev() {
            for (index, offset) in offsets[part.mode(frame)].iter_mut().enumerate() {
                *offset += stride * part.index(frame, index);
            }
            stride *= part.size(frame);
        }
        let last = std::rc::Rc::new(offsets.pop().expect("an array has a mode"));
        let add = |starts: Vec<usize>, offsets: &Vec<usize>| {
            starts.iter().flat_map(|start| offsets.iter().map(move |offset| start + offset)).collect()
        };
        let starts = offsets.iter().fold(vec![0], add);
        starts.into_iter().flat_map(move |start| {
            let last = last.clone();
            (0..last.len()).map(move |index| start + last[index])
        })
    }

    /// The values as a matrix of the first mode against the others. Places that no entry has are NaN.
    pub fn arrange(&self, frame: &Frame, values: impl Iterator<Item = f32>) -> Array2<f32> {
        let shape = self.shape(frame);
        let mut matrix = Array2::from_elem((shape[0], shape[1..].iter().product()), f32::NAN);
        let entries = matrix.as_slice_mut().expect("just made");
        let mut values = values;
        self.positions(frame).for_each(|position| entries[position] = values.next().unwrap_or(f32::NAN));
        matrix
    }
}
