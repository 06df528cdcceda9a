//! Chooses the device, and says which it is.

use std::sync::Arc;

use super::Event;
use crate::compute::cpu::Cpu;
use crate::compute::gpu::{Adapter, Gpu, adapters};
use crate::compute::{Device, Routed};
use crate::data::Rows;
use crate::error::{Error, Result};
use crate::options;

/// With fewer rows a gradient is mostly Cholesky work and round trips, which a GPU does not shorten.
const GPU_ROWS: usize = 5000;

const NO_ADAPTER: &str = "--device gpu found no graphics adapter. Install your card's driver with its Vulkan support \
    (on Debian or Ubuntu: mesa-vulkan-drivers for AMD, Intel and a software adapter, or NVIDIA's driver), or use \
    --device cpu";

/// The device holding the rows, and its name.
pub fn open(
    choice: options::Device,
    data: &Arc<Rows>,
    observer: &mut dyn FnMut(Event),
) -> Result<(Box<dyn Device>, String)> {
    let reason = match choice {
        options::Device::Cpu => String::new(),
        options::Device::Gpu => {
            return gpu(adapters().first().ok_or_else(|| Error::Device(NO_ADAPTER.into()))?, data, observer);
        }
        options::Device::Auto => match adapters().iter().find(|adapter| !adapter.software) {
            None => "no GPU found: ".to_owned(),
            Some(_) if data.y.len() < GPU_ROWS => "too few rows for the GPU to help: ".to_owned(),
            Some(adapter) => match gpu(adapter, data, observer) {
                Ok(opened) => return Ok(opened),
                Err(error) => format!("{} cannot be used ({error}): ", adapter.name),
            },
        },
    };
    let threads = rayon::current_num_threads();
    observer(Event::Note(format!(
        "{reason}running on the CPU with {threads} thread{}",
        if threads == 1 { "" } else { "s" }
    )));
    Ok((Box::new(Routed::new(Cpu::<f32>::new(data.clone()), data)), "cpu".to_owned()))
}

fn gpu(adapter: &Adapter, data: &Arc<Rows>, observer: &mut dyn FnMut(Event)) -> Result<(Box<dyn Device>, String)> {
    let gpu = Gpu::open(adapter, data)?;
    let (kind, caveat) = match adapter.software {
        true => ("software adapter", ": its results are right, but --device cpu is much faster"),
        false => ("GPU", ""),
    };
    observer(Event::Note(format!("running on the {kind} {}{caveat}", adapter.name)));
    if !gpu.is_precise() {
        observer(Event::Note("its shaders failed the precision test, so the CPU takes the accept step's sums".into()));
    }
    Ok((Box::new(Routed::new(gpu, data)), format!("{kind} {}", adapter.name)))
}
