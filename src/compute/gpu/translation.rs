//! Tests that need no adapter: every shader is valid, and becomes SPIR-V, HLSL and MSL. naga does not check what it
//! writes, and those languages' compilers are not to be had everywhere, so the texts get checks of their own.

use std::collections::BTreeSet;

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use super::shaders::{CallConfig, LayerConfig, RealKind, Shader, Slab, Tiles};
use super::tuning::{Part, choices};

/// The starts of the names of the helpers that naga adds.
const HELPERS: [&str; 4] = ["ZeroValue", "Construct", "Naga", "naga_"];

fn parse(source: &str) -> naga::Module {
    naga::front::wgsl::parse_str(source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)))
}

/// Only Vulkan offers float64, and no other arithmetic may need a feature.
fn validated(source: &str, real: RealKind) -> (naga::Module, ModuleInfo) {
    let module = parse(source);
    let capabilities = if real == RealKind::Double { Capabilities::FLOAT64 } else { Capabilities::empty() };
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
    (module, info)
}

fn hlsl_and_msl((module, info): &(naga::Module, ModuleInfo)) -> [String; 2] {
    let mut hlsl = String::new();
    let reflection =
        hlsl::Writer::new(&mut hlsl, &hlsl::Options::default(), &Default::default()).write(module, info, None).unwrap();
    assert!(reflection.entry_point_names[0].is_ok() && hlsl.contains("[numthreads("));
    let (msl, translation) = msl::write_string(module, info, &msl::Options::default(), &Default::default()).unwrap();
    assert!(translation.entry_point_names[0].is_ok() && msl.contains("kernel void"));
    [hlsl, msl]
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The head of each declaration at the top of a text in HLSL or MSL, less all that stands in square brackets.
fn declarations(text: &str) -> Vec<String> {
    let mut all = vec![String::new()];
    let mut depth = 0;
    for letter in text.lines().filter(|line| !line.trim_start().starts_with(['#', '/'])).flat_map(str::chars) {
        match letter {
            '{' | ';' if depth == 0 => all.push(String::new()),
            '[' => {}
            _ if depth == 0 => all.last_mut().unwrap().push(letter),
            _ => {}
        }
        depth += i32::from("{[".contains(letter)) - i32::from("}]".contains(letter));
    }
    assert_eq!(depth, 0);
    all.retain(|head| words(head).next().is_some_and(|first| first != "using"));
    all
}

/// What a compiler would refuse in such a text: a function, a type or a variable that is defined twice, or a helper that
/// is not defined. Functions of one name may differ in their parameters' types.
fn faults(text: &str) -> Vec<String> {
    let mut defined = BTreeSet::new();
    let mut faults = Vec::new();
    for head in declarations(text) {
        let head = head.split('=').next().unwrap().split(" : register").next().unwrap();
        let (name, parameters) = head.split_once('(').unwrap_or((head, ""));
        let without_name = |parameter: &str| words(parameter).rev().skip(1).collect::<Vec<_>>().join(" ");
        let types: Vec<String> = parameters.split(',').map(without_name).collect();
        let name = words(name).next_back().unwrap().to_owned();
        if !defined.insert((name.clone(), types)) {
            faults.push(format!("{name} is defined twice"));
        }
    }
    let called = text.split('(').filter_map(|before| words(before).next_back().filter(|word| before.ends_with(word)));
    for helper in called.filter(|name| HELPERS.iter().any(|start| name.starts_with(start))).collect::<BTreeSet<_>>() {
        if defined.iter().all(|(name, _)| name != helper) {
            faults.push(format!("{helper} is not defined"));
        }
    }
    faults
}

#[test]
fn every_variant_of_every_shader_translates_to_spirv_and_to_sound_hlsl_and_msl() {
    let mut seen = BTreeSet::new();
    let tiled = |real| Part::ALL.into_iter().flat_map(move |part| choices(real, part, Tiles::usual(real)));
    for (real, tiles) in RealKind::ALL.into_iter().flat_map(|real| tiled(real).map(move |tiles| (real, tiles))) {
        let shaders = Shader::ALL.into_iter().map(|shader| (shader, shader.real(real)));
        for (shader, real) in shaders.filter(|(shader, real)| seen.insert(shader.source(*real, tiles))) {
            println!("{shader:?} in {real:?} with {tiles:?}");
            let shader = validated(&shader.source(real, tiles), real);
            let mut layouts = naga::proc::Layouter::default();
            layouts.update(shader.0.to_ctx()).unwrap();
            let shared = shader.0.global_variables.iter().filter(|(_, own)| own.space == naga::AddressSpace::WorkGroup);
            let used = shared.filter(|(handle, _)| !shader.1.get_entry_point(0)[*handle].is_empty());
            let bytes: u32 = used.map(|(_, own)| layouts[own.ty].size).sum();
            assert!(bytes <= wgpu::Limits::default().max_compute_workgroup_storage_size, "{bytes} bytes");
            spv::write_vec(&shader.0, &shader.1, &spv::Options::default(), None).unwrap();
            if real != RealKind::Double {
                hlsl_and_msl(&shader).iter().for_each(|text| assert_eq!(faults(text), [""; 0], "{text}"));
            }
        }
    }
}

#[test]
fn a_definition_that_is_repeated_or_missing_is_found() {
    let source = Shader::Backward.source(RealKind::Single, Tiles::usual(RealKind::Single));
    let [hlsl, _] = hlsl_and_msl(&validated(&source.replace("= zero()", "= Real()"), RealKind::Single));
    assert_eq!(faults(&hlsl), ["ZeroValuefloat4 is defined twice"]);

    let texts = hlsl_and_msl(&validated(&source, RealKind::Single));
    for text in &texts {
        assert_eq!(faults(&format!("{text}\nstruct Pair {{ int a; }};")), ["Pair is defined twice"]);
        assert_eq!(
            faults(&format!("{text}\nint f(int a) {{}} int f(uint a) {{}} int f(int b) {{}}")),
            ["f is defined twice"]
        );
        assert!(faults(&text.repeat(2)).contains(&"exactly is defined twice".to_owned()));
    }
    assert_eq!(faults(&texts[0].replacen("ZeroValuefloat4(", "Other(", 1)), ["ZeroValuefloat4 is not defined"]);
}

#[test]
fn the_host_lays_structures_out_as_the_shaders_do() {
    let module = parse(&Shader::Reduce.source(RealKind::Paired, Tiles::usual(RealKind::Paired)));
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
