//! Sends the chains whose forces need float64 to the CPU, and all others to the usual device.

use std::sync::Arc;

use super::cpu::{Cpu, Gram};
use super::{Adjoint, Device, GramOrder, Misfit, Network, Seeder, Sums};
use crate::data::Rows;
use crate::error::Result;

pub struct Routed<D> {
    usual: D,
    wide: Cpu<f64>,
}

impl<D: Device> Routed<D> {
    pub fn new(usual: D, data: &Arc<Rows>) -> Self {
        Self { usual, wide: Cpu::new(data.clone()) }
    }

    /// `pass` gets a device, its share of the networks, and their places in the batch.
    fn route<T>(
        &self,
        networks: &[&Network],
        pass: impl Fn(&dyn Device, &[&Network], &[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::with_capacity(networks.len());
        for (device, wide) in [(&self.usual as &dyn Device, false), (&self.wide, true)] {
            let (places, share): (Vec<usize>, Vec<&Network>) =
                networks.iter().copied().enumerate().filter(|(_, network)| network.needs_float64 == wide).unzip();
            if !share.is_empty() {
                results.extend(places.iter().copied().zip(pass(device, &share, &places)?));
            }
        }
        results.sort_by_key(|(place, _)| *place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

impl<D: Device> Device for Routed<D> {
    fn grams(&self, orders: &[GramOrder]) -> Result<Vec<Gram>> {
        self.usual.grams(orders)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.route(networks, |device, share, _| device.sums(rows, share))
    }

    fn collapsed_backward(&self, rows: usize, networks: &[&Network], seeder: &Seeder) -> Result<Vec<Option<Adjoint>>> {
        self.route(networks, |device, share, places| {
            device.collapsed_backward(rows, share, &|index, sums| seeder(places[index], sums))
        })
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.route(networks, |device, share, _| device.joint_backward(rows, share))
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        self.usual.misfit(rows, networks)
    }
}
