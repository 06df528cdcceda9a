//! The training rows that are nearest to a point, from a k-d tree.
//!
//! The crates for that either fix the dimension at compile time, or insert one boxed point after another, which took a
//! seventh of a large fit. This tree is built in bulk, and keeps each leaf's points together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use pulp::Arch;

/// The rows in a leaf, at most.
const LEAF: usize = 64;
/// The rows whose distances are summed together.
const LANES: usize = 32;
/// The rows of a cell that choose its cut, at most.
const SAMPLE: usize = 32;
/// The halves of a cell of more rows than this are built side by side.
const PARALLEL_ROWS: usize = 4096;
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
    root: Cell,
    scales: Vec<f64>,
}

/// The least and the greatest value along an axis.
type Extent = [f32; 2];

enum Cell {
    /// Its rows; and for each `LANES` of them, their scaled points axis after axis.
    Leaf(Vec<u32>, Vec<[f32; LANES]>),
    /// `whole` is what the cuts above have shown of its extent along the `axis`.
    Cut { axis: usize, whole: Extent, halves: Box<[(Extent, Cell); 2]> },
}

fn scaled(value: f64, scale: f64) -> f32 {
    let value = value * scale;
    if value.is_nan() { 0.0 } else { value.clamp(-FARTHEST, FARTHEST) as f32 }
}

/// The rows' scaled coordinates, row after row.
#[derive(Clone, Copy)]
struct Scaled<'a> {
    dim: usize,
    values: &'a [f32],
}

impl<'a> Scaled<'a> {
    fn row(self, row: u32) -> &'a [f32] {
        &self.values[row as usize * self.dim..][..self.dim]
    }

    /// The axis along which a sample of some `rows` varies most, and its mean there.
    fn widest(self, rows: &[u32]) -> (usize, f32) {
        let (first, mut sums) = (self.row(rows[0]), vec![[0.0; 2]; self.dim]);
        for pick in 1..SAMPLE {
            let gaps = self.row(rows[pick * rows.len() / SAMPLE]).iter().zip(first).map(|(a, b)| f64::from(a - b));
            sums.iter_mut().zip(gaps).for_each(|(sums, gap)| *sums = [sums[0] + gap, sums[1] + gap * gap]);
        }
        let spreads = sums.iter().map(|[sum, squares]| squares - sum * sum / SAMPLE as f64).enumerate();
        let axis = spreads.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(axis, _)| axis);
        (axis, first[axis] + (sums[axis][0] / SAMPLE as f64) as f32)
    }
}

impl Cell {
    /// It cuts at the mean of the axis of most variance, which keeps equal values on one side.
    fn new(points: Scaled, rows: &mut [u32], extents: Vec<Extent>) -> Self {
        if rows.len() <= LEAF {
            let mut lines = vec![[0.0; LANES]; rows.len().div_ceil(LANES) * points.dim];
            for (place, &row) in rows.iter().enumerate() {
                let own = lines[place / LANES * points.dim..].iter_mut().zip(points.row(row));
                own.for_each(|(line, &value)| line[place % LANES] = value);
            }
            return Self::Leaf(rows.to_vec(), lines);
        }
        let (axis, cut) = points.widest(rows);
        // The values are fetched in a loop of their own, where their cache misses overlap.
        let mut values: Vec<f32> = rows.iter().map(|&row| points.values[row as usize * points.dim + axis]).collect();
        let mut below = 0;
        for place in 0..rows.len() {
            let is_below = values[place] <= cut;
            rows.swap(place, below);
            values.swap(place, below);
            below += usize::from(is_below);
        }
        let below = if below % rows.len() == 0 { rows.len() / 2 } else { below };
        let widen = |[low, high]: Extent, &value: &f32| {
            [if value < low { value } else { low }, if value > high { value } else { high }]
        };
        let spans = [&values[..below], &values[below..]].map(|own| own.iter().fold([f32::MAX, f32::MIN], widen));
        drop(values);
        let build = |half: usize, rows: &mut [u32]| {
            let mut extents = extents.clone();
            extents[axis] = spans[half];
            (spans[half], Self::new(points, rows, extents))
        };
        let (is_large, (low, high)) = (rows.len() > PARALLEL_ROWS, rows.split_at_mut(below));
        let halves =
            if is_large { rayon::join(|| build(0, low), || build(1, high)) } else { (build(0, low), build(1, high)) };
        Self::Cut { axis, whole: extents[axis], halves: Box::new(halves.into()) }
    }
}

impl Index {
    /// An index of all the rows under the metric of these `scales`.
    pub fn new(coordinates: &Coordinates, scales: &[f64]) -> Self {
        let (dim, mut values) = (scales.len(), Vec::with_capacity(coordinates.values.len()));
        for row in coordinates.values.chunks_exact(dim) {
            values.extend(row.iter().zip(scales).map(|(&value, &scale)| scaled(value, scale)));
        }
        let rows = &mut Vec::from_iter(0..coordinates.count() as u32);
        let root = Cell::new(Scaled { dim, values: &values }, rows, vec![[f32::MIN, f32::MAX]; dim]);
        Self { root, scales: scales.to_vec() }
    }

