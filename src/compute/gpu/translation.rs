//! Tests that need no adapter: every shader is valid, and becomes SPIR-V, HLSL and MSL.

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::shaders::{CallConfig, LayerConfig, RealKind, Shader, Slab, Tiles};

fn parse(shader: Shader, real: RealKind) -> naga::Module {
    let source = shader.source(real, Tiles::USUAL);
    naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)))
}

/// Only Vulkan offers float64, and no other arithmetic may need a feature.
#[test]
fn every_shader_translates_to_spirv_hlsl_and_msl() {
    for (shader, real) in
        Shader::ALL.into_iter().flat_map(|shader| RealKind::ALL.map(|real| (shader, shader.real(real))))
    {
        let name = format!("{shader:?} in {real:?}");
        let module = parse(shader, real);
        let capabilities = if real == RealKind::Double { Capabilities::FLOAT64 } else { Capabilities::empty() };
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).expect(&name);
        spv::write_vec(&module, &info, &spv::Options::default(), None).expect(&name);
        if real == RealKind::Double {
            continue;
        }
        let mut text = String::new();
        let reflection = hlsl::Writer::new(&mut text, &hlsl::Options::default(), &Default::default())
            .write(&module, &info, None)
            .expect(&name);
        assert!(reflection.entry_point_names[0].is_ok() && text.contains("[numthreads("), "{name}");
        let (text, translation) =
            msl::write_string(&module, &info, &msl::Options::default(), &Default::default()).expect(&name);
        assert!(translation.entry_point_names[0].is_ok() && text.contains("kernel void"), "{name}");
    }
}

#[test]
fn the_host_lays_structures_out_as_the_shaders_do() {
    let module = parse(Shader::Reduce, RealKind::Paired);
    for (name, offsets, size) in [
        ("CallConfig", CallConfig::OFFSETS, size_of::<CallConfig>()),
        ("Slab", Slab::OFFSETS, size_of::<Slab>()),
        ("LayerConfig", LayerConfig::OFFSETS, size_of::<LayerConfig>()),
    ] {
        let (_, found) = module.types.iter().find(|(_, kind)| kind.name.as_deref() == Some(name)).unwrap();
        let naga::TypeInner::Struct { members, span } = &found.inner else { panic!("{name} is no structure") };
        let members: Vec<_> = members.iter().map(|m| (m.name.as_deref().unwrap(), m.offset as usize)).collect();
        assert_eq!((members.as_slice(), *span as usize), (offsets, size));
    }
}
