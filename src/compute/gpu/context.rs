//! An open device, and a count of what it has been asked to do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::adapter::{Adapter, needed, one_at_a_time};
use super::layout::{Budget, MAX_BINDING_BYTES, cost};
use super::shaders::RealKind;
use super::submission::{Load, Queue, SubmissionSize, Submitter};
use super::workspace::GpuWorkspace;
use crate::error::{Error, Result};

/// A device that finishes no submission in this time has hung. Submissions are sized to take a small part of a second.
pub const TIMEOUT: Duration = Duration::from_secs(120);
/// The rate that is assumed until one is measured, in float32 operations a second: below any integrated GPU's.
const MIN_RATE: f64 = 2e10;

pub struct GpuContext {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub bindings: wgpu::BindGroupLayout,
    pub layout: wgpu::PipelineLayout,
    pub budget: Budget,
    /// The size of a submission in each arithmetic.
    pub submission_sizes: [Arc<SubmissionSize>; RealKind::ALL.len()],
    /// The idle workspaces.
    pub workspaces: Mutex<Vec<GpuWorkspace>>,
    submitter: Submitter<Self>,
    /// The first error that the device reported.
    failure: Arc<OnceLock<String>>,
    counts: Mutex<Counts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub dispatches: usize,
    pub submissions: usize,
    pub round_trips: usize,
    pub bytes_written: usize,
    pub bytes_read: usize,
    pub buffers: usize,
    pub pipelines: usize,
}

pub fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Device(format!("the GPU failed: {cause}"))
}

impl GpuContext {
    /// Opens the adapter with no optional feature but float64 if that is asked for.
    pub fn new(adapter: &Adapter, float64: bool) -> Result<Self> {
        let required_features = if float64 { wgpu::Features::SHADER_F64 } else { wgpu::Features::empty() };
        let required_limits = needed(&adapter.handle.limits());
        let binding_bytes = required_limits.max_storage_buffer_binding_size.min(required_limits.max_buffer_size / 2);
        let budget = Budget::new(binding_bytes.min(MAX_BINDING_BYTES as u64) as usize);
        let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let opened = one_at_a_time(|| pollster::block_on(adapter.handle.request_device(&descriptor)));
        let (device, queue) = opened.map_err(failed)?;
        let failure = Arc::new(OnceLock::new());
        let on_error = failure.clone();
        let on_loss = failure.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| drop(on_error.set(error.to_string()))));
        device.set_device_lost_callback(move |_, message| drop(on_loss.set(format!("the device was lost: {message}"))));

        let bindings = bindings(&device);
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label: None,
            bind_group_layouts: &[Some(&bindings)],
            immediate_size: 0,
        });
        Ok(Self {
            device,
            queue,
            bindings,
            layout,
            budget,
            submission_sizes: RealKind::ALL.map(|real| SubmissionSize::new(MIN_RATE / cost(real) as f64)),
            workspaces: Mutex::default(),
            submitter: Submitter::new(),
            failure,
            counts: Mutex::default(),
        })
    }

    /// Fails if the device has reported an error.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(failed(cause)))
    }

    pub fn count<T>(&self, change: impl FnOnce(&mut Counts) -> T) -> T {
        change(&mut self.counts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Makes a buffer. One for the host to write to comes mapped.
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

    /// Has the device do the `commands` in their order, beside those of other threads, and waits for that.
    pub fn run(&self, commands: Vec<(wgpu::CommandBuffer, Load)>) -> Result<()> {
        self.submitter.run(self, commands)
    }

    /// Waits until all that has been written to the queue is on the device.
    pub fn flush(&self) -> Result<()> {
        let nothing = self.device.create_command_encoder(&Default::default()).finish();
        self.run(vec![(nothing, Load::new(&self.submission_sizes[0], 0))])
    }

    /// Notes a failure, so that every other thread meets it too.
    fn fail(&self, cause: impl ToString) -> Error {
        failed(self.failure.get_or_init(|| cause.to_string()))
    }
}

impl Queue for GpuContext {
    type Commands = wgpu::CommandBuffer;
    type Submission = wgpu::SubmissionIndex;

    fn submit(&self, commands: Vec<Self::Commands>) -> Result<Self::Submission> {
        self.check()?;
        self.count(|counts| counts.submissions += 1);
        // wgpu panics if it is to map a buffer that a lost device has destroyed.
        let submission = catch_unwind(AssertUnwindSafe(|| self.queue.submit(commands)));
        self.check()?;
        submission.ok().flatten().ok_or_else(|| self.fail("it refused a submission"))
    }

    fn wait(&self, submission: Self::Submission) -> Result<()> {
        self.check()?;
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(TIMEOUT) };
        // wgpu panics if it is the wait that finds the device lost.
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(wait))) {
            Ok(Ok(_)) => self.check(),
            Ok(Err(wgpu::PollError::Timeout)) => {
                Err(self.fail(format!("it has finished nothing for {} seconds", TIMEOUT.as_secs())))
            }
            Ok(Err(error)) => Err(self.fail(error)),
            Err(_) => Err(self.fail("the device was lost")),
        }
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
                _ => wgpu::BufferBindingType::Storage { read_only: binding < 5 },
            },
            has_dynamic_offset: binding < 2,
            min_binding_size: None,
        },
        count: None,
    };
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &[0, 1, 2, 3, 4, 5, 6].map(entry),
    })
}
