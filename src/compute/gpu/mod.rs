//! The passes on a GPU. The rows stay on the device; each phase of a pass is one round trip for a group of chains.

mod adapter;
mod context;
mod grams;
mod layout;
mod memory;
mod precision;
mod program;
mod shaders;
#[cfg(test)]
pub mod testing;
mod transfer;

use std::sync::{Arc, Mutex};

use rayon::prelude::*;

pub use adapter::{Adapter, adapters};
use context::{Context, failed};
use layout::{Budget, Layout, Pass, Sizes, VECTOR};
use memory::{Page, STEP_STRIDE, Working};
use program::{Dispatch, program};
use shaders::{Step, Wide};

use super::cpu::{Cpu, Gram};
use super::{Adjoint, Device, GramOrder, Misfit, Network, Seed, Seeder, Sums};
use crate::data::Rows;
use crate::error::{Error, Result};

/// Each invocation loops over all inputs at least once, within the iterations that every driver allows.
const MOST_INPUTS: usize = 60_000;

pub struct Gpu {
    context: Arc<Context>,
    budget: Budget,
    inputs: usize,
    pages: Vec<Page>,
    working: Mutex<Option<Working>>,
    /// Takes the precise passes where the device failed its precision test.
    stand_in: Option<Cpu>,
}

/// Some of a batch's chains, laid out together.
struct Group<'a> {
    layout: Layout,
    networks: &'a [&'a Network],
    /// The first chain's place in the batch.
    first: usize,
    rows: usize,
}

/// Some rows of one page.
struct Slab {
    page: usize,
    first_quad: usize,
    rows: usize,
}

impl Gpu {
    /// Opens an adapter with the first wide arithmetic that passes the precision test, and uploads the rows.
    pub fn open(adapter: &Adapter, data: &Arc<Rows>) -> Result<Self> {
        let precise = |wide| {
            let context = Arc::new(Context::new(adapter, wide)?);
            Ok((precision::holds(&context)?, context))
        };
        let (holds, context) = match adapter.float64.then(|| precise(Wide::Double)) {
            Some(Ok((true, context))) => (true, context),
            _ => precise(Wide::Paired)?,
        };
        let stand_in = (!holds).then(|| Cpu::new(data.clone()));
        Ok(Self { stand_in, ..Self::new(context, data, Budget::default())? })
    }

    fn new(context: Arc<Context>, data: &Rows, budget: Budget) -> Result<Self> {
        let inputs = data.x.dim();
        if inputs > MOST_INPUTS {
            return Err(Error::Device(format!("the GPU takes at most {MOST_INPUTS} inputs; use --device cpu")));
        }
        let pages = memory::upload(&context, data, budget.binding_bytes)?;
        Ok(Self { context, budget, inputs, pages, working: Mutex::new(None), stand_in: None })
    }

    /// Whether the accept step's sums are taken on the device.
    pub fn is_precise(&self) -> bool {
        self.stand_in.is_none()
    }

    /// Splits a batch into groups that fit the buffers, and joins their results.
    fn grouped<T>(
        &self,
        pass: Pass,
        rows: usize,
        networks: &[&Network],
        run: impl Fn(&Group, &mut Option<Working>) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut working = self.working.lock().map_err(failed)?;
        let mut results = Vec::with_capacity(networks.len());
        while results.len() < networks.len() {
            let (first, rest) = (results.len(), &networks[results.len()..]);
            let layout = Layout::fitted(pass, rest, rows, self.budget).ok_or_else(|| {
                Error::Device(
                    "one chain does not fit the GPU's buffers; lower --knots or --width, or use --device cpu".into(),
                )
            })?;
            results.extend(run(&Group { networks: &rest[..layout.chains()], layout, first, rows }, &mut working)?);
        }
        Ok(results)
    }

    fn slabs(&self, group: &Group) -> Vec<Slab> {
        let (mut slabs, mut left) = (Vec::new(), group.rows);
        for (page, Page { quads, .. }) in self.pages.iter().enumerate() {
            for first_quad in (0..*quads).step_by(group.layout.capacity) {
                let rows = left.min(4 * group.layout.capacity.min(quads - first_quad));
                if rows == 0 {
                    return slabs;
                }
                slabs.push(Slab { page, first_quad, rows });
                left -= rows;
            }
        }
        slabs
    }

