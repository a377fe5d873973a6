//! The exact Lasso of one signal, by an active set (Osborne, Presnell and Turlach 2000).
//!
//! The atoms in use have fixed signs, so their best weights solve one linear system. An atom joins if its correlation
//! with the residual is above its penalty, and leaves when its weight reaches zero. Between two looks at all atoms, only
//! a short list of the most promising may join.

use polyad_linalg::GrowingCholesky;
use polyad_linalg::fused::{add_scaled, vectorized};

use super::batch::{Code, Signal};
use super::dictionary::dependence;

/// The atoms that may join between two looks at all.
const SHORTLIST: usize = 32;

/// The penalty of unit atom j is `level` · `costs[j]`, which is infinite for a zero atom.
#[derive(Clone, Copy)]
pub struct Penalty<'a> {
    pub costs: &'a [f64],
    pub level: f64,
    pub nonnegative: bool,
}

impl Penalty<'_> {
    /// How far a correlation counts towards joining.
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

#[derive(Default)]
pub struct ActiveSet {
    pub atoms: Vec<usize>,
    pub signs: Vec<f64>,
    pub weights: Vec<f64>,
    pub cholesky: GrowingCholesky,
    pub steps: usize,
    /// For each atom in use, its inner products with the shortlist.
    shortlisted: Vec<[f64; SHORTLIST]>,
    /// Every atom's correlation with the residual, as of the last look.
    pub correlations: Vec<f64>,
    scratch: Vec<f64>,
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
        (code.steps, code.capped) = (self.steps, !finished);
    }

    /// The weights that solve the normal equations for the right side `right(atom, sign)`.
    #[inline(always)]
    pub fn solved(&self, right: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut solution: Vec<f64> =
            self.atoms.iter().zip(&self.signs).map(|(&atom, &sign)| right(atom, sign)).collect();
        self.cholesky.solve(&mut solution);
        solution
    }

    /// Takes an atom into use, unless those in use span it. Then it returns their mix that does.
    #[inline(always)]
    pub fn join(&mut self, signal: &Signal<f64>, atom: usize, sign: f64, weight: f64) -> Option<Vec<f64>> {
        self.atoms.push(atom);
        self.scratch.clear();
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

    /// The first weight to reach zero on the way along `direction`, and after how much of it.
    #[inline(always)]
    pub fn first_zero(&self, direction: &[f64]) -> Option<(usize, f64)> {
        let falling = (0..direction.len()).filter(|&k| direction[k] * self.signs[k] < 0.0);
        falling.map(|k| (k, (-self.weights[k] / direction[k]).max(0.0))).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Moves to the best weights for these signs. An atom whose weight reaches zero on the way leaves.
    #[inline(always)]
    fn settle(&mut self, signal: &Signal<f64>, penalty: Penalty) {
        loop {
            let mut step =
                self.solved(|atom, sign| signal.correlations[atom] - sign * penalty.level * penalty.costs[atom]);
            add_scaled(&mut step, -1.0, &self.weights);
            let stop = self.first_zero(&step).filter(|&(_, length)| length < 1.0);
            add_scaled(&mut self.weights, stop.map_or(1.0, |(_, length)| length), &step);
            let Some((position, _)) = stop else { return };
            self.leave(position);
        }
    }

    /// Takes an atom into use. If those in use span it, it takes their place at no change in the fit, until one is gone.
    #[inline(always)]
    fn force(&mut self, signal: &Signal<f64>, atom: usize, sign: f64) -> bool {
        let mut weight = 0.0;
        while let Some(mut mix) = self.join(signal, atom, sign, weight) {
            mix.iter_mut().for_each(|share| *share = if share.abs() > 1e-9 { -sign * *share } else { 0.0 });
            let Some((position, length)) = self.first_zero(&mix) else { return false };
            add_scaled(&mut self.weights, length, &mix);
            weight += sign * length;
            self.leave(position);
        }
        true
    }

    /// Sets the correlations to those with what these weights of the atoms in use leave.
    #[inline(always)]
    pub fn look(&mut self, signal: &Signal<f64>) {
        signal.correlations.clone_into(&mut self.correlations);
        signal.geometry.add_products(
            self.atoms.iter().zip(&self.weights).map(|(&atom, weight)| (atom, -weight)),
            &mut self.correlations,
        );
    }

    /// About the rounding of a correlation.
    pub fn noise(&self) -> f64 {
        1e-14 * (1.0 + self.weights.iter().map(|weight| weight.abs()).sum::<f64>())
    }

    /// The atoms not in use whose correlation is furthest above their penalty.
    #[inline(always)]
    fn shortlist(&mut self, signal: &Signal<f64>, penalty: Penalty) -> Vec<usize> {
        self.look(signal);
        self.atoms.iter().for_each(|&atom| self.correlations[atom] = 0.0);
        let (noise, mut excesses) = (self.noise(), Vec::new());
        for (atom, (&correlation, cost)) in self.correlations.iter().zip(penalty.costs).enumerate() {
            let excess = penalty.pull(correlation) - penalty.level * cost;
            if excess > noise {
                excesses.push((-excess, atom));
            }
        }
        if excesses.len() > SHORTLIST {
            excesses.select_nth_unstable_by(SHORTLIST, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        }
        let mut listed: Vec<usize> = excesses.into_iter().take(SHORTLIST).map(|(_, atom)| atom).collect();
        listed.sort_unstable();
        listed
    }

    #[inline(always)]
    fn note(&mut self, signal: &Signal<f64>, position: usize, listed: &[usize]) {
        self.scratch.clear();
        signal.geometry.products(self.atoms[position], listed, &mut self.scratch);
        self.shortlisted[position][..listed.len()].copy_from_slice(&self.scratch);
    }

    /// Minimises the Lasso's objective, from the atoms in use. Returns whether it got there within `cap` steps in all.
    pub fn minimize(&mut self, signal: &Signal<f64>, penalty: Penalty, cap: usize) -> bool {
        vectorized(
            #[inline(always)]
            || {
                self.settle(signal, penalty);
                loop {
                    let listed = self.shortlist(signal, penalty);
                    (0..self.atoms.len()).for_each(|position| self.note(signal, position, &listed));
                    let (mut open, mut moved) = (vec![true; listed.len()], false);
                    while let Some((place, sign)) = self.most_pulled(signal, penalty, &listed, &open) {
                        if self.steps >= cap {
                            return false;
                        }
                        (open[place], self.steps) = (false, self.steps + 1);
                        if self.force(signal, listed[place], sign) {
                            self.note(signal, self.atoms.len() - 1, &listed);
                        }
                        self.settle(signal, penalty);
                        moved |= self.atoms.last() == Some(&listed[place]);
                    }
                    // An atom that leaves as soon as it joins was pulled only by rounding.
                    if !moved {
                        return true;
                    }
                }
            },
        )
    }

    /// The place in the shortlist, and the sign, of the open atom that is furthest above its penalty.
    #[inline(always)]
    fn most_pulled(
        &self,
        signal: &Signal<f64>,
        penalty: Penalty,
        listed: &[usize],
        open: &[bool],
    ) -> Option<(usize, f64)> {
        let mut explained = [0.0; SHORTLIST];
        for (products, weight) in self.shortlisted.iter().zip(&self.weights) {
            explained = std::array::from_fn(|place| explained[place] + weight * products[place]);
        }
        let (mut found, mut most) = (None, self.noise());
        for (place, &atom) in listed.iter().enumerate() {
            let correlation = signal.correlations[atom] - explained[place];
            let excess = penalty.pull(correlation) - penalty.level * penalty.costs[atom];
            if open[place] && excess > most {
                (found, most) = (Some((place, correlation.signum())), excess);
            }
        }
        found
    }
}
