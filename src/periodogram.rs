//! Finds a cycle in residuals along an input, by the least-squares (Lomb–Scargle) periodogram.

use std::cell::RefCell;
use std::f64::consts::TAU;

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

use crate::linalg::{add_scaled, dot};
use crate::stats::{mean, quantile};

/// With fewer cycles over the input's range, a wave is an ordinary smooth effect.
const MIN_CYCLES: f64 = 6.0;
/// On fewer distinct values, one wave can fit whatever is left of any function.
const MIN_VALUES: usize = 24;
/// The most cycles that are sought, and the most for each distinct value of an input that is not evenly spaced.
const MAX_CYCLES: f64 = 32768.0;
const MAX_CYCLES_PER_VALUE: f64 = 4.0;
/// The transform's grid has this many points in the shortest cycle, and as many frequencies in each independent one.
const OVERSAMPLING: usize = 4;
/// The chance of finding a cycle in noise, over all the inputs.
const FALSE_ALARM: f64 = 1e-3;
/// The independent frequencies on each side of a peak that give its background.
const BACKGROUND: i32 = 12;
/// The least share of a cycle's amplitude that each quarter of the rows shows.
const PERSISTENCE: f64 = 0.3;

/// An input's values, each as a share of the way along its range.
pub struct Periodogram {
    places: Vec<f64>,
    span: f64,
    max_cycles: f64,
}

impl Periodogram {
    /// `distinct` lists the sorted values of the whole table, which tell how short a cycle can be. `None` if they are too few.
    pub fn new(values: &[f64], distinct: &[f64]) -> Option<Self> {
        let low = *distinct.first()?;
        let span = distinct.last()? - low;
        let mut gaps: Vec<f64> = distinct.windows(2).map(|pair| pair[1] - pair[0]).collect();
        if distinct.len() < MIN_VALUES || values.len() <= 2 * BACKGROUND as usize || !span.is_finite() {
            return None;
        }
        // Past the Nyquist frequency of evenly spaced values there are only aliases.
        let nyquist = span / (2.0 * quantile(&mut gaps, 0.1));
        let max_cycles = nyquist.min(MAX_CYCLES_PER_VALUE * distinct.len() as f64).min(MAX_CYCLES);
        Some(Self {
            places: values.iter().map(|value| ((value - low) / span).clamp(0.0, 1.0)).collect(),
            span,
            max_cycles,
        })
    }

    /// The period of the strongest cycle in `residuals`, if it is beyond chance among so many `inputs`. It has to stand
    /// out from the frequencies around it, which a step or a random walk does not, and to last over the whole range.
    pub fn period(&self, residuals: &[f64], inputs: usize) -> Option<f64> {
        let centre = mean(residuals);
        let residuals: Vec<f64> = residuals.iter().map(|residual| residual - centre).collect();
        let power = |cycles: f64, of: &[f64]| dot(&self.wave(cycles, of), of);
        let chance = (OVERSAMPLING as f64 * self.max_cycles * inputs as f64 / FALSE_ALARM).ln();
        // In noise, the power at a frequency is exponential, with twice the variance as its mean.
        let white = |explained: f64| 2.0 * (dot(&residuals, &residuals) - explained) / (residuals.len() - 3) as f64;

        let mut cycles = self.peak(&residuals)?;
        let rough = power(cycles, &residuals);
        if rough <= chance / 2.0 * white(rough) {
            return None;
        }
        for halving in 1..16 {
            let step = 0.5f64.powi(halving) / OVERSAMPLING as f64;
            let tried = [cycles, cycles - step, cycles + step].map(|cycles| (power(cycles, &residuals), cycles));
            cycles = tried.into_iter().fold(tried[0], |best, each| if each.0 > best.0 { each } else { best }).1;
        }
        let wave = self.wave(cycles, &residuals);
        let explained = dot(&wave, &residuals);
        let mut rest = residuals.clone();
        add_scaled(&mut rest, -1.0, &wave);
        let around = (-BACKGROUND..=BACKGROUND).filter(|&offset| offset != 0).map(|offset| cycles + f64::from(offset));
        let mut around: Vec<f64> = around.filter(|&other| other >= 1.0).map(|other| power(other, &rest)).collect();
        let background = quantile(&mut around, 0.5) / std::f64::consts::LN_2;
        // The F law's threshold, for an estimated background. A median is worth a mean of half as many values.
        let threshold = |estimates: usize| estimates as f64 * (chance / estimates as f64).exp_m1();
        let significant = explained > threshold((residuals.len() - 3) / 2) * white(explained)
            && explained > threshold(BACKGROUND as usize) * background;

        let ends = [0.25, 0.5, 0.75].map(|share| quantile(&mut self.places.clone(), share));
        let mut excesses = [0.0; 4];
        for (i, place) in self.places.iter().enumerate() {
            excesses[ends.partition_point(|end| end < place)] += wave[i] * (residuals[i] - PERSISTENCE * wave[i]);
        }
        let lasts = excesses.iter().all(|&excess| excess >= 0.0);
        (significant && lasts).then_some(self.span / cycles)
    }

