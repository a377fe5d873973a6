//! The steps of dictionary learning.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use polyad_linalg::fused::{add_scaled, dot, or_zero, vectorized};
use polyad_linalg::{Cholesky, Real, cast, gram, left_singular, threads};

use super::batch::{Batch, Code, batch_size, row};
use super::dictionary::normalize;
use super::greedy::Greedy;
use super::{Dictionary, PursuitOptions, Update};
use crate::Result;
use crate::solve::random::{Random, normal, subset};
use crate::solve::{Observer, check};

/// The ridge of MOD, as a share of the mean diagonal. It only keeps unused atoms from making the system singular.
const RIDGE: f64 = 1e-10;
/// The steps of the power method that find the direction along which an atom is split. A rough one is enough.
const POWER_STEPS: usize = 3;
/// A split must gain more than the energy of so many roundings of every value.
const ROUNDINGS: f64 = 100.0;

/// A signal that uses an atom, and its weight.
type Use<T> = (usize, T);

pub struct Training<T> {
    /// With NaN in the holes, and the sum of their squares.
    signals: Array2<T>,
    total: f64,
    holed: bool,
    pursuit: PursuitOptions,
    most: usize,
    random: Random,
    pub atoms: Array2<T>,
    /// For each atom, its uses.
    uses: Vec<Vec<Use<T>>>,
    /// What the codes leave of each signal, with zero in the holes, and its squared length after the last coding.
    residuals: Array2<T>,
    left: Vec<f64>,
}

#[inline(always)]
fn row_mut<T>(rows: &mut Array2<T>, position: usize) -> &mut [T] {
    rows.row_mut(position).into_slice().expect("rows are contiguous")
}

impl<T: Real> Training<T> {
    pub fn new(
        signals: Array2<T>,
        start: Option<&Dictionary>,
        atoms: usize,
        pursuit: PursuitOptions,
        mut random: Random,
    ) -> Result<Self> {
        let (count, length) = signals.dim();
        let all = polyad_linalg::fused::magnitude(signals.as_slice().expect("just made"));
        let mut first: Array2<T> = cast(&normal((atoms, length), &mut random));
        let chosen = match start {
            Some(start) => cast(&start.units::<f64>().atoms.slice(s![..atoms, ..])),
            None => signals.select(Axis(0), &subset(count, atoms, &mut random)).mapv(or_zero),
        };
        for (mut atom, chosen) in first
            .outer_iter_mut()
            .zip(chosen.outer_iter())
            .filter(|(_, own)| own.iter().any(|value| *value != T::zero()))
        {
            atom.assign(&chosen);
        }
        (0..atoms).for_each(|atom| _ = normalize(row_mut(&mut first, atom)));
        let most = pursuit.most([atoms, length])?;
        let residuals = polyad_linalg::zeros((count, length));
        let total = all.norm.powi(2).max(f64::MIN_POSITIVE);
        let holed = all.holes > 0;
        let uses = vec![Vec::new(); atoms];
        Ok(Self { signals, total, holed, pursuit, most, random, atoms: first, uses, residuals, left: vec![0.0; count] })
    }

    pub fn error(&self) -> f64 {
        (self.left.iter().sum::<f64>() / self.total).sqrt()
    }

    pub fn nonzeros(&self) -> f64 {
        self.uses.iter().map(Vec::len).sum::<usize>() as f64
    }

