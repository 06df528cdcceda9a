//! The working buffers of one group of chains, and a round trip through them. They only ever grow, so that a run soon
//! stops making any.

use std::collections::HashMap;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use wgpu::{Buffer, BufferUsages, MapMode};

use super::Gpu;
use super::context::{GpuContext, failed};
use super::layout::VECTOR;
use super::pages::Page;
use super::shaders::{CallConfig, LayerConfig, RealKind, Shader, Slab, TICKS};
use crate::error::Result;

/// The default alignment of a uniform's dynamic offset.
const STRIDE: usize = 256;

/// The bytes of a pair of vectors. The last one of the totals holds the count of submissions.
const PAIR: usize = 2 * VECTOR;

/// One dispatch.
pub struct Dispatch {
    pub shader: Shader,
    /// An index into the round trip's `calls`.
    pub call: usize,
    pub page: usize,
    pub slab: Slab,
    pub workgroups: [u32; 3],
    /// About how many operations the dispatch takes.
    pub work: u64,
}

/// All that the device does between two answers to the host.
pub struct RoundTrip {
    pub real: RealKind,
    pub calls: Vec<CallConfig>,
    pub configs: Vec<LayerConfig>,
    pub parameters: Vec<f32>,
    pub dispatches: Vec<Dispatch>,
    /// The pairs of vectors to read back.
    pub results: usize,
    /// What the buffers must hold besides. A pass asks for the same in both its phases, so that the second finds the
    /// scratch space of the first.
    pub reserved: Reserved,
}

#[derive(Clone, Copy, Default)]
pub struct Reserved {
    pub uniforms: usize,
    pub scratch: usize,
    pub results: usize,
    /// The results and the partial sums.
    pub totals: usize,
}

/// The bytes of the uniforms, the layers' configurations and the parameters, which are uploaded; then of the scratch
/// space, the totals, and what is read back.
type Sizes = [usize; 6];
/// How many of the [`Sizes`] are uploaded.
const UPLOADED: usize = 3;
/// Indices into [`Sizes`].
const TOTALS: usize = 4;
const READBACK: usize = 5;

#[derive(Default)]
pub struct GpuWorkspace(Option<Buffers>);

struct Buffers {
    sizes: Sizes,
    bound: [Buffer; 5],
    /// Mapped between round trips. Writing through the queue would make a staging buffer each time.
    upload: Buffer,
    readback: Buffer,
    /// A bind group for each page of rows.
    bind_groups: Vec<wgpu::BindGroup>,
    /// What shaders/tick.wgsl should have counted.
    ticks: usize,
}

