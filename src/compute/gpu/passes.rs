//! A pass as round trips: the batch in groups that fit the buffers, and the rows in bands and slabs.

use rayon::prelude::*;

use super::lane::{Lane, Reserved, Trip};
use super::layout::{Layout, Task};
use super::pack::{Extra, pack};
use super::program::{Band, Dispatch, Kept, bands, launches, program};
use super::shaders::{CHUNK_QUADS, SQUARES, Step};
use super::{Gpu, unpack};
use crate::compute::cpu::Gram;
use crate::compute::operations::{Pass, operations};
use crate::compute::{Adjoint, CotangentFn, Device, GramOrder, Misfit, Network, Nystrom, Sums};
use crate::error::{Error, Result};

/// Some of a batch's chains, laid out together.
struct Group<'a> {
    layout: Layout,
    networks: &'a [&'a Network],
    /// The first chain's place in the batch.
    first: usize,
    bands: Vec<Band>,
}

fn row_work(pass: Pass, networks: &[&Network]) -> u64 {
    networks.iter().map(|network| operations(pass, network)).sum()
}

impl Group<'_> {
    fn adjoint(&self, chain: usize, results: &[[f64; 4]]) -> Adjoint {
        unpack::adjoint(&self.layout, chain, self.networks[chain], results)
    }

    fn kept(&self, phase: Pass) -> Kept {
        match &self.bands[..] {
            _ if phase != Pass::CollapsedBackward || !self.layout.keeps_planes() => Kept::Nothing,
            [band] if band.slabs.len() == 1 => Kept::Everything,
            _ => Kept::HiddenValues,
        }
    }
}

impl Gpu {
    /// Splits a batch into groups that fit the buffers, and joins their results.
    fn grouped<T>(
        &self,
        pass: Pass,
        rows: usize,
        networks: &[&Network],
        run: impl Fn(&Group, &mut Lane) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let real = if pass.collapsed() || pass.backward() { self.gradients } else { self.precise };
        let mut results = Vec::with_capacity(networks.len());
        while results.len() < networks.len() {
            let first = results.len();
            let rest = &networks[results.len()..];
            let layout = Layout::fitted(Task { pass, real, rows }, rest, self.budget, self.pipelines.tiles);
            let layout = layout.ok_or_else(|| {
                Error::Device("one chain does not fit the GPU's buffers with so many --knots and such a --width".into())
            })?;
            let networks = &rest[..layout.chains()];
            let chunks = self.paces[real as usize].allowed() / (4 * CHUNK_QUADS as u64 * row_work(pass, networks));
            let bands = bands(&layout, self.pages.iter().map(|page| page.quads), chunks.clamp(1, 1 << 20) as usize);
            let group = Group { layout, networks, first, bands };
            results.extend(self.on_lane(|lane| run(&group, lane))?);
        }
        Ok(results)
    }

    /// One round trip: every row through a phase. Returns each chain's results.
    fn phase(&self, group: &Group, phase: Pass, extra: Extra, lane: &mut Lane) -> Result<Vec<Vec<[f64; 4]>>> {
        let Group { layout, bands, networks, .. } = group;
        let Task { pass, real, .. } = layout.task;
        let dispatches = program(layout, phase, group.kept(phase), self.budget);
        let step = |dispatch: &Dispatch| Step {
            slot: dispatch.slot as u32,
            slots: layout.slots as u32,
            matrix_quads: layout.matrix_quads as u32,
            plane_quads: layout.plane_quads as u32,
            low_parameters: layout.parameters as u32,
            low_scratch: layout.scratch as u32,
            span_start: dispatch.span[0],
            span_end: dispatch.span[1],
            node: dispatch.node as u32,
            collapsed: u32::from(phase.collapsed()),
            joint: u32::from(phase == Pass::JointBackward),
            inputs: self.inputs as u32,
            zero: 0,
        };
        let trip = Trip {
            real,
            steps: dispatches.iter().map(step).collect(),
            plans: layout.plans(phase).0,
            parameters: pack(layout, phase, networks, extra),
            launches: launches(
                layout,
                phase,
                &dispatches,
                bands,
                self.pipelines.tiles(real),
                row_work(phase, networks),
            ),
            results: layout.results(phase),
            reserved: Reserved {
                // However slow the device, each chunk starts at most one slab and one band.
                uniforms: program(layout, pass, Kept::Nothing, self.budget).len() + 2 * layout.task.chunks() + 1,
                scratch: layout.scratch_vectors(),
                results: layout.most_results(),
                totals: layout.most_totals(),
            },
        };
        let mut results = lane.run(self, &trip)?.into_iter();
        Ok(layout.lengths(phase).map(|length| results.by_ref().take(SQUARES + length).collect()).collect())
    }

    /// f at each row under each network, with what its knots leave open.
    pub fn paths(&self, rows: usize, networks: &[&Network], nystrom: &[Nystrom]) -> Result<Vec<Vec<f64>>> {
        self.grouped(Pass::Paths, rows, networks, |group, lane| {
            let results = self.phase(group, Pass::Paths, Extra::Nystrom(&nystrom[group.first..]), lane)?;
            Ok(results.iter().map(|results| unpack::values(results, rows)).collect())
        })
    }
}

impl Device for Gpu {
    fn groups(&self) -> usize {
        2
    }

    fn grams(&self, orders: &[GramOrder]) -> Result<Vec<Gram>> {
        self.precise_grams(orders)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.grouped(Pass::Sums, rows, networks, |group, lane| {
            let results = self.phase(group, Pass::Sums, Extra::Nothing, lane)?;
            Ok(group.networks.iter().zip(results).map(|(network, results)| unpack::sums(network, &results)).collect())
        })
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangent_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.grouped(Pass::CollapsedBackward, rows, networks, |group, lane| {
            let results = self.phase(group, Pass::Sums, Extra::Nothing, lane)?;
            let seed = |(chain, results): (usize, &Vec<_>)| {
                cotangent_of(group.first + chain, &unpack::sums(group.networks[chain], results))
            };
            let seeds: Vec<_> = results.par_iter().enumerate().map(seed).collect();
            let results = self.phase(group, Pass::CollapsedBackward, Extra::Seeds(&seeds), lane)?;
            let adjoint = |chain: usize| seeds[chain].as_ref().map(|_| group.adjoint(chain, &results[chain]));
            Ok((0..seeds.len()).map(adjoint).collect())
        })
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.grouped(Pass::JointBackward, rows, networks, |group, lane| {
            let results = self.phase(group, Pass::JointBackward, Extra::Nothing, lane)?;
            Ok(results.iter().enumerate().map(|(chain, results)| group.adjoint(chain, results)).collect())
        })
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        self.grouped(Pass::Misfit, rows, networks, |group, lane| {
            let results = self.phase(group, Pass::Misfit, Extra::Nothing, lane)?;
            Ok(results.iter().map(|results| unpack::misfit(results)).collect())
        })
    }

    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.grouped(Pass::Values, rows, networks, |group, lane| {
            let results = self.phase(group, Pass::Values, Extra::Nothing, lane)?;
            Ok(results.iter().map(|results| unpack::values(results, rows)).collect())
        })
    }
}
