//! The working buffers of one group of chains, and a round trip through them. They only ever grow, and outlast the rows
//! that they were made for, so that a run soon stops making any.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, PoisonError, Weak};

use wgpu::{Buffer, BufferUsages, MapMode};

use super::Gpu;
use super::context::{GpuContext, TIMEOUT, failed};
use super::layout::VECTOR;
use super::pages::Page;
use super::shaders::{CallConfig, LayerConfig, RealKind, Shader, Slab, TICKS};
use super::submission::Load;
use crate::compute::{Network, meter};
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
    /// `None` if the workspace holds them from its last round trip.
    pub parameters: Option<Vec<f32>>,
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
const PARAMETERS: usize = 2;
const TOTALS: usize = 4;
const READBACK: usize = 5;

#[derive(Default)]
pub struct GpuWorkspace {
    buffers: Option<Buffers>,
    /// The rows that it last worked on, and a bind group for each page of them.
    pages: Weak<Vec<Page>>,
    bind_groups: Vec<wgpu::BindGroup>,
    /// What it keeps the parameters of, for as long as those networks exist.
    pub kept: Option<Resident>,
}

/// Some networks of a list: the first one's place, and their number.
#[derive(Clone)]
pub struct Resident(pub Weak<Vec<Network>>, pub [usize; 2]);

impl PartialEq for Resident {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0) && self.1 == other.1
    }
}

struct Buffers {
    sizes: Sizes,
    bound: [Buffer; 5],
    /// Mapped between round trips. Writing through the queue would make a staging buffer each time.
    upload: Buffer,
    readback: Buffer,
    /// What shaders/tick.wgsl should have counted.
    ticks: usize,
}

/// Tells when a round trip's buffers are mapped.
type Mapping = Receiver<std::result::Result<(), wgpu::BufferAsyncError>>;

impl Buffers {
    /// It takes over the `old` parameters if their size stays.
    fn new(sizes: Sizes, old: Option<Self>, context: &GpuContext) -> Result<Self> {
        let storage = BufferUsages::STORAGE;
        let usages = [BufferUsages::UNIFORM, storage, storage, storage, storage | BufferUsages::COPY_SRC];
        let mut kept =
            old.filter(|old| old.sizes[PARAMETERS] == sizes[PARAMETERS]).map(|old| old.bound[PARAMETERS].clone());
        let buffer = |index| {
            kept.take_if(|_| index == PARAMETERS).unwrap_or_else(|| context.buffer(sizes[index], usages[index]))
        };
        let bound = std::array::from_fn(buffer);
        let upload = context.buffer(sizes[..UPLOADED].iter().sum(), BufferUsages::MAP_WRITE);
        let readback = context.buffer(sizes[READBACK], BufferUsages::MAP_READ);
        context.check().map(|()| Self { sizes, bound, upload, readback, ticks: 0 })
    }

