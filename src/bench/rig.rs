//! A device under test, and its ceiling.

use std::sync::Arc;
use std::time::Instant;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

use super::machine::is_busy;
use super::problem::Case;
use crate::compute::gpu::Card;
use crate::compute::{Device, load};
use crate::data::Rows;
use crate::error::Result;

pub struct Rig {
    card: Option<Card>,
    pub name: String,
    pub software: bool,
    /// The peak rate, in operations a second.
    pub ceiling: f64,
    /// Whether the machine was busy while that was measured.
    pub was_busy: bool,
    /// The least seconds that a gradient has taken for each unit of a case's size.
    rate: Option<f64>,
}

impl Rig {
    pub fn cpu() -> Self {
        let threads = rayon::current_num_threads();
        let name = format!("CPU with {threads} thread{}", if threads == 1 { "" } else { "s" });
        let (was_busy, ceiling) = (is_busy(), matrix_product_rate());
        Self { card: None, name, software: false, ceiling, was_busy: was_busy || is_busy(), rate: None }
    }

    pub fn gpu(card: Card) -> Result<Self> {
        Ok(Self {
            ceiling: card.ceiling()?,
            name: card.adapter.label(),
            software: card.adapter.software,
            was_busy: false,
            card: Some(card),
            rate: None,
        })
    }

    pub fn kind(&self) -> &'static str {
        if self.card.is_some() { "gpu" } else { "cpu" }
    }

    pub fn arithmetic(&self) -> Option<String> {
        self.card.as_ref().map(|card| card.arithmetic.to_string())
    }

    pub fn load(&self, data: &Arc<Rows>) -> Result<Box<dyn Device>> {
        self.card.as_ref().map_or_else(|| Ok(load(None, data)), |card| card.device(data))
    }

    /// About the seconds of a gradient, going by the cases so far.
    pub fn expected(&self, case: Case) -> f64 {
        self.rate.unwrap_or(0.0) * case.size()
    }

    pub fn note(&mut self, case: Case, seconds: f64) {
        self.rate = Some(self.rate.unwrap_or(f64::INFINITY).min(seconds / case.size()));
    }
}

/// The best rate of float32 matrix products, with one on every thread at once.
fn matrix_product_rate() -> f64 {
    const SIZES: [usize; 2] = [384, 768];
    const OPERATIONS: usize = 4 << 30;
    let rate = |size: usize| {
        let factor = Mat::from_fn(size, size, |i, j| (i + j) as f32);
        let repeats = OPERATIONS / (2 * size.pow(3));
        let began = Instant::now();
        let threads = rayon::broadcast(|_| {
            let mut result = Mat::zeros(size, size);
            (0..repeats).for_each(|_| matmul(&mut result, Accum::Replace, &factor, &factor, 1.0, Par::Seq));
            std::hint::black_box(result);
        });
        (threads.len() * repeats * 2 * size.pow(3)) as f64 / began.elapsed().as_secs_f64()
    };
    SIZES.repeat(4).into_iter().map(rate).fold(0.0, f64::max)
}
