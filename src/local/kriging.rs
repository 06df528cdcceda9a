//! The local component's covariance, and kriging from a row's neighbours under it.

use faer::Mat;

use crate::compute::cpu::Distances;
use crate::linalg::{Cholesky, add_scaled, dot, product};

/// The jitter, as a share of r's variance. Neighbours may coincide, and the nugget may vanish.
const JITTER: f64 = 1e-9;

/// Nearer points count as the same in a derivative.
const LEAST_DISTANCE: f64 = 1e-9;

/// A sum of Matérn kernels of one distance, and a nugget.
#[derive(Clone, Debug, PartialEq)]
pub struct Covariance {
    /// The metric: what each coordinate is multiplied by.
    pub scales: Vec<f64>,
    /// The variances of the kernels of smoothness 1/2, 3/2 and 5/2.
    pub variances: [f64; 3],
    /// The variance of the noise.
    pub nugget: f64,
}

/// The three kernels at a distance, without their common factor e^−distance.
fn polynomials(distance: f64) -> [f64; 3] {
    [1.0, 1.0 + distance, 1.0 + distance + distance * distance / 3.0]
}

/// Their derivatives in half the squared distance, likewise. The first has none at 0, where nothing that it would
/// multiply is left.
fn slopes(distance: f64) -> [f64; 3] {
    [if distance > LEAST_DISTANCE { -1.0 / distance } else { 0.0 }, -1.0, -(1.0 + distance) / 3.0]
}

impl Covariance {
    pub fn at(&self, distance: f64) -> f64 {
        self.of_pair((distance, (-distance).exp()))
    }

    fn of_pair(&self, (distance, decay): (f64, f64)) -> f64 {
        let [rough, middle, smooth] = self.variances;
        (rough + middle + smooth + distance * (middle + smooth + distance * (smooth / 3.0))) * decay
    }

    /// The distances among a point and its neighbours, unless r is 0.
    pub fn distances<'p>(
        &self,
        point: &[f64],
        neighbours: impl ExactSizeIterator<Item = &'p [f64]>,
    ) -> Option<Distances> {
        let offset =
            |other: &'p [f64]| other.iter().zip(point).zip(&self.scales).map(|((a, b), scale)| scale * (a - b));
        (self.variances != [0.0; 3]).then(|| Distances::new(point.len(), neighbours.map(offset)))
    }
}

/// The best linear prediction of r at a point from its neighbours' residuals. In the lists here the point comes first.
pub struct Kriging<'a> {
    covariance: &'a Covariance,
    /// Each one's share of the nugget, which is one over its weight.
    noises: Vec<f64>,
    /// Of the neighbours' covariance matrix C, unless r is 0 and that is diagonal.
    factor: Option<Cholesky>,
    /// 1, and then minus each neighbour's weight. Its product with the residuals is the prediction's error.
    pub contrast: Vec<f64>,
    /// The variance of r at the point, given the neighbours.
    pub variance: f64,
}

impl<'a> Kriging<'a> {
    /// `None` if the covariance is not made of numbers.
    pub fn new(
        covariance: &'a Covariance,
        distances: Option<&Distances>,
        weights: impl Iterator<Item = f64>,
    ) -> Option<Self> {
        let noises: Vec<f64> = weights.map(f64::recip).collect();
        let count = noises.len() - 1;
        let mut contrast = vec![0.0; count + 1];
        contrast[0] = 1.0;
        let Some(distances) = distances else {
            return covariance.nugget.is_normal().then_some(Self {
                covariance,
                noises,
                factor: None,
                contrast,
                variance: 0.0,
            });
        };
        let mut matrix = Mat::zeros(count, count);
        for j in 0..count {
            let column = &mut matrix.col_as_slice_mut(j)[j..];
            column[0] = covariance.nugget * noises[j + 1];
            column[1..]
                .iter_mut()
                .zip(distances.after(j + 1))
                .for_each(|(entry, pair)| *entry = covariance.of_pair(pair));
        }
        let prior = covariance.of_pair((0.0, 1.0));
        let factor = Cholesky::new(matrix, (1.0 + JITTER) * prior)?;
        let whitened = factor.solve_lower(&Vec::from_iter(distances.after(0).map(|pair| covariance.of_pair(pair))));
        add_scaled(&mut contrast[1..], -1.0, &factor.solve_upper(&whitened));
        let variance = (prior - dot(&whitened, &whitened)).max(0.0);
        Some(Self { covariance, noises, factor: Some(factor), contrast, variance })
    }

    /// The variance of the point's own noise.
    pub fn noise(&self) -> f64 {
        self.covariance.nugget * self.noises[0]
    }

