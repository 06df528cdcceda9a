//! r at new points, given the training rows.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::Component;
use super::kriging::Kriging;
use super::neighbours::{Coordinates, Index};
use crate::data::{Points, Rows};
use crate::density::{DIFFERENCE_STEP, Factored};
use crate::error::{Error, Result};
use crate::linalg::add_scaled;
use crate::stats::variance;

/// Takes the model's inputs to the coordinates of r.
pub struct Embedding {
    pub inputs: Vec<usize>,
    /// The draw whose last hidden layer gives further coordinates.
    pub draw: Option<Factored>,
}

impl Embedding {
    pub fn coordinates(&self, points: &Points) -> Coordinates {
        let hidden = self.draw.as_ref().and_then(|draw| {
            let next = |outputs: Option<Points>, layer| Some(draw.apply(layer, outputs.as_ref().unwrap_or(points)));
            (0..draw.nodes.len() - 1).fold(None, next)
        });
        let hidden = hidden.unwrap_or(Points::zeros(0, 0));
        let dim = self.inputs.len() + hidden.dim();
        let mut values = Vec::with_capacity(points.count() * dim);
        for i in 0..points.count() {
            values.extend(self.inputs.iter().map(|&j| points.at(i, j)));
            values.extend((0..hidden.dim()).map(|node| hidden.at(i, node)));
        }
        Coordinates { dim, values }
    }
}

/// A component with its training rows, indexed.
pub struct Process {
    pub component: Component,
    pub rows: Arc<Rows>,
    embedding: Embedding,
    pub(super) coordinates: Coordinates,
    index: Index,
    /// The nearest rows that a point goes without.
    skipped: usize,
}

impl Process {
    /// The points that a block should have at most. Each takes some tens of kilobytes.
    pub const BLOCK_ROWS: usize = 1024;

    /// `first` is the run's first draw.
    pub fn new(component: Component, rows: Arc<Rows>, first: Factored) -> Self {
        let embedding = Embedding { inputs: component.inputs.clone(), draw: component.hidden.then_some(first) };
        let coordinates = embedding.coordinates(&rows.x);
        let index = Index::new(&coordinates, &component.parameters.covariance.scales);
        Self { component, rows, embedding, coordinates, index, skipped: 0 }
    }

    /// The process for measuring importance, which exchanges the inputs of training rows. Each point goes without its nearest row, so
    /// a training row is predicted as a new one is. Its own noise would otherwise pass for an effect of every coordinate.
    pub fn for_exchanges(self) -> Self {
        Self { skipped: 1, ..self }
    }

    /// That of the training rows' responses.
    pub fn response_variance(&self) -> f64 {
        variance(&self.rows.y)
    }

    pub fn block(&self, points: &Points) -> Result<Block<'_>> {
        let coordinates = self.embedding.coordinates(points);
        let krige = |point: usize| {
            let mut nearest = self.index.nearest(coordinates.row(point), self.component.neighbours + self.skipped);
            nearest.drain(..self.skipped.min(nearest.len() - 1));
            let others = nearest.iter().map(|&row| self.coordinates.row(row));
            let weights = [1.0].into_iter().chain(nearest.iter().map(|&row| self.rows.weight(row)));
            let covariance = &self.component.parameters.covariance;
            Some((
                Kriging::new(covariance, covariance.distances(coordinates.row(point), others).as_ref(), weights)?,
                nearest,
            ))
        };
        let kriged: Option<(Vec<_>, Vec<_>)> = (0..points.count()).into_par_iter().map(krige).collect();
        let (krigings, mut neighbours) =
            kriged.ok_or_else(|| Error::Numerical("the local component's covariance cannot be factored".into()))?;
        // A bit for each training row says whether it is a neighbour, and the bits before it give its place among those.
        let mut marks = vec![0u64; self.rows.y.len().div_ceil(64)];
        neighbours.iter().flatten().for_each(|row| marks[row / 64] |= 1 << (row % 64));
        let mut before = vec![0];
        marks.iter().for_each(|marks| before.push(before[before.len() - 1] + marks.count_ones() as usize));
        let mut indices = vec![0; before[marks.len()]];
        for row in neighbours.iter_mut().flatten() {
            let place = before[*row / 64] + (marks[*row / 64] & ((1 << (*row % 64)) - 1)).count_ones() as usize;
            indices[place] = std::mem::replace(row, place);
        }
        Ok(Block { process: self, coordinates, krigings, neighbours, indices, inputs: OnceLock::new() })
    }

    /// The mean of r at any number of points, given each block's mean `residuals`.
    pub fn means(&self, points: &Points, residuals: impl Fn(&Block) -> Vec<f64>) -> Result<Vec<f64>> {
        let mut means = Vec::with_capacity(points.count());
        for part in (0..points.count()).collect::<Vec<_>>().chunks(Self::BLOCK_ROWS) {
            let block = self.block(&points.select(part))?;
            means.extend(block.means(&residuals(&block)));
        }
        Ok(means)
    }
}

