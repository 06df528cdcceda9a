//! Sets of points, stored in tiles for the vector kernels.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use faer::Mat;
use rayon::prelude::*;

use crate::tasks::per_task;

/// Points in one tile.
pub const TILE: usize = 64;

/// One coordinate of all the points of a tile.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub struct Line<T>(pub [T; TILE]);

impl<T: Pod> Line<T> {
    pub fn zero() -> Self {
        Self([T::zeroed(); TILE])
    }
}

/// `count` points of `dim` coordinates. The last tile is padded with finite values that mean nothing.
///
/// Clones share their values until one is changed: a tile of a very wide table is large, however few points it holds.
#[derive(Clone, Debug)]
pub struct Points {
    count: usize,
    dim: usize,
    lines: Arc<Vec<Line<f64>>>,
}

impl PartialEq for Points {
    fn eq(&self, other: &Self) -> bool {
        (self.count, self.dim) == (other.count, other.dim)
            && (Arc::ptr_eq(&self.lines, &other.lines) || self.lines == other.lines)
    }
}

impl Points {
    pub fn zeros(count: usize, dim: usize) -> Self {
        Self { count, dim, lines: vec![Line(Zeroable::zeroed()); count.div_ceil(TILE) * dim].into() }
    }

    pub fn from_fn(count: usize, dim: usize, mut value: impl FnMut(usize, usize) -> f64) -> Self {
        let mut points = Self::zeros(count, dim);
        let lines = points.lines_mut();
        for i in 0..count {
            for j in 0..dim {
                lines[i / TILE * dim + j].0[i % TILE] = value(i, j);
            }
        }
        points
    }

    /// The same, on all the threads.
    pub fn par_from_fn(count: usize, dim: usize, value: impl Fn(usize, usize) -> f64 + Sync) -> Self {
        let mut points = Self::zeros(count, dim);
        let tiles = points.lines_mut().par_chunks_mut(dim.max(1)).with_min_len(per_task(TILE * dim));
        tiles.enumerate().for_each(|(tile, lines)| {
            for (place, i) in (tile * TILE..count).take(TILE).enumerate() {
                lines.iter_mut().enumerate().for_each(|(j, line)| line.0[place] = value(i, j));
            }
        });
        points
    }

    /// From coordinates listed point after point.
    pub fn from_rows(values: &[f64], dim: usize) -> Self {
        Self::from_fn(values.len() / dim, dim, |i, j| values[i * dim + j])
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn tiles(&self) -> usize {
        self.count.div_ceil(TILE)
    }

    pub fn at(&self, point: usize, coordinate: usize) -> f64 {
        self.lines[point / TILE * self.dim + coordinate].0[point % TILE]
    }

    pub fn set(&mut self, point: usize, coordinate: usize, value: f64) {
        self.tile_mut(point / TILE)[coordinate].0[point % TILE] = value;
    }

    pub fn tile(&self, tile: usize) -> &[Line<f64>] {
        &self.lines[tile * self.dim..][..self.dim]
    }

    pub fn tile_mut(&mut self, tile: usize) -> &mut [Line<f64>] {
        let dim = self.dim;
        &mut self.lines_mut()[tile * dim..][..dim]
    }

    /// All tiles, one after another.
    pub fn lines_mut(&mut self) -> &mut [Line<f64>] {
        Arc::make_mut(&mut self.lines).as_mut_slice()
    }

    /// The coordinates of the first `count` points, point after point.
    pub fn rows(&self, count: usize) -> Vec<f64> {
        let mut values = Vec::with_capacity(count * self.dim);
        for i in 0..count {
            values.extend((0..self.dim).map(|j| self.at(i, j)));
        }
        values
    }

    pub fn column(&self, coordinate: usize) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.tiles() * TILE);
        (0..self.tiles()).for_each(|tile| values.extend_from_slice(&self.tile(tile)[coordinate].0));
        values.truncate(self.count);
        values
    }

    pub fn set_column(&mut self, coordinate: usize, values: impl IntoIterator<Item = f64>) {
        let (dim, lines) = (self.dim, self.lines_mut());
        for (i, value) in values.into_iter().enumerate() {
            lines[i / TILE * dim + coordinate].0[i % TILE] = value;
        }
    }

    /// Changes each value, given its coordinate's index.
    pub fn map(mut self, change: impl Fn(usize, f64) -> f64) -> Self {
        let (count, dim) = (self.count, self.dim);
        for (index, line) in self.lines_mut().iter_mut().enumerate() {
            let (coordinate, rows) = (index % dim, TILE.min(count - index / dim * TILE));
            line.0[..rows].iter_mut().for_each(|value| *value = change(coordinate, *value));
        }
        self
    }

    pub fn squared_lengths(&self) -> Vec<f64> {
        let mut lengths = vec![0.0; self.count];
        for (tile, lengths) in lengths.chunks_mut(TILE).enumerate() {
            for line in self.tile(tile) {
                lengths.iter_mut().zip(&line.0).for_each(|(length, value)| *length += value * value);
            }
        }
        lengths
    }

    /// The first `count` points as the rows of a matrix.
    pub fn matrix(&self, count: usize) -> Mat<f64> {
        let mut matrix = Mat::zeros(count, self.dim);
        for j in 0..self.dim {
            for (tile, part) in matrix.col_as_slice_mut(j).chunks_mut(TILE).enumerate() {
                part.copy_from_slice(&self.tile(tile)[j].0[..part.len()]);
            }
        }
        matrix
    }

    pub fn prefix(&self, count: usize) -> Self {
        self.range(0..count)
    }

    /// Some points, of which the first starts a tile.
    pub fn range(&self, points: std::ops::Range<usize>) -> Self {
        debug_assert!(points.start.is_multiple_of(TILE));
        let lines = &self.lines[points.start / TILE * self.dim..points.end.div_ceil(TILE) * self.dim];
        let lines = if lines.len() == self.lines.len() { self.lines.clone() } else { lines.to_vec().into() };
        Self { count: points.len(), dim: self.dim, lines }
    }

    pub fn select(&self, points: &[usize]) -> Self {
        Self::from_fn(points.len(), self.dim, |i, j| self.at(points[i], j))
    }

    /// These points, followed by the first `count` of `more`.
    pub fn followed_by(&self, more: &Self, count: usize) -> Self {
        Self::from_fn(self.count + count, self.dim, |i, j| match i.checked_sub(self.count) {
            None => self.at(i, j),
            Some(i) => more.at(i, j),
        })
    }
}

/// Equal for rows that are equal.
pub fn row_key(row: impl Iterator<Item = f64>) -> Vec<u64> {
    // Adding zero turns −0 into 0.
    row.map(|value| (value + 0.0).to_bits()).collect()
}
