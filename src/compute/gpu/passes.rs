//! A pass as round trips: the batch in groups that fit the buffers, and the rows in bands and slabs.

use std::sync::Arc;

use super::checks::Use;
use super::layout::{BufferLayout, Task};
use super::pack::{Extra, pack};
use super::program::{Band, Kept, ShaderCall, bands, dispatches, program};
use super::shaders::{CHUNK_QUADS, CallConfig, RealKind, SQUARES};
use super::workspace::{GpuWorkspace, Reserved, Resident, RoundTrip};
use super::{Gpu, unpack};
use crate::compute::cpu::Gram;
use crate::compute::operations::Pass;
use crate::compute::{Adjoint, CotangentFn, Device, GramRequest, Misfit, Network, Nystrom, Sums};
use crate::error::{Error, Result};

/// From this many chains on they move in two groups, so that one's Cholesky work overlaps the other's passes. Fewer have
/// too little of either to make up for twice the round trips.
const MANY_CHAINS: usize = 8;
/// More chunks than any band has. It keeps their count within a `usize`.
const MAX_BAND_CHUNKS: u64 = 1 << 20;

/// Some of a batch's chains, of one arithmetic, laid out together.
struct Group<'a> {
    layout: BufferLayout,
    /// Each network, with its place in the batch.
    chains: Vec<(usize, &'a Network)>,
    bands: Vec<Band>,
    /// Their name, if their parameters are to stay on the device.
    resident: Option<Resident>,
}

/// One chain's results of a phase.
struct Answer<'a> {
    layout: &'a BufferLayout,
    in_layout: usize,
    place: usize,
    network: &'a Network,
    results: Vec<[f64; 4]>,
}

impl Answer<'_> {
    fn sums(&self) -> Sums {
        unpack::sums(self.network, &self.results)
    }

    fn adjoint(&self) -> Adjoint {
        unpack::adjoint(self.layout, self.in_layout, self.network, &self.results)
    }
}

fn row_work(pass: Pass, chains: &[(usize, &Network)]) -> u64 {
    chains.iter().map(|(_, network)| network.operations(pass)).sum()
}

impl Group<'_> {
    fn kept(&self, phase: Pass) -> Kept {
        match &self.bands[..] {
            _ if phase != Pass::CollapsedBackward || !self.layout.keeps_planes() => Kept::Nothing,
            [band] if band.slabs.len() == 1 => Kept::Everything,
            _ => Kept::HiddenValues,
        }
    }
}