/// Some points with their neighbours. A list of residuals has one for each of the block's `indices`.
pub struct Block<'a> {
    pub(super) process: &'a Process,
    pub(super) coordinates: Coordinates,
    pub(super) krigings: Vec<Kriging<'a>>,
    /// Each point's neighbours, as places in `indices`.
    neighbours: Vec<Vec<usize>>,
    /// The training rows that are neighbours of any point.
    pub indices: Vec<usize>,
    /// Their inputs, once those are needed.
    inputs: OnceLock<Points>,
}

impl Block<'_> {
    pub fn residuals(&self, f: impl Fn(&Points) -> Vec<f64>) -> Vec<f64> {
        let Process { rows, component, .. } = self.process;
        let f = f(self.inputs.get_or_init(|| rows.x.select(&self.indices)));
        self.indices.iter().zip(f).map(|(&row, f)| rows.y[row] - component.shrunk(f)).collect()
    }

    /// The mean residuals over some draws of f.
    pub fn mean_residuals(&self, draws: &[Factored]) -> Vec<f64> {
        let all: Vec<_> = draws.par_iter().map(|draw| self.residuals(|x| draw.compose(0, x))).collect();
        let mut residuals = vec![0.0; self.indices.len()];
        all.iter().for_each(|each| add_scaled(&mut residuals, 1.0 / draws.len() as f64, each));
        residuals
    }

    /// The sum of a point's neighbours' residuals under these weights.
    pub fn weighted(&self, point: usize, weights: &[f64], residuals: &[f64]) -> f64 {
        self.neighbours[point].iter().zip(weights).map(|(&row, weight)| weight * residuals[row]).sum()
    }

    /// A point's neighbours, each with its kriging weight.
    pub fn weights(&self, point: usize) -> impl Iterator<Item = (usize, f64)> {
        self.neighbours[point].iter().zip(&self.krigings[point].contrast[1..]).map(|(&row, contrast)| (row, -contrast))
    }

    /// The mean of r at each point.
    pub fn means(&self, residuals: &[f64]) -> Vec<f64> {
        let mean = |(point, kriging): (usize, &Kriging)| -self.weighted(point, &kriging.contrast[1..], residuals);
        self.krigings.iter().enumerate().map(mean).collect()
    }

    /// The local scale at each point: what multiplies the variances of r and of the noise.
    pub fn factors(&self, residuals: &[f64]) -> Vec<f64> {
        let factor = |(kriging, neighbours): (&Kriging, &Vec<usize>)| {
            let own: Vec<f64> = neighbours.iter().map(|&row| residuals[row]).collect();
            self.process.component.parameters.spread.factor(kriging.mean_square(&own))
        };
        self.krigings.par_iter().zip(&self.neighbours).map(factor).collect()
    }

    /// The variance of r at a point, before the local scale.
    pub fn variance(&self, point: usize) -> f64 {
        self.krigings[point].variance
    }

    /// The variance of a weighted sum of r over the points, at these local scales. The noise that points have from the
    /// same neighbours is shared; the rest of their variances is taken as independent.
    pub fn variance_of_sum(&self, weights: &[f64], factors: &[f64]) -> f64 {
        let mut of_rows = vec![0.0; self.indices.len()];
        let mut rest = 0.0;
        for (point, kriging) in self.krigings.iter().enumerate() {
            let scale = weights[point] * factors[point].sqrt();
            self.weights(point).for_each(|(row, weight)| of_rows[row] += scale * weight);
            rest += scale * scale * (kriging.variance - kriging.neighbours_noise()).max(0.0);
        }
        let nugget = self.process.component.parameters.covariance.nugget;
        rest + self
            .indices
            .iter()
            .zip(of_rows)
            .map(|(&row, sum)| sum * sum * nugget / self.process.rows.weight(row))
            .sum::<f64>()
    }

    /// For the derivative of r as the block's `points` move at these `velocities`: each one's neighbours' weights, and
    /// its variance before the local scale.
    pub fn derivatives(&self, points: &Points, velocities: &Points) -> Vec<(Vec<f64>, f64)> {
        let [ahead, behind] = [DIFFERENCE_STEP, -DIFFERENCE_STEP].map(|step| {
            let moved = |i: usize, j: usize| points.at(i, j) + step * velocities.at(i, j);
            self.process.embedding.coordinates(&Points::from_fn(points.count(), points.dim(), moved))
        });
        let derivative = |(point, kriging): (usize, &Kriging)| {
            let ends = ahead.row(point).iter().zip(behind.row(point));
            let velocity: Vec<f64> = ends.map(|(ahead, behind)| (ahead - behind) / (2.0 * DIFFERENCE_STEP)).collect();
            let neighbours =
                self.neighbours[point].iter().map(|&place| self.process.coordinates.row(self.indices[place]));
            kriging.derivative(self.coordinates.row(point), neighbours, &velocity)
        };
        self.krigings.par_iter().enumerate().map(derivative).collect()
    }
}
