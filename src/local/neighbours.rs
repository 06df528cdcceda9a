//! The training rows that are nearest to a point, from a k-d tree.

use std::cell::Cell;

use kdtree::KdTree;

use super::kriging::squared_distance;

/// The rows in a leaf, at most.
const LEAF: usize = 32;
/// A search goes through the leaves nearest first, and ends after this many distances (best bin first). So its cost
/// does not grow with the rows, even among many coordinates; it may then miss some of the nearest.
const MAX_DISTANCES: usize = 3000;
/// Scaled coordinates are cut here, so that float32 holds their squares.
const FARTHEST: f64 = 1e15;

/// The rows' coordinates, row after row.
pub struct Coordinates {
    pub dim: usize,
    pub values: Vec<f64>,
}

impl Coordinates {
    pub fn count(&self) -> usize {
        self.values.len() / self.dim
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.dim..][..self.dim]
    }
}

pub struct Index {
    tree: KdTree<f32, usize, Box<[f32]>>,
    scales: Vec<f64>,
}

impl Index {
    /// An index of some `rows` under the metric of these `scales`.
    pub fn new(coordinates: &Coordinates, scales: &[f64], rows: impl Iterator<Item = usize>) -> Self {
        let mut index = Self { tree: KdTree::with_capacity(coordinates.dim, LEAF), scales: scales.to_vec() };
        for row in rows {
            let point = index.scaled(coordinates.row(row));
            index.tree.add(point, row).expect("a scaled point is finite, and has the tree's dimension");
        }
        index
    }

    fn scaled(&self, point: &[f64]) -> Box<[f32]> {
        let scaled = point.iter().zip(&self.scales).map(|(value, scale)| value * scale);
        scaled.map(|value| if value.is_nan() { 0.0 } else { value.clamp(-FARTHEST, FARTHEST) as f32 }).collect()
    }

    /// So many rows, or all, nearest first.
    pub fn nearest(&self, point: &[f64], count: usize) -> Vec<usize> {
        let left = Cell::new(MAX_DISTANCES);
        let distance = |a: &[f32], b: &[f32]| match left.replace(left.get().saturating_sub(1)) {
            0 => f32::INFINITY,
            _ => squared_distance(a, b),
        };
        let found = self.tree.nearest(&self.scaled(point), count, &distance);
        found.unwrap_or_default().into_iter().map(|(_, &row)| row).collect()
    }
}