    /// Codes every signal by orthogonal matching pursuit.
    pub fn code(&mut self, observer: &mut dyn Observer) -> Result<()> {
        let dictionary = Dictionary::of(self.atoms.view());
        let count = self.signals.nrows();
        let geometry = dictionary.geometry::<T>(count * self.most);
        let size = batch_size(count, geometry.count, self.most.min(geometry.length));
        type Part<'a, T> = (((ArrayView2<'a, T>, ArrayViewMut2<'a, T>), &'a mut [f64]), usize);
        let code = |(((signals, mut residuals), left), start): Part<T>| {
            let batch = Batch::new(signals.to_owned(), &dictionary, geometry);
            let mut greedy = Greedy::default();
            let mut code = Code::default();
            let mut uses = Vec::new();
            for (position, (residual, left)) in residuals.outer_iter_mut().zip(left).enumerate() {
                let signal = batch.signal(position);
                let residual = residual.into_slice().expect("rows are contiguous");
                greedy.pursue(&signal, self.most, &self.pursuit, &mut code);
                vectorized(
                    #[inline(always)]
                    || {
                        *left = signal.residual(&code, residual) * signal.length.powi(2);
                        residual.iter_mut().for_each(|value| *value *= T::of(signal.length));
                    },
                );
                uses.extend(
                    code.entries().map(|(atom, weight)| (atom, (start + position, T::of(weight * signal.length)))),
                );
            }
            uses
        };
        self.uses.iter_mut().for_each(Vec::clear);
        let batches =
            self.signals.axis_chunks_iter(Axis(0), size).zip(self.residuals.axis_chunks_iter_mut(Axis(0), size));
        let merge = |found: Vec<(usize, Use<T>)>| found.into_iter().for_each(|(atom, own)| self.uses[atom].push(own));
        threads::map_merge(
            batches.zip(self.left.chunks_mut(size)).zip((0..count).step_by(size)),
            code,
            merge,
            &mut || check(observer),
        )
    }

    pub fn update(&mut self, update: Update) -> Result<()> {
        if update == Update::Mod {
            return self.update_all();
        }
        for atom in 0..self.uses.len() {
            let old = row(&self.atoms, atom).to_vec();
            let mut new = if update == Update::Exact && !self.uses[atom].is_empty() {
                self.singular_vector(atom)?
            } else {
                self.power_step(atom)
            };
            if normalize(&mut new) > 0.0 {
                self.exchange(atom, &old, &new);
            }
        }
        Ok(())
    }

    /// Eᵀc, where E is what the other atoms leave of the signals that use this one, and c are its weights.
    fn power_step(&self, atom: usize) -> Vec<T> {
        let mut new = vec![T::zero(); self.atoms.ncols()];
        let mut energy = T::zero();
        vectorized(
            #[inline(always)]
            || {
                for &(signal, weight) in &self.uses[atom] {
                    add_scaled(&mut new, weight, row(&self.residuals, signal));
                    energy += weight * weight;
                }
                add_scaled(&mut new, energy, row(&self.atoms, atom));
            },
        );
        new
    }

    /// The leading right singular vector of that E.
    fn singular_vector(&self, atom: usize) -> Result<Vec<T>> {
        let uses = &self.uses[atom];
        let old = row(&self.atoms, atom);
        let left = Array2::from_shape_fn((uses.len(), old.len()), |(own, value)| {
            (self.residuals[[uses[own].0, value]] + uses[own].1 * old[value]).wide()
        });
        Ok(left_singular(&left.t(), 1)?.vectors.iter().map(|&value| T::of(value)).collect())
    }

    /// Puts a new atom in the place of the old, with the best weight in each signal that used that.
    fn exchange(&mut self, atom: usize, old: &[T], new: &[T]) {
        vectorized(
            #[inline(always)]
            || {
                let overlap = dot(old, new);
                for (signal, weight) in &mut self.uses[atom] {
                    let residual = row_mut(&mut self.residuals, *signal);
                    let best = T::of(dot(residual, new) + weight.wide() * overlap);
                    residual
                        .iter_mut()
                        .zip(old.iter().zip(new))
                        .for_each(|(left, (&old, &new))| *left += *weight * old - best * new);
                    *weight = best;
                    if self.holed {
                        residual
                            .iter_mut()
                            .zip(row(&self.signals, *signal))
                            .for_each(|(left, value)| *left = if value.is_nan() { T::zero() } else { *left });
                    }
                }
            },
        );
        row_mut(&mut self.atoms, atom).copy_from_slice(new);
    }

    /// Moves the atoms by (CᵀC)⁻¹CᵀR.
    fn update_all(&mut self) -> Result<()> {
        let count = self.uses.len();
        let mut codes = vec![Vec::new(); self.signals.nrows()];
        let mut normal = Array2::<f64>::zeros((count, count));
        let mut steps = Array2::<f64>::zeros(self.atoms.dim());
        for (atom, uses) in self.uses.iter().enumerate() {
            for &(signal, weight) in uses {
                codes[signal].push((atom, weight.wide()));
                steps
                    .row_mut(atom)
                    .zip_mut_with(&self.residuals.row(signal), |step, left| *step += weight.wide() * left.wide());
            }
        }
        for code in &codes {
            code.iter().for_each(|&(a, own)| code.iter().for_each(|&(b, other)| normal[[a, b]] += own * other));
        }
        Cholesky::ridged(&normal, RIDGE * normal.diag().sum() / count as f64)?
            .solve_rows(steps.view_mut().reversed_axes());
        self.atoms += &cast::<f64, T, _>(&steps);
        (0..count).for_each(|atom| _ = normalize(row_mut(&mut self.atoms, atom)));
        Ok(())
    }

    /// The direction in which the residuals of an atom's signals lie most, and their energy along it.
    fn residual_direction(&self, atom: usize) -> (Vec<T>, f64) {
        let uses = &self.uses[atom];
        let worst = uses.iter().map(|&(signal, _)| signal).max_by(|&a, &b| self.left[a].total_cmp(&self.left[b]));
        let mut direction = row(&self.residuals, worst.unwrap_or(0)).to_vec();
        let mut energy = 0.0;
        normalize(&mut direction);
        for _ in 0..POWER_STEPS {
            let mut next = vec![T::zero(); direction.len()];
            vectorized(
                #[inline(always)]
                || {
                    for residual in uses.iter().map(|&(signal, _)| row(&self.residuals, signal)) {
                        add_scaled(&mut next, T::of(dot(residual, &direction)), residual);
                    }
                },
            );
            energy = normalize(&mut next);
            direction = next;
        }
        (direction, energy)
    }

    /// Drops the least useful atoms and splits those whose signals are fitted worst, while a split gains more than a
    /// drop loses.
    pub fn replace_idle_atoms(&mut self) {
        let count = self.uses.len();
        let likeness = gram(&self.atoms);
        let energies: Vec<f64> =
            self.uses.iter().map(|uses| uses.iter().map(|own| own.1.wide().powi(2)).sum()).collect();
        // Dropping an atom loses its energy, less the share that the most similar stronger atom can take over.
        let worth = |atom: usize| {
            let stronger = (0..count).filter(|&other| (energies[other], atom) > (energies[atom], other));
            energies[atom] * (1.0 - stronger.map(|other| likeness[[atom, other]].wide().powi(2)).fold(0.0, f64::max))
        };
        let ranked = |value: &dyn Fn(usize) -> f64| {
            let mut ranked: Vec<(usize, f64)> = (0..count).map(|atom| (atom, value(atom))).collect();
            ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
            ranked
        };
        let idle = ranked(&worth);
        let mut strained = ranked(&|atom| self.uses[atom].iter().map(|&(signal, _)| self.left[signal]).sum());
        let mut touched = vec![false; count];
        for (atom, worth) in idle {
            let Some((split, _)) =
                strained.pop().filter(|&(split, _)| split != atom && !touched[split] && !touched[atom])
            else {
                if self.uses[atom].is_empty() {
                    self.reseed(atom);
                }
                continue;
            };
            let (direction, gain) = self.residual_direction(split);
            if gain > worth + (ROUNDINGS * T::EPSILON).powi(2) * self.total {
                let whole = row(&self.atoms, split).to_vec();
                let turn = T::of((gain / energies[split]).sqrt().min(1.0));
                for (half, turn) in [(atom, turn), (split, -turn)] {
                    row_mut(&mut self.atoms, half).copy_from_slice(&whole);
                    add_scaled(row_mut(&mut self.atoms, half), turn, &direction);
                    normalize(row_mut(&mut self.atoms, half));
                    touched[half] = true;
                }
            } else if self.uses[atom].is_empty() {
                self.reseed(atom);
            } else {
                break;
            }
        }
    }

    /// Gives an unused atom a new, random direction.
    fn reseed(&mut self, atom: usize) {
        let direction = cast(&normal(self.atoms.ncols(), &mut self.random));
        self.atoms.row_mut(atom).assign(&direction);
        normalize(row_mut(&mut self.atoms, atom));
    }
}
