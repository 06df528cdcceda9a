//! An open device with its compiled pipelines.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::adapter::Adapter;
use super::shaders::{Shader, Wide};
use crate::error::{Error, Result};

pub struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub bindings: wgpu::BindGroupLayout,
    pub pipelines: HashMap<Shader, wgpu::ComputePipeline>,
    /// The first error that the device reported.
    failure: Arc<OnceLock<String>>,
}

pub fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Device(format!("the GPU failed: {cause}; try --device cpu"))
}

impl Context {
    /// Opens the adapter with wgpu's default limits, and with no optional feature unless `wide` needs one.
    pub fn new(adapter: &Adapter, wide: Wide) -> Result<Self> {
        let required_features = if wide == Wide::Double { wgpu::Features::SHADER_F64 } else { wgpu::Features::empty() };
        let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.handle.request_device(&descriptor)).map_err(failed)?;
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| drop(on_error.set(error.to_string()))));
        device.set_device_lost_callback(move |_, message| drop(on_loss.set(format!("the device was lost: {message}"))));

        let bindings = bindings(&device);
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&bindings)],
            immediate_size: 0,
        });
        let compile = |shader: Shader| {
            let (label, source) = (format!("{shader:?}"), wgpu::ShaderSource::Wgsl(shader.source(wide).into()));
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&label),
                layout: Some(&layout),
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(&label), source }),
                entry_point: Some("main"),
                compilation_options: Default::default(),
                cache: None,
            });
            (shader, pipeline)
        };
        let pipelines = Shader::ALL.into_iter().map(compile).collect();
        let context = Self { device, queue, bindings, pipelines, failure };
        context.check()?;
        Ok(context)
    }

    /// Fails if the device has reported an error.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(failed(cause)))
    }

    pub fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        let usage = usage | wgpu::BufferUsages::COPY_DST;
        let descriptor = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor)
    }

    /// Waits until all that was submitted is done.
    pub fn wait(&self) -> Result<()> {
        self.check()?;
        self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(failed)?;
        self.check()
    }
}

/// The bindings of shaders/common.wgsl.
fn bindings(device: &wgpu::Device) -> wgpu::BindGroupLayout {
    let entry = |binding: u32| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match binding {
                0 => wgpu::BufferBindingType::Uniform,
                _ => wgpu::BufferBindingType::Storage { read_only: binding < 4 },
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    };
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &[0, 1, 2, 3, 4, 5].map(entry),
    })
}
