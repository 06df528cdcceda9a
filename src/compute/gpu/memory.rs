//! The device's buffers: the rows, uploaded once, and working space that only ever grows.

use wgpu::BufferUsages;

use super::context::{Context, failed};
use super::layout::{Sizes, VECTOR};
use super::shaders::{CHUNK_QUADS, Plan, Step, high, low};
use crate::data::Rows;
use crate::error::Result;

/// The default alignment of a uniform's dynamic offset.
pub const STEP_STRIDE: usize = 256;

/// As many rows as fit in one binding.
pub struct Page {
    buffer: wgpu::Buffer,
    pub quads: usize,
}

pub fn upload(context: &Context, data: &Rows, binding_bytes: usize) -> Result<Vec<Page>> {
    let (n, d) = (data.y.len(), data.x.dim());
    let page_rows = 4 * CHUNK_QUADS * (binding_bytes / (2 * (d + 1) * CHUNK_QUADS * VECTOR)).max(1);
    let page = |first: usize| {
        let quads = page_rows.min(n - first).div_ceil(4);
        let mut numbers = vec![0.0; 2 * (d + 1) * 4 * quads];
        let (highs, lows) = numbers.split_at_mut((d + 1) * 4 * quads);
        for (column, (highs, lows)) in highs.chunks_mut(4 * quads).zip(lows.chunks_mut(4 * quads)).enumerate() {
            for ((row, upper), lower) in (first..n).zip(highs).zip(lows) {
                let value = if column < d { data.x.at(row, column) } else { data.y[row] };
                (*upper, *lower) = (high(value), low(value));
            }
        }
        let buffer = context.buffer(size_of_val(numbers.as_slice()), BufferUsages::STORAGE);
        context.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(&numbers));
        // One page at a time, or the staging copies would double the memory.
        context.queue.submit([]);
        context.wait()?;
        Ok(Page { buffer, quads })
    };
    (0..n).step_by(page_rows).map(page).collect()
}

pub struct Working {
    sizes: Sizes,
    pub steps: wgpu::Buffer,
    pub plans: wgpu::Buffer,
    pub parameters: wgpu::Buffer,
    pub totals: wgpu::Buffer,
    pub readback: wgpu::Buffer,
    /// One for each page.
    pub bind_groups: Vec<wgpu::BindGroup>,
}

impl Working {
    /// The buffers in `current`, made anew if they are smaller than `needed`.
    pub fn at_least<'a>(current: &'a mut Option<Self>, needed: Sizes, context: &Context, pages: &[Page]) -> &'a Self {
        let sizes = current.as_ref().map_or(needed, |working| working.sizes.max(needed));
        current.take_if(|working| working.sizes != sizes);
        current.get_or_insert_with(|| Self::new(sizes, context, pages))
    }

    fn new(sizes: Sizes, context: &Context, pages: &[Page]) -> Self {
        let steps = context.buffer(sizes.steps * STEP_STRIDE, BufferUsages::UNIFORM);
        let plans = context.buffer(sizes.plans * size_of::<Plan>(), BufferUsages::STORAGE);
        let parameters = context.buffer(sizes.parameters * VECTOR, BufferUsages::STORAGE);
        let scratch = context.buffer(sizes.scratch * VECTOR, BufferUsages::STORAGE);
        let totals = context.buffer(sizes.totals * VECTOR, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        let readback = context.buffer(sizes.totals * VECTOR, BufferUsages::MAP_READ);
        let bind = |page: &Page| {
            let step = wgpu::BufferBinding {
                buffer: &steps,
                offset: 0,
                size: wgpu::BufferSize::new(size_of::<Step>() as u64),
            };
            let storage = [&page.buffer, &plans, &parameters, &scratch, &totals].map(wgpu::Buffer::as_entire_binding);
            let resources = (0..).zip([wgpu::BindingResource::Buffer(step)].into_iter().chain(storage));
            let entries: Vec<_> =
                resources.map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &context.bindings,
                entries: &entries,
            })
        };
        let bind_groups = pages.iter().map(bind).collect();
        Self { sizes, steps, plans, parameters, totals, readback, bind_groups }
    }

    /// Waits for the device, and joins the first `count` pairs that were copied to `readback`.
    pub fn read(&self, context: &Context, count: usize) -> Result<Vec<[f64; 4]>> {
        let (slice, (sender, receiver)) =
            (self.readback.slice(..(2 * count * VECTOR) as u64), std::sync::mpsc::channel());
        slice.map_async(wgpu::MapMode::Read, move |result| drop(sender.send(result)));
        context.wait()?;
        receiver.recv().map_err(failed)?.map_err(failed)?;
        let join = |bytes: &[u8]| {
            let [high, low]: [[f32; 4]; 2] = bytemuck::pod_read_unaligned(bytes);
            std::array::from_fn(|lane| f64::from(high[lane]) + f64::from(low[lane]))
        };
        let totals = slice.get_mapped_range().map_err(failed)?.chunks_exact(2 * VECTOR).map(join).collect();
        self.readback.unmap();
        Ok(totals)
    }
}
