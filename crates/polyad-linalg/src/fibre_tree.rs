//! Products of a tensor that is a list of entries with a Tucker model.
//!
//! Consecutive entries that share their first indices also share the core contracted with those rows, as in the
//! compressed sparse fibres of Smith and Karypis (2017). Any order of the entries gives the same result, and a sorted
//! one gives it soonest.

use std::array;

use ndarray::{Array2, ArrayView2};

use crate::coordinate::Indexed;
use crate::fused::vectorized;

/// The last mode is padded with zeros to whole vectors of this length.
const LANES: usize = 4;
type Vector = [f64; LANES];

/// A Tucker model beside a list of entries.
pub struct FibreTree<'a> {
    /// The modes that have a factor. There is at least one.
    pub levels: Vec<Indexed<'a>>,
    /// A row for each combination of the modes that are left whole. It runs over the levels' components in C order.
    pub core: ArrayView2<'a, f64>,
    /// For each entry, its row of the core.
    pub slabs: &'a [u32],
}

#[inline(always)]
fn add_scaled(to: &mut [Vector], factor: f64, from: &[Vector]) {
    for (to, from) in to.iter_mut().zip(from) {
        *to = array::from_fn(|lane| to[lane] + factor * from[lane]);
    }
}

#[inline(always)]
fn dot(a: &[Vector], b: &[Vector]) -> f64 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        sums = array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}

/// The numbers of `matrix` in C order, with each run of `width` padded to whole vectors.
fn padded(matrix: ArrayView2<f64>, width: usize) -> Vec<Vector> {
    let matrix = matrix.as_standard_layout();
    let runs = matrix.as_slice().expect("in standard layout").chunks_exact(width);
    let vector = |part: &[f64]| array::from_fn(|lane| part.get(lane).copied().unwrap_or(0.0));
    runs.flat_map(|run| run.chunks(LANES).map(vector)).collect()
}

fn unpadded(vectors: &[Vector], width: usize, shape: (usize, usize)) -> Array2<f64> {
    let runs = vectors.as_flattened().chunks_exact(width.next_multiple_of(LANES));
    Array2::from_shape_vec(shape, runs.flat_map(|run| &run[..width]).copied().collect()).expect("it was padded")
}

/// One array for each level, with the shape of the core from that level on. The first has all slabs.
struct Stack {
    arrays: Vec<Vec<Vector>>,
    slab: usize,
}

impl Stack {
    /// The array of `level` for an entry in this slab, and the array below it, which is empty at the last level.
    #[inline(always)]
    fn pair(&mut self, level: usize, slab: u32) -> (&mut [Vector], &mut [Vector]) {
        let (above, below) = self.arrays.split_at_mut(level + 1);
        let own = &mut above[level][..];
        (if level == 0 { &mut own[slab as usize * self.slab..][..self.slab] } else { own }, &mut below[0])
    }
}

/// The state of a sweep over the entries.
struct Walk<'a, 't> {
    tree: &'a FibreTree<'t>,
    /// The factors of all levels but the last, row by row.
    branches: Vec<Vec<f64>>,
    /// The last factor, and the vectors in one of its rows.
    leaves: Vec<Vector>,
    leaf: usize,
    /// The core, contracted with the present entry's rows of the earlier levels.
    partials: Stack,
}

impl<'a, 't> Walk<'a, 't> {
    fn new(tree: &'a FibreTree<'t>) -> Self {
        let (last, earlier) = tree.levels.split_last().expect("a mode has a factor");
        let width = last.factor.ncols();
        Self {
            tree,
            branches: earlier.iter().map(|level| level.factor.iter().copied().collect()).collect(),
            leaves: padded(last.factor, width),
            leaf: width.div_ceil(LANES),
            partials: tree.stack(padded(tree.core, width)),
        }
    }

    /// The first level at which `entry` leaves the path of the one before it.
    #[inline(always)]
    fn fork(&self, entry: usize) -> usize {
        let FibreTree { levels, slabs, .. } = self.tree;
        if entry == 0 || entry == slabs.len() || slabs[entry] != slabs[entry - 1] {
            return 0;
        }
        let is_shared = |level: &&Indexed| level.indices[entry] == level.indices[entry - 1];
        levels[..self.branches.len()].iter().take_while(is_shared).count()
    }

