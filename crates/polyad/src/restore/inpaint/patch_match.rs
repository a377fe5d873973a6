//! Filling a hole with patches from the rest of the picture, from coarse to fine.
//!
//! Each patch that touches the hole looks for the most alike outside it, by PatchMatch (Barnes et al. 2009), and the
//! matches then vote for the hole's pixels (Wexler, Shechtman and Irani 2007). Beside its colours, each pixel carries the
//! strength of the gradients around it, without which smooth patches would win (Newson et al. 2017).

use ndarray::{Array2, Array3, ArrayView3, Axis, s};
use polyad_linalg::fused::{clip, vectorized};
use rand::RngExt;

use super::distance::distances;
use crate::Result;
use crate::solve::random::Random;
use crate::solve::{Observer, check};
use crate::vision::filter::blur;

/// A patch reaches so far from its centre.
pub const RADIUS: usize = 3;
const SIDE: usize = 2 * RADIUS + 1;
/// A level needs so many patches to copy from.
const FEWEST_SOURCES: usize = 64;

// The values below were tuned by eye and by the strength of the gradients, on scikit-image's photographs.
/// The picture is halved until no pixel of the hole is deeper in it than this.
const COARSEST_DEPTH: u16 = 5;
/// The features of texture are gradients along both axes, blurred by so many pixels, with this weight.
const TEXTURES: usize = 2;
const TEXTURE_BLUR: f32 = 3.0;
const TEXTURE_WEIGHT: f32 = 4.0;
/// A patch may be made lighter or darker by this share of the picture's range, as in Darabi et al. (2012).
const MOST_BIAS: f32 = 0.04;
/// The rounds of matching and voting at the finest level. Each coarser one has twice as many, up to the second number.
const ROUNDS: [usize; 2] = [2, 8];
/// In the last vote, a match whose distance exceeds a pixel's best by this share has 1/e of the weight. Before, it is
/// the second share. An even vote would blur the texture.
const LAST_SOFTNESS: f32 = 0.05;
const SOFTNESS: f32 = 0.5;

type Point = (usize, usize);

/// The picture at one size, as rows × columns × features, with its hole.
struct Level {
    pixels: Array3<f32>,
    hole: Array2<bool>,
    /// The pixels that may not be copied: the hole, and any others.
    barred: Array2<bool>,
}

/// A patch that touches the hole, and the patch that it copies.
#[derive(Clone, Copy)]
struct Match {
    target: Point,
    source: Point,
    distance: f32,
}

impl Level {
    fn new(planes: ArrayView3<f32>, hole: Array2<bool>, barred: Array2<bool>) -> Self {
        let (channels, height, width) = planes.dim();
        let mut pixels = Array3::zeros((height, width, channels + TEXTURES));
        pixels.slice_mut(s![.., .., ..channels]).assign(&planes.permuted_axes([1, 2, 0]));
        let grey = planes.sum_axis(Axis(0)) / (channels as f32).sqrt();
        for (feature, (down, across)) in (channels..).zip([(1, 0), (0, 1)]) {
            let step = |(at, &is_barred): (Point, &bool)| {
                let next = (at.0 + down, at.1 + across);
                if is_barred || barred.get(next) != Some(&false) {
                    (0.0, 0.0)
                } else {
                    ((grey[next] - grey[at]).abs(), 1.0)
                }
            };
            let (steps, known): (Vec<f32>, Vec<f32>) = barred.indexed_iter().map(step).unzip();
            let means = blur(&steps, width, TEXTURE_BLUR).into_iter().zip(blur(&known, width, TEXTURE_BLUR));
            let mut out = pixels.index_axis_mut(Axis(2), feature);
            out.iter_mut()
                .zip(means)
                .for_each(|(out, (sum, share))| *out = TEXTURE_WEIGHT * sum / (share + f32::EPSILON));
        }
        Self { pixels, hole, barred }
    }