impl Buffers {
    fn new(sizes: Sizes, context: &GpuContext, pages: &[Page]) -> Result<Self> {
        let storage = BufferUsages::STORAGE;
        let usages = [BufferUsages::UNIFORM, storage, storage, storage, storage | BufferUsages::COPY_SRC];
        let bound: [Buffer; 5] = std::array::from_fn(|index| context.buffer(sizes[index], usages[index]));
        let upload = context.buffer(sizes[..UPLOADED].iter().sum(), BufferUsages::MAP_WRITE);
        let readback = context.buffer(sizes[READBACK], BufferUsages::MAP_READ);
        context.check()?;
        let bind = |page: &Page| {
            let uniform =
                wgpu::BufferBinding { buffer: &bound[0], offset: 0, size: wgpu::BufferSize::new(STRIDE as u64) };
            let uniforms = [uniform.clone(), uniform].map(wgpu::BindingResource::Buffer);
            let storage = [&page.buffer, &page.halves].into_iter().chain(&bound[1..]).map(Buffer::as_entire_binding);
            let resources = (0..).zip(uniforms.into_iter().chain(storage));
            let entries: Vec<_> =
                resources.map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &context.bindings, entries: &entries };
            context.device.create_bind_group(&descriptor)
        };
        Ok(Self { bind_groups: pages.iter().map(bind).collect(), sizes, bound, upload, readback, ticks: 0 })
    }

    /// Writes the parts to the upload buffer, and has the device copy them to their own.
    fn send(&self, parts: [&[u8]; UPLOADED], encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let mut view = self.upload.get_mapped_range_mut(..).map_err(failed)?;
        let mut offset = 0;
        for (part, buffer) in parts.iter().zip(&self.bound) {
            view.slice(offset..offset + part.len()).copy_from_slice(part);
            encoder.copy_buffer_to_buffer(&self.upload, offset as u64, buffer, 0, part.len() as u64);
            offset += part.len();
        }
        drop(view);
        self.upload.unmap();
        Ok(())
    }

    /// Waits for the device, and joins the pairs in the first `bytes` of `readback`.
    fn receive(&self, context: &GpuContext, submission: wgpu::SubmissionIndex, bytes: u64) -> Result<Vec<[f64; 4]>> {
        let (sender, receiver) = channel();
        for (slice, mode) in [(self.readback.slice(..bytes), MapMode::Read), (self.upload.slice(..), MapMode::Write)] {
            let sender = sender.clone();
            slice.map_async(mode, move |result| drop(sender.send(result)));
        }
        drop(sender);
        context.wait(submission.clone())?;
        // Another workspace's wait may be the one that calls back.
        loop {
            match receiver.recv_timeout(Duration::from_millis(1)) {
                Ok(mapped) => mapped.map_err(failed)?,
                Err(RecvTimeoutError::Timeout) => context.wait(submission.clone())?,
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let join = |bytes: &[u8]| {
            let [high, low]: [[f32; 4]; 2] = bytemuck::pod_read_unaligned(bytes);
            std::array::from_fn(|lane| f64::from(high[lane]) + f64::from(low[lane]))
        };
        let totals = self.readback.get_mapped_range(..bytes).map_err(failed)?.chunks_exact(PAIR).map(join).collect();
        self.readback.unmap();
        Ok(totals)
    }
}

impl RoundTrip {
    /// The bytes of the calls and of the distinct slabs, and the place of each dispatch's slab among them.
    fn uniforms(&self) -> (Vec<u8>, Vec<usize>) {
        let mut bytes = Vec::new();
        let mut append = |uniform: &[u8]| {
            bytes.extend(uniform.iter().chain(std::iter::repeat(&0)).take(STRIDE));
            bytes.len() / STRIDE - 1
        };
        for call in &self.calls {
            append(bytemuck::bytes_of(call));
        }
        let mut known = HashMap::new();
        let slabs = self.dispatches.iter().map(|dispatch| bytemuck::bytes_of(&dispatch.slab));
        let places = slabs.map(|slab| *known.entry(slab).or_insert_with(|| append(slab))).collect();
        (bytes, places)
    }

    /// The dispatches in runs of at most `allowed` operations, or of one dispatch.
    fn submissions(&self, allowed: u64) -> Vec<&[Dispatch]> {
        let mut taken = self.dispatches[0].work;
        let fits = |_: &Dispatch, next: &Dispatch| {
            let fits = taken + next.work <= allowed;
            taken = next.work + if fits { taken } else { 0 };
            fits
        };
        self.dispatches.chunk_by(fits).collect()
    }
}

impl GpuWorkspace {
    /// Acts as if a submission had been made and never run.
    #[cfg(test)]
    pub fn drop_a_submission(&mut self) {
        self.0.iter_mut().for_each(|buffers| buffers.ticks += 1);
    }

    /// The buffers, made anew if they are smaller than `needed`.
    fn at_least(&mut self, needed: Sizes, gpu: &Gpu) -> Result<&mut Buffers> {
        let present = self.0.as_ref().map_or([PAIR * size_of::<LayerConfig>(); 6], |buffers| buffers.sizes);
        let sizes = std::array::from_fn(|index| present[index].max(needed[index]));
        let kept = self.0.take().filter(|buffers| buffers.sizes == sizes);
        Ok(self.0.insert(kept.map_or_else(|| Buffers::new(sizes, &gpu.pipelines.context, &gpu.pages), Ok)?))
    }

    pub fn run(&mut self, gpu: &Gpu, round_trip: &RoundTrip) -> Result<Vec<[f64; 4]>> {
        let context = &*gpu.pipelines.context;
        let size = &gpu.submission_sizes[round_trip.real as usize];
        let reserved = round_trip.reserved;
        context.check()?;
        let (uniforms, slabs) = round_trip.uniforms();
        let bytes = round_trip.results * PAIR;
        let parts =
            [&uniforms[..], bytemuck::cast_slice(&round_trip.configs), bytemuck::cast_slice(&round_trip.parameters)];
        let needed = [
            uniforms.len().max(reserved.uniforms * STRIDE),
            parts[1].len(),
            parts[2].len(),
            reserved.scratch * VECTOR,
            (round_trip.results.max(reserved.totals) + 1) * PAIR,
            (round_trip.results.max(reserved.results) + 1) * PAIR,
        ];
        let buffers = self.at_least(needed, gpu)?;
        let pipelines: Vec<_> =
            round_trip.dispatches.iter().map(|dispatch| gpu.pipelines.get(dispatch.shader, round_trip.real)).collect();
        let mut bound = pipelines.into_iter().zip(slabs);
        let tick = gpu.pipelines.get(Shader::Tick, round_trip.real);

        let began = Instant::now();
        let submissions = round_trip.submissions(size.allowed());
        let mut encoder = context.device.create_command_encoder(&Default::default());
        let mut earlier = Vec::new();
        buffers.send(parts, &mut encoder)?;
        for (index, dispatches) in submissions.iter().enumerate() {
            if index > 0 {
                let next = context.device.create_command_encoder(&Default::default());
                earlier.push(context.submit(Some(std::mem::replace(&mut encoder, next)))?);
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (&Dispatch { call, page, workgroups: [x, y, z], .. }, (pipeline, slab)) in
                dispatches.iter().zip(&mut bound)
            {
                let offsets = [call, slab].map(|place| (place * STRIDE) as u32);
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, &buffers.bind_groups[page], &offsets);
                pass.dispatch_workgroups(x, y, z);
            }
            pass.set_pipeline(tick);
            pass.dispatch_workgroups(1, 1, 1);
        }
        encoder.copy_buffer_to_buffer(&buffers.bound[TOTALS], 0, &buffers.readback, 0, bytes as u64);
        let last = (buffers.sizes[TOTALS] - PAIR) as u64;
        encoder.copy_buffer_to_buffer(&buffers.bound[TOTALS], last, &buffers.readback, bytes as u64, PAIR as u64);
        let submission = context.submit(Some(encoder))?;
        earlier.into_iter().try_for_each(|submission| context.wait(submission))?;
        let mut totals = buffers.receive(context, submission, (bytes + PAIR) as u64)?;
        buffers.ticks = (buffers.ticks + submissions.len()) % TICKS;
        if totals.pop().is_none_or(|ticks| ticks[0] != buffers.ticks as f64) {
            return Err(failed("it dropped some of its work"));
        }
        size.observe(round_trip.dispatches.iter().map(|dispatch| dispatch.work).sum(), began.elapsed());
        context.count(|counts| {
            counts.dispatches += round_trip.dispatches.len();
            counts.submissions += submissions.len();
            counts.round_trips += 1;
            counts.bytes_read += bytes + PAIR;
        });
        Ok(totals)
    }
}
