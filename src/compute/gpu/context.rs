//! An open device, and a count of what it has been asked to do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::adapter::Adapter;
use crate::error::{Error, Result};

pub struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub bindings: wgpu::BindGroupLayout,
    pub layout: wgpu::PipelineLayout,
    /// The first error that the device reported.
    failure: Arc<OnceLock<String>>,
    counts: Mutex<Counts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Besides the one that ends each submission.
    pub dispatches: usize,
    pub submissions: usize,
    pub round_trips: usize,
    pub bytes_read: usize,
    pub buffers: usize,
    pub pipelines: usize,
}

pub fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Device(format!("the GPU failed: {cause}"))
}

impl Context {
    /// Opens the adapter with wgpu's default limits, and with no optional feature but float64 if that is asked for.
    pub fn new(adapter: &Adapter, float64: bool) -> Result<Self> {
        let required_features = if float64 { wgpu::Features::SHADER_F64 } else { wgpu::Features::empty() };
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
        Ok(Self { device, queue, bindings, layout, failure, counts: Mutex::default() })
    }

    /// Fails if the device has reported an error.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(failed(cause)))
    }

    pub fn count<T>(&self, change: impl FnOnce(&mut Counts) -> T) -> T {
        change(&mut self.counts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// A buffer for the host to write to comes mapped.
    pub fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.count(|counts| counts.buffers += 1);
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let usage =
            usage | if mapped_at_creation { wgpu::BufferUsages::COPY_SRC } else { wgpu::BufferUsages::COPY_DST };
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation,
        })
    }

    pub fn submit(&self, commands: Option<wgpu::CommandEncoder>) -> Result<wgpu::SubmissionIndex> {
        let submission = self.queue.submit(commands.map(wgpu::CommandEncoder::finish));
        self.check()?;
        submission.ok_or_else(|| failed("it refused a submission"))
    }

    /// Waits until a submission is done.
    pub fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.check()?;
        // wgpu panics if it is the wait that finds the device lost.
        let poll = || self.device.poll(wgpu::PollType::Wait { submission_index: Some(submission), timeout: None });
        catch_unwind(AssertUnwindSafe(poll)).map_err(|_| failed("the device was lost"))?.map_err(failed)?;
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
                0 | 1 => wgpu::BufferBindingType::Uniform,
                _ => wgpu::BufferBindingType::Storage { read_only: binding < 6 },
            },
            has_dynamic_offset: binding < 2,
            min_binding_size: None,
        },
        count: None,
    };
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &[0, 1, 2, 3, 4, 5, 6, 7].map(entry),
    })
}
