//! Finds the graphics adapters.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use wgpu::{DeviceType, Limits};

use crate::error::{Error, Result, refuse};
use crate::options::Device;

const NO_ADAPTER: &str = "--device gpu found no graphics adapter. Install your card's driver with its Vulkan support \
    (on Debian or Ubuntu: mesa-vulkan-drivers for AMD, Intel and a software adapter, or NVIDIA's driver), or use \
    --device cpu";

/// A graphics adapter that can run the shaders.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adapter {
    /// The name that the adapter's driver gives.
    pub name: String,
    /// The graphics API, such as Vulkan.
    pub backend: String,
    /// Whether the adapter only imitates a GPU on the CPU. It then gives right results, slowly.
    pub software: bool,
    /// Whether the adapter's shaders have float64.
    pub float64: bool,
    pub(super) handle: wgpu::Adapter,
    /// While any adapter is in use, other fits find the same ones.
    _found: Arc<Vec<wgpu::Adapter>>,
}

impl Adapter {
    /// The adapter's kind and name.
    pub(crate) fn label(&self) -> String {
        format!("{} {}", if self.software { "software adapter" } else { "GPU" }, self.name)
    }

    /// The driver's name and version.
    pub(crate) fn driver(&self) -> String {
        let info = self.handle.get_info();
        format!("{} {}", info.driver, info.driver_info).trim().to_owned()
    }

    pub(crate) fn missing() -> Error {
        Error::Device(NO_ADAPTER.into())
    }

    /// The adapters to try, best first: those that `wanted` names, or else all. `auto` takes no software one.
    pub(crate) fn candidates(device: Device, wanted: Option<&str>) -> Result<Vec<Self>> {
        if device == Device::Cpu {
            return Ok(Vec::new());
        }
        let mut found = adapters();
        if let Some(wanted) = wanted {
            found = Self::pick(&found, wanted)?;
        }
        found.retain(|adapter| device == Device::Gpu || !adapter.software);
        if found.is_empty() && device == Device::Gpu { Err(Self::missing()) } else { Ok(found) }
    }

    /// The adapters that `wanted` names: by a number in [`adapters`], from 0, or by a part of the name.
    /// A card with two drivers has its name twice.
    fn pick(adapters: &[Self], wanted: &str) -> Result<Vec<Self>> {
        // The numbers in cards' names have three digits or more.
        let number = wanted.parse().ok().filter(|&number: &usize| number < 100);
        let named = |(place, adapter): &(usize, &Self)| {
            number
                .map_or_else(|| adapter.name.to_lowercase().contains(&wanted.to_lowercase()), |number| number == *place)
        };
        let picked: Vec<Self> = adapters.iter().enumerate().filter(named).map(|(_, adapter)| adapter.clone()).collect();
        if picked.is_empty() {
            let list: Vec<_> =
                adapters.iter().zip(0..).map(|(adapter, number)| format!("{number}, {}", adapter.name)).collect();
            refuse!(
                "--adapter {wanted:?} matches no adapter; there are: {}",
                if list.is_empty() { "none".into() } else { list.join("; ") }
            )
        }
        Ok(picked)
    }
}

/// What the shaders need of an adapter with these limits: wgpu's defaults for compute passes, and nothing for drawing.
pub(super) fn needed(offered: &Limits) -> Limits {
    let usual = Limits::default();
    Limits {
        max_bind_groups: 1,
        max_bindings_per_bind_group: 7,
        max_dynamic_uniform_buffers_per_pipeline_layout: 2,
        max_uniform_buffers_per_shader_stage: 2,
        max_storage_buffers_per_shader_stage: 5,
        max_storage_buffer_binding_size: usual
            .max_storage_buffer_binding_size
            .max(offered.max_storage_buffer_binding_size),
        max_buffer_size: usual.max_buffer_size.max(offered.max_buffer_size),
        min_uniform_buffer_offset_alignment: usual.min_uniform_buffer_offset_alignment,
        max_compute_workgroup_storage_size: usual.max_compute_workgroup_storage_size,
        max_compute_invocations_per_workgroup: usual.max_compute_invocations_per_workgroup,
        max_compute_workgroup_size_x: usual.max_compute_workgroup_size_x,
        max_compute_workgroup_size_y: usual.max_compute_workgroup_size_y,
        max_compute_workgroups_per_dimension: usual.max_compute_workgroups_per_dimension,
        ..usual.or_worse_values_from(offered)
    }
}

/// The first limit that is too low for the shaders.
fn shortfall(offered: &Limits) -> Option<String> {
    let mut shortfall = None;
    needed(offered).check_limits_with_fail_fn(offered, true, |limit, needed, offered| {
        shortfall = Some(format!("its {limit} is {offered}, and the shaders need {needed}"));
    });
    shortfall
}

/// The process that last looked for adapters, and those that it found.
static FOUND: Mutex<Option<(u32, Weak<Vec<wgpu::Adapter>>)>> = Mutex::new(None);

/// Some drivers cannot be loaded or opened by two threads at once.
pub(super) fn one_at_a_time<T>(work: impl FnOnce() -> T) -> T {
    let _turn = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    work()
}

fn handles() -> Arc<Vec<wgpu::Adapter>> {
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let is_forked = found.as_ref().is_some_and(|(process, _)| *process != std::process::id());
    // Metal cannot be used in a process that was forked after it was loaded.
    if wgpu::Instance::enabled_backend_features().is_empty() || (is_forked && cfg!(target_vendor = "apple")) {
        return Arc::default();
    }
    let known = found.as_ref().and_then(|(_, handles)| handles.upgrade()).filter(|_| !is_forked);
    let handles = known.unwrap_or_else(|| {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        Arc::new(pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all())))
    });
    *found = Some((std::process::id(), Arc::downgrade(&handles)));
    handles
}

/// A line for each adapter that cannot run the shaders, with its name and the reason.
pub fn unusable_adapters() -> Vec<String> {
    let line = |handle: &wgpu::Adapter| {
        let info = handle.get_info();
        Some(format!("{} ({:?}): {}", info.name, info.backend, shortfall(&handle.limits())?))
    };
    handles().iter().filter_map(line).collect()
}

/// The adapters that can run the shaders, best first.
pub fn adapters() -> Vec<Adapter> {
    let found = handles();
    let mut handles: Vec<_> = found.iter().filter(|handle| shortfall(&handle.limits()).is_none()).cloned().collect();
    handles.sort_by_key(|handle| match handle.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    let describe = |handle: wgpu::Adapter| {
        let info = handle.get_info();
        Adapter {
            name: info.name,
            backend: format!("{:?}", info.backend),
            software: info.device_type == DeviceType::Cpu,
            float64: handle.features().contains(wgpu::Features::SHADER_F64),
            handle,
            _found: found.clone(),
        }
    };
    handles.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_limits_of_compute_passes_rule_an_adapter_out() {
        let no_drawing = Limits { max_texture_dimension_2d: 0, max_vertex_buffers: 0, ..Limits::default() };
        assert_eq!(shortfall(&no_drawing), None);
        let reason = shortfall(&Limits { max_compute_workgroup_storage_size: 8192, ..no_drawing }).unwrap();
        assert_eq!(reason, "its max_compute_workgroup_storage_size is 8192, and the shaders need 16384");
    }
}