impl Gpu {
    /// Takes from the `waiting` chains as many as fit the buffers together.
    fn group<'a>(&self, task: Task, waiting: &mut Vec<(usize, &'a Network)>) -> Result<Group<'a>> {
        let Task { pass, real, .. } = task;
        self.test(real, if pass.is_precise() { Use::Precise } else { Use::Gradients })?;
        let networks: Vec<&Network> = waiting.iter().map(|&(_, network)| network).collect();
        let layout =
            BufferLayout::fitted(task, &networks, self.budget, self.pipelines.tiles(real)).ok_or_else(|| {
                Error::Device("one chain does not fit the GPU's buffers with so many --knots and such a --width".into())
            })?;
        let chains: Vec<_> = waiting.drain(..layout.chains()).collect();
        let chunks =
            self.submission_sizes[real as usize].allowed() / (4 * CHUNK_QUADS as u64 * row_work(pass, &chains));
        let bands = bands(&layout, self.pages.iter().map(|page| page.quads), chunks.clamp(1, MAX_BAND_CHUNKS) as usize);
        let resident = self.resident.as_ref().map(|list| Resident(Arc::downgrade(list), [chains[0].0, chains.len()]));
        Ok(Group { layout, chains, bands, resident })
    }

    /// Splits a batch into groups that fit the buffers, and joins their results. A group of each arithmetic shares each `run`.
    fn grouped<T>(
        &self,
        pass: Pass,
        rows: usize,
        networks: &[&Network],
        run: impl Fn(&[Group], &mut [GpuWorkspace]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut waiting = RealKind::ALL.map(|_| Vec::new());
        for (place, &network) in networks.iter().enumerate() {
            let real =
                if pass.is_precise() { self.precise } else { self.gradients[network.shortcuts.precision as usize] };
            waiting[real as usize].push((place, network));
        }
        let mut results = Vec::with_capacity(networks.len());
        while results.len() < networks.len() {
            let shares = RealKind::ALL.into_iter().zip(&mut waiting).filter(|(_, waiting)| !waiting.is_empty());
            let groups = shares.map(|(real, waiting)| self.group(Task { pass, real, rows }, waiting));
            let groups = groups.collect::<Result<Vec<_>>>()?;
            let residents: Vec<_> = groups.iter().map(|group| group.resident.clone()).collect();
            let places = groups.iter().flat_map(|group| &group.chains).map(|&(place, _)| place);
            results.extend(places.zip(self.with_workspaces(&residents, |workspaces| run(&groups, workspaces))?));
        }
        results.sort_by_key(|&(place, _)| place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// A pass of one phase, with what is to be `read` of each chain's results.
    fn simple<T>(
        &self,
        pass: Pass,
        rows: usize,
        networks: &[&Network],
        extra: Extra,
        read: impl Fn(&Answer) -> T,
    ) -> Result<Vec<T>> {
        self.grouped(pass, rows, networks, |groups, workspaces| {
            Ok(self.phase(groups, pass, extra, workspaces)?.iter().map(&read).collect())
        })
    }

    /// One round trip: every row through a phase, for all the `groups`.
    fn phase<'a>(
        &self,
        groups: &'a [Group],
        phase: Pass,
        extra: Extra,
        workspaces: &mut [GpuWorkspace],
    ) -> Result<Vec<Answer<'a>>> {
        let own = groups.iter().zip(&*workspaces);
        let round_trips: Vec<_> =
            own.map(|(group, workspace)| self.round_trip(group, phase, extra, workspace)).collect();
        let is_weighted = !(matches!(extra, Extra::Observed(_)) || matches!(phase, Pass::Values | Pass::Paths));
        let unit = self.max_weight.filter(|_| is_weighted).unwrap_or(1.0);
        let mut answers = Vec::new();
        for (Group { layout, chains, .. }, results) in groups.iter().zip(self.run(&round_trips, workspaces)?) {
            let mut results = &results[..];
            for (in_layout, (&(place, network), length)) in chains.iter().zip(layout.lengths(phase)).enumerate() {
                let own = results.split_off(..SQUARES + length).unwrap_or_default();
                let results = own.iter().map(|quad| quad.map(|sum| unit * sum)).collect();
                answers.push(Answer { layout, in_layout, place, network, results });
            }
        }
        Ok(answers)
    }

    fn round_trip(&self, group: &Group, phase: Pass, extra: Extra, workspace: &GpuWorkspace) -> RoundTrip {
        let Group { layout, bands, chains, resident } = group;
        let Task { pass, real, .. } = layout.task;
        let observed = matches!(extra, Extra::Observed(_));
        let calls = program(layout, phase, group.kept(phase), observed, self.budget);
        self.pipelines.prepare(calls.iter().map(|call| call.shader), real);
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
            family: chains[0].1.likelihood.map_or(0, |likelihood| likelihood.family as u32),
            zero: 0,
        };
        RoundTrip {
            real,
            calls: calls.iter().map(config).collect(),
            configs: layout.configs(phase).0,
            parameters: (resident.is_none() || workspace.kept != *resident).then(|| pack(layout, phase, chains, extra)),
            dispatches: dispatches(layout, phase, &calls, bands, self.pipelines.tiles(real), row_work(phase, chains)),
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
        }
    }

    /// What a pass needs for the observed responses, if it is to take those.
    fn observed(&self, networks: &[&Network]) -> Extra<'static> {
        let has_likelihood = networks.first().is_some_and(|network| network.likelihood.is_some());
        self.link_unit.filter(|_| has_likelihood).map_or(Extra::Nothing, Extra::Observed)
    }

    /// f at each row under each network, with a draw for each node's Nyström variance.
    pub fn paths(&self, rows: usize, networks: &[&Network], nystrom: &[Nystrom]) -> Result<Vec<Vec<f64>>> {
        self.simple(Pass::Paths, rows, networks, Extra::Nystrom(nystrom), |answer| {
            unpack::values(&answer.results, rows)
        })
    }

    /// [`Device::values`] of networks that stay on the card for as long as they exist, whichever rows come next.
    pub fn values_of_resident(&self, rows: usize, networks: &Arc<Vec<Network>>) -> Result<Vec<Vec<f64>>> {
        Self { resident: Some(networks.clone()), ..self.clone() }.values(rows, &networks.iter().collect::<Vec<_>>())
    }
}

impl Device for Gpu {
    fn group_size(&self, chains: usize) -> usize {
        if chains < MANY_CHAINS { chains } else { chains.div_ceil(rayon::current_num_threads().min(2)) }
    }

    fn grams(&self, orders: &[GramRequest]) -> Result<Vec<Gram>> {
        self.precise_grams(orders)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.simple(Pass::Sums, rows, networks, Extra::Nothing, |answer| answer.sums())
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangents_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.grouped(Pass::CollapsedBackward, rows, networks, |groups, workspaces| {
            let answers = self.phase(groups, Pass::Sums, Extra::Nothing, workspaces)?;
            let (places, sums): (Vec<_>, Vec<_>) = answers.iter().map(|answer| (answer.place, answer.sums())).unzip();
            let mut cotangents = vec![None; networks.len()];
            places.iter().zip(cotangents_of(&places, &sums)).for_each(|(&place, own)| cotangents[place] = own);
            let answers = self.phase(groups, Pass::CollapsedBackward, Extra::Cotangents(&cotangents), workspaces)?;
            Ok(answers.iter().map(|answer| cotangents[answer.place].as_ref().map(|_| answer.adjoint())).collect())
        })
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        let extra = self.observed(networks);
        self.simple(Pass::JointBackward, rows, networks, extra, |answer| Adjoint {
            parameter: unpack::parameter(&answer.results, extra),
            ..answer.adjoint()
        })
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        let extra = self.observed(networks);
        self.simple(Pass::Misfit, rows, networks, extra, |answer| unpack::misfit(&answer.results, extra))
    }

    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.simple(Pass::Values, rows, networks, Extra::Nothing, |answer| unpack::values(&answer.results, rows))
    }
}
