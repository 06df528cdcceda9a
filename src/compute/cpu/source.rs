//! The training rows, as the tiles read them.

use std::sync::{Arc, OnceLock};

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::real::Real;
use crate::data::{Line, Rows, TILE};

pub struct Source {
    pub rows: Arc<Rows>,
    /// The inputs' lines in float16, which is a quarter of the bytes to read. Made on first use.
    halves: OnceLock<Vec<[f16; TILE]>>,
}

impl Source {
    pub fn new(rows: Arc<Rows>) -> Self {
        Self { rows, halves: OnceLock::new() }
    }

    /// Fills `out` with one tile's inputs, by way of float16 if `half`.
    pub fn load<T: Real>(&self, tile: usize, half: bool, out: &mut Vec<Line<T>>) {
        let x = &self.rows.x;
        out.resize(x.dim(), Line::zero());
        if !half {
            for (line, source) in out.iter_mut().zip(x.tile(tile)) {
                line.0.iter_mut().zip(&source.0).for_each(|(x, &source)| *x = T::of(source));
            }
            return;
        }
        let lines = || {
            (0..x.tiles()).flat_map(|tile| x.tile(tile)).map(|line| line.0.map(|x| f16::from_f32(x as f32))).collect()
        };
        let mut singles = [0.0; TILE];
        for (line, source) in out.iter_mut().zip(&self.halves.get_or_init(lines)[tile * x.dim()..]) {
            source.convert_to_f32_slice(&mut singles);
            line.0.iter_mut().zip(singles).for_each(|(x, single)| *x = T::of(f64::from(single)));
        }
    }
}
