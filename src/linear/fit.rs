//! Fits the linear part: by backfitting between the design and each category of many levels, and under a likelihood that is not Gaussian
//! by reweighted least squares (Breslow and Clayton, 1993).

use super::dense::{Dense, whiten};
use super::intercepts::{Category, Posterior};
use super::terms::{Block, Terms};
use super::{LinearPart, Noise, in_chunks};
use crate::data::{Points, Scaling, Transform};
use crate::error::{Error, Result};
use crate::linalg::{dot, times};
use crate::model::{Family, Support};
use crate::random::{Purpose, stream};
use crate::stats::{mean, quantile, variance};

/// The design is fitted to as many of the first rows as make so many values, within these bounds. Intercepts take all the rows.
const DESIGN_VALUES: usize = 6 << 20;
const DESIGN_ROWS: [usize; 2] = [1000, 100_000];
/// The rounds of backfitting alone, and with reweighting.
const ROUNDS: [usize; 2] = [4, 8];
/// The updates of the design's variances in all, unless those would take more than so many operations.
const UPDATES: usize = 24;
const UPDATE_WORK: f64 = 2e10;
/// The most that a row's linear predictor moves in a round, under a link.
const MAX_MOVE: f64 = 2.0;
/// Student-t's degrees of freedom.
const FREEDOM: f64 = 4.0;

pub struct Problem<'a> {
    pub x: &'a Points,
    pub scaling: &'a Scaling,
    pub categories: &'a [Category],
    pub family: Option<Family>,
    /// Counts, 0 and 1, or numbers of which most lie within [-1, 1].
    pub y: Vec<f64>,
    /// Precisions, or under a link numbers of repeats.
    pub weights: Vec<f64>,
    /// The exposures' logarithms, and the deep part as far as that is known.
    pub exposures: Vec<f64>,
    pub deep: Vec<f64>,
    /// Whether the part is added to f. Otherwise it only gives the categories their intercepts.
    pub is_added: bool,
    /// Whether a training row's value of the design may rest on its own response, as it must where the noise is known.
    pub is_in_sample: bool,
}

pub struct Fit {
    pub part: LinearPart,
    /// Its value at each training row, from other rows.
    pub values: Vec<f64>,
    /// For each category: the input of each level, and that of each row from other rows.
    pub encodings: Vec<[Vec<f64>; 2]>,
}

