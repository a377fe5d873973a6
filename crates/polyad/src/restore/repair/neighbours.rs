//! The observed entries that surround a hole along the ordered modes.
//!
//! They are found along rays in fixed directions, so a hole in a wide gap sees all of its edges and not only the nearest.

use std::f32::consts::TAU;
use std::sync::Arc;

use polyad_linalg::batched::{LANES, Lanes};

use super::frame::Frame;

/// A mode without order is searched too if it is this short, such as the lanes of a road.
const SHORT_MODE: usize = 4;
/// So is a stack of up to so many maps, which is too short for its order to show for certain.
const SHORT_STACK: usize = 16;
/// So many modes are searched beside the two smoothest.
const MOST_SIDE_MODES: usize = 2;
/// The strides of a search grow by one part in this many of the distance, so that its cost is logarithmic.
const STRIDE_GROWTH: isize = 6;

/// A direction of search: steps along the two main modes, from the hole or from the same place in a slice beside it.
struct Ray {
    step: [isize; 2],
    side: Option<(usize, isize)>,
    /// The number of entries to take. A ray that has no step takes the entry where it starts.
    count: usize,
    /// For a ray in a slice beside the hole, the same ray in its own. It starts where that one first found an entry, so
    /// that the two show how the slices differ at the edge of the gap.
    twin: Option<usize>,
}

/// The rays of one array, and the coordinates in which distances are measured.
pub struct Stencil<'a> {
    frame: &'a Frame,
    main: Vec<usize>,
    sides: Vec<usize>,
    /// The periods, and which of the main modes has them.
    periods: Vec<(usize, usize)>,
    rays: Vec<Ray>,
}

/// The neighbours of up to [`LANES`] holes. Where a ray found nothing, `present` is zero.
pub struct Neighbourhoods {
    /// Neighbours × coordinates, from the hole.
    pub coordinates: Arc<[Lanes]>,
    pub values: Vec<Lanes>,
    pub present: Arc<[Lanes]>,
}

impl<'a> Stencil<'a> {
    /// `None` if no mode is ordered.
    pub fn new(frame: &'a Frame) -> Option<Self> {
        let layout = &frame.layout;
        let ordered: Vec<usize> = layout.ordered.iter().map(|own| own.mode).collect();
        let (main, others) = ordered.split_at(ordered.len().min(2));
        let short = (0..frame.grid.order()).filter(|&mode| {
            (2..=if layout.is_field() && frame.units.mode != Some(mode) { SHORT_STACK } else { SHORT_MODE })
                .contains(&frame.grid.shape()[mode])
                && !layout.is_ordered(mode)
                && layout.samples != Some(mode)
        });
        let sides: Vec<usize> = others.iter().copied().chain(short).take(MOST_SIDE_MODES).collect();
        let of_cycle = |(cycle, axis): (super::cycle::Cycle, usize)| {
            [Some(cycle.period), cycle.longer].into_iter().flatten().map(move |period| (period, axis))
        };
        let cycle = layout.cycle.and_then(|cycle| Some((cycle, main.iter().position(|&mode| mode == cycle.mode)?)));
        let periods: Vec<(usize, usize)> = cycle.into_iter().flat_map(of_cycle).collect();

        let mut directions: Vec<([isize; 2], usize)> = match main.len() {
            0 => return None,
            1 => vec![([1, 0], 6)],
            _ => vec![([1, 0], 4), ([0, 1], 3)],
        };
        if main.len() == 2 {
            directions.extend([[1, 1], [1, -1], [2, 1], [2, -1], [1, 2], [1, -2]].map(|step| (step, 1)));
        }
        for &(period, axis) in &periods {
            directions.push((if axis == 0 { [period as isize, 0] } else { [0, period as isize] }, 2));
        }
        let both_ways = |(step, count): ([isize; 2], usize)| {
            [step, step.map(|own| -own)].map(|step| Ray { step, side: None, count, twin: None })
        };
        let mut rays: Vec<Ray> = directions.into_iter().flat_map(both_ways).collect();
        for &mode in &sides {
            let shifts = if layout.is_ordered(mode) || frame.grid.shape()[mode] > 2 { &[1, -1][..] } else { &[1] };
            for side in shifts.iter().map(|&shift| Some((mode, shift))) {
                rays.push(Ray { step: [0, 0], side, count: 1, twin: None });
                for twin in 0..2 * main.len() {
                    rays.push(Ray { step: rays[twin].step, side, count: 1, twin: Some(twin) });
                }
            }
        }
        Some(Self { frame, main: main.to_vec(), sides, periods, rays })
    }

    /// The most neighbours that a hole can have.
    pub fn size(&self) -> usize {
        self.rays.iter().map(|ray| ray.count).sum()
    }

    /// The number of coordinates that are not phases.
    pub fn spatial_width(&self) -> usize {
        self.main.len() + 2 * self.sides.len()
    }

    /// For each coordinate, a first guess at its unit, in steps of the smoothest mode.
    ///
    /// The main modes come first; then two for each side mode; then the cosine and the sine of each period's phase.
    pub fn units(&self) -> Vec<f32> {
        let step =
            |mode: usize| self.frame.layout.ordered.iter().find(|own| own.mode == mode).map_or(4.0, |own| own.step);
        let sides = self.sides.iter().flat_map(|&mode| [step(mode); 2]);
        self.main
            .iter()
            .map(|&mode| step(mode))
            .chain(sides)
            .chain(self.periods.iter().flat_map(|_| [2.0; 2]))
            .collect()
    }