    fn bind(&self, context: &GpuContext, page: &Page) -> wgpu::BindGroup {
        let uniform =
            wgpu::BufferBinding { buffer: &self.bound[0], offset: 0, size: wgpu::BufferSize::new(STRIDE as u64) };
        let uniforms = [uniform.clone(), uniform].map(wgpu::BindingResource::Buffer);
        let storage = [&page.buffer].into_iter().chain(&self.bound[1..]).map(Buffer::as_entire_binding);
        let resources = (0..).zip(uniforms.into_iter().chain(storage));
        let entries: Vec<_> = resources.map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
        context.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &context.bindings,
            entries: &entries,
        })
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

    /// Has the device copy so many `results` and its count of submissions to `readback`, and then hand both buffers back.
    fn ask_for(&self, results: usize, encoder: &mut wgpu::CommandEncoder) -> Mapping {
        let [bytes, last, pair] = [results * PAIR, self.sizes[TOTALS] - PAIR, PAIR].map(|bytes| bytes as u64);
        encoder.copy_buffer_to_buffer(&self.bound[TOTALS], 0, &self.readback, 0, bytes);
        encoder.copy_buffer_to_buffer(&self.bound[TOTALS], last, &self.readback, bytes, pair);
        let (sender, mapping) = channel();
        for (buffer, mode, end) in
            [(&self.readback, MapMode::Read, bytes + pair), (&self.upload, MapMode::Write, self.upload.size())]
        {
            let sender = sender.clone();
            encoder.map_buffer_on_submit(buffer, mode, ..end, move |result| drop(sender.send(result)));
        }
        mapping
    }

    /// Joins the pairs of those results, once the device is done.
    fn receive(&self, results: usize, mapping: &Mapping) -> Result<Vec<[f64; 4]>> {
        // Another thread's submission may be what calls back.
        (0..2).try_for_each(|_| mapping.recv_timeout(TIMEOUT).map_err(failed)?.map_err(failed))?;
        let join = |bytes: &[u8]| {
            let [high, low]: [[f32; 4]; 2] = bytemuck::pod_read_unaligned(bytes);
            std::array::from_fn(|lane| f64::from(high[lane]) + f64::from(low[lane]))
        };
        let view = self.readback.get_mapped_range(..((results + 1) * PAIR) as u64).map_err(failed)?;
        let mut totals: Vec<[f64; 4]> = view.chunks_exact(PAIR).map(join).collect();
        drop(view);
        self.readback.unmap();
        match totals.pop() {
            Some([ticks, ..]) if ticks == self.ticks as f64 => Ok(totals),
            _ => Err(failed("it dropped some of its work")),
        }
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
        self.buffers.iter_mut().for_each(|buffers| buffers.ticks += 1);
    }

    /// How well it suits a group of chains on the `gpu`, if it is not another's to keep.
    fn suitability(&self, gpu: &Gpu, wanted: Option<&Resident>) -> Option<u8> {
        match self.kept.as_ref().filter(|kept| kept.0.strong_count() > 0) {
            Some(kept) => (Some(kept) == wanted).then_some(2),
            None if self.pages.ptr_eq(&Arc::downgrade(&gpu.pages)) => Some(1),
            None => (self.pages.strong_count() == 0).then_some(0),
        }
    }

    /// Makes the buffers anew if they are smaller than `needed`, and binds them to the `gpu`'s rows.
    fn prepare(&mut self, needed: Sizes, gpu: &Gpu) -> Result<(&mut Buffers, &[wgpu::BindGroup])> {
        let (context, pages) = (&gpu.pipelines.context, Arc::downgrade(&gpu.pages));
        let present = self.buffers.as_ref().map_or([PAIR * size_of::<LayerConfig>(); 6], |buffers| buffers.sizes);
        let sizes = std::array::from_fn(|index| present[index].max(needed[index]));
        let (buffers, is_bound) = match self.buffers.take() {
            Some(buffers) if buffers.sizes == sizes => (buffers, self.pages.ptr_eq(&pages)),
            old => (Buffers::new(sizes, old, context)?, false),
        };
        if !is_bound {
            (self.bind_groups, self.pages) =
                (gpu.pages.iter().map(|page| buffers.bind(context, page)).collect(), pages);
        }
        Ok((self.buffers.insert(buffers), &self.bind_groups))
    }

    /// Adds a round trip's commands to the others, in pieces that each fit a submission.
    fn encode(
        &mut self,
        gpu: &Gpu,
        round_trip: &RoundTrip,
        commands: &mut Vec<(wgpu::CommandBuffer, Load)>,
    ) -> Result<(&Buffers, Mapping)> {
        let context = &*gpu.pipelines.context;
        let &RoundTrip { real, reserved, results, .. } = round_trip;
        let (uniforms, slabs) = round_trip.uniforms();
        let parameters = round_trip.parameters.as_deref().unwrap_or_default();
        let parts = [&uniforms[..], bytemuck::cast_slice(&round_trip.configs), bytemuck::cast_slice(parameters)];
        let needed = [
            uniforms.len().max(reserved.uniforms * STRIDE),
            parts[1].len(),
            parts[2].len(),
            reserved.scratch * VECTOR,
            (results.max(reserved.totals) + 1) * PAIR,
            (results.max(reserved.results) + 1) * PAIR,
        ];
        let (buffers, bind_groups) = self.prepare(needed, gpu)?;
        let size = &gpu.submission_sizes[real as usize];
        let pieces = round_trip.submissions(size.allowed());
        let mut encoders: Vec<_> =
            pieces.iter().map(|_| context.device.create_command_encoder(&Default::default())).collect();
        buffers.send(parts, &mut encoders[0])?;
        let mut slabs = slabs.into_iter();
        for (dispatches, encoder) in pieces.iter().zip(&mut encoders) {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (&Dispatch { shader, call, page, workgroups: [x, y, z], .. }, slab) in dispatches.iter().zip(&mut slabs)
            {
                pass.set_pipeline(gpu.pipelines.get(shader, real)?);
                pass.set_bind_group(0, &bind_groups[page], &[call, slab].map(|place| (place * STRIDE) as u32));
                pass.dispatch_workgroups(x, y, z);
            }
            pass.set_pipeline(gpu.pipelines.get(Shader::Tick, real)?);
            pass.dispatch_workgroups(1, 1, 1);
        }
        let mapping = buffers.ask_for(results, &mut encoders[pieces.len() - 1]);
        buffers.ticks = (buffers.ticks + pieces.len()) % TICKS;
        let loads = pieces.iter().map(|piece| Load::new(size, piece.iter().map(|dispatch| dispatch.work).sum()));
        commands.extend(encoders.into_iter().map(wgpu::CommandEncoder::finish).zip(loads));
        context.count(|counts| {
            counts.bytes_written += parts.iter().map(|part| part.len()).sum::<usize>();
            counts.bytes_read += (results + 1) * PAIR;
        });
        Ok((buffers, mapping))
    }
}

