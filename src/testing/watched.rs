//! A device with a hook in front of every pass over the rows.

use crate::compute::cpu::Gram;
use crate::compute::{Adjoint, CotangentFn, Device, GramRequest, Misfit, Network, Sums};
use crate::error::Result;

pub struct Watched<D, H> {
    device: D,
    /// Sees each network, and may change it.
    hook: H,
}

impl<D: Device, H: Fn(&mut Network) + Sync> Watched<D, H> {
    pub fn new(device: D, hook: H) -> Self {
        Self { device, hook }
    }

    fn seen<T>(&self, networks: &[&Network], pass: impl FnOnce(&[&Network]) -> T) -> T {
        let mut copies: Vec<Network> = networks.iter().copied().cloned().collect();
        copies.iter_mut().for_each(&self.hook);
        pass(&copies.iter().collect::<Vec<_>>())
    }
}

impl<D: Device, H: Fn(&mut Network) + Sync> Device for Watched<D, H> {
    fn group_size(&self, chains: usize) -> usize {
        self.device.group_size(chains)
    }

    fn grams(&self, requests: &[GramRequest]) -> Result<Vec<Gram>> {
        self.device.grams(requests)
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.seen(networks, |networks| self.device.sums(rows, networks))
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangents_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.seen(networks, |networks| self.device.collapsed_backward(rows, networks, cotangents_of))
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.seen(networks, |networks| self.device.joint_backward(rows, networks))
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        self.seen(networks, |networks| self.device.misfit(rows, networks))
    }

    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.seen(networks, |networks| self.device.values(rows, networks))
    }
}
