//! The shaders compiled for one device, each once and only if it is used.

use std::sync::{Arc, OnceLock};

use super::context::GpuContext;
use super::shaders::{RealKind, Shader, Tiles};

pub struct Pipelines {
    pub context: Arc<GpuContext>,
    /// The tiles of the float32 shaders.
    pub tiles: Tiles,
    compiled: [[OnceLock<wgpu::ComputePipeline>; Shader::ALL.len()]; RealKind::ALL.len()],
}

impl Pipelines {
    pub fn new(context: Arc<GpuContext>) -> Arc<Self> {
        Arc::new(Self { context, tiles: Tiles::USUAL, compiled: Default::default() })
    }

    /// These pipelines with other tiles.
    pub fn tiled(&self, tiles: Tiles) -> Arc<Self> {
        let mut compiled = self.compiled.clone();
        if (Tiles { slab_bytes: tiles.slab_bytes, ..self.tiles }) != tiles {
            compiled[RealKind::Single as usize] = Default::default();
        }
        Arc::new(Self { context: self.context.clone(), tiles, compiled })
    }

    pub fn tiles(&self, real: RealKind) -> Tiles {
        if real.exceeds_f32() { Tiles { slab_bytes: self.tiles.slab_bytes, ..Tiles::USUAL } } else { self.tiles }
    }

    /// The shader, for a pass in that arithmetic.
    pub fn get(&self, shader: Shader, real: RealKind) -> &wgpu::ComputePipeline {
        let real = shader.real(real);
        self.compiled[real as usize][shader as usize]
            .get_or_init(|| self.compile(shader, shader.source(real, self.tiles(real))))
    }

    /// These pipelines with one shader's source changed, as a faulty driver would compile it.
    #[cfg(test)]
    pub fn with_fault(&self, shader: Shader, real: RealKind, [sound, faulty]: [&str; 2]) -> Arc<Self> {
        let source = shader.source(real, self.tiles(real));
        assert!(source.contains(sound), "{shader:?} has no {sound}");
        let mut compiled = self.compiled.clone();
        compiled[real as usize][shader as usize] = self.compile(shader, source.replace(sound, faulty)).into();
        Arc::new(Self { context: self.context.clone(), tiles: self.tiles, compiled })
    }

    fn compile(&self, shader: Shader, source: String) -> wgpu::ComputePipeline {
        let GpuContext { device, layout, .. } = &*self.context;
        self.context.count(|counts| counts.pipelines += 1);
        let label = format!("{shader:?}");
        let source = wgpu::ShaderSource::Wgsl(source.into());
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&label),
            layout: Some(layout),
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(&label), source }),
            entry_point: Some("main"),
            // Every entry that reaches a result is written first, and some drivers clear slowly.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        })
    }
}
