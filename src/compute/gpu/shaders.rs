//! Assembles the shaders' sources, and mirrors the structures that they share with the host.
//!
//! A shader's first line, `// #import`, lists the common files that go in front of it. `real` stands for the files of
//! the arithmetic.
//!
//! | Shader | CPU twin, in `compute::cpu` |
//! |---|---|
//! | `compose` | `simd::gram`, then `simd::combine` |
//! | `gram` | `simd::gram` |
//! | `knot_gram` | `Kernel::gram` |
//! | `whiten` | `simd::transform`, with `Affine::whitening` |
//! | `cross` | `simd::cross` |
//! | `gram_adjoint` | `simd::transform`, then `simd::gram_adjoint` |
//! | `moments` | `simd::weigh`, `simd::second_moments`, and the knots' part of `simd::first_moments` |
//! | `backward` | The rows' part of `simd::first_moments` |
//! | `misfit` | `Trace::add_misfit` |
//! | `deviance` | `Deviance::new` |
//! | `values` | `Trace::values` |
//! | `nystrom` | None there; see posterior/predict/path.rs |
//! | `reduce`, `tick`, `peak` | None |
//!
//! To add a shader:
//! 1. Write it in shaders/ over the arithmetics of shaders/real/, with an `#import` line and the entry point `main`.
//!    List it in `shaders!` below, and see that `Shader::real` gives it the right arithmetic.
//! 2. Give its data a place in layout.rs, and fill and read it in pack.rs and unpack.rs. A new field goes both in
//!    shaders/common.wgsl and in `mirror!` below.
//! 3. In program.rs, call it in its passes, count its workgroups, and say in `needs_matrix` if it needs none.
//! 4. List its results in compute/compare.rs, so that the tests and the start-up test compare them with its twin's.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::compute::exponential::{KERNEL_SLOPE, SINGLE_POLYNOMIAL};

/// The quads of rows that one workgroup sums over. It fixes the order of every sum.
pub const CHUNK_QUADS: usize = 64;
/// The quads of rows in a workgroup of `backward`.
pub const BACKWARD_QUADS: usize = 16;
/// The vectors that hold a chain's misfit.
pub const SQUARES: usize = 8;
/// The bins of the misfit's partial sums, and so the most chunks in a band.
pub const SQUARE_BINS: usize = 16_384;
/// The entries in the table of the extended-precision exponential.
pub const POWERS: usize = 256;
/// The grid of features in split floats. They are at most 1, so a chunk's sum of their products is exact.
pub const FEATURE_GRID: f64 = 1.0 / 256.0;

/// Where the count of submissions wraps. float32 holds it exactly.
pub const TICKS: usize = 1 << 20;

/// The arithmetic of a shader: one of the files in shaders/real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RealKind {
    Single,
    Split,
    Paired,
    Double,
}

impl RealKind {
    pub const ALL: [Self; 4] = [Self::Single, Self::Split, Self::Paired, Self::Double];

    /// Whether the arithmetic's numbers have low halves in the buffers.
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
    /// `TILE` and `INNER` of shaders/tiles.wgsl.
    pub tile: usize,
    pub inner: usize,
    /// What one chain's matrices take for a slab. A large one fills a card, and a small one may stay in its cache.
    pub slab_bytes: usize,
}

impl Tiles {
    /// The default tiles, which extended precision always gets. They fill the workgroup memory that every device has.
    pub const USUAL: Self = Self { workgroup: 64, tile: 8, inner: 4, slab_bytes: 64 << 20 };
}

macro_rules! wgsl {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),*)
    };
}

/// Declares the shaders, each with its file.
macro_rules! shaders {
    ($($name:ident: $file:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Shader {
            $($name),*
        }

        impl Shader {
            pub const ALL: [Self; Self::FILES.len()] = [$(Self::$name),*];
            const FILES: &[&str] = &[$(wgsl!($file)),*];
        }
    };
}

shaders! {
    Compose: "compose",
    Misfit: "misfit",
    Deviance: "deviance",
    KnotGram: "knot_gram",
    Gram: "gram",
    Whiten: "whiten",
    Cross: "cross",
    GramAdjoint: "gram_adjoint",
    FirstLayerMoments: "moments",
    LaterMoments: "moments",
    Backward: "backward",
    Nystrom: "nystrom",
    Values: "values",
    Reduce: "reduce",
    Tick: "tick",
    Peak: "peak",
}

impl Shader {
    /// The shader's own arithmetic in a pass whose arithmetic is `of_pass`.
    pub fn real(self, of_pass: RealKind) -> RealKind {
        match self {
            Self::Reduce => RealKind::Paired,
            Self::Tick => RealKind::Single,
            _ => of_pass,
        }
    }

    pub fn source(self, real: RealKind, tiles: Tiles) -> String {
        let (directive, real) = match real {
            RealKind::Single => ("", wgsl!("real/single", "real/native", "real/gridless")),
            RealKind::Split => ("", wgsl!("real/split", "real/two_floats", "real/extended")),
            RealKind::Paired => ("", wgsl!("real/paired", "real/two_floats", "real/extended", "real/gridless")),
            RealKind::Double => {
                ("enable wgpu_f64;\n", wgsl!("real/double", "real/native", "real/extended", "real/gridless"))
            }
        };
        let import = |name: &str| match name {
            "common" => wgsl!("common", "real/pair"),
            "block" => wgsl!("block"),
            "real" => real,
            "kernel" => wgsl!("kernel"),
            "sums" => wgsl!("sums"),
            "elementary" => wgsl!("elementary"),
            "tiles" => wgsl!("tiles"),
            _ => panic!("{self:?} imports {name}, which is no common file"),
        };
        let own = Self::FILES[self as usize];
        let names = own.lines().next().and_then(|line| line.strip_prefix("// #import "));
        let imports: String = names.expect("a shader starts with its imports").split(' ').map(import).collect();
        let first_layer = format!("const FIRST_LAYER = {};\n", self == Self::FirstLayerMoments);
        [directive, &constants(tiles), &first_layer, &imports, own].concat()
    }
}

fn constants(Tiles { workgroup, tile, inner, .. }: Tiles) -> String {
    let pair = |value: f64| format!("vec2f({:e}, {:e})", f64::from(high(value)), f64::from(low(value)));
    let counts = [
        ("WORKGROUP", workgroup),
        ("TILE", tile),
        ("INNER", inner),
        ("CHUNK_QUADS", CHUNK_QUADS),
        ("BACKWARD_QUADS", BACKWARD_QUADS),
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
        ("LN_2", pair(std::f64::consts::LN_2)),
        ("LOG2_E", pair(std::f64::consts::LOG2_E)),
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

mirror!(CallConfig {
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
    weighted,
    columns,
    family,
    zero,
});

mirror!(Slab { rows, table_quad, page_quad, plane_quad, page_quads });

mirror!(LayerConfig {
    nodes,
    inputs,
    knot_quads,
    reads_rows,
    half_rows,
    centres,
    scales,
    weights,
    headers,
    whitener,
    feature_offsets,
    scores,
    spread,
    mean,
    cotangent_weights,
    likelihood,
    values,
    adjoints,
    source,
    source_adjoints,
    gram,
    features,
    results,
    length,
    square_partials,
    partials,
    bins,
    moments,
});
