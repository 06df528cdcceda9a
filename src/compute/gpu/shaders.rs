//! Assembles the shaders' sources, and mirrors the structures that they share with the host.
//!
//! A shader's first line, `// #import`, lists the common files that go in front of it. `real` stands for the files of
//! the arithmetic.
//!
//! | Shader | CPU twin, in `compute::cpu` |
//! |---|---|
//! | `compose`, `compose_few` | `simd::gram`, then `simd::combine` |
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

/// The invocations in a workgroup of the shaders that no trial times.
pub const WORKGROUP: usize = 64;
/// The quads of rows that one workgroup sums over. It fixes the order of every sum.
pub const CHUNK_QUADS: usize = 64;
/// The quads of rows in a workgroup of `backward`.
pub const BACKWARD_QUADS: usize = 16;
/// The quads of rows in a workgroup of `compose_few`, and the invocations that share each.
pub const FEW_SIDE: usize = 8;
/// The knot quads in a workgroup of `moments`: in the first layer, and in a later one.
pub const MOMENT_SPANS: [usize; 2] = [16, 4];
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// The quads of rows and of knots that an invocation of `compose` or `gram` has in registers.
    pub kernel: [usize; 2],
    pub product: Product,
    /// What one chain's matrices take for a slab. A large one fills a card, and a small one may stay in its cache.
    pub slab_bytes: usize,
}

/// The sizes of shaders/tiles.wgsl.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Product {
    pub tile: usize,
    pub inner: usize,
    /// The quads along each side of what an invocation has in registers.
    pub side: usize,
}

impl Product {
    /// The quads of rows in a tile of `whiten` or `gram_adjoint`.
    pub fn row_tile(self) -> usize {
        self.tile * self.side * self.side
    }
}

impl Tiles {
    /// The tiles that take the fewest instructions without a spill, within the workgroup memory that every device has.
    pub const fn usual(real: RealKind) -> Self {
        let (kernel, inner, side) = match real {
            RealKind::Single => ([2, 4], 4, 2),
            RealKind::Split => ([1, 4], 2, 2),
            // No trial times it, and with two blocks an H100 takes half as long again.
            RealKind::Paired => ([1, 1], 4, 1),
            RealKind::Double => ([1, 2], 4, 1),
        };
        Self { workgroup: 64, kernel, product: Product { tile: 8, inner, side }, slab_bytes: 64 << 20 }
    }
}

macro_rules! wgsl {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),*)
    };
}

/// Declares the shaders, each with its file.
macro_rules! shaders {
    ($($name:ident: $file:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    ComposeFew: "compose_few",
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
            "distances" => wgsl!("distances"),
            "spans" => wgsl!("spans"),
            "sums" => wgsl!("sums"),
            "elementary" => wgsl!("elementary"),
            "tiles" => wgsl!("tiles"),
            _ => panic!("{self:?} imports {name}, which is no common file"),
        };
        let own = Self::FILES[self as usize];
        let names = own.lines().next().and_then(|line| line.strip_prefix("// #import "));
        let imports: String = names.expect("a shader starts with its imports").split(' ').map(import).collect();
        // Only the constants that a shader reads are in its source, so that it is compiled again only if those change.
        let Product { tile, inner, side } = tiles.product;
        // `cross` has narrow tiles, which leave room for more of the inner index.
        let inner = if self == Self::Cross { (inner * side).min(tile) } else { inner };
        let (sizes, [rows, columns]) = match self {
            Self::Whiten | Self::GramAdjoint => (vec![("TILE", tile), ("INNER", inner)], [side, side]),
            Self::Cross => (vec![("TILE", tile), ("INNER", inner)], [1, 1]),
            Self::Compose | Self::Gram => (vec![("WORKGROUP", tiles.workgroup)], tiles.kernel),
            Self::KnotGram | Self::Nystrom | Self::Values | Self::Peak => (vec![("WORKGROUP", WORKGROUP)], [1, 1]),
            _ => (Vec::new(), [1, 1]),
        };
        let constants = constants(&[sizes, vec![("ROWS", rows), ("COLUMNS", columns)]].concat());
        let first_layer = format!("const FIRST_LAYER = {};\n", self == Self::FirstLayerMoments);
        let source = [directive, &constants, &first_layer, &imports, own].concat();
        [("$r", rows), ("$c", columns), ("$i", inner), ("$j", 4)].into_iter().fold(source, unrolled)
    }
}

/// Repeats each line that has the `mark`, with each index up to `count` in its place.
fn unrolled(source: String, (mark, count): (&str, usize)) -> String {
    let copies = |line: &str| -> String {
        (0..if line.contains(mark) { count } else { 1 }).map(|index| line.replace(mark, &index.to_string())).collect()
    };
    source.split_inclusive('\n').map(copies).collect()
}

fn constants(sizes: &[(&str, usize)]) -> String {
    let pair = |value: f64| format!("vec2f({:e}, {:e})", f64::from(high(value)), f64::from(low(value)));
    let counts = [
        ("FIRST_SPAN", MOMENT_SPANS[0]),
        ("LATER_SPAN", MOMENT_SPANS[1]),
        ("CHUNK_QUADS", CHUNK_QUADS),
        ("BACKWARD_QUADS", BACKWARD_QUADS),
        ("FEW_SIDE", FEW_SIDE),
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
    let counts = sizes.iter().chain(&counts).map(|&(name, count)| (name, format!("{count}u")));
    counts.chain(others).map(|(name, value)| format!("const {name} = {value};\n")).collect()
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