    /// Where a ray starts, if that is within the array. A mode without order has no ends.
    fn origin(&self, hole: usize, side: Option<(usize, isize)>) -> Option<usize> {
        let (grid, Some((mode, shift))) = (&self.frame.grid, side) else { return Some(hole) };
        let wrapped = || grid.moved(hole, mode, shift - shift * grid.shape()[mode] as isize);
        grid.moved(hole, mode, shift).or_else(|| wrapped().filter(|_| !self.frame.layout.is_ordered(mode)))
    }

    /// Hands `take` the number of steps to each entry that a ray finds beyond the first `passed`, and its value.
    fn follow(
        &self,
        ray: &Ray,
        origin: usize,
        index: [isize; 2],
        mut passed: isize,
        value: &impl Fn(usize) -> f32,
        mut take: impl FnMut(isize, f32),
    ) {
        let grid = &self.frame.grid;
        let mut reach = isize::MAX;
        let mut stride = 0;
        for ((&mode, step), index) in self.main.iter().zip(ray.step).zip(index).filter(|((_, step), _)| *step != 0) {
            reach = reach.min(if step > 0 { grid.shape()[mode] as isize - 1 - index } else { index } / step.abs());
            stride += step * grid.stride(mode) as isize;
        }
        let at = |steps: isize| value(origin.wrapping_add_signed(steps * stride));
        if ray.step == [0, 0] {
            return Some(at(0)).into_iter().filter(|own| !own.is_nan()).for_each(|own| take(0, own));
        }
        for found in 0..ray.count {
            // Later neighbours are further apart, so that they tell of the level and not of the same noise again.
            let start = passed + (1 << found.saturating_sub(1)) - 1;
            let mut missed = start;
            let mut steps = start + 1;
            while steps <= reach && at(steps).is_nan() {
                let next = steps + 1 + (steps - start) / STRIDE_GROWTH;
                missed = steps;
                steps = if steps < reach { next.min(reach) } else { next };
            }
            if steps > reach {
                return;
            }
            while steps - missed > 1 {
                let middle = (missed + steps) / 2;
                if at(middle).is_nan() { missed = middle } else { steps = middle }
            }
            take(steps, at(steps));
            passed = steps;
        }
    }

    /// The neighbours of some holes. `value` gives the value at a position, or NaN.
    pub fn gather(&self, holes: &[usize], value: &impl Fn(usize) -> f32) -> Neighbourhoods {
        let size = self.size();
        let width = self.main.len() + 2 * (self.sides.len() + self.periods.len());
        let zeros = |length: usize| vec![Lanes::default(); length];
        let mut coordinates = zeros(size * width);
        let mut values = zeros(size);
        let mut present = zeros(size);
        let mut taken = Vec::new();
        let mut edges = vec![0; self.rays.len()];
        for (lane, &hole) in holes.iter().enumerate().take(LANES) {
            let index =
                [0, 1].map(|axis| self.main.get(axis).map_or(0, |&mode| self.frame.grid.index(hole, mode) as isize));
            let mut slot = 0;
            taken.clear();
            edges.fill(0);
            for (number, ray) in self.rays.iter().enumerate() {
                let Some(origin) = self.origin(hole, ray.side) else { continue };
                let passed = ray.twin.map_or(0, |twin| (edges[twin] - 1).max(0));
                self.follow(ray, origin, index, passed, value, |steps, own| {
                    if edges[number] == 0 {
                        edges[number] = steps;
                    }
                    let offset = ray.step.map(|step| step * steps);
                    // A ray of whole periods may reach an entry that the plain ray has.
                    if ray.side.is_none() && !self.periods.is_empty() {
                        if taken.contains(&offset) {
                            return;
                        }
                        taken.push(offset);
                    }
                    self.place(offset, ray.side, &mut coordinates[slot * width..][..width], lane);
                    values[slot].0[lane] = own;
                    present[slot].0[lane] = 1.0;
                    slot += 1;
                });
            }
        }
        Neighbourhoods { coordinates: coordinates.into(), values, present: present.into() }
    }

    fn place(&self, offset: [isize; 2], side: Option<(usize, isize)>, coordinates: &mut [Lanes], lane: usize) {
        let (main, others) = coordinates.split_at_mut(self.main.len());
        let (sides, phases) = others.split_at_mut(2 * self.sides.len());
        main.iter_mut().zip(offset).for_each(|(coordinate, own)| coordinate.0[lane] = own as f32);
        if let Some((mode, shift)) = side {
            let pair = &mut sides[2 * self.sides.iter().position(|&own| own == mode).expect("it is a side mode")..];
            // Slices without order lie at the corners of a triangle, each as far from the others.
            let [along, across] = if self.frame.layout.is_ordered(mode) { [1.0, 0.0] } else { [0.5, 0.75f32.sqrt()] };
            (pair[0].0[lane], pair[1].0[lane]) = (along * shift as f32, across);
        }
        for (pair, &(period, axis)) in phases.chunks_exact_mut(2).zip(&self.periods) {
            let (sine, cosine) = (TAU * (offset[axis] % period as isize) as f32 / period as f32).sin_cos();
            (pair[0].0[lane], pair[1].0[lane]) = (cosine - 1.0, sine);
        }
    }
}
