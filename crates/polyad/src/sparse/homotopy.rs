//! The Lasso's path from the zero code down to a penalty: homotopy, or LARS (Osborne et al. 2000; Efron et al. 2004).

use polyad_linalg::fused::{add_scaled, vectorized};

use super::active_set::{ActiveSet, Penalty};
use super::batch::Signal;

/// The path starts this far above the highest level, so that the first atom joins despite rounding.
const HEAD_START: f64 = 1e-9;
/// A correlation that nears its penalty more slowly than this runs parallel to it, to rounding.
const PARALLEL: f64 = 1e-12;

/// Follows the path, which is straight between the levels at which an atom joins or leaves.
///
/// Ties and dependent atoms can make it inexact, so [`ActiveSet::minimize`] runs afterwards, from its result.
pub fn follow(set: &mut ActiveSet, signal: &Signal<f64>, penalty: Penalty, cap: usize) {
    let mut level = penalty.highest_level(signal) * (1.0 + HEAD_START);
    let mut closed = vec![false; penalty.costs.len()];
    let mut slopes = vec![0.0; signal.correlations.len()];
    let mut just_left = None;
    set.scan(signal);
    vectorized(
        #[inline(always)]
        || {
            while level > penalty.level && set.steps < cap {
                let direction = set.solved(|atom, sign| sign * penalty.costs[atom]);
                slopes.fill(0.0);
                signal.geometry.add_products(set.atoms.iter().copied().zip(direction.iter().copied()), &mut slopes);
                let leaving = set.first_zero(&direction, level - penalty.level);
                let mut length = leaving.map_or(level - penalty.level, |(_, length)| length);
                let mut joining = None;
                for (atom, (&cost, (&correlation, &slope))) in
                    penalty.costs.iter().zip(set.correlations.iter().zip(&slopes)).enumerate()
                {
                    // The sign that the correlation has at the end of the step is the one with which it would join.
                    let sign = if penalty.nonnegative { 1.0 } else { (correlation - length * slope).signum() };
                    let gap = level * cost - sign * correlation;
                    let closing = cost - sign * slope;
                    if gap < length * closing && closing > PARALLEL && !closed[atom] && just_left != Some(atom) {
                        length = gap.max(0.0) / closing;
                        joining = Some((atom, sign));
                    }
                }
                add_scaled(&mut set.weights, length, &direction);
                add_scaled(&mut set.correlations, -length, &slopes);
                level -= length;
                set.steps += 1;
                just_left = None;
                match (joining, leaving) {
                    (Some((atom, sign)), _) => {
                        closed[atom] = true;
                        set.join(signal, atom, sign, 0.0);
                    }
                    (None, Some((position, _))) => {
                        closed[set.atoms[position]] = false;
                        just_left = Some(set.atoms[position]);
                        set.leave(position);
                    }
                    (None, None) => break,
                }
            }
        },
    );
}
