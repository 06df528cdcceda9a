//! Hands a run over to the CPU when its GPU fails.

use std::sync::OnceLock;

use super::cpu::Gram;
use super::{Adjoint, CotangentFn, Device, GramRequest, Misfit, Network, Sums};
use crate::error::{Error, Result};

pub struct Fallback<'a, S> {
    first: Box<dyn Device + 'a>,
    spare: S,
    failure: OnceLock<String>,
}

impl<'a, S: Device> Fallback<'a, S> {
    pub fn new(first: Box<dyn Device + 'a>, spare: S) -> Self {
        Self { first, spare, failure: OnceLock::new() }
    }

    fn either<T>(&self, pass: impl Fn(&dyn Device) -> Result<T>) -> Result<T> {
        if self.failure.get().is_none() {
            match pass(&*self.first) {
                Err(Error::Device(cause)) => drop(self.failure.set(cause)),
                result => return result,
            }
        }
        pass(&self.spare)
    }
}

impl<S: Device> Device for Fallback<'_, S> {
    fn group_size(&self, chains: usize) -> usize {
        if self.failure().is_none() { self.first.group_size(chains) } else { self.spare.group_size(chains) }
    }

    fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    fn grams(&self, orders: &[GramRequest]) -> Result<Vec<Gram>> {
        self.either(|device| device.grams(orders))
    }

    fn sums(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Sums>> {
        self.either(|device| device.sums(rows, networks))
    }

    fn collapsed_backward(
        &self,
        rows: usize,
        networks: &[&Network],
        cotangents_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.either(|device| device.collapsed_backward(rows, networks, cotangents_of))
    }

    fn joint_backward(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Adjoint>> {
        self.either(|device| device.joint_backward(rows, networks))
    }

    fn misfit(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Misfit>> {
        self.either(|device| device.misfit(rows, networks))
    }

    fn values(&self, rows: usize, networks: &[&Network]) -> Result<Vec<Vec<f64>>> {
        self.either(|device| device.values(rows, networks))
    }
}