impl Gpu {
    /// Lends out a workspace for each group of chains: the one that has `kept` its parameters, if any has.
    /// Those of work that failed are not taken back.
    pub(super) fn with_workspaces<T>(
        &self,
        kept: &[Option<Resident>],
        work: impl FnOnce(&mut [GpuWorkspace]) -> Result<T>,
    ) -> Result<T> {
        let idle = || self.pipelines.context.workspaces.lock().unwrap_or_else(PoisonError::into_inner);
        let lend = |wanted: &Option<Resident>| {
            let mut idle = idle();
            let ranks = idle.iter().map(|workspace| workspace.suitability(self, wanted.as_ref()));
            let best = ranks.zip(0..).filter(|(rank, _)| rank.is_some()).max();
            best.map_or_else(GpuWorkspace::default, |(_, index)| idle.swap_remove(index))
        };
        let mut workspaces: Vec<_> = kept.iter().map(lend).collect();
        let result = work(&mut workspaces)?;
        idle().extend(workspaces.into_iter().zip(kept).map(|(own, kept)| GpuWorkspace { kept: kept.clone(), ..own }));
        Ok(result)
    }

    /// Makes the round trips as one, each through its workspace. Returns each one's results.
    pub(super) fn run(&self, round_trips: &[RoundTrip], workspaces: &mut [GpuWorkspace]) -> Result<Vec<Vec<[f64; 4]>>> {
        let context = &self.pipelines.context;
        context.check()?;
        let mut commands = Vec::new();
        let encoded = workspaces.iter_mut().zip(round_trips).map(|(own, trip)| own.encode(self, trip, &mut commands));
        let encoded = encoded.collect::<Result<Vec<_>>>()?;
        // Each piece ends in a tick.
        let dispatches = commands.len() + round_trips.iter().map(|trip| trip.dispatches.len()).sum::<usize>();
        context.run(commands)?;
        context.count(|counts| {
            (counts.round_trips, counts.dispatches) = (counts.round_trips + 1, counts.dispatches + dispatches)
        });
        meter::count_round_trip(dispatches);
        encoded
            .iter()
            .zip(round_trips)
            .map(|((buffers, mapping), trip)| buffers.receive(trip.results, mapping))
            .collect()
    }

    pub(super) fn run_alone(&self, round_trip: RoundTrip) -> Result<Vec<[f64; 4]>> {
        Ok(self.with_workspaces(&[None], |workspaces| self.run(&[round_trip], workspaces))?.remove(0))
    }
}
