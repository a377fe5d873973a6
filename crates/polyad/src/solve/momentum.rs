//! Nesterov's extrapolation with adaptive restarts (O'Donoghue and Candès 2015).

/// After k steps without a restart the weight is k/(k + 3), as in Su, Boyd and Candès (2016).
const DAMPING: f64 = 3.0;

/// How far an accelerated method looks ahead: its next step starts from x + weight · (x − the previous x).
#[derive(Clone, Copy, Debug, Default)]
pub struct Momentum {
    steps: f64,
}

impl Momentum {
    pub fn weight(self) -> f64 {
        self.steps / (self.steps + DAMPING)
    }

    /// Counts a step that the extrapolation helped, and restarts after one that it did not.
    pub fn advance(&mut self, helped: bool) {
        self.steps = if helped { self.steps + 1.0 } else { 0.0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_solves_an_ill_conditioned_problem_in_about_the_root_of_the_steps() {
        const CURVATURE: f64 = 1e-4;
        let mut momentum = Momentum::default();
        let mut position = 1.0f64;
        let mut previous = position;
        for _ in 0..2000 {
            let ahead = position + momentum.weight() * (position - previous);
            previous = std::mem::replace(&mut position, ahead - CURVATURE * ahead);
            momentum.advance((position - ahead) * (position - previous) > 0.0);
        }
        // Plain gradient descent would still be at 0.82.
        assert!(position.abs() < 1e-6);
    }
}