    /// The part of `variance` that is owed to the neighbours' noise.
    pub fn neighbours_noise(&self) -> f64 {
        self.covariance.nugget
            * self.contrast.iter().zip(&self.noises).skip(1).map(|(weight, noise)| weight * weight * noise).sum::<f64>()
    }

    /// C⁻¹ times the neighbours' values.
    pub fn solve(&self, values: &[f64]) -> Vec<f64> {
        match &self.factor {
            Some(factor) => factor.solve_upper(&factor.solve_lower(values)),
            None => values
                .iter()
                .zip(&self.noises[1..])
                .map(|(value, noise)| value / (self.covariance.nugget * noise))
                .collect(),
        }
    }

    /// vᵀC⁻¹v for the neighbours' values.
    fn squares(&self, values: &[f64]) -> f64 {
        let whitened = self.factor.as_ref().map(|factor| factor.solve_lower(values));
        whitened.map_or_else(|| dot(values, &self.solve(values)), |whitened| dot(&whitened, &whitened))
    }

    /// The mean square of the neighbours' whitened residuals, which is 1 where the covariance suits them.
    pub fn mean_square(&self, residuals: &[f64]) -> f64 {
        self.squares(residuals) / residuals.len() as f64
    }

    /// For the derivative of r as the `point` moves at this `velocity`: each neighbour's weight, and its variance given
    /// them. The roughest kernel's paths have no derivative, so in that variance it counts as noise.
    pub fn derivative<'p>(
        &self,
        point: &[f64],
        neighbours: impl Iterator<Item = &'p [f64]>,
        velocity: &[f64],
    ) -> (Vec<f64>, f64) {
        let Covariance { scales, variances, .. } = self.covariance;
        let scaled: Vec<f64> = velocity.iter().zip(scales).map(|(speed, scale)| speed * scale).collect();
        let cross = |other: &[f64]| {
            let offsets = other.iter().zip(point).zip(scales).map(|((a, b), scale)| scale * (a - b));
            let (square, along) =
                offsets.zip(&scaled).fold((0.0, 0.0), |sums, (a, b)| (sums.0 + a * a, sums.1 + a * b));
            let (slopes, factor) = (slopes(square.sqrt()), -(-square.sqrt()).exp() * along);
            (factor * dot(variances, &slopes), factor * dot(&variances[1..], &slopes[1..]))
        };
        let (all, smooth): (Vec<f64>, Vec<f64>) = neighbours.map(cross).unzip();
        let prior = -dot(variances, &slopes(0.0)) * dot(&scaled, &scaled);
        (self.solve(&all), (prior - self.squares(&smooth)).max(0.0))
    }

    /// Pulls the derivatives of a function in the covariance matrix of the point and its neighbours back to the
    /// logarithms of the variances, the nugget and the scales, in that order.
    pub fn gradient(&self, distances: Option<&Distances>, adjoint: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let Covariance { scales, variances, nugget } = self.covariance;
        let size = self.contrast.len();
        let trace: f64 = (0..size).map(|i| adjoint(i, i)).sum();
        let mut of_kernels = [trace; 3];
        let mut of_scales = vec![0.0; scales.len()];
        if let Some(distances) = distances {
            // Σ wᵢⱼ (aᵢ − aⱼ)² over the pairs is aᵀ W a, for this lower triangle W.
            let mut weights = Mat::zeros(size, size);
            let mut totals = vec![0.0; size];
            for j in 0..size - 1 {
                let column = weights.col_as_slice_mut(j);
                for (i, (distance, decay)) in (j + 1..).zip(distances.after(j)) {
                    let weight = (adjoint(i, j) + adjoint(j, i)) * decay;
                    add_scaled(&mut of_kernels, weight, &polynomials(distance));
                    let weight = weight * dot(variances, &slopes(distance));
                    column[i] = -2.0 * weight;
                    totals[i] += weight;
                    totals[j] += weight;
                }
            }
            totals.iter().enumerate().for_each(|(i, &total)| weights[(i, i)] = total);
            let weighted = product(weights.as_ref(), distances.coordinates());
            for (sum, (a, b)) in of_scales.iter_mut().zip(weighted.col_iter().zip(distances.coordinates().col_iter())) {
                *sum = a.transpose() * b;
            }
        }
        let of_variances = of_kernels.iter().zip(variances).map(|(sum, variance)| sum * variance);
        let of_nugget: f64 = self.noises.iter().enumerate().map(|(i, noise)| adjoint(i, i) * noise).sum();
        of_variances.chain([of_nugget * nugget]).chain(of_scales).collect()
    }
}
