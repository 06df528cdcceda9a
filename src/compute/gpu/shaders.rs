//! Puts the shaders' sources together, and mirrors the structures that they share with the host.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::compute::{KERNEL_SLOPE, SINGLE_POLYNOMIAL, WIDE_POLYNOMIAL};

/// The quads of rows in one partial sum. It fixes the order of every sum.
pub const CHUNK_QUADS: usize = 64;
/// The quads of rows in a workgroup of `pull`.
pub const PULL_QUADS: usize = 16;

/// Where the count of submissions wraps. float32 holds it exactly.
pub const TICKS: usize = 1 << 20;

/// What the shaders' `Real` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Single,
    Double,
    Paired,
}

/// How the work is cut up. None of it changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiles {
    /// Invocations in a workgroup of the passes that share no memory.
    pub workgroup: usize,
    /// `TILE` and `DEPTH` of shaders/tiles.wgsl.
    pub tile: usize,
    pub depth: usize,
    /// A slab's scratch space, if it can be that small. It may then stay in the device's cache.
    pub slab_bytes: usize,
}

impl Tiles {
    /// Wide numbers always get these, which fill the workgroup memory that every device has.
    pub const USUAL: Self = Self { workgroup: 64, tile: 8, depth: 4, slab_bytes: 32 << 20 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shader {
    Compose,
    Misfit,
    KnotGram,
    Gram,
    Whiten,
    Cross,
    Fitted,
    Spread,
    Moments,
    Pull,
    Reduce,
    Tick,
    Peak,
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
        Self::KnotGram,
        Self::Gram,
        Self::Whiten,
        Self::Cross,
        Self::Fitted,
        Self::Spread,
        Self::Moments,
        Self::Pull,
        Self::Reduce,
        Self::Tick,
        Self::Peak,
    ];

    pub fn source(self, arithmetic: Arithmetic, tiles: Tiles) -> String {
        let (directive, real) = match arithmetic {
            Arithmetic::Single => ("", wgsl!("real/single", "real/native")),
            Arithmetic::Double => ("enable wgpu_f64;\n", wgsl!("real/double", "real/native", "real/wide")),
            Arithmetic::Paired => ("", wgsl!("real/paired", "real/wide")),
        };
        let pass = match self {
            Self::Compose => wgsl!("kernel", "compose"),
            Self::Misfit => wgsl!("misfit"),
            Self::KnotGram => wgsl!("kernel", "knot_gram"),
            Self::Gram => wgsl!("kernel", "gram"),
            Self::Whiten => wgsl!("tiles", "whiten"),
            Self::Cross => wgsl!("tiles", "cross"),
            Self::Fitted => wgsl!("fitted"),
            Self::Spread => wgsl!("tiles", "spread"),
            Self::Moments => wgsl!("kernel", "moments"),
            Self::Pull => wgsl!("kernel", "pull"),
            Self::Reduce => wgsl!("reduce"),
            Self::Tick => wgsl!("tick"),
            Self::Peak => wgsl!("peak"),
        };
        [directive, &constants(tiles), wgsl!("common", "real/pair", "block"), real, pass].concat()
    }
}

fn constants(Tiles { workgroup, tile, depth, .. }: Tiles) -> String {
    let pair = |value: f64| format!("vec2f({:e}, {:e})", f64::from(high(value)), f64::from(low(value)));
    let counts = [
        ("WORKGROUP", workgroup),
        ("TILE", tile),
        ("DEPTH", depth),
        ("CHUNK_QUADS", CHUNK_QUADS),
        ("PULL_QUADS", PULL_QUADS),
        ("TICKS", TICKS),
        ("WIDE_TERMS", WIDE_POLYNOMIAL.len()),
    ];
    format!(
        "{}const KERNEL_SLOPE = {};\nconst SINGLE = array({});\nconst WIDE_POLYNOMIAL = array({});\n",
        counts.map(|(name, count)| format!("const {name} = {count}u;\n")).concat(),
        pair(KERNEL_SLOPE),
        SINGLE_POLYNOMIAL.map(|term| format!("{term:e}f")).join(", "),
        WIDE_POLYNOMIAL.map(pair).join(", ")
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

mirror!(Step { slot, slots, capacity, low_parameters, low_scratch, span_start, span_end, collapsed, inputs, zero });

mirror!(Slab { first_quad, rows, page_quads });

mirror!(Plan {
    nodes,
    inputs,
    knot_quads,
    reads_rows,
    half_rows,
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
    pulls,
    source,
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

    fn parse(shader: Shader, arithmetic: Arithmetic) -> naga::Module {
        let source = shader.source(arithmetic, Tiles::USUAL);
        naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)))
    }

    #[test]
    fn every_shader_is_valid_and_only_the_float64_ones_need_a_feature() {
        for shader in Shader::ALL {
            for arithmetic in [Arithmetic::Single, Arithmetic::Paired, Arithmetic::Double] {
                let capabilities =
                    if arithmetic == Arithmetic::Double { Capabilities::FLOAT64 } else { Capabilities::empty() };
                let result = Validator::new(ValidationFlags::all(), capabilities).validate(&parse(shader, arithmetic));
                assert!(result.is_ok(), "{shader:?} in {arithmetic:?}: {result:?}");
            }
        }
    }

    #[test]
    fn the_host_lays_structures_out_as_the_shaders_do() {
        let module = parse(Shader::Reduce, Arithmetic::Paired);
        for (name, offsets, size) in [
            ("Step", Step::OFFSETS, size_of::<Step>()),
            ("Slab", Slab::OFFSETS, size_of::<Slab>()),
            ("Plan", Plan::OFFSETS, size_of::<Plan>()),
        ] {
            let (_, found) = module.types.iter().find(|(_, kind)| kind.name.as_deref() == Some(name)).unwrap();
            let naga::TypeInner::Struct { members, span } = &found.inner else { panic!("{name} is no structure") };
            let members: Vec<_> = members.iter().map(|m| (m.name.as_deref().unwrap(), m.offset as usize)).collect();
            assert_eq!((members.as_slice(), *span as usize), (offsets, size));
        }
    }
}