    fn halved(&self) -> Self {
        let (height, width, features) = self.pixels.dim();
        let four = |row: usize, column: usize| {
            [(0, 0), (0, 1), (1, 0), (1, 1)]
                .map(|at| ((2 * row + at.0).min(height - 1), (2 * column + at.1).min(width - 1)))
        };
        let size = (height.div_ceil(2), width.div_ceil(2));
        let any = |marks: &Array2<bool>| {
            Array2::from_shape_fn(size, |(row, column)| four(row, column).iter().any(|&at| marks[at]))
        };
        let mean = |(row, column, feature)| {
            four(row, column).iter().map(|at| self.pixels[[at.0, at.1, feature]]).sum::<f32>() / 4.0
        };
        Self {
            pixels: Array3::from_shape_fn((size.0, size.1, features), mean),
            hole: any(&self.hole),
            barred: any(&self.barred),
        }
    }

    /// True at the centre of each patch that lies within the picture and touches `marks`, or that does not.
    fn centres(&self, marks: &Array2<bool>, touching: bool) -> Array2<bool> {
        let (height, width) = marks.dim();
        let steps = distances(marks, true);
        let is_inside = |at: usize, size: usize| at >= RADIUS && at + RADIUS < size;
        Array2::from_shape_fn((height, width), |at| {
            is_inside(at.0, height) && is_inside(at.1, width) && (usize::from(steps[at]) <= RADIUS) == touching
        })
    }

    /// Gives the hole the mean features of the pixels nearer to its edge, ring after ring, where the colours are given.
    fn start_textures(&mut self) {
        let depths = distances(&self.hole, false);
        let mut inside: Vec<Point> = marked(&self.hole);
        inside.sort_by_key(|&at| depths[at]);
        let features = self.pixels.dim().2;
        for at in inside {
            let around = (0..9).map(|step| ((at.0 + step / 3).wrapping_sub(1), (at.1 + step % 3).wrapping_sub(1)));
            let outer: Vec<Point> =
                around.filter(|&other| depths.get(other).is_some_and(|&depth| depth < depths[at])).collect();
            for feature in features - TEXTURES..features {
                let sum: f32 = outer.iter().map(|other| self.pixels[[other.0, other.1, feature]]).sum();
                self.pixels[[at.0, at.1, feature]] = sum / outer.len().max(1) as f32;
            }
        }
    }
}

fn marked(marks: &Array2<bool>) -> Vec<Point> {
    marks.indexed_iter().filter(|(_, mark)| **mark).map(|(at, _)| at).collect()
}

/// The matches at one level.
struct Search {
    level: Level,
    is_source: Array2<bool>,
    sources: Vec<Point>,
    matches: Vec<Match>,
    /// For each pixel, the position of its match, if it has one.
    places: Array2<Option<u32>>,
}

impl Search {
    /// `None` if there is too little to copy from.
    fn new(level: Level) -> Option<Self> {
        let is_source = level.centres(&level.barred, false);
        let sources = marked(&is_source);
        let targets = marked(&level.centres(&level.hole, true));
        let mut places = Array2::from_elem(is_source.dim(), None);
        targets.iter().zip(0..).for_each(|(&at, place)| places[at] = Some(place));
        let matches = targets.into_iter().map(|target| Match { target, source: target, distance: f32::MAX }).collect();
        (sources.len() >= FEWEST_SOURCES).then_some(Self { level, is_source, sources, matches, places })
    }

    fn match_at(&self, at: Point) -> Option<&Match> {
        Some(&self.matches[(*self.places.get(at)?)? as usize])
    }

