//! The linear part: slopes, random intercepts and terms in time, with a Gaussian posterior. docs/extensions.md gives
//! the model.
//!
//! It reads the model's inputs, and does not hold far ones. The serialised form is part of the run's format.

mod dense;
mod fit;
mod intercepts;
mod terms;
#[cfg(test)]
mod tests;
mod time;

use faer::{Mat, MatRef};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use fit::{Fit, Problem};
pub use intercepts::Category;

use crate::data::{ColumnMap, Points, Scaling, sources};
use crate::linalg::{add_scaled, product, times};
use crate::model::normal;
use crate::random::{Purpose, Stream, stream};
use crate::stats::{mean, variance};
use intercepts::Intercepts;
use terms::{Block, Terms};

/// The bounds on a block's prior variance.
const VARIANCES: [f64; 2] = [1e-14, 1e3];
/// The points whose design is held at once.
const CHUNK: usize = 512;

/// The variance of a working response of weight 1.
struct Noise {
    variance: f64,
    /// `None` under a link, where the variance stays 1.
    least: Option<f64>,
}

impl Noise {
    fn new(spread: f64, has_link: bool) -> Self {
        if has_link {
            Self { variance: 1.0, least: None }
        } else {
            Self { variance: 0.1 * spread, least: Some(1e-10 * spread) }
        }
    }

    /// From the weighted sum of squared residuals, and their degrees of freedom.
    fn update(&mut self, squares: f64, freedom: f64) {
        self.variance = self.least.map_or(1.0, |least| (squares / freedom.max(1e-3)).max(least));
    }
}

fn in_chunks<T: Send>(points: &Points, of: impl Fn(&Points) -> Vec<T> + Sync) -> Vec<T> {
    let starts = (0..points.count()).into_par_iter().step_by(CHUNK);
    starts.flat_map_iter(|first| of(&points.range(first..points.count().min(first + CHUNK)))).collect()
}

/// Its fields are on a scale of its own, and what its methods return is on the model's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LinearPart {
    /// Its unit, on the model's scale.
    pub unit: f64,
    /// `None` if nothing is added to f, and only the deep part sees the intercepts.
    terms: Option<Terms>,
    coefficients: Vec<f64>,
    /// R, for their covariance RRᵀ, column after column.
    root: Vec<f64>,
    /// That is given the intercepts. These standard deviations of the slopes are not.
    slope_sds: Vec<f64>,
    /// The variance that the level gains over the length of the training times, and that of the trend.
    walks: [f64; 2],
    intercepts: Vec<Intercepts>,
    /// Each category's first input, and the standard deviation between its levels.
    level_sds: Vec<(usize, f64)>,
    /// The mean variance of the design and of the intercepts at a training row that is left out. The deep fit takes those for noise.
    usual_variances: [f64; 2],
    /// The variance that it has itself taken for noise.
    noise: f64,
    /// The share of the sampled noise's variance that is left without it.
    pub noise_share: f64,
    /// The response's variance, and the share of it that the deep fit sees.
    total: f64,
    pub deep_share: f64,
}

impl LinearPart {
    pub fn is_added(&self) -> bool {
        self.terms.is_some()
    }

    /// The input that its terms in time read.
    pub fn time_input(&self) -> Option<usize> {
        Some(self.terms.as_ref()?.time.as_ref()?.input)
    }

    /// Whether it fits the inputs' `maps`, as that of a damaged run may not.
    pub fn is_whole(&self, maps: &[ColumnMap]) -> bool {
        let has_columns = |terms: &Terms| {
            let columns = || terms.design(maps, &Points::zeros(0, maps.len())).columns.len();
            terms.fit_into(maps.len())
                && columns() == self.coefficients.len()
                && self.root.len().is_multiple_of(columns())
        };
        let has_levels = |own: &Intercepts| {
            own.input < maps.len() && !own.inputs.is_empty() && own.inputs.len() == own.variances.len()
        };
        self.terms.as_ref().is_none_or(has_columns) && self.intercepts.iter().all(has_levels)
    }