    /// Contracts the core with the rows of `entry`, from level `fork` to the last but one.
    #[inline(always)]
    fn descend(&mut self, entry: usize, fork: usize) {
        for level in fork..self.branches.len() {
            let Indexed { factor, indices } = &self.tree.levels[level];
            let row = &self.branches[level][indices[entry] as usize * factor.ncols()..][..factor.ncols()];
            let (own, below) = self.partials.pair(level, self.tree.slabs[entry]);
            below.fill([0.0; LANES]);
            for (&weight, part) in row.iter().zip(own.chunks_exact(below.len())) {
                add_scaled(below, weight, part);
            }
        }
    }

    /// Where the last factor's row of `entry` lies.
    #[inline(always)]
    fn leaf_of(&self, entry: usize) -> std::ops::Range<usize> {
        let first = self.tree.levels[self.branches.len()].indices[entry] as usize * self.leaf;
        first..first + self.leaf
    }
}

impl FibreTree<'_> {
    fn stack(&self, first: Vec<Vector>) -> Stack {
        let slab = first.len() / self.core.nrows();
        let mut arrays = vec![first];
        let mut length = slab;
        for level in &self.levels[..self.levels.len() - 1] {
            length /= level.factor.ncols();
            arrays.push(vec![[0.0; LANES]; length]);
        }
        arrays.push(Vec::new());
        Stack { arrays, slab }
    }

    /// The model's value at each entry.
    pub fn values(&self) -> Vec<f64> {
        let mut walk = Walk::new(self);
        let mut values = vec![0.0; self.slabs.len()];
        vectorized(
            #[inline(always)]
            || {
                for (entry, value) in values.iter_mut().enumerate() {
                    walk.descend(entry, walk.fork(entry));
                    let row = &walk.leaves[walk.leaf_of(entry)];
                    *value = dot(row, walk.partials.pair(walk.branches.len(), self.slabs[entry]).0);
                }
            },
        );
        values
    }

    /// The gradient of the model's inner product with these values: by the core, which is the tensor times all
    /// factors, and by the factor of each level that is `wanted`. The others are empty.
    pub fn gradients(&self, values: &[f64], wanted: &dyn Fn(usize) -> bool) -> (Array2<f64>, Vec<Array2<f64>>) {
        let mut walk = Walk::new(self);
        let last = walk.branches.len();
        let wanted: Vec<bool> = (0..=last).map(wanted).collect();
        let needs_partials = wanted[1..].contains(&true);
        let mut sums = self.stack(vec![[0.0; LANES]; walk.partials.arrays[0].len()]);
        let kept = |level: usize, length: usize| if wanted[level] { length } else { 0 };
        let mut by_branch: Vec<_> = (0..last).map(|level| vec![0.0; kept(level, walk.branches[level].len())]).collect();
        let mut by_leaf = vec![[0.0; LANES]; kept(last, walk.leaves.len())];
        vectorized(
            #[inline(always)]
            || {
                let mut fork = 0;
                for (entry, (&value, &slab)) in values.iter().zip(self.slabs).enumerate() {
                    if needs_partials {
                        walk.descend(entry, fork);
                    }
                    let leaf = walk.leaf_of(entry);
                    add_scaled(sums.pair(last, slab).0, value, &walk.leaves[leaf.clone()]);
                    if wanted[last] {
                        add_scaled(&mut by_leaf[leaf], value, walk.partials.pair(last, slab).0);
                    }
                    // The branches that end with this entry hand their sums up.
                    fork = walk.fork(entry + 1);
                    for level in (fork..last).rev() {
                        let width = self.levels[level].factor.ncols();
                        let first = self.levels[level].indices[entry] as usize * width;
                        let (own, below) = sums.pair(level, slab);
                        for (part, &weight) in own.chunks_exact_mut(below.len()).zip(&walk.branches[level][first..]) {
                            add_scaled(part, weight, below);
                        }
                        if wanted[level] {
                            let parts = walk.partials.pair(level, slab).0.chunks_exact(below.len());
                            for (part, gradient) in parts.zip(&mut by_branch[level][first..]) {
                                *gradient += dot(part, below);
                            }
                        }
                        below.fill([0.0; LANES]);
                    }
                }
            },
        );
        let shape = |level: usize| (kept(level, self.levels[level].factor.nrows()), self.levels[level].factor.ncols());
        let width = self.levels[last].factor.ncols();
        let matrix = |(level, sums)| Array2::from_shape_vec(shape(level), sums).expect("one sum for each number");
        let by_factor = by_branch.into_iter().enumerate().map(matrix).chain([unpadded(&by_leaf, width, shape(last))]);
        (unpadded(&sums.arrays[0], width, self.core.dim()), by_factor.collect())
    }
}