    /// Starts each match from that of the coarser level, or else at random.
    fn inherit(&mut self, coarser: Option<&Self>, random: &mut Random) {
        for own in &mut self.matches {
            let (row, column) = own.target;
            let doubled = |coarser: &Self| {
                let (height, width) = coarser.places.dim();
                let parent = coarser.match_at((
                    (row / 2).clamp(RADIUS, height - 1 - RADIUS),
                    (column / 2).clamp(RADIUS, width - 1 - RADIUS),
                ))?;
                Some((
                    (row + 2 * parent.source.0).wrapping_sub(2 * parent.target.0),
                    (column + 2 * parent.source.1).wrapping_sub(2 * parent.target.1),
                ))
            };
            let inherited = coarser.and_then(doubled).filter(|&source| self.is_source.get(source) == Some(&true));
            own.source = inherited.unwrap_or_else(|| self.sources[random.random_range(0..self.sources.len())]);
            own.distance = if inherited.is_some() { 1.0 } else { f32::MAX };
        }
    }

    /// The rows of the patch round `centre`.
    #[inline(always)]
    fn patch(&self, centre: Point) -> impl Iterator<Item = &[f32]> {
        let (_, width, features) = self.level.pixels.dim();
        let first = ((centre.0 - RADIUS) * width + centre.1 - RADIUS) * features;
        let rows = self.level.pixels.as_slice().expect("in C order")[first..].chunks(width * features);
        rows.take(SIDE).map(move |row| &row[..SIDE * features])
    }

    /// The squared distance between two patches, and by how much the source's colours are raised to lessen it.
    #[inline(always)]
    fn compare(&self, target: Point, source: Point, is_colour: &[f32], work: &mut [[f32; 2]]) -> (f32, f32) {
        work.fill([0.0; 2]);
        let (sums, squares) = work.as_flattened_mut().split_at_mut(is_colour.len());
        for (own, other) in self.patch(target).zip(self.patch(source)) {
            for (((sum, square), own), other) in sums.iter_mut().zip(&mut *squares).zip(own).zip(other) {
                *sum += own - other;
                *square += (own - other) * (own - other);
            }
        }
        let count = (SIDE * SIDE * (is_colour.len() / SIDE - TEXTURES)) as f32;
        let mean = sums.iter().zip(is_colour).map(|(sum, counts)| sum * counts).sum::<f32>() / count;
        let bias = clip(mean, MOST_BIAS);
        ((squares.iter().sum::<f32>() - count * bias * (2.0 * mean - bias)).max(0.0), bias)
    }

    /// For each value in a row of a patch, one if it is a colour and zero if it is a feature of texture.
    fn colour_flags(&self) -> Vec<f32> {
        let features = self.level.pixels.dim().2;
        (0..SIDE * features).map(|at| f32::from(at % features < features - TEXTURES)).collect()
    }

    /// One sweep of PatchMatch. Each match tries those of the neighbours before it, and then ever nearer random ones.
    fn improve(&mut self, backwards: bool, reach: usize, random: &mut Random) {
        let is_colour = self.colour_flags();
        let mut work = vec![[0.0; 2]; is_colour.len()];
        let step: isize = if backwards { -1 } else { 1 };
        let moved = |at: Point, by: [isize; 2]| (at.0.wrapping_add_signed(by[0]), at.1.wrapping_add_signed(by[1]));
        let count = self.matches.len();
        vectorized(
            #[inline(always)]
            || {
                for place in (0..count).map(|place| if backwards { count - 1 - place } else { place }) {
                    let mut best = Match { distance: f32::MAX, ..self.matches[place] };
                    let neighbours = [[step, 0], [0, step]].map(|by| {
                        self.match_at(moved(best.target, by.map(|own| -own))).map(|other| moved(other.source, by))
                    });
                    let mut fixed = [Some(best.source)].into_iter().chain(neighbours).flatten();
                    let mut reach = reach as i64;
                    while reach > 0 {
                        let source = fixed.next().unwrap_or_else(|| {
                            let by = [(); 2].map(|()| random.random_range(-reach..=reach) as isize);
                            reach /= 2;
                            moved(best.source, by)
                        });
                        if self.is_source.get(source) == Some(&true)
                            && (source != best.source || best.distance == f32::MAX)
                        {
                            let distance = self.compare(best.target, source, &is_colour, &mut work).0;
                            best = if distance < best.distance { Match { source, distance, ..best } } else { best };
                        }
                    }
                    self.matches[place] = best;
                }
            },
        );
    }