    /// One round trip: every slab through a phase. Returns each chain's totals.
    fn phase(
        &self,
        group: &Group,
        phase: Pass,
        seeds: &[Option<Seed>],
        working: &mut Option<Working>,
    ) -> Result<Vec<Vec<[f64; 4]>>> {
        let (Context { device, queue, .. }, layout, slabs) = (&*self.context, &group.layout, self.slabs(group));
        let dispatches = program(layout, phase, phase == Pass::CollapsedBackward && slabs.len() == 1, self.budget);
        // Both phases ask for the same sizes, so that the second finds the scratch space of the first.
        let steps =
            program(layout, if phase.collapsed() { Pass::CollapsedBackward } else { phase }, false, self.budget).len();
        let working = Working::at_least(working, Sizes { steps, ..layout.sizes }, &self.context, &self.pages);
        let parameters = transfer::pack(layout, phase, group.networks, seeds);
        queue.write_buffer(&working.plans, 0, bytemuck::cast_slice(&layout.plans(phase)));
        queue.write_buffer(&working.parameters, 0, bytemuck::cast_slice(&parameters));
        let count: usize = layout.lengths(phase).sum();
        let bytes = (2 * count * VECTOR) as u64;
        for (index, slab) in slabs.iter().enumerate() {
            queue.write_buffer(&working.steps, 0, &self.steps(layout, phase, slab, &dispatches));
            let mut encoder = device.create_command_encoder(&Default::default());
            if index == 0 {
                encoder.clear_buffer(&working.totals, 0, Some(bytes));
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (step, dispatch) in dispatches.iter().enumerate() {
                let [x, y, z] = dispatch.workgroups(layout, phase, slab.rows);
                pass.set_pipeline(&self.context.pipelines[&dispatch.shader]);
                pass.set_bind_group(0, &working.bind_groups[slab.page], &[(step * STEP_STRIDE) as u32]);
                pass.dispatch_workgroups(x, y, z);
            }
            drop(pass);
            if index + 1 == slabs.len() {
                encoder.copy_buffer_to_buffer(&working.totals, 0, &working.readback, 0, bytes);
            }
            queue.submit([encoder.finish()]);
        }
        let mut totals = working.read(&self.context, count)?.into_iter();
        Ok(layout.lengths(phase).map(|length| totals.by_ref().take(length).collect()).collect())
    }

    /// The uniforms of one slab's dispatches.
    fn steps(&self, layout: &Layout, phase: Pass, slab: &Slab, dispatches: &[Dispatch]) -> Vec<u8> {
        let mut bytes = vec![0; dispatches.len() * STEP_STRIDE];
        for (bytes, dispatch) in bytes.chunks_mut(STEP_STRIDE).zip(dispatches) {
            let step = Step {
                slot: dispatch.slot as u32,
                slots: layout.slots as u32,
                first_quad: slab.first_quad as u32,
                rows: slab.rows as u32,
                capacity: layout.capacity as u32,
                page_quads: self.pages[slab.page].quads as u32,
                low_parameters: layout.parameters as u32,
                span_start: dispatch.span[0],
                span_end: dispatch.span[1],
                collapsed: u32::from(phase.collapsed()),
                inputs: self.inputs as u32,
                zero: 0,
            };
            bytes[..size_of::<Step>()].copy_from_slice(bytemuck::bytes_of(&step));
        }
        bytes
    }
}

impl Device for Gpu {
    fn grams(&self, orders: &[GramOrder]) -> Result<Vec<Gram>> {
        match &self.stand_in {
            Some(cpu) => cpu.grams(orders),
            None => self.precise_grams(orders),
        }
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.grouped(Pass::Sums, rows, networks, |group, working| {
            let totals = self.phase(group, Pass::Sums, &[], working)?;
            Ok(group.networks.iter().zip(totals).map(|(network, totals)| transfer::sums(network, &totals)).collect())
        })
    }

    fn collapsed_backward(&self, rows: usize, networks: &[&Network], seeder: &Seeder) -> Result<Vec<Option<Adjoint>>> {
        const PASS: Pass = Pass::CollapsedBackward;
        self.grouped(PASS, rows, networks, |group, working| {
            let totals = self.phase(group, Pass::Sums, &[], working)?;
            let seed = |(chain, totals): (usize, &Vec<_>)| {
                seeder(group.first + chain, &transfer::sums(group.networks[chain], totals))
            };
            let seeds: Vec<_> = totals.par_iter().enumerate().map(seed).collect();
            let totals = self.phase(group, PASS, &seeds, working)?;
            let adjoint =
                |chain: usize| transfer::adjoint(&group.layout, chain, PASS, group.networks[chain], &totals[chain]);
            Ok(seeds.iter().enumerate().map(|(chain, seed)| seed.as_ref().map(|_| adjoint(chain))).collect())
        })
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        const PASS: Pass = Pass::JointBackward;
        self.grouped(PASS, rows, networks, |group, working| {
            let totals = self.phase(group, PASS, &[], working)?;
            let adjoint =
                |chain: usize| transfer::adjoint(&group.layout, chain, PASS, group.networks[chain], &totals[chain]);
            Ok((0..totals.len()).map(adjoint).collect())
        })
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        if let Some(cpu) = &self.stand_in {
            return cpu.misfit(rows, networks);
        }
        self.grouped(Pass::Misfit, rows, networks, |group, working| {
            Ok(self.phase(group, Pass::Misfit, &[], working)?.iter().map(|totals| transfer::misfit(totals)).collect())
        })
    }
}
