//! Joins a device for each precision of the gradients. The most precise also takes the precise passes.

use std::sync::Arc;

use super::cpu::{Cpu, Gram};
use super::{Adjoint, CotangentFn, Device, GramRequest, Misfit, Network, Precision, Sums};
use crate::data::Rows;
use crate::error::Result;

pub struct Routed {
    usual: Box<dyn Device>,
    /// The device for split floats. Where there is none, `extended` takes its share.
    split: Option<Box<dyn Device>>,
    extended: Box<dyn Device>,
}

impl Routed {
    pub fn new(usual: impl Device + 'static, extended: impl Device + 'static) -> Self {
        Self { usual: Box::new(usual), split: None, extended: Box::new(extended) }
    }

    pub fn with_split(self, split: impl Device + 'static) -> Self {
        Self { split: Some(Box::new(split)), ..self }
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
        let devices = [&self.usual, &self.extended].into_iter().chain(&self.split);
        let index_for = |network: &Network| match network.shortcuts.precision {
            Precision::HalfRows | Precision::Single => 0,
            Precision::Split if self.split.is_some() => 2,
            Precision::Split | Precision::Extended => 1,
        };
        for (index, device) in devices.enumerate() {
            let (places, share): (Vec<usize>, Vec<&Network>) =
                networks.iter().copied().enumerate().filter(|(_, network)| index_for(network) == index).unzip();
            if !share.is_empty() {
                results.extend(places.iter().copied().zip(pass(&**device, &share, &places)?));
            }
        }
        results.sort_by_key(|(place, _)| *place);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

impl Device for Routed {
    fn groups(&self) -> usize {
        self.usual.groups()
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
        cotangent_of: &CotangentFn,
    ) -> Result<Vec<Option<Adjoint>>> {
        self.route(networks, |device, share, places| {
            device.collapsed_backward(rows, share, &|index, sums| cotangent_of(places[index], sums))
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
