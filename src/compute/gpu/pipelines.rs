//! The shaders compiled for one device, each once and only if it is used.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::prelude::*;

use super::checks::Tested;
use super::context::{GpuContext, failed};
use super::shaders::{RealKind, Shader, Tiles};
use crate::error::Result;

/// A pipeline, or why the driver has refused it.
type Compiled = std::result::Result<wgpu::ComputePipeline, String>;

pub struct Pipelines {
    pub context: Arc<GpuContext>,
    tiles: [Tiles; RealKind::ALL.len()],
    compiled: [[OnceLock<Compiled>; Shader::ALL.len()]; RealKind::ALL.len()],
    /// By source. Pipelines with other tiles share it.
    known: Arc<Mutex<HashMap<String, Compiled>>>,
    /// The tests that they have passed.
    pub passed: Mutex<HashSet<Tested>>,
}

impl Pipelines {
    pub fn new(context: Arc<GpuContext>) -> Arc<Self> {
        let tiles = RealKind::ALL.map(Tiles::usual);
        Arc::new(Self { context, tiles, compiled: Default::default(), known: Arc::default(), passed: Mutex::default() })
    }

    /// These pipelines with other tiles for one arithmetic.
    pub fn tiled(&self, real: RealKind, tiles: Tiles) -> Arc<Self> {
        let mut new = self.copy();
        new.tiles[real as usize] = tiles;
        new.compiled[real as usize] = Default::default();
        Arc::new(new)
    }

    fn copy(&self) -> Self {
        let Self { context, tiles, compiled, known, .. } = self;
        Self {
            context: context.clone(),
            tiles: *tiles,
            compiled: compiled.clone(),
            known: known.clone(),
            passed: Mutex::default(),
        }
    }

    pub fn tiles(&self, real: RealKind) -> Tiles {
        self.tiles[real as usize]
    }

    /// The shader, for a pass in that arithmetic. If the driver cannot compile it, the others still serve.
    pub fn get(&self, shader: Shader, real: RealKind) -> Result<&wgpu::ComputePipeline> {
        let real = shader.real(real);
        let compiled = self.compiled[real as usize][shader as usize]
            .get_or_init(|| self.compile(shader, shader.source(real, self.tiles(real))));
        compiled.as_ref().map_err(|cause| failed(format!("{shader:?} in {} does not compile: {cause}", real.name())))
    }

    /// Compiles side by side those of the `shaders` that are new. A driver takes up to seconds for one.
    pub fn prepare(&self, shaders: impl Iterator<Item = Shader>, real: RealKind) {
        let is_new = |shader: &Shader| self.compiled[shader.real(real) as usize][*shader as usize].get().is_none();
        let new: HashSet<Shader> = shaders.filter(is_new).collect();
        new.into_par_iter().for_each(|shader| drop(self.get(shader, real)));
    }

    /// These pipelines with one shader's source changed, as a faulty driver would compile it.
    #[cfg(test)]
    pub fn with_fault(&self, shader: Shader, real: RealKind, [sound, faulty]: [&str; 2]) -> Arc<Self> {
        let source = shader.source(real, self.tiles(real));
        assert!(source.contains(sound), "{shader:?} has no {sound}");
        let mut new = self.copy();
        new.compiled[real as usize][shader as usize] = self.compile(shader, source.replace(sound, faulty)).into();
        Arc::new(new)
    }

    fn compile(&self, shader: Shader, source: String) -> Compiled {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(compiled) = known().get(&source) {
            return compiled.clone();
        }
        let GpuContext { device, layout, .. } = &*self.context;
        self.context.count(|counts| counts.pipelines += 1);
        let label = format!("{shader:?}");
        let scopes =
            [wgpu::ErrorFilter::Internal, wgpu::ErrorFilter::Validation].map(|kind| device.push_error_scope(kind));
        let module =
            wgpu::ShaderModuleDescriptor { label: Some(&label), source: wgpu::ShaderSource::Wgsl((&source).into()) };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&label),
            layout: Some(layout),
            module: &device.create_shader_module(module),
            entry_point: Some("main"),
            // Every entry that reaches a result is written first, and some drivers clear slowly.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        let compiled = errors.first().map_or(Ok(pipeline), |error| Err(error.to_string()));
        known().entry(source).or_insert(compiled).clone()
    }
}
