//! The exact Lasso of one signal, by an active set (Osborne, Presnell and Turlach 2000).
//!
//! The atoms in use have fixed signs, so their best weights solve one linear system. An atom joins if its correlation
//! with the residual is above its penalty, and leaves when its weight reaches zero. Between two scans of all atoms, only
//! a short list of the most promising may join.

use polyad_linalg::GrowingCholesky;
use polyad_linalg::fused::{add_scaled, vectorized};

use super::batch::{Code, Signal};
use super::dictionary::dependence;

/// The atoms that may join between two scans of all. A power of two.
const SHORTLIST: usize = 32;
/// A coefficient under this size, in the mix of atoms that spans another, is rounding.
const NEGLIGIBLE: f64 = 1e-9;
/// The rounding of a correlation for each unit of a code's L1 norm: about 50 ε.
const ROUNDING: f64 = 1e-14;

/// The penalty of unit atom j is `level` · `costs[j]`, which is infinite for a zero atom.
#[derive(Clone, Copy)]
pub struct Penalty<'a> {
    pub costs: &'a [f64],
    pub level: f64,
    pub nonnegative: bool,
}

impl Penalty<'_> {
    /// The part of a correlation that is compared with the penalty: its size or, for non-negative codes, itself.
    #[inline(always)]
    pub fn pull(&self, correlation: f64) -> f64 {
        if self.nonnegative { correlation } else { correlation.abs() }
    }

    /// The level from which the code is zero, if every atom has a cost.
    pub fn highest_level(&self, signal: &Signal<f64>) -> f64 {
        let levels = signal.correlations.iter().zip(self.costs).filter(|(_, cost)| **cost > 0.0);
        levels.map(|(&correlation, cost)| self.pull(correlation) / cost).fold(0.0, f64::max)
    }
}

/// Atoms that may join, with their correlations with the signal, and the correlation with the residual that each needs.
struct Shortlist {
    atoms: Vec<usize>,
    correlations: [f64; SHORTLIST],
    bars: [f64; SHORTLIST],
}

#[derive(Default)]
pub struct ActiveSet {
    pub atoms: Vec<usize>,
    pub signs: Vec<f64>,
    pub weights: Vec<f64>,
    pub cholesky: GrowingCholesky,
    pub steps: usize,
    /// For each atom in use, its inner products with the shortlist.
    shortlisted: Vec<[f64; SHORTLIST]>,
    /// Every atom's correlation with the residual, as of the last scan.
    pub correlations: Vec<f64>,
    scratch: Vec<f64>,
    excesses: Vec<(f64, usize)>,
}

impl ActiveSet {
    pub fn clear(&mut self) {
        self.atoms.clear();
        self.signs.clear();
        self.weights.clear();
        self.shortlisted.clear();
        self.cholesky.clear();
        self.steps = 0;
    }

    pub fn write(&self, code: &mut Code, finished: bool) {
        code.atoms.clone_from(&self.atoms);
        code.weights.clone_from(&self.weights);
        code.steps = self.steps;
        code.capped = !finished;
    }

    /// The weights that solve the normal equations for the right side `right(atom, sign)`.
    #[inline(always)]
    pub fn solved(&mut self, right: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut solution = Vec::new();
        self.solve_into(right, false, &mut solution);
        solution
    }

    #[inline(always)]
    fn solve_into(&mut self, right: impl Fn(usize, f64) -> f64, as_before: bool, solution: &mut Vec<f64>) {
        solution.resize(self.atoms.len(), 0.0);
        for ((out, &atom), &sign) in solution.iter_mut().zip(&self.atoms).zip(&self.signs) {
            *out = right(atom, sign);
        }
        self.cholesky.solve(solution, as_before);
    }

    /// Takes an atom into use, unless those in use span it. Then it returns their mix that does.
    #[inline(always)]
    pub fn join(&mut self, signal: &Signal<f64>, atom: usize, sign: f64, weight: f64) -> Option<Vec<f64>> {
        self.atoms.push(atom);
        self.scratch.resize(self.atoms.len(), 0.0);
        signal.geometry.products(atom, &self.atoms, &mut self.scratch);
        let spanned = self.cholesky.push(&self.scratch, dependence::<f64>()).err();
        if spanned.is_some() {
            self.atoms.pop();
        } else {
            self.signs.push(sign);
            self.weights.push(weight);
            self.shortlisted.push([0.0; SHORTLIST]);
        }
        spanned
    }

    #[inline(always)]
    pub fn leave(&mut self, position: usize) {
        self.atoms.remove(position);
        self.signs.remove(position);
        self.weights.remove(position);
        self.shortlisted.remove(position);
        self.cholesky.remove(position);
    }

    /// The first weight to reach zero within `reach` times `direction`, and after how much of it.
    #[inline(always)]
    pub fn first_zero(&self, direction: &[f64], mut reach: f64) -> Option<(usize, f64)> {
        let mut first = None;
        for (position, ((weight, step), sign)) in self.weights.iter().zip(direction).zip(&self.signs).enumerate() {
            if (weight + reach * step) * sign < 0.0 && step * sign < 0.0 {
                first = Some(position);
                reach = (-weight / step).max(0.0);
            }
        }
        first.map(|position| (position, reach))
    }

