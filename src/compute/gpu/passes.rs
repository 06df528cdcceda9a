//! A pass as round trips: the batch in groups that fit the buffers, and the rows in bands and slabs.

use rayon::prelude::*;

use super::layout::{BufferLayout, Task};
use super::pack::{Extra, pack};
use super::program::{Band, Kept, ShaderCall, bands, dispatches, program};
use super::shaders::{CHUNK_QUADS, CallConfig, SQUARES};
use super::workspace::{GpuWorkspace, Reserved, RoundTrip};
use super::{Gpu, unpack};
use crate::compute::cpu::Gram;
use crate::compute::operations::{Pass, operations};
use crate::compute::{Adjoint, CotangentFn, Device, GramRequest, Misfit, Network, Nystrom, Sums};
use crate::error::{Error, Result};

/// More chunks than any band has. It keeps their count within a `usize`.
const MAX_BAND_CHUNKS: u64 = 1 << 20;

/// Some of a batch's chains, laid out together.
struct Group<'a> {
    layout: BufferLayout,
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
        run: impl Fn(&Group, &mut GpuWorkspace) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let real = if pass.collapsed() || pass.backward() { self.gradients } else { self.precise };
        let mut results = Vec::with_capacity(networks.len());
        while results.len() < networks.len() {
            let first = results.len();
            let rest = &networks[results.len()..];
            let layout = BufferLayout::fitted(Task { pass, real, rows }, rest, self.budget, self.pipelines.tiles);
            let layout = layout.ok_or_else(|| {
                Error::Device("one chain does not fit the GPU's buffers with so many --knots and such a --width".into())
            })?;
            let networks = &rest[..layout.chains()];
            let chunks =
                self.submission_sizes[real as usize].allowed() / (4 * CHUNK_QUADS as u64 * row_work(pass, networks));
            let bands =
                bands(&layout, self.pages.iter().map(|page| page.quads), chunks.clamp(1, MAX_BAND_CHUNKS) as usize);
            let group = Group { layout, networks, first, bands };
            results.extend(self.with_workspace(|workspace| run(&group, workspace))?);
        }
        Ok(results)
    }

    /// One round trip: every row through a phase. Returns each chain's results.
    fn phase(
        &self,
        group: &Group,
        phase: Pass,
        extra: Extra,
        workspace: &mut GpuWorkspace,
    ) -> Result<Vec<Vec<[f64; 4]>>> {
        let Group { layout, bands, networks, .. } = group;
        let Task { pass, real, .. } = layout.task;
        let observed = matches!(extra, Extra::Observed(_));
        let calls = program(layout, phase, group.kept(phase), observed, self.budget);
        let config = |call: &ShaderCall| CallConfig {
            slot: call.slot as u32,
            slots: layout.slots as u32,
            matrix_quads: layout.matrix_quads as u32,
            plane_quads: layout.plane_quads as u32,
            low_parameters: layout.parameters as u32,
            low_scratch: layout.scratch as u32,
            span_start: call.span[0],
            span_end: call.span[1],
            node: call.node as u32,
            collapsed: u32::from(phase.collapsed()),
            joint: u32::from(phase == Pass::JointBackward),
            inputs: self.inputs as u32,
            weighted: u32::from(self.max_weight.is_some()),
            columns: self.columns as u32,
            family: networks[0].likelihood.map_or(0, |likelihood| likelihood.family as u32),
            zero: 0,
        };
        let round_trip = RoundTrip {
            real,
            calls: calls.iter().map(config).collect(),
            configs: layout.configs(phase).0,
            parameters: pack(layout, phase, networks, extra),
            dispatches: dispatches(layout, phase, &calls, bands, self.pipelines.tiles(real), row_work(phase, networks)),
            results: layout.results(phase),
            reserved: Reserved {
                // However slow the device, each chunk starts at most one slab and one band.
                uniforms: program(layout, pass, Kept::Nothing, observed, self.budget).len()
                    + 2 * layout.task.chunks()
                    + 1,
                scratch: layout.scratch_vectors(),
                results: layout.max_results(),
                totals: layout.max_totals(),
            },
        };
        let unit =
            self.max_weight.filter(|_| !(observed || matches!(phase, Pass::Values | Pass::Paths))).unwrap_or(1.0);
        let mut results = workspace.run(self, &round_trip)?.into_iter().map(|quad| quad.map(|sum| unit * sum));
        Ok(layout.lengths(phase).map(|length| results.by_ref().take(SQUARES + length).collect()).collect())
    }

    /// What a pass needs for the observed responses, if it is to take those.
    fn observed(&self, group: &Group) -> Extra<'static> {
        self.link_unit.filter(|_| group.networks[0].likelihood.is_some()).map_or(Extra::Nothing, Extra::Observed)
    }

    /// f at each row under each network, with a draw for each node's Nyström variance.
    pub fn paths(&self, rows: usize, networks: &[&Network], nystrom: &[Nystrom]) -> Result<Vec<Vec<f64>>> {
        self.grouped(Pass::Paths, rows, networks, |group, workspace| {
            let results = self.phase(group, Pass::Paths, Extra::Nystrom(&nystrom[group.first..]), workspace)?;
            Ok(results.iter().map(|results| unpack::values(results, rows)).collect())
        })
    }
}

impl Device for Gpu {
    fn groups(&self) -> usize {
        2
    }

    fn grams(&self, orders: &[GramRequest]) -> Result<Vec<Gram>> {
        self.precise_grams(orders)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.grouped(Pass::Sums, rows, networks, |group, workspace| {
            let results = self.phase(group, Pass::Sums, Extra::Nothing, workspace)?;
            Ok(group.networks.iter().zip(results).map(|(network, results)| unpack::sums(network, &results)).collect())
        })
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangent_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.grouped(Pass::CollapsedBackward, rows, networks, |group, workspace| {
            let results = self.phase(group, Pass::Sums, Extra::Nothing, workspace)?;
            let cotangent = |(chain, results): (usize, &Vec<_>)| {
                cotangent_of(group.first + chain, &unpack::sums(group.networks[chain], results))
            };
            let cotangents: Vec<_> = results.par_iter().enumerate().map(cotangent).collect();
            let results = self.phase(group, Pass::CollapsedBackward, Extra::Cotangents(&cotangents), workspace)?;
            let adjoint = |chain: usize| cotangents[chain].as_ref().map(|_| group.adjoint(chain, &results[chain]));
            Ok((0..cotangents.len()).map(adjoint).collect())
        })
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.grouped(Pass::JointBackward, rows, networks, |group, workspace| {
            let extra = self.observed(group);
            let results = self.phase(group, Pass::JointBackward, extra, workspace)?;
            let adjoint = |(chain, results): (usize, &Vec<_>)| Adjoint {
                parameter: unpack::parameter(results, extra),
                ..group.adjoint(chain, results)
            };
            Ok(results.iter().enumerate().map(adjoint).collect())
        })
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        self.grouped(Pass::Misfit, rows, networks, |group, workspace| {
            let extra = self.observed(group);
            let results = self.phase(group, Pass::Misfit, extra, workspace)?;
            Ok(results.iter().map(|results| unpack::misfit(results, extra)).collect())
        })
    }

    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.grouped(Pass::Values, rows, networks, |group, workspace| {
            let results = self.phase(group, Pass::Values, Extra::Nothing, workspace)?;
            Ok(results.iter().map(|results| unpack::values(results, rows)).collect())
        })
    }
}
