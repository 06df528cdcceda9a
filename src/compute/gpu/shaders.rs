//! Puts the shaders' sources together, and mirrors the structures that they share with the host.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::compute::exponential::{KERNEL_SLOPE, SINGLE_POLYNOMIAL};

/// The quads of rows that one workgroup sums over. It fixes the order of every sum.
pub const CHUNK_QUADS: usize = 64;
/// The quads of rows in a workgroup of `pull`.
pub const PULL_QUADS: usize = 16;
/// The vectors that hold a chain's misfit.
pub const SQUARES: usize = 8;
/// The bins of their partial sums, and so the most chunks in a band.
pub const SQUARE_BINS: usize = 16_384;
/// The entries in the wide exponential's table.
pub const POWERS: usize = 256;
/// What split features lie on. They are at most 1, so a chunk's sum of their products is exact.
pub const FEATURE_GRID: f64 = 1.0 / 256.0;

/// Where the count of submissions wraps. float32 holds it exactly.
pub const TICKS: usize = 1 << 20;

/// The arithmetic of a shader: one of the files in shaders/real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Real {
    Single,
    Split,
    Paired,
    Double,
}

impl Real {
    pub const ALL: [Self; 4] = [Self::Single, Self::Split, Self::Paired, Self::Double];

    /// Whether its numbers have low halves in the buffers.
    pub fn exceeds_f32(self) -> bool {
        self != Self::Single
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Single => "float32",
            Self::Split => "split",
            Self::Paired => "paired",
            Self::Double => "float64",
        }
    }
}

/// How the work is cut up. None of it changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiles {
    /// Invocations in a workgroup of the passes that share no memory.
    pub workgroup: usize,
    /// `TILE` and `DEPTH` of shaders/tiles.wgsl.
    pub tile: usize,
    pub depth: usize,
    /// What one chain's matrices take for a slab. A large one fills a card, and a small one may stay in its cache.
    pub slab_bytes: usize,
}

impl Tiles {
    /// Wide numbers always get these, which fill the workgroup memory that every device has.
    pub const USUAL: Self = Self { workgroup: 64, tile: 8, depth: 4, slab_bytes: 64 << 20 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shader {
    Compose,
    Misfit,
    KnotGram,
    Gram,
    Whiten,
    Cross,
    Spread,
    /// `moments` in the first layer, and in a later one.
    FirstMoments,
    LaterMoments,
    Pull,
    Nystrom,
    Values,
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
    pub const ALL: [Self; 15] = [
        Self::Compose,
        Self::Misfit,
        Self::KnotGram,
        Self::Gram,
        Self::Whiten,
        Self::Cross,
        Self::Spread,
        Self::FirstMoments,
        Self::LaterMoments,
        Self::Pull,
        Self::Nystrom,
        Self::Values,
        Self::Reduce,
        Self::Tick,
        Self::Peak,
    ];

    /// The arithmetic that it has in a pass of that arithmetic.
    pub fn real(self, of_pass: Real) -> Real {
        match self {
            Self::Reduce => Real::Paired,
            Self::Tick => Real::Single,
            _ => of_pass,
        }
    }

    pub fn source(self, real: Real, tiles: Tiles) -> String {
        let (directive, real) = match real {
            Real::Single => ("", wgsl!("real/single", "real/native", "real/gridless")),
            Real::Split => ("", wgsl!("real/split", "real/two_floats", "real/wide")),
            Real::Paired => ("", wgsl!("real/paired", "real/two_floats", "real/wide", "real/gridless")),
            Real::Double => ("enable wgpu_f64;\n", wgsl!("real/double", "real/native", "real/wide", "real/gridless")),
        };
        let pass = match self {
            Self::Compose => wgsl!("kernel", "compose"),
            Self::Misfit => wgsl!("sums", "misfit"),
            Self::KnotGram => wgsl!("kernel", "knot_gram"),
            Self::Gram => wgsl!("kernel", "gram"),
            Self::Whiten => wgsl!("tiles", "whiten"),
            Self::Cross => wgsl!("sums", "tiles", "cross"),
            Self::Spread => wgsl!("tiles", "spread"),
            Self::FirstMoments | Self::LaterMoments => wgsl!("sums", "kernel", "moments"),
            Self::Pull => wgsl!("kernel", "pull"),
            Self::Nystrom => wgsl!("nystrom"),
            Self::Values => wgsl!("values"),
            Self::Reduce => wgsl!("sums", "reduce"),
            Self::Tick => wgsl!("tick"),
            Self::Peak => wgsl!("peak"),
        };
        let first_layer = format!("const FIRST_LAYER = {};\n", self == Self::FirstMoments);
        [directive, &constants(tiles), &first_layer, wgsl!("common", "real/pair", "block"), real, pass].concat()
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
        ("SQUARES", SQUARES),
        ("SQUARE_BINS", SQUARE_BINS),
        ("POWERS", POWERS),
        ("TICKS", TICKS),
    ];
    // The Taylor series of 2ˣ − 1.
    let term = |power: i32| std::f64::consts::LN_2.powi(power) / f64::from((1..=power).product::<i32>());
    let others = [
        ("FEATURE_GRID", format!("{FEATURE_GRID:e}f")),
        ("KERNEL_SLOPE", pair(KERNEL_SLOPE)),
        ("SINGLE", format!("array({})", SINGLE_POLYNOMIAL.map(|term| format!("{term:e}f")).join(", "))),
        ("SERIES", format!("array({})", [1, 2, 3, 4, 5].map(term).map(pair).join(", "))),
    ];
    let counts = counts.map(|(name, count)| (name, format!("{count}u")));
    counts.into_iter().chain(others).map(|(name, value)| format!("const {name} = {value};\n")).collect()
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
    matrix_quads,
    plane_quads,
    low_parameters,
    low_scratch,
    span_start,
    span_end,
    node,
    collapsed,
    joint,
    inputs,
    zero,
});

mirror!(Slab { rows, table_quad, page_quad, plane_quad, page_quads });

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
    scores,
    spread,
    mean,
    seed_weights,
    values,
    pulls,
    source,
    source_pulls,
    gram,
    features,
    results,
    length,
    square_partials,
    partials,
    bins,
    moments,
});
