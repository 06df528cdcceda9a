//! A pass as round trips: the batch in groups that fit the buffers, and the rows in slabs.

use rayon::prelude::*;

use super::lane::{Lane, Launch, Reserved, Trip};
use super::layout::Layout;
use super::program::{Dispatch, program};
use super::shaders::{CHUNK_QUADS, Slab, Step};
use super::{Gpu, transfer};
use crate::compute::cpu::Gram;
use crate::compute::operations::{Pass, operations};
use crate::compute::{Adjoint, Device, GramOrder, Misfit, Network, Seed, Seeder, Sums};
use crate::error::{Error, Result};

/// Some of a batch's chains, laid out together.
struct Group<'a> {
    pass: Pass,
    layout: Layout,
    networks: &'a [&'a Network],
    /// The first chain's place in the batch.
    first: usize,
    rows: usize,
    /// Each with its page.
    slabs: Vec<(usize, Slab)>,
}

fn row_work(pass: Pass, networks: &[&Network]) -> u64 {
    networks.iter().map(|network| operations(pass, network)).sum()
}

impl Group<'_> {
    fn adjoint(&self, chain: usize, totals: &[[f64; 4]]) -> Adjoint {
        transfer::adjoint(&self.layout, chain, self.pass, self.networks[chain], totals)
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
        let (wide, mut results) = (self.wide_forces || pass == Pass::Misfit, Vec::with_capacity(networks.len()));
        while results.len() < networks.len() {
            let (first, rest) = (results.len(), &networks[results.len()..]);
            let layout =
                Layout::fitted(pass, wide, rest, rows, self.budget, self.pipelines.tiles).ok_or_else(|| {
                    Error::Device(
                        "one chain does not fit the GPU's buffers with so many --knots and such a --width".into(),
                    )
                })?;
            let networks = &rest[..layout.chains()];
            let chunks = self.paces[usize::from(wide)].allowed() / (4 * CHUNK_QUADS as u64 * row_work(pass, networks));
            let slabs = self.slabs(rows, layout.capacity.min(CHUNK_QUADS * chunks.clamp(1, 1 << 20) as usize));
            let group = Group { pass, layout, networks, first, rows, slabs };
            results.extend(self.on_lane(|lane| run(&group, lane))?);
        }
        Ok(results)
    }

    fn slabs(&self, mut rows: usize, quads: usize) -> Vec<(usize, Slab)> {
        let mut slabs = Vec::new();
        for (index, page) in self.pages.iter().enumerate() {
            for first in (0..page.quads).step_by(quads) {
                let taken = rows.min(4 * quads.min(page.quads - first));
                if taken == 0 {
                    return slabs;
                }
                let [first_quad, page_quads] = [first, page.quads].map(|count| count as u32);
                slabs.push((index, Slab { first_quad, rows: taken as u32, page_quads }));
                rows -= taken;
            }
        }
        slabs
    }

    /// One round trip: every slab through a phase. Returns each chain's totals.
    fn phase(&self, group: &Group, phase: Pass, seeds: &[Option<Seed>], lane: &mut Lane) -> Result<Vec<Vec<[f64; 4]>>> {
        let Group { layout, slabs, networks, .. } = group;
        let dispatches = program(layout, phase, phase == Pass::CollapsedBackward && slabs.len() == 1, self.budget);
        let step = |dispatch: &Dispatch| Step {
            slot: dispatch.slot as u32,
            slots: layout.slots as u32,
            capacity: layout.capacity as u32,
            low_parameters: layout.parameters as u32,
            low_scratch: layout.scratch as u32,
            span_start: dispatch.span[0],
            span_end: dispatch.span[1],
            collapsed: u32::from(phase.collapsed()),
            inputs: self.inputs as u32,
            zero: 0,
        };
        let (tiles, work) = (self.pipelines.tiles(layout.wide), row_work(phase, networks));
        let launches = slabs.iter().enumerate().flat_map(|(slab, (_, Slab { rows, .. }))| {
            let work = work * u64::from(*rows) / dispatches.len() as u64;
            dispatches.iter().enumerate().map(move |(step, dispatch)| {
                let workgroups = dispatch.workgroups(layout, phase, *rows as usize, tiles);
                Launch { shader: dispatch.shader, step, slab, workgroups, work }
            })
        });
        let trip = Trip {
            wide: layout.wide,
            steps: dispatches.iter().map(step).collect(),
            slabs: slabs.clone(),
            plans: layout.plans(phase),
            parameters: transfer::pack(layout, phase, networks, seeds),
            launches: launches.collect(),
            totals: layout.lengths(phase).sum(),
            reserved: Reserved {
                steps: program(layout, group.pass, false, self.budget).len(),
                slabs: group.rows.div_ceil(4 * CHUNK_QUADS),
                scratch: layout.scratch_vectors(),
                totals: layout.most_totals(),
            },
        };
        let mut totals = lane.run(self, &trip)?.into_iter();
        Ok(layout.lengths(phase).map(|length| totals.by_ref().take(length).collect()).collect())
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
            let totals = self.phase(group, Pass::Sums, &[], lane)?;
            Ok(group.networks.iter().zip(totals).map(|(network, totals)| transfer::sums(network, &totals)).collect())
        })
    }

    fn collapsed_backward(&self, rows: usize, networks: &[&Network], seeder: &Seeder) -> Result<Vec<Option<Adjoint>>> {
        self.grouped(Pass::CollapsedBackward, rows, networks, |group, lane| {
            let totals = self.phase(group, Pass::Sums, &[], lane)?;
            let seed = |(chain, totals): (usize, &Vec<_>)| {
                seeder(group.first + chain, &transfer::sums(group.networks[chain], totals))
            };
            let seeds: Vec<_> = totals.par_iter().enumerate().map(seed).collect();
            let totals = self.phase(group, group.pass, &seeds, lane)?;
            Ok((0..seeds.len())
                .map(|chain| seeds[chain].as_ref().map(|_| group.adjoint(chain, &totals[chain])))
                .collect())
        })
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.grouped(Pass::JointBackward, rows, networks, |group, lane| {
            let totals = self.phase(group, group.pass, &[], lane)?;
            Ok(totals.iter().enumerate().map(|(chain, totals)| group.adjoint(chain, totals)).collect())
        })
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        self.grouped(Pass::Misfit, rows, networks, |group, lane| {
            Ok(self.phase(group, group.pass, &[], lane)?.iter().map(|totals| transfer::misfit(totals)).collect())
        })
    }
}