    /// Takes a cycle of this period out of the residuals.
    pub fn remove(&self, period: f64, residuals: &mut [f64]) {
        let wave = self.wave(self.span / period, residuals);
        add_scaled(residuals, -1.0, &wave);
    }

    /// About the number of cycles with the most power, from one Fourier transform of the residuals on a grid.
    fn peak(&self, residuals: &[f64]) -> Option<f64> {
        let points = (OVERSAMPLING * self.max_cycles as usize).next_power_of_two();
        let mut grid = vec![Complex::<f64>::ZERO; OVERSAMPLING * points];
        for (place, residual) in self.places.iter().zip(residuals) {
            grid[(place * points as f64).round() as usize].re += residual;
        }
        thread_local!(static PLANS: RefCell<FftPlanner<f64>> = RefCell::new(FftPlanner::new()));
        PLANS.with_borrow_mut(|plans| plans.plan_fft_forward(grid.len())).process(&mut grid);
        let [first, last] = [MIN_CYCLES, self.max_cycles].map(|cycles| (cycles * OVERSAMPLING as f64) as usize);
        let best = (first..=last).max_by(|&a, &b| grid[a].norm_sqr().total_cmp(&grid[b].norm_sqr()))?;
        Some(best as f64 / OVERSAMPLING as f64)
    }

    /// The centred sinusoid of so many cycles that fits the values best.
    fn wave(&self, cycles: f64, values: &[f64]) -> Vec<f64> {
        let (mut sine, mut cosine): (Vec<f64>, Vec<f64>) =
            self.places.iter().map(|place| (TAU * cycles * place).sin_cos()).unzip();
        for part in [&mut sine, &mut cosine] {
            let centre = mean(part);
            part.iter_mut().for_each(|value| *value -= centre);
        }
        // At the Nyquist frequency one of the two vanishes.
        let ridge = 1e-6 * values.len() as f64;
        let along = dot(&sine, &cosine) / (dot(&cosine, &cosine) + ridge);
        add_scaled(&mut sine, -along, &cosine);
        let [a, b] = [&sine, &cosine].map(|part| dot(part, values) / (dot(part, part) + ridge));
        sine.iter().zip(&cosine).map(|(sine, cosine)| a * sine + b * cosine).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::model::normal;
    use crate::stats::distinct;
    use crate::testing::rng;

    fn period(times: &[f64], seed: usize, mut signal: impl FnMut(f64) -> f64) -> Option<f64> {
        let rng = &mut rng(seed as _);
        let residuals: Vec<f64> = times.iter().map(|&time| signal(time) + 0.5 * normal(rng)).collect();
        Periodogram::new(times, &distinct(times)).unwrap().period(&residuals, 1)
    }

    #[test]
    fn finds_short_and_long_cycles_in_even_and_uneven_times() {
        let even: Vec<f64> = (0..400).map(f64::from).collect();
        let rng = &mut rng(0);
        let uneven: Vec<f64> = (0..400).map(|_| rng.random_range(0.0..400.0)).collect();
        for (times, truth) in [(&even, 2.5), (&even, 7.0), (&even, 60.0), (&uneven, 0.7), (&uneven, 30.4)] {
            let found = period(times, 1, |time| (TAU * time / truth + 1.0).sin()).unwrap();
            // Four standard errors of the number of cycles, which has √6 σ / (π A √n).
            assert!((400.0 / found - 400.0 / truth).abs() < 0.08, "{found} for {truth}");
        }
    }

    #[test]
    fn finds_none_in_noise_a_step_a_burst_or_a_random_walk() {
        let times: Vec<f64> = (0..400).map(f64::from).collect();
        for seed in 0..20 {
            let (steps, mut level) = (&mut rng(100 + seed as u64), 0.0);
            let walk = |_| {
                level += normal(steps);
                level
            };
            let found = [
                period(&times, seed, |_| 0.0),
                period(&times, seed, |time| if time < 150.0 { 0.0 } else { 9.0 }),
                period(&times, seed, |time| if time < 150.0 { 3.0 * time.sin() } else { 0.0 }),
                period(&times, seed, walk),
            ];
            assert_eq!(found, [None; 4], "{seed}");
        }
    }
}
