//! Puts the shaders' sources together, and mirrors the structures that they share with the host.

use bytemuck::{Pod, Zeroable};

use crate::compute::{KERNEL_SLOPE, SINGLE_POLYNOMIAL, WIDE_POLYNOMIAL};

pub const WORKGROUP: usize = 64;
/// The quads of rows in one partial sum. It fixes the order of every sum.
pub const CHUNK_QUADS: usize = 64;

/// The arithmetic of the precise passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wide {
    Double,
    Paired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shader {
    Compose,
    Misfit,
    WideCompose,
    WideMisfit,
    KnotGram,
    Gram,
    Whiten,
    Cross,
    Fitted,
    Spread,
    Moments,
    Pull,
    Reduce,
}

macro_rules! wgsl {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),*)
    };
}

impl Shader {
    pub const ALL: [Self; 13] = [
        Self::Compose,
        Self::Misfit,
        Self::WideCompose,
        Self::WideMisfit,
        Self::KnotGram,
        Self::Gram,
        Self::Whiten,
        Self::Cross,
        Self::Fitted,
        Self::Spread,
        Self::Moments,
        Self::Pull,
        Self::Reduce,
    ];

    pub fn source(self, wide: Wide) -> String {
        let (directive, real) = match (self, wide) {
            (Self::WideCompose | Self::WideMisfit | Self::KnotGram, Wide::Double) => {
                ("enable wgpu_f64;\n", wgsl!("real/double", "real/wide", "real/load"))
            }
            (Self::WideCompose | Self::WideMisfit | Self::KnotGram, Wide::Paired) => {
                ("", wgsl!("real/paired", "real/wide", "real/load"))
            }
            (Self::Compose | Self::Misfit, _) => ("", wgsl!("real/single", "real/load")),
            _ => ("", ""),
        };
        let pass = match self {
            Self::Compose | Self::WideCompose => wgsl!("compose"),
            Self::Misfit | Self::WideMisfit => wgsl!("misfit"),
            Self::KnotGram => wgsl!("knot_gram"),
            Self::Gram => wgsl!("gram"),
            Self::Whiten => wgsl!("whiten"),
            Self::Cross => wgsl!("cross"),
            Self::Fitted => wgsl!("fitted"),
            Self::Spread => wgsl!("spread"),
            Self::Moments => wgsl!("moments"),
            Self::Pull => wgsl!("pull"),
            Self::Reduce => wgsl!("reduce"),
        };
        [directive, &constants(), wgsl!("common"), real, pass].concat()
    }
}

fn constants() -> String {
    let terms = WIDE_POLYNOMIAL.map(|term| format!("vec2f({:e}, {:e})", f64::from(high(term)), f64::from(low(term))));
    format!(
        "const WORKGROUP = {WORKGROUP}u;\nconst CHUNK_QUADS = {CHUNK_QUADS}u;\nconst KERNEL_SLOPE = {KERNEL_SLOPE};\n\
         const SINGLE = array({});\nconst WIDE_TERMS = {}u;\nconst WIDE_POLYNOMIAL = array({});\n",
        SINGLE_POLYNOMIAL.map(|term| format!("{term:e}f")).join(", "),
        terms.len(),
        terms.join(", ")
    )
}

/// The float32 nearest to a value.
pub fn high(value: f64) -> f32 {
    value as f32
}

/// What `high` leaves over.
pub fn low(value: f64) -> f32 {
    (value - f64::from(high(value))) as f32
}

/// Declares the host's copy of a structure in shaders/common.wgsl, which documents its fields.
macro_rules! mirror {
    ($name:ident { $($field:ident),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: u32),*
        }

        #[cfg(test)]
        impl $name {
            pub const OFFSETS: &[(&str, usize)] = &[$((stringify!($field), std::mem::offset_of!($name, $field))),*];
        }
    };
}

mirror!(Step {
    slot,
    slots,
    first_quad,
    rows,
    capacity,
    page_quads,
    low_parameters,
    span_start,
    span_end,
    collapsed,
    inputs,
    zero
});

mirror!(Plan {
    nodes,
    inputs,
    knot_quads,
    reads_rows,
    centres,
    scales,
    weights,
    offsets,
    whitener,
    feature_offsets,
    spread,
    mean,
    seed_weights,
    values,
    low_values,
    pulls,
    source,
    low_source,
    source_pulls,
    gram,
    features,
    partials,
    length,
    totals,
    moments,
});

#[cfg(test)]
mod tests {
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::*;

    fn parse(shader: Shader, wide: Wide) -> naga::Module {
        let source = shader.source(wide);
        naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)))
    }

    #[test]
    fn every_shader_is_valid_and_only_the_float64_ones_need_a_feature() {
        for shader in Shader::ALL {
            for (wide, capabilities) in [(Wide::Paired, Capabilities::empty()), (Wide::Double, Capabilities::FLOAT64)] {
                let result = Validator::new(ValidationFlags::all(), capabilities).validate(&parse(shader, wide));
                assert!(result.is_ok(), "{shader:?} with {wide:?}: {result:?}");
            }
        }
    }

    #[test]
    fn the_host_lays_structures_out_as_the_shaders_do() {
        let module = parse(Shader::Reduce, Wide::Paired);
        for (name, offsets, size) in
            [("Step", Step::OFFSETS, size_of::<Step>()), ("Plan", Plan::OFFSETS, size_of::<Plan>())]
        {
            let (_, found) = module.types.iter().find(|(_, kind)| kind.name.as_deref() == Some(name)).unwrap();
            let naga::TypeInner::Struct { members, span } = &found.inner else { panic!("{name} is no structure") };
            let members: Vec<_> = members.iter().map(|m| (m.name.as_deref().unwrap(), m.offset as usize)).collect();
            assert_eq!((members.as_slice(), *span as usize), (offsets, size));
        }
    }
}
