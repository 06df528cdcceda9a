//! The shaders compiled for one device, each once and only if it is used.

use std::sync::{Arc, OnceLock};

use super::context::Context;
use super::shaders::{Arithmetic, Shader, Tiles};

pub struct Pipelines {
    pub context: Arc<Context>,
    /// That of the precise passes.
    pub wide: Arithmetic,
    /// For float32.
    pub tiles: Tiles,
    /// In float32, then wide.
    pub(super) compiled: [[OnceLock<wgpu::ComputePipeline>; Shader::ALL.len()]; 2],
}

impl Pipelines {
    pub fn new(context: Arc<Context>, wide: Arithmetic, tiles: Tiles) -> Arc<Self> {
        Arc::new(Self { context, wide, tiles, compiled: Default::default() })
    }

    /// The same with other tiles.
    pub fn tiled(&self, tiles: Tiles) -> Arc<Self> {
        let compiled = [Default::default(), self.compiled[1].clone()];
        Arc::new(Self { context: self.context.clone(), wide: self.wide, tiles, compiled })
    }

    pub fn tiles(&self, wide: bool) -> Tiles {
        if wide { Tiles { slab_bytes: self.tiles.slab_bytes, ..Tiles::USUAL } } else { self.tiles }
    }

    pub fn get(&self, shader: Shader, wide: bool) -> &wgpu::ComputePipeline {
        self.compiled[usize::from(wide)][shader as usize].get_or_init(|| {
            let Context { device, layout, .. } = &*self.context;
            self.context.count(|counts| counts.pipelines += 1);
            let source = shader.source(if wide { self.wide } else { Arithmetic::Single }, self.tiles(wide));
            let (label, source) = (format!("{shader:?}"), wgpu::ShaderSource::Wgsl(source.into()));
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&label),
                layout: Some(layout),
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(&label), source }),
                entry_point: Some("main"),
                compilation_options: Default::default(),
                cache: None,
            })
        })
    }
}
