//! Joins a device for gradients in float32 and one for all the other passes.

use std::sync::Arc;

use super::cpu::{Cpu, Gram};
use super::{Adjoint, CotangentFn, Device, GramRequest, Misfit, Network, Sums};
use crate::data::Rows;
use crate::error::Result;

pub struct Routed {
    usual: Box<dyn Device>,
    extended: Box<dyn Device>,
}

impl Routed {
    pub fn new(usual: impl Device + 'static, extended: impl Device + 'static) -> Self {
        Self { usual: Box::new(usual), extended: Box::new(extended) }
    }

    pub fn cpu(data: &Arc<Rows>) -> Self {
        Self::new(Cpu::<f32>::new(data.clone()), Cpu::<f64>::new(data.clone()))
    }

    /// Runs each network on its device. `pass` gets a device, its share of the networks, and their places in the batch.
    fn route<T>(
        &self,
        networks: &[&Network],
        pass: impl Fn(&dyn Device, &[&Network], &[usize]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::with_capacity(networks.len());
        for (device, is_extended) in [(&self.usual, false), (&self.extended, true)] {
            let is_own = |(_, network): &(usize, &Network)| network.shortcuts.precision.exceeds_f32() == is_extended;
            let (places, share): (Vec<usize>, Vec<&Network>) =
                networks.iter().copied().enumerate().filter(is_own).unzip();
            if !share.is_empty() {
                results.extend(places.iter().copied().zip(pass(&**device, &share, &places)?));
            }
        }
        results.sort_by_key(|(place, _)| *place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

impl Device for Routed {
    fn group_size(&self, chains: usize) -> usize {
        self.usual.group_size(chains)
    }

    fn grams(&self, orders: &[GramRequest]) -> Result<Vec<Gram>> {
        self.extended.grams(orders)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.route(networks, |device, share, _| device.sums(rows, share))
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangents_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.route(networks, |device, share, places| {
            let in_batch = |own: &[usize]| own.iter().map(|&index| places[index]).collect::<Vec<_>>();
            device.collapsed_backward(rows, share, &|own, sums| cotangents_of(&in_batch(own), sums))
        })
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.route(networks, |device, share, _| device.joint_backward(rows, share))
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        self.extended.misfit(rows, networks)
    }

    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.extended.values(rows, networks)
    }
}
