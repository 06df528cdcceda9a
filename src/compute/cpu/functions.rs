//! Vector loops for what predictions need besides the Gram matrices: the distances among a few points, and waves.

// Closures would not inherit the instruction set.
#![allow(clippy::needless_range_loop)]

use std::f64::consts::{LOG2_E, PI};

use faer::MatRef;
use pulp::{Arch, Simd, WithSimd};

use super::real::Real;

/// The numbers in the widest vector.
const LANES: usize = 8;
/// The columns that are summed together.
const COLUMNS: usize = 4;

/// The distances among the origin and some points. The origin has the index 0.
pub struct Distances {
    count: usize,
    /// The points, rounded up to whole vectors.
    stride: usize,
    /// Axis after axis.
    coordinates: Vec<f64>,
    /// For each index, those to the points.
    distances: Vec<f64>,
    decays: Vec<f64>,
}

impl Distances {
    pub fn new(dim: usize, points: impl ExactSizeIterator<Item = impl Iterator<Item = f64>>) -> Self {
        let count = points.len();
        let stride = count.next_multiple_of(LANES);
        let mut coordinates = vec![0.0; dim * (stride + 1)];
        for (index, point) in points.enumerate() {
            coordinates.chunks_exact_mut(stride + 1).zip(point).for_each(|(axis, value)| axis[index + 1] = value);
        }
        let [distances, decays] = [(); 2].map(|()| vec![0.0; stride * stride]);
        let mut all = Self { count, stride, coordinates, distances, decays };
        Arch::new().dispatch(&mut all);
        all
    }

    /// By index and axis.
    pub fn coordinates(&self) -> MatRef<'_, f64> {
        let rows = self.stride + 1;
        MatRef::from_column_major_slice(&self.coordinates, rows, self.coordinates.len() / rows)
            .subrows(0, self.count + 1)
    }

    /// From an index to each later one: the distance, and e^−distance.
    pub fn after(&self, index: usize) -> impl Iterator<Item = (f64, f64)> {
        let places =
            if index < self.count { index * self.stride + index..index * self.stride + self.count } else { 0..0 };
        self.distances[places.clone()].iter().copied().zip(self.decays[places].iter().copied())
    }
}

impl WithSimd for &mut Distances {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (lanes, stride) = (S::F64_LANES, self.stride);
        let (distances, decays) = (S::as_mut_simd_f64s(&mut self.distances).0, S::as_mut_simd_f64s(&mut self.decays).0);
        for first in (0..self.count).step_by(lanes) {
            for column in (0..first + lanes).step_by(COLUMNS) {
                let mut sums = [simd.splat_f64s(0.0); COLUMNS];
                for axis in self.coordinates.chunks_exact(stride + 1) {
                    let own = S::as_simd_f64s(&axis[first + 1..][..lanes]).0[0];
                    let others = &axis[column..][..COLUMNS];
                    for c in 0..COLUMNS {
                        let gap = simd.sub_f64s(own, simd.splat_f64s(others[c]));
                        sums[c] = simd.mul_add_e_f64s(gap, gap, sums[c]);
                    }
                }
                for c in 0..COLUMNS {
                    let (at, distance) = (((column + c) * stride + first) / lanes, simd.sqrt_f64s(sums[c]));
                    let deficit = f64::deficit(simd, simd.mul_f64s(distance, simd.splat_f64s(LOG2_E)));
                    (distances[at], decays[at]) = (distance, simd.add_f64s(deficit, simd.splat_f64s(1.0)));
                }
            }
        }
    }
}

/// The cosine and the sine of each of some phases, which are in turns, to 1e-11.
pub fn waves(turns: &[f64], cosines: &mut [f64], sines: &mut [f64]) {
    /// Adding this rounds to a whole number.
    const MAGIC: f64 = 1.5 * (1u64 << 52) as f64;
    /// Those of the Taylor series, for half of the angle.
    const TERMS: usize = 9;
    const INVERSE_FACTORIALS: [f64; 2 * TERMS] = {
        let (mut all, mut n) = ([1.0; 2 * TERMS], 1);
        while n < all.len() {
            all[n] = all[n - 1] / n as f64;
            n += 1;
        }
        all
    };
    Arch::new().dispatch(
        #[inline(always)]
        || {
            for ((&turns, cosine), sine) in turns.iter().zip(cosines).zip(sines) {
                let half = PI * (turns - ((turns + MAGIC) - MAGIC)).clamp(-0.5, 0.5);
                let (mut even, mut odd) = (0.0, 0.0);
                for term in (0..TERMS).rev() {
                    even = INVERSE_FACTORIALS[2 * term] - half * half * even;
                    odd = INVERSE_FACTORIALS[2 * term + 1] - half * half * odd;
                }
                odd *= half;
                (*cosine, *sine) = (even * even - odd * odd, 2.0 * even * odd);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, rng, rows};

    #[test]
    fn distances_are_the_plain_ones_for_any_number_of_points() {
        for count in [1, 3, 8, 9, 32, 37] {
            let points = [vec![0.0; 5], rows(count, 5, &mut rng(0)).x.rows(count)].concat();
            let points: Vec<&[f64]> = points.chunks(5).collect();
            let all = Distances::new(5, points[1..].iter().map(|point| point.iter().copied()));
            for index in 0..count {
                let plainly = |other: &&[f64]| {
                    let distance = other.iter().zip(points[index]).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
                    [distance, (-distance).exp()]
                };
                let got: Vec<f64> = all.after(index).flat_map(<[f64; 2]>::from).collect();
                assert_close("pairs", &got, &Vec::from_iter(points[index + 1..].iter().flat_map(plainly)), 1e-14, 1.0);
            }
        }
    }

    #[test]
    fn waves_are_the_librarys() {
        let turns: Vec<f64> = (-500..500).map(|step| f64::from(step) * 0.0137).chain([0.5, -0.5]).collect();
        let [mut cosines, mut sines] = [turns.clone(), turns.clone()];
        waves(&turns, &mut cosines, &mut sines);
        for (got, wave) in [(cosines, f64::cos as fn(f64) -> f64), (sines, f64::sin)] {
            assert_close("waves", &got, &Vec::from_iter(turns.iter().map(|turns| wave(2.0 * PI * turns))), 1e-11, 1.0);
        }
    }
}