impl Problem<'_> {
    fn has_link(&self) -> bool {
        self.family.is_some_and(Family::has_link)
    }

    fn offset(&self, row: usize) -> f64 {
        self.exposures[row] + self.deep[row]
    }

    /// A first linear predictor for each row.
    fn start(&self) -> Vec<f64> {
        let rows = 0..self.y.len();
        let total = |of: &dyn Fn(usize) -> f64| rows.clone().map(|row| self.weights[row] * of(row)).sum::<f64>();
        match self.family.map_or(Support::Real, Family::support) {
            Support::Real => {
                let centre = quantile(&mut Vec::from_iter(rows.clone().map(|row| self.y[row] - self.deep[row])), 0.5);
                rows.map(|row| centre + self.deep[row]).collect()
            }
            Support::Binary => {
                let log_odds = Transform::Logit.apply(total(&|row| self.y[row]) / total(&|_| 1.0));
                rows.map(|row| log_odds + self.deep[row]).collect()
            }
            Support::Counts => {
                let rate = total(&|row| self.y[row]) / total(&|row| self.offset(row).exp());
                rows.map(|row| ((self.y[row] + rate * self.offset(row).exp()) / 2.0).ln()).collect()
            }
        }
    }

    /// The working responses less their offsets, and their weights, `around` some linear predictors. Counts have this `dispersion`.
    fn working(&self, around: &[f64], noise: &Noise, dispersion: f64) -> (Vec<f64>, Vec<f64>) {
        let counted = |family: Family| if family == Family::Poisson { Family::NegativeBinomial } else { family };
        let link = self.family.filter(|_| self.has_link()).map(|family| counted(family).given(0.5 * dispersion.ln()));
        let of_row = |row: usize| {
            let (y, weight) = (self.y[row], self.weights[row]);
            let (value, weight) = match link.map(|link| link.terms(y, around[row], weight)) {
                Some(terms) => (around[row] + terms.slope / terms.curvature.max(1e-300), terms.curvature),
                None if self.family.is_none() => (y, weight),
                None => (y, weight * (FREEDOM + 1.0) / (FREEDOM + weight * (y - around[row]).powi(2) / noise.variance)),
            };
            (value - self.offset(row), weight)
        };
        (0..self.y.len()).map(of_row).unzip()
    }

    /// The counts' squared coefficient of variation beyond Poisson's, by the method of moments. The fit has this `freedom`.
    fn dispersion(&self, predictors: &[f64], old: f64, freedom: f64) -> f64 {
        let rows: f64 = self.weights.iter().sum();
        let (inflation, mut excess, mut squares) = (rows / (rows - freedom).max(1e-3 * rows), 0.0, 0.0);
        for ((y, weight), mean) in self.y.iter().zip(&self.weights).zip(predictors.iter().map(|own| own.exp())) {
            let weight = weight / (1.0 + old * mean).powi(2);
            excess += weight * (inflation * (y - mean).powi(2) - mean);
            squares += weight * mean * mean;
        }
        f64::max(excess / squares, 1e-8).min(100.0)
    }

    pub fn fit(&self, seed: u64) -> Result<Fit> {
        let (n, maps) = (self.y.len(), &self.scaling.inputs[..]);
        let terms = Terms::new(self.scaling, self.x, self.is_added);
        let columns = terms.design(maps, &self.x.prefix(0)).columns.len();
        let rows = (DESIGN_VALUES / columns).clamp(DESIGN_ROWS[0], DESIGN_ROWS[1]).min(n);
        let mut around = self.start();
        let errors = self.y.iter().zip(&around).map(|(y, centre)| (y - centre).powi(2).min(4.0));
        let spread = if self.has_link() { 1.0 } else { mean(&errors.collect::<Vec<_>>()).max(1e-12) };
        let mut noise = Noise::new(spread, self.has_link());
        let mut dense = Dense::new(&terms.design(maps, &self.x.prefix(rows)), spread)?;
        let mut levels: Vec<_> = self.categories.iter().map(|own| Posterior::new(own, spread)).collect();

        let rounds = if self.family.is_some() {
            ROUNDS[1]
        } else if levels.is_empty() {
            1
        } else {
            ROUNDS[0]
        };
        let updates = UPDATES.min((UPDATE_WORK / (dense.columns() as f64).powi(3)) as usize).max(4).div_ceil(rounds);
        let (mut dispersion, mut fitted, mut residuals, mut weights) = (0.25, Vec::new(), Vec::new(), Vec::new());
        let spent = |levels: &[Posterior]| levels.iter().map(|own| own.freedom).sum::<f64>();
        for _ in 0..rounds {
            (residuals, weights) = self.working(&around, &noise, dispersion);
            for own in &levels {
                residuals.iter_mut().enumerate().for_each(|(row, residual)| *residual -= own.at(row));
            }
            // Otherwise an input that is constant within its levels would seem to be known from all of their rows.
            let finest = levels.iter().max_by_key(|own| own.category.levels);
            let mut values =
                Vec::from_iter((0..rows).map(|row| residuals[row] + finest.map_or(0.0, |own| own.at(row))));
            whiten(&mut values, &weights, finest);
            dense.weigh(&weights, finest);
            let others = spent(&levels) - finest.map_or(0.0, |own| own.freedom);
            dense.fit(&values, &mut noise, others * rows as f64 / n as f64, updates)?;
            let coefficients = dense.coefficients();
            fitted = in_chunks(self.x, |x| times(terms.design(maps, x).matrix(), &coefficients));
            residuals.iter_mut().zip(&fitted).for_each(|(residual, own)| *residual -= own);
            for index in 0..levels.len() {
                let others = dense.freedom + spent(&levels) - levels[index].freedom;
                levels[index].fit(&mut residuals, &weights, &mut noise, others);
            }
            let most = if self.has_link() { MAX_MOVE } else { f64::INFINITY };
            for (row, old) in around.iter_mut().enumerate() {
                let new = self.offset(row) + fitted[row] + levels.iter().map(|own| own.at(row)).sum::<f64>();
                *old += (new - *old).clamp(-most, most);
            }
            if self.family.map(Family::support) == Some(Support::Counts) {
                dispersion = self.dispersion(&around, dispersion, dense.freedom + spent(&levels));
            }
        }

        let rng = &mut stream(seed, Purpose::Linear, 0);
        let (coefficients, mut root) = (dense.coefficients(), dense.root(rng));
        let sd = |k: usize| root[k..].iter().step_by(coefficients.len()).map(|own| own * own).sum::<f64>().sqrt();
        let slope_sds = (0..terms.slopes.len()).map(sd).collect();
        if self.is_added && !levels.is_empty() {
            // An intercept makes up for most of the design's error in its level, so predictions take the doubt that is left given those.
            dense.weigh(&weights, None);
            dense.fit(&residuals[..rows], &mut noise, 0.0, 0)?;
            root = dense.root(rng);
        }
        let mut variances = vec![0.0; n];
        if self.is_added && !self.is_in_sample {
            for (row, own) in dense.row_variances().into_iter().enumerate() {
                let kept = (1.0 - weights[row] * own / noise.variance).max(1e-9);
                fitted[row] -= residuals[row] * (1.0 / kept - 1.0);
                variances[row] = own / kept;
            }
        }
        let usual = |variances: &[f64]| dot(&weights, variances) / weights.iter().sum::<f64>();
        let usual_variances = [usual(&variances), 0.0];
        let mut part = LinearPart { usual_variances, noise: noise.variance / mean(&weights), ..LinearPart::default() };
        let mut encodings = Vec::new();
        for own in &levels {
            let ((kept, encoding), of_rows) = (own.kept(), own.cross_fitted(&residuals, &weights));
            for (row, [intercept, variance]) in of_rows.iter().enumerate() {
                (fitted[row], variances[row]) = (fitted[row] + intercept, variances[row] + variance);
            }
            encodings.push([encoding, of_rows.iter().map(|own| own[0] / kept.unit).collect()]);
            part.level_sds.push((kept.input, own.variance.sqrt()));
            part.intercepts.push(kept);
        }
        part.usual_variances[1] = usual(&variances) - usual_variances[0];
        if self.is_added {
            let rest = variance(&self.deep) + part.noise + usual(&variances);
            part.total = rest + variance(&fitted);
            part.deep_share = rest / part.total;
            for (block, variance) in &dense.variances {
                part.level_sds.extend(if let Block::Levels(first) = *block {
                    Some((first, variance.sqrt()))
                } else {
                    None
                });
            }
            (part.coefficients, part.root, part.slope_sds, part.walks) = (coefficients, root, slope_sds, dense.walks());
            part.terms = Some(terms);
        }
        let is_finite = fitted
            .iter()
            .chain(&part.root)
            .chain(&part.usual_variances)
            .chain([&part.total])
            .all(|own| own.is_finite());
        match is_finite {
            true => Ok(Fit { part, values: fitted, encodings }),
            false => Err(Error::Numerical("the linear part is not a number at some row".into())),
        }
    }
}