    /// Gives each pixel of the hole the mean of what the matches that cover it say, weighted towards the closest.
    fn vote(&mut self, softness: f32) {
        let is_colour = self.colour_flags();
        let mut work = vec![[0.0; 2]; is_colour.len()];
        let biases: Vec<f32> =
            self.matches.iter().map(|own| self.compare(own.target, own.source, &is_colour, &mut work).1).collect();
        let (height, width, features) = self.level.pixels.dim();
        let near = |centre: usize, size: usize| centre.saturating_sub(RADIUS)..(centre + RADIUS + 1).min(size);
        let values = self.level.pixels.as_slice_mut().expect("in C order");
        let mut sums = vec![0.0; features];
        let mut covering: Vec<usize> = Vec::new();
        for (row, column) in marked(&self.level.hole) {
            covering.clear();
            for other in near(row, height) {
                covering.extend(near(column, width).filter_map(|across| Some(self.places[[other, across]]? as usize)));
            }
            let least = covering.iter().map(|&place| self.matches[place].distance).fold(f32::MAX, f32::min);
            let mut total = 0.0;
            sums.fill(0.0);
            for &place in &covering {
                let Match { target, source, distance } = self.matches[place];
                let weight = (-(distance - least) / (softness * least + f32::MIN_POSITIVE)).exp();
                let from = ((source.0 + row - target.0) * width + source.1 + column - target.1) * features;
                for ((sum, value), is_colour) in sums.iter_mut().zip(&values[from..]).zip(&is_colour) {
                    *sum += weight * (value + is_colour * biases[place]);
                }
                total += weight;
            }
            values[(row * width + column) * features..]
                .iter_mut()
                .zip(&sums)
                .for_each(|(value, sum)| *value = sum / total);
        }
    }

    /// Enlarges the coarser level's filling into the hole, so that the first matches have something to be compared with.
    fn enlarge(&mut self, coarser: &Self) {
        for (row, column) in marked(&self.level.hole) {
            self.level.pixels.slice_mut(s![row, column, ..]).assign(&coarser.level.pixels.slice(s![
                row / 2,
                column / 2,
                ..
            ]));
        }
    }
}

/// The planes with `hole` filled, as channels × rows × columns; `None` if too little lies outside the `barred` pixels.
///
/// The hole, which is barred too, must hold a smooth guess.
pub fn fill(
    planes: ArrayView3<f32>,
    hole: Array2<bool>,
    barred: Array2<bool>,
    random: &mut Random,
    observer: &mut dyn Observer,
) -> Result<Option<Array3<f32>>> {
    let is_deep = |search: &Search| distances(&search.level.hole, false).iter().any(|&depth| depth > COARSEST_DEPTH);
    let halved = |search: &Search| is_deep(search).then(|| Search::new(search.level.halved())).flatten();
    let pyramid: Vec<Search> = std::iter::successors(Search::new(Level::new(planes, hole, barred)), halved).collect();
    let mut coarser: Option<Search> = None;
    for (halvings, mut search) in pyramid.into_iter().enumerate().rev() {
        search.inherit(coarser.as_ref(), random);
        match &coarser {
            Some(coarser) => {
                search.enlarge(coarser);
                search.vote(SOFTNESS);
            }
            None => search.level.start_textures(),
        }
        let (height, width) = search.places.dim();
        let rounds = (ROUNDS[0] << halvings).min(ROUNDS[1]);
        for round in 1..=rounds {
            for backwards in [false, true] {
                check(observer)?;
                search.improve(backwards, height.max(width), random);
            }
            search.vote(if halvings == 0 && round == rounds { LAST_SOFTNESS } else { SOFTNESS });
        }
        coarser = Some(search);
    }
    Ok(coarser
        .map(|finest| finest.level.pixels.slice(s![.., .., ..planes.dim().0]).permuted_axes([2, 0, 1]).to_owned()))
}
