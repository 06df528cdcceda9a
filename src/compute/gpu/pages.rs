//! The rows on the device, uploaded once.

use wgpu::BufferUsages;

use super::context::GpuContext;
use super::layout::VECTOR;
use super::shaders::{CHUNK_QUADS, high, low};
use crate::data::Rows;
use crate::error::Result;

/// The most bytes of a page. The host holds a page twice while it is uploaded.
const MAX_PAGE_BYTES: usize = 128 << 20;

/// Rows that fit in one binding.
pub struct Page {
    pub buffer: wgpu::Buffer,
    pub quads: usize,
}

/// The shaders see the weights as shares of this, since their grids rely on features no longer than 1.
pub fn max_weight(data: &Rows) -> Option<f64> {
    data.weights.as_ref().map(|weights| weights.iter().copied().fold(0.0, f64::max))
}

/// See `page` in shaders/common.wgsl.
pub fn columns(data: &Rows) -> usize {
    data.x.dim() + 1 + usize::from(data.weights.is_some()) + 3 * usize::from(data.observed.is_some())
}

pub fn upload(context: &GpuContext, data: &Rows, binding_bytes: usize) -> Result<Vec<Page>> {
    let n = data.y.len();
    let d = data.x.dim();
    let unit = max_weight(data);
    let columns = columns(data);
    let root = |row: usize| unit.map_or(1.0, |unit| (data.weight(row) / unit).sqrt());
    let chunks = n.div_ceil(4 * CHUNK_QUADS);
    let max_chunks = (binding_bytes.min(MAX_PAGE_BYTES) / (2 * columns * CHUNK_QUADS * VECTOR)).max(1);
    // Equal pages leave no small one at the end.
    let page_rows = 4 * CHUNK_QUADS * chunks.div_ceil(chunks.div_ceil(max_chunks));
    let filled = |bytes: &[u8]| -> Result<_> {
        let buffer = context.buffer(bytes.len(), BufferUsages::STORAGE);
        context.check()?;
        context.queue.write_buffer(&buffer, 0, bytes);
        if n > page_rows {
            // One at a time, or the staging copies would double the memory.
            context.flush()?;
        }
        Ok(buffer)
    };
    let page = |first: usize| {
        let quads = page_rows.min(n - first).div_ceil(4);
        let mut numbers = vec![0.0; 2 * columns * 4 * quads];
        let (highs, lows) = numbers.split_at_mut(columns * 4 * quads);
        for (column, (highs, lows)) in highs.chunks_mut(4 * quads).zip(lows.chunks_mut(4 * quads)).enumerate() {
            for ((row, upper), lower) in (first..n).zip(highs).zip(lows) {
                let value = match (column.checked_sub(d), &data.observed, columns - column) {
                    (None, ..) => data.x.at(row, column),
                    (Some(0), ..) => root(row) * data.y[row],
                    (_, Some(observed), 3) => observed.y[row],
                    (_, Some(observed), 2) => observed.weight(row),
                    (_, Some(observed), 1) => observed.predictor(row, 0.0),
                    _ => root(row),
                };
                *upper = high(value);
                *lower = low(value);
            }
        }
        Ok(Page { buffer: filled(bytemuck::cast_slice(&numbers))?, quads })
    };
    (0..n).step_by(page_rows).map(page).collect()
}
