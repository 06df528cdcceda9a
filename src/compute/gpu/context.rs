//! An open device, and a count of what it has been asked to do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::adapter::{Adapter, needed};
use super::layout::{Budget, MAX_BINDING_BYTES};
use crate::error::{Error, Result};

/// A device that finishes no submission in this time has hung. Submissions are sized to take a small part of a second.
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct GpuContext {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub bindings: wgpu::BindGroupLayout,
    pub layout: wgpu::PipelineLayout,
    pub budget: Budget,
    /// The waits that have ended, on any thread.
    finished: AtomicUsize,
    /// The first error that the device reported.
    failure: Arc<OnceLock<String>>,
    counts: Mutex<Counts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The dispatches, besides the one that ends each submission.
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

impl GpuContext {
    /// Opens the adapter with no optional feature but float64 if that is asked for.
    pub fn new(adapter: &Adapter, float64: bool) -> Result<Self> {
        let required_features = if float64 { wgpu::Features::SHADER_F64 } else { wgpu::Features::empty() };
        let required_limits = needed(&adapter.handle.limits());
        let binding_bytes = required_limits.max_storage_buffer_binding_size.min(required_limits.max_buffer_size / 2);
        let budget = Budget::new(binding_bytes.min(MAX_BINDING_BYTES as u64) as usize);
        let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.handle.request_device(&descriptor)).map_err(failed)?;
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
            finished: AtomicUsize::new(0),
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

    pub fn submit(&self, commands: Option<wgpu::CommandEncoder>) -> Result<wgpu::SubmissionIndex> {
        let submission = self.queue.submit(commands.map(wgpu::CommandEncoder::finish));
        self.check()?;
        submission.ok_or_else(|| failed("it refused a submission"))
    }

    /// Waits until a submission is done.
    pub fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.check()?;
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(TIMEOUT) };
        // wgpu panics if it is the wait that finds the device lost.
        let poll = || catch_unwind(AssertUnwindSafe(|| self.device.poll(wait.clone())));
        wait_while_busy(&self.finished, || match poll().map_err(|_| failed("the device was lost"))? {
            Err(wgpu::PollError::Timeout) => Ok(false),
            result => result.map(|_| true).map_err(failed),
        })?;
        self.check()
    }
}

/// Waits again for as long as other waits have `finished` meanwhile: their submissions may be ahead in the queue.
fn wait_while_busy(finished: &AtomicUsize, mut wait: impl FnMut() -> Result<bool>) -> Result<()> {
    loop {
        let before = finished.load(Ordering::Relaxed);
        if wait()? {
            finished.fetch_add(1, Ordering::Relaxed);
            return Ok(());
        }
        if finished.load(Ordering::Relaxed) == before {
            return Err(failed(format!("it has finished nothing for {} seconds", TIMEOUT.as_secs())));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_ends_once_the_whole_device_stands_still() {
        let (finished, mut waits) = (AtomicUsize::new(0), 0);
        let busy_twice = || {
            waits += 1;
            finished.fetch_add(usize::from(waits < 3), Ordering::Relaxed);
            Ok(false)
        };
        assert!(wait_while_busy(&finished, busy_twice).unwrap_err().to_string().contains("finished nothing"));
        assert_eq!(waits, 3);
    }
}
