//! Finds the graphics adapters.

use wgpu::DeviceType;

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
