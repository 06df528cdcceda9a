//! Finds the graphics adapters.

use wgpu::DeviceType;

use crate::error::{Error, Result, refuse};

const NO_ADAPTER: &str = "--device gpu found no graphics adapter. Install your card's driver with its Vulkan support \
    (on Debian or Ubuntu: mesa-vulkan-drivers for AMD, Intel and a software adapter, or NVIDIA's driver), or use \
    --device cpu";

/// A graphics adapter that can run the shaders.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adapter {
    /// The name that its driver gives.
    pub name: String,
    /// The interface that reaches it, such as Vulkan.
    pub backend: String,
    /// Whether it only imitates a GPU on the CPU. It then gives right results, slowly.
    pub software: bool,
    /// Whether its shaders have float64.
    pub float64: bool,
    pub(super) handle: wgpu::Adapter,
}

impl Adapter {
    /// Its name, after what it is.
    pub(crate) fn label(&self) -> String {
        format!("{} {}", if self.software { "software adapter" } else { "GPU" }, self.name)
    }

    /// The adapter that `wanted` names, or else the best one. A software one counts only with `software`.
    pub(crate) fn find(wanted: Option<&str>, software: bool) -> Result<Option<Self>> {
        let adapters = adapters();
        let adapter = wanted.map_or(Ok(adapters.first().cloned()), |wanted| Self::pick(&adapters, wanted).map(Some))?;
        Ok(adapter.filter(|adapter| software || !adapter.software))
    }

    /// The same, where the user has asked for a GPU.
    pub(crate) fn require(wanted: Option<&str>) -> Result<Self> {
        Self::find(wanted, true)?.ok_or_else(|| Error::Device(NO_ADAPTER.into()))
    }

    /// The adapter that `wanted` names: by its number in [`adapters`], from 0, or by a part of its name.
    fn pick(adapters: &[Self], wanted: &str) -> Result<Self> {
        let named = |adapter: &&Self| adapter.name.to_lowercase().contains(&wanted.to_lowercase());
        // The numbers in cards' names have three digits or more.
        let number = wanted.parse().ok().filter(|&number: &usize| number < 100);
        let Some(adapter) = number.map_or_else(|| adapters.iter().find(named), |number| adapters.get(number)) else {
            let list: Vec<_> =
                adapters.iter().zip(0..).map(|(adapter, number)| format!("{number}, {}", adapter.name)).collect();
            refuse!(
                "--adapter {wanted:?} matches no adapter; there are: {}",
                if list.is_empty() { "none".into() } else { list.join("; ") }
            )
        };
        Ok(adapter.clone())
    }
}

/// The adapters that can run the shaders, best first.
pub fn adapters() -> Vec<Adapter> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Vec::new();
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let mut handles = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    handles.retain(|handle| wgpu::Limits::default().check_limits(&handle.limits()));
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
        }
    };
    handles.into_iter().map(describe).collect()
}