    /// So many rows, or all, nearest first. A cell's distance follows from its parent's (Arya and Mount, 1993).
    pub fn nearest(&self, point: &[f64], count: usize) -> Vec<usize> {
        let point: Vec<f32> = point.iter().zip(&self.scales).map(|(&value, &scale)| scaled(value, scale)).collect();
        let mut found = Found { count, keys: Vec::with_capacity(2 * count + LEAF), farthest: f32::INFINITY };
        // A bound is held as its bits, which have the same order.
        let (mut cells, mut queue) = (Vec::with_capacity(LEAF), BinaryHeap::with_capacity(LEAF));
        let (mut next, mut measured) = (Some((0.0, &self.root)), 0);
        while let Some((bound, cell)) =
            next.take().or_else(|| queue.pop().map(|Reverse((bound, cell))| (f64::from_bits(bound), cells[cell])))
            && bound < found.farthest.into()
            && measured < MAX_DISTANCES.max(count)
        {
            match cell {
                Cell::Cut { axis, whole, halves } => {
                    let gap = |[low, high]: Extent| f64::from(point[*axis] - point[*axis].clamp(low, high)).powi(2);
                    for (extent, half) in &**halves {
                        let own = bound + (gap(*extent) - gap(*whole));
                        if own == bound && next.is_none() {
                            next = Some((own, half));
                        } else if own < found.farthest.into() {
                            queue.push(Reverse((own.to_bits(), cells.len())));
                            cells.push(half);
                        }
                    }
                }
                Cell::Leaf(rows, points) => {
                    measured += rows.len();
                    for (rows, points) in rows.chunks(LANES).zip(points.chunks_exact(point.len())) {
                        found.offer(rows, squared_distances(&point, points));
                    }
                }
            }
        }
        found.keep_nearest();
        found.keys.sort_unstable();
        found.keys.into_iter().map(|key| key as u32 as usize).collect()
    }
}

fn squared_distances(point: &[f32], others: &[[f32; LANES]]) -> [f32; LANES] {
    Arch::new().dispatch(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for (own, others) in point.iter().zip(others) {
                for (sum, other) in sums.iter_mut().zip(others) {
                    *sum += (own - other) * (own - other);
                }
            }
            sums
        },
    )
}

/// The rows that may be among the `count` nearest. Selecting from them now and then is cheaper than keeping a heap.
struct Found {
    count: usize,
    /// The bits of a squared distance, and then of the row.
    keys: Vec<u64>,
    /// No row that is so far can be.
    farthest: f32,
}

impl Found {
    fn offer(&mut self, rows: &[u32], distances: [f32; LANES]) {
        let (mut keys, mut taken) = ([0; LANES], 0);
        for (&row, distance) in rows.iter().zip(distances) {
            keys[taken % LANES] = u64::from(distance.to_bits()) << 32 | u64::from(row);
            taken += usize::from(distance < self.farthest);
        }
        self.keys.extend_from_slice(&keys[..taken]);
        if 2 * self.keys.len() >= 3 * self.count {
            self.keep_nearest();
        }
    }

    fn keep_nearest(&mut self) {
        if self.keys.len() >= self.count {
            self.farthest = f32::from_bits((*self.keys.select_nth_unstable(self.count - 1).1 >> 32) as u32);
            self.keys.truncate(self.count);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::testing::rng;

    #[test]
    fn it_finds_the_distances_that_sorting_all_the_rows_does() {
        for seed in 0..40 {
            let rng = &mut rng(seed);
            let (dim, rows, count) = (rng.random_range(1..7), rng.random_range(1..2500), rng.random_range(1..70));
            // Few levels make ties and copies, and a high power makes outliers.
            let (levels, power) = ([1, 2, 5, 4096][seed as usize % 4], [1, 9][seed as usize / 4 % 2]);
            let mut value = || (f64::from(rng.random_range(0..levels)) / f64::from(levels)).powi(power);
            let coordinates = Coordinates { dim, values: (0..rows * dim).map(|_| value()).collect() };
            let scales: Vec<f64> = (0..dim).map(|axis| 0.5f64.powi(axis as i32)).collect();
            let index = Index::new(&coordinates, &scales);
            for stretch in [1.0, 1.0, 1.0, -3.0, 40.0] {
                let point: Vec<f64> = (0..dim).map(|_| stretch * value()).collect();
                let distance = |row: usize| -> f64 {
                    (0..dim).map(|j| (scales[j] * (point[j] - coordinates.row(row)[j])).powi(2)).sum()
                };
                let mut all: Vec<f64> = (0..rows).map(distance).collect();
                all.sort_by(f64::total_cmp);
                let found = index.nearest(&point, count);
                assert_eq!(found.iter().collect::<std::collections::HashSet<_>>().len(), count.min(rows));
                let agree =
                    |(&row, &expected): (&usize, &f64)| (distance(row) - expected).abs() <= 1e-5 * expected + 1e-12;
                assert!(found.iter().zip(&all).all(agree), "seed {seed}");
            }
        }
    }
}