    /// Moves to the best weights for these signs. An atom whose weight reaches zero on the way leaves. The
    /// penalty may be `as_before`.
    #[inline(always)]
    fn settle(&mut self, signal: &Signal<f64>, penalty: Penalty, as_before: bool) {
        let mut step = std::mem::take(&mut self.scratch);
        loop {
            self.solve_into(
                |atom, sign| signal.correlations[atom] - sign * penalty.level * penalty.costs[atom],
                as_before,
                &mut step,
            );
            add_scaled(&mut step, -1.0, &self.weights);
            let stop = self.first_zero(&step, 1.0);
            add_scaled(&mut self.weights, stop.map_or(1.0, |(_, length)| length), &step);
            let Some((position, _)) = stop else { break };
            self.leave(position);
        }
        self.scratch = step;
    }

    /// Takes an atom into use. If those in use span it, it takes their place at no change in the fit, until one is gone.
    #[inline(always)]
    fn force(&mut self, signal: &Signal<f64>, atom: usize, sign: f64) -> bool {
        let mut weight = 0.0;
        while let Some(mut mix) = self.join(signal, atom, sign, weight) {
            mix.iter_mut().for_each(|share| *share = if share.abs() > NEGLIGIBLE { -sign * *share } else { 0.0 });
            let Some((position, length)) = self.first_zero(&mix, 1e200) else { return false };
            add_scaled(&mut self.weights, length, &mix);
            weight += sign * length;
            self.leave(position);
        }
        true
    }

    /// Computes every atom's correlation with the residual.
    #[inline(always)]
    pub fn scan(&mut self, signal: &Signal<f64>) {
        signal.correlations.clone_into(&mut self.correlations);
        signal.geometry.add_products(
            self.atoms.iter().zip(&self.weights).map(|(&atom, weight)| (atom, -weight)),
            &mut self.correlations,
        );
    }

    /// About the rounding of a correlation.
    pub fn noise(&self) -> f64 {
        ROUNDING * (1.0 + self.weights.iter().map(|weight| weight.abs()).sum::<f64>())
    }

    /// The atoms not in use whose correlation is furthest above their penalty.
    #[inline(always)]
    fn shortlist(&mut self, signal: &Signal<f64>, penalty: Penalty) -> Shortlist {
        self.scan(signal);
        self.atoms.iter().for_each(|&atom| self.correlations[atom] = 0.0);
        let noise = self.noise();
        let mut count = 0;
        self.excesses.resize(penalty.costs.len(), (0.0, 0));
        for (atom, (&correlation, cost)) in self.correlations.iter().zip(penalty.costs).enumerate() {
            let excess = penalty.pull(correlation) - penalty.level * cost;
            self.excesses[count] = (excess, atom);
            count += usize::from(excess > noise);
        }
        if count > SHORTLIST {
            // Positive numbers are in the order of their bits.
            self.excesses[..count].select_nth_unstable_by_key(SHORTLIST, |&(excess, _)| !excess.to_bits());
        }
        let atoms: Vec<usize> = self.excesses[..count.min(SHORTLIST)].iter().map(|&(_, atom)| atom).collect();
        let mut correlations = [0.0; SHORTLIST];
        let mut bars = [f64::INFINITY; SHORTLIST];
        for (place, &atom) in atoms.iter().enumerate() {
            correlations[place] = signal.correlations[atom];
            bars[place] = penalty.level * penalty.costs[atom] + noise;
        }
        Shortlist { atoms, correlations, bars }
    }

    /// Minimises the Lasso's objective, from the atoms in use. Returns whether it got there within `cap` steps in all.
    pub fn minimize(&mut self, signal: &Signal<f64>, penalty: Penalty, cap: usize) -> bool {
        vectorized(
            #[inline(always)]
            || {
                self.settle(signal, penalty, false);
                loop {
                    let mut listed = self.shortlist(signal, penalty);
                    let mut moved = false;
                    for (&atom, products) in self.atoms.iter().zip(&mut self.shortlisted) {
                        signal.geometry.products(atom, &listed.atoms, products);
                    }
                    while let Some((place, sign)) = self.most_pulled(&listed, penalty) {
                        if self.steps >= cap {
                            return false;
                        }
                        listed.bars[place] = f64::INFINITY;
                        self.steps += 1;
                        let atom = listed.atoms[place];
                        if self.force(signal, atom, sign) {
                            signal.geometry.products(atom, &listed.atoms, &mut self.shortlisted[self.atoms.len() - 1]);
                        }
                        self.settle(signal, penalty, true);
                        moved |= self.atoms.last() == Some(&atom);
                    }
                    // An atom that leaves as soon as it joins was pulled only by rounding.
                    if !moved {
                        return true;
                    }
                }
            },
        )
    }

    /// The place in the shortlist, and the sign, of the atom that is furthest above its bar.
    #[inline(always)]
    fn most_pulled(&self, listed: &Shortlist, penalty: Penalty) -> Option<(usize, f64)> {
        let mut correlations = listed.correlations;
        // `black_box` hides the length from the compiler, which would otherwise unroll this loop into scalar code.
        for (products, weight) in self.shortlisted.iter().zip(&self.weights) {
            add_scaled(std::hint::black_box(&mut correlations[..]), -weight, products);
        }
        // Each excess carries its place in its last bits, so that one maximum finds both.
        let mut most = 0;
        for (place, (&correlation, bar)) in correlations.iter().zip(listed.bars).enumerate() {
            most = most.max((penalty.pull(correlation) - bar).to_bits() as i64 & -(SHORTLIST as i64) | place as i64);
        }
        let place = most as usize % SHORTLIST;
        (most >= SHORTLIST as i64).then(|| (place, correlations[place].signum()))
    }
}
