//! The local component's covariance, and kriging from a row's neighbours under it.

use faer::Mat;

use crate::linalg::{Cholesky, add_scaled, dot};

/// The jitter, as a share of r's variance. Neighbours may coincide, and the nugget may vanish.
const JITTER: f64 = 1e-9;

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
    [if distance > 0.0 { -1.0 / distance } else { 0.0 }, -1.0, -(1.0 + distance) / 3.0]
}

impl Covariance {
    pub fn at(&self, distance: f64) -> f64 {
        dot(&self.variances, &polynomials(distance)) * (-distance).exp()
    }
}

/// The best linear prediction of r at a point from its neighbours' residuals. In the lists here the point comes first.
pub struct Kriging<'a> {
    covariance: &'a Covariance,
    /// Point after point, the scaled coordinates less the first point's.
    offsets: Vec<f64>,
    /// For each pair, the later point's index first: the distance, and e^−distance.
    pairs: Vec<(f64, f64)>,
    /// Each one's share of the nugget, which is one over its weight.
    noises: Vec<f64>,
    /// Of the neighbours' covariance matrix C.
    factor: Cholesky,
    /// 1, and then minus each neighbour's weight. Its product with the residuals is the prediction's error.
    pub contrast: Vec<f64>,
    /// The variance of r at the point, given the neighbours.
    pub variance: f64,
}

impl<'a> Kriging<'a> {
    /// `None` if the covariance is not made of numbers.
    pub fn new<'p>(
        covariance: &'a Covariance,
        point: &[f64],
        neighbours: impl Iterator<Item = &'p [f64]>,
        weights: impl Iterator<Item = f64>,
    ) -> Option<Self> {
        let d = point.len();
        let mut offsets = vec![0.0; d];
        for neighbour in neighbours {
            offsets.extend(neighbour.iter().zip(point).zip(&covariance.scales).map(|((a, b), scale)| scale * (a - b)));
        }
        let count = offsets.len() / d - 1;
        let prior = covariance.at(0.0);
        let mut pairs = Vec::with_capacity(count * (count + 1) / 2);
        let mut cross = vec![0.0; count];
        let noises: Vec<f64> = weights.map(f64::recip).collect();
        let mut matrix = Mat::zeros(count, count);
        for i in 1..=count {
            matrix[(i - 1, i - 1)] = covariance.nugget * noises[i];
            for j in 0..i {
                let distance = squared_distance(&offsets[i * d..][..d], &offsets[j * d..][..d]).sqrt();
                let decay = (-distance).exp();
                pairs.push((distance, decay));
                *(if j == 0 { &mut cross[i - 1] } else { &mut matrix[(i - 1, j - 1)] }) =
                    dot(&covariance.variances, &polynomials(distance)) * decay;
            }
        }
        let factor = Cholesky::new(matrix, (1.0 + JITTER) * prior)?;
        let whitened = factor.solve_lower(&cross);
        let contrast = [1.0].into_iter().chain(factor.solve_upper(&whitened).into_iter().map(|w| -w)).collect();
        let variance = (prior - dot(&whitened, &whitened)).max(0.0);
        Some(Self { covariance, offsets, pairs, noises, factor, contrast, variance })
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
        self.factor.solve_upper(&self.factor.solve_lower(values))
    }

    /// The mean square of the neighbours' whitened residuals, which is 1 where the covariance suits them.
    pub fn mean_square(&self, residuals: &[f64]) -> f64 {
        let whitened = self.factor.solve_lower(residuals);
        dot(&whitened, &whitened) / residuals.len() as f64
    }

    /// For the derivative of r as the point's coordinates move at this `velocity`: each neighbour's weight, and its
    /// variance given them. The roughest kernel's paths have no derivative, so in that variance it counts as noise.
    pub fn derivative(&self, velocity: &[f64]) -> (Vec<f64>, f64) {
        let Covariance { scales, variances, .. } = self.covariance;
        let scaled: Vec<f64> = velocity.iter().zip(scales).map(|(speed, scale)| speed * scale).collect();
        let cross = |roughest: usize| -> Vec<f64> {
            let neighbour = |(i, offset): (usize, &[f64])| {
                let (distance, decay) = self.pairs[i * (i + 1) / 2];
                -dot(&variances[roughest..], &slopes(distance)[roughest..]) * decay * dot(offset, &scaled)
            };
            self.offsets.chunks(scales.len()).skip(1).enumerate().map(neighbour).collect()
        };
        let explained = self.factor.solve_lower(&cross(1));
        let prior = -dot(variances, &slopes(0.0)) * dot(&scaled, &scaled);
        (self.solve(&cross(0)), (prior - dot(&explained, &explained)).max(0.0))
    }

    /// Pulls the derivatives of a function in the covariance matrix of the point and its neighbours back to the
    /// logarithms of the variances, the nugget and the scales, in that order.
    pub fn gradient(&self, adjoint: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let Covariance { scales, variances, nugget } = self.covariance;
        let d = scales.len();
        let trace: f64 = (0..self.contrast.len()).map(|i| adjoint(i, i)).sum();
        let mut of_kernels = [trace; 3];
        let mut of_scales = vec![0.0; d];
        let indices = (1..self.contrast.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
        for ((i, j), &(distance, decay)) in indices.zip(&self.pairs) {
            let weight = (adjoint(i, j) + adjoint(j, i)) * decay;
            add_scaled(&mut of_kernels, weight, &polynomials(distance));
            let weight = weight * dot(variances, &slopes(distance));
            for ((sum, a), b) in of_scales.iter_mut().zip(&self.offsets[i * d..]).zip(&self.offsets[j * d..]) {
                *sum += weight * (a - b) * (a - b);
            }
        }
        let of_variances = of_kernels.iter().zip(variances).map(|(sum, variance)| sum * variance);
        let of_nugget: f64 = self.noises.iter().enumerate().map(|(i, noise)| adjoint(i, i) * noise).sum();
        of_variances.chain([of_nugget * nugget]).chain(of_scales).collect()
    }
}

/// In several sums at once, which the compiler can vectorise.
pub fn squared_distance<T>(a: &[T], b: &[T]) -> T
where
    T: Copy + Default + std::ops::Sub<Output = T> + std::ops::Mul<Output = T> + std::ops::Add<Output = T>,
{
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [T::default(); 4];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + (a[lane] - b[lane]) * (a[lane] - b[lane]));
    }
    a_rest.iter().zip(b_rest).fold((sums[0] + sums[1]) + (sums[2] + sums[3]), |sum, (&a, &b)| sum + (a - b) * (a - b))
}