    /// Counts its doubt once: takes its usual variance out of the sampled `noise` variance, but for a twentieth of that. A fit that
    /// `knows_neighbours` learns a level from the level's own rows too, so the intercepts are as much surer as its noise is less.
    pub fn leave_noise(&mut self, noise: f64, knows_neighbours: bool) {
        let ([design, intercepts], noise) = (self.usual_variances, noise / self.unit / self.unit);
        let factor = if knows_neighbours { (noise / (self.noise + design + intercepts)).min(1.0) } else { 1.0 };
        self.intercepts.iter_mut().flat_map(|own| &mut own.variances).for_each(|variance| *variance *= factor);
        self.noise_share = (1.0 - (design + factor * intercepts) / noise).max(0.05);
    }

    fn root(&self) -> MatRef<'_, f64> {
        let rows = self.coefficients.len();
        MatRef::from_column_major_slice(&self.root, rows, self.root.len() / rows.max(1))
    }

    pub fn means(&self, maps: &[ColumnMap], points: &Points) -> Vec<f64> {
        let Some(terms) = &self.terms else { return vec![0.0; points.count()] };
        let mut all = in_chunks(points, |points| times(terms.design(maps, points).matrix(), &self.coefficients));
        self.intercepts.iter().for_each(|own| add_scaled(&mut all, own.unit, &points.column(own.input)));
        all.into_iter().map(|mean| self.unit * mean).collect()
    }

    /// What the walks add to the variance beyond the training times.
    fn walk_variances(&self, maps: &[ColumnMap], points: &Points) -> Vec<f64> {
        let Some(time) = self.terms.as_ref().and_then(|terms| terms.time.as_ref()) else {
            return vec![0.0; points.count()];
        };
        let beyond = time.values(maps, points).into_iter().map(|own| time.beyond(own));
        beyond.map(|far| self.walks[0] * far + self.walks[1] * far.powi(3) / 3.0).collect()
    }

    pub fn variances(&self, maps: &[ColumnMap], points: &Points) -> Vec<f64> {
        let mut all = self.walk_variances(maps, points);
        if let Some(terms) = &self.terms {
            let of_design = |points: &Points| self.spreads(terms.design(maps, points).matrix());
            add_scaled(&mut all, 1.0, &in_chunks(points, of_design));
        }
        for own in &self.intercepts {
            all.iter_mut().zip(points.column(own.input)).for_each(|(sum, x)| *sum += own.variances[own.level(x)]);
        }
        all.into_iter().map(|variance| self.unit * self.unit * variance).collect()
    }

    /// The variance of each row of a `design` times the coefficients.
    fn spreads(&self, design: MatRef<f64>) -> Vec<f64> {
        product(self.root().transpose(), design.transpose()).col_iter().map(|own| own.squared_norm_l2()).collect()
    }

    fn drawn_coefficients(&self, rng: &mut Stream) -> Vec<f64> {
        let mut own = times(self.root(), &Vec::from_iter((0..self.root().ncols()).map(|_| normal(rng))));
        add_scaled(&mut own, 1.0, &self.coefficients);
        own
    }

    /// Joint draws, by draw and point. A draw of one `seed` is the same function in every call. Later times share one score for their walks.
    pub fn paths(&self, maps: &[ColumnMap], points: &Points, seed: u64, draws: &[usize]) -> Vec<Vec<f64>> {
        let mut streams: Vec<Stream> = draws.iter().map(|&draw| stream(seed, Purpose::Linear, 1 + draw)).collect();
        let drawn: Vec<Vec<f64>> = streams.iter_mut().map(|rng| self.drawn_coefficients(rng)).collect();
        let drawn = Mat::from_fn(self.coefficients.len(), draws.len(), |k, draw| drawn[draw][k]);
        let of_design = self.terms.as_ref().map(|terms| product(terms.design(maps, points).matrix(), drawn.as_ref()));
        let walks: Vec<f64> = self.walk_variances(maps, points).into_iter().map(f64::sqrt).collect();
        let path = |(draw, mut rng): (usize, Stream)| {
            let mut values = of_design.as_ref().map_or(vec![0.0; walks.len()], |all| all.col_as_slice(draw).to_vec());
            add_scaled(&mut values, normal(&mut rng), &walks);
            for own in &self.intercepts {
                let seed = normal(&mut rng).to_bits();
                for (value, x) in values.iter_mut().zip(points.column(own.input)) {
                    let level = own.level(x);
                    let score = normal(&mut stream(seed, Purpose::Linear, level));
                    *value += f64::from(self.is_added()) * own.unit * x + score * own.variances[level].sqrt();
                }
            }
            values.into_iter().map(|value| self.unit * value).collect()
        };
        streams.into_par_iter().enumerate().map(path).collect()
    }

    /// The mean and the standard deviation of its slope along an input that is not the time, if it has one.
    pub fn slope(&self, input: usize) -> Option<[f64; 2]> {
        let slopes = &self.terms.as_ref()?.slopes;
        let column = slopes.binary_search_by_key(&input, |own| own.0).ok()?;
        Some([self.coefficients[column], *self.slope_sds.get(column)?].map(|own| self.unit * own / slopes[column].2))
    }

    /// The same of what the design gains from each of some points to each of the `others`.
    pub fn changes(&self, maps: &[ColumnMap], points: &Points, others: &Points) -> Vec<[f64; 2]> {
        let Some(terms) = &self.terms else { return vec![[0.0; 2]; points.count()] };
        let change = terms.design(maps, others).matrix() - terms.design(maps, points).matrix();
        let moments = times(change.as_ref(), &self.coefficients).into_iter().zip(self.spreads(change.as_ref()));
        moments.map(|(mean, variance)| [self.unit * mean, self.unit * variance.sqrt()]).collect()
    }

    /// The standard deviation between the levels of the category whose first input this is.
    pub fn level_sd(&self, input: usize) -> Option<f64> {
        self.level_sds.iter().find(|own| own.0 == input).map(|own| self.unit * own.1)
    }

    /// The response's standard deviation.
    pub fn response_sd(&self) -> f64 {
        self.unit * self.total.sqrt()
    }

    /// A function from a draw's Sobol indices of the deep part to those of the sum, over some training `points`. It takes the two parts'
    /// effects to be uncorrelated, as those of a least-squares fit and of its residuals are.
    pub fn with_indices(
        &self,
        scaling: &Scaling,
        points: &Points,
    ) -> impl Fn(Vec<f64>, &mut Stream) -> Vec<f64> + use<'_> {
        let (points, sources) = (points.prefix(points.count().min(CHUNK)), sources(&scaling.variables));
        let design = self.terms.as_ref().map(|terms| terms.design(&scaling.inputs, &points));
        let columns = design.iter().flat_map(|design| design.columns.iter().enumerate());
        let mut columns: Vec<_> =
            columns.filter(|own| own.1.0 != Block::Constant).map(|(k, own)| (sources[own.1].0, k)).collect();
        columns.sort_unstable();
        let of_levels = |own: &Intercepts| {
            let inputs = points.column(own.input);
            let open: Vec<f64> = inputs.iter().map(|&x| own.variances[own.level(x)]).collect();
            (sources[own.input].0, own.unit * own.unit * variance(&inputs) + mean(&open))
        };
        let of_levels: Vec<(usize, f64)> = self.intercepts.iter().map(of_levels).collect();
        move |mut indices, rng| {
            let Some(design) = &design else { return indices };
            indices.iter_mut().for_each(|index| *index *= self.deep_share);
            let coefficients = self.drawn_coefficients(rng);
            for own in columns.chunk_by(|a, b| a.0 == b.0) {
                let mut effect = vec![0.0; points.count()];
                own.iter().for_each(|&(_, k)| add_scaled(&mut effect, coefficients[k], design.column(k)));
                indices[own[0].0] += variance(&effect) / self.total;
            }
            of_levels.iter().for_each(|&(variable, effect)| indices[variable] += effect / self.total);
            indices
        }
    }
}
