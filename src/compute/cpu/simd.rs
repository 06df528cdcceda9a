//! The vector loops over one tile. Lanes run along the rows, so no row's result depends on its neighbours.
//!
//! Each loop keeps a block of results in registers. A block that overhangs the end repeats the last index,
//! which costs a little arithmetic and needs no remainder loop.

// Several register arrays are indexed in step, and closures would not inherit the instruction set.
#![allow(clippy::needless_range_loop)]

use pulp::{Arch, Simd, WithSimd};

use super::real::Real;
use crate::compute::KERNEL_SLOPE;
use crate::data::{Line, TILE};

/// One of the inputs that a kernel looks at. The loops see only these, scaled, and `index` leads back to the layer's.
#[derive(Clone, Copy, Debug)]
pub struct Input<T> {
    pub index: usize,
    pub middle: T,
    pub scale: T,
}

/// A kernel's knots along its scaled inputs.
#[derive(Clone, Debug)]
pub struct Centres<T> {
    /// Knot after knot.
    pub values: Vec<T>,
    /// Along this many of the first inputs, (x − z)² is expanded to x² − 2xz + z², which halves the arithmetic.
    pub expanded: usize,
    /// Each knot's −½ Σ z² over those.
    pub norms: Vec<T>,
}

/// A matrix, listed row after row, and what is added to its products.
#[derive(Clone, Debug)]
pub struct Affine<T> {
    pub matrix: Vec<T>,
    pub offsets: Vec<T>,
    /// The matrix is zero above its diagonal.
    pub lower: bool,
}

/// Vectors worked on together.
const STRIP: usize = 4;
type Strip<S, T> = [<T as Real>::Vector<S>; STRIP];

#[inline(always)]
fn strip_count<S: Simd, T: Real>() -> usize {
    TILE * size_of::<T>() / size_of::<Strip<S, T>>()
}

#[inline(always)]
fn strip<S: Simd, T: Real>(line: &Line<T>, index: usize) -> &Strip<S, T> {
    &bytemuck::cast_slice(&line.0)[index]
}

#[inline(always)]
fn strip_mut<S: Simd, T: Real>(line: &mut Line<T>, index: usize) -> &mut Strip<S, T> {
    &mut bytemuck::cast_slice_mut(&mut line.0)[index]
}

#[inline(always)]
fn zeros<S: Simd, T: Real>() -> Strip<S, T> {
    bytemuck::Zeroable::zeroed()
}

#[inline(always)]
fn total<S: Simd, T: Real>(simd: S, [a, b, c, d]: Strip<S, T>) -> f64 {
    T::total(simd, T::plus(simd, T::plus(simd, a, b), T::plus(simd, c, d))).wide()
}

/// sumsᵣ += Σₗ factorsᵣₗ · lineₗ, on strip `s`.
#[inline(always)]
fn add_products<S: Simd, T: Real>(
    simd: S,
    lines: &[Line<T>],
    s: usize,
    factors: [&[T]; 3],
    sums: &mut [Strip<S, T>; 3],
) {
    for (line, ((&a, &b), &c)) in lines.iter().zip(factors[0].iter().zip(factors[1]).zip(factors[2])) {
        let factors = [T::splat(simd, a), T::splat(simd, b), T::splat(simd, c)];
        for v in 0..STRIP {
            for r in 0..3 {
                sums[r][v] = T::fma(simd, strip::<S, T>(line, s)[v], factors[r], sums[r][v]);
            }
        }
    }
}

/// Defines a function that runs its body on the best instruction set of this processor, and a module of the
/// same name whose `on` runs it on a given one.
macro_rules! dispatched {
    ($(#[$doc:meta])* fn $name:ident<$life:lifetime>($simd:ident, $($argument:ident: $kind:ty),*) $body:block) => {
        $(#[$doc])*
        pub fn $name<$life, T: Real>($($argument: $kind),*) {
            struct Call<$life, T>($($kind),*);
            impl<T: Real> WithSimd for Call<'_, T> {
                type Output = ();
                #[inline(always)]
                fn with_simd<S: Simd>(self, simd: S) {
                    let Call($($argument),*) = self;
                    $name::on(simd, $($argument),*);
                }
            }
            Arch::new().dispatch(Call($($argument),*));
        }

        pub mod $name {
            use super::*;
            #[inline(always)]
            pub fn on<$life, S: Simd, T: Real>($simd: S, $($argument: $kind),*) $body
        }
    };
}

dispatched! {
    /// outⱼ = scaleⱼ · (xⱼ − middleⱼ)
    fn rescale<'a>(simd, x: &'a [Line<T>], inputs: &'a [Input<T>], out: &'a mut [Line<T>]) {
        for (&Input { index, middle, scale }, out) in inputs.iter().zip(out) {
            let x = &x[index];
            for s in 0..strip_count::<S, T>() {
                for v in 0..STRIP {
                    let centred = T::minus(simd, strip::<S, T>(x, s)[v], T::splat(simd, middle));
                    strip_mut::<S, T>(out, s)[v] = T::times(simd, centred, T::splat(simd, scale));
                }
            }
        }
    }
}

dispatched! {
    /// outₖ = 2^(−Σⱼ (xⱼ − zₖⱼ)²) − 1
    fn gram<'a>(simd, x: &'a [Line<T>], centres: &'a Centres<T>, out: &'a mut [Line<T>]) {
        let (d, m, Centres { values: z, expanded, norms }) = (x.len(), out.len(), centres);
        let (gentle, sharp) = x.split_at(*expanded);
        for s in 0..strip_count::<S, T>() {
            let mut own = zeros::<S, T>();
            for x in gentle {
                for v in 0..STRIP {
                    own[v] = T::fma(simd, strip::<S, T>(x, s)[v], strip::<S, T>(x, s)[v], own[v]);
                }
            }
            for first in (0..if gentle.is_empty() { 0 } else { m }).step_by(3) {
                let k = [first, (first + 1).min(m - 1), (first + 2).min(m - 1)];
                let mut sums = [zeros::<S, T>(); 3];
                for r in 0..3 {
                    for v in 0..STRIP {
                        sums[r][v] = T::fma(simd, own[v], T::splat(simd, T::of(-0.5)), T::splat(simd, norms[k[r]]));
                    }
                }
                add_products(simd, gentle, s, [&z[k[0] * d..], &z[k[1] * d..], &z[k[2] * d..]], &mut sums);
                for r in 0..3 {
                    *strip_mut::<S, T>(&mut out[k[r]], s) = sums[r];
                }
            }
            for (k, out) in out.iter_mut().enumerate() {
                let out = strip_mut::<S, T>(out, s);
                let mut sums = zeros::<S, T>();
                if !gentle.is_empty() {
                    for v in 0..STRIP {
                        sums[v] = T::times(simd, out[v], T::splat(simd, T::of(-2.0)));
                    }
                }
                for (x, &z) in sharp.iter().zip(&z[k * d + expanded..]) {
                    for v in 0..STRIP {
                        let gap = T::minus(simd, strip::<S, T>(x, s)[v], T::splat(simd, z));
                        sums[v] = T::fma(simd, gap, gap, sums[v]);
                    }
                }
                *out = sums;
            }
        }
        // Apart from the sums, these long chains of dependent operations overlap each other.
        for out in out {
            for s in 0..strip_count::<S, T>() {
                let out = strip_mut::<S, T>(out, s);
                for v in 0..STRIP {
                    out[v] = T::deficit(simd, out[v]);
                }
            }
        }
    }
}

dispatched! {
    /// outₖ = lineₖ + 1
    fn plus_one<'a>(simd, lines: &'a [Line<T>], out: &'a mut [Line<T>]) {
        for (line, out) in lines.iter().zip(out) {
            for s in 0..strip_count::<S, T>() {
                for v in 0..STRIP {
                    strip_mut::<S, T>(out, s)[v] = T::plus(simd, strip::<S, T>(line, s)[v], T::splat(simd, T::of(1.0)));
                }
            }
        }
    }
}

dispatched! {
    /// out = offset + Σₖ weightₖ · lineₖ
    fn combine<'a>(simd, lines: &'a [Line<T>], weights: &'a [T], offset: T, out: &'a mut Line<T>) {
        for s in 0..strip_count::<S, T>() {
            let mut sum = [T::splat(simd, offset); STRIP];
            for (line, &weight) in lines.iter().zip(weights) {
                for v in 0..STRIP {
                    sum[v] = T::fma(simd, strip::<S, T>(line, s)[v], T::splat(simd, weight), sum[v]);
                }
            }
            *strip_mut::<S, T>(out, s) = sum;
        }
    }
}

dispatched! {
    /// outₖ = offsetₖ + Σₗ matrixₖₗ · lineₗ
    fn transform<'a>(simd, map: &'a Affine<T>, lines: &'a [Line<T>], out: &'a mut [Line<T>]) {
        let (width, m, Affine { matrix, offsets, lower }) = (lines.len(), out.len(), map);
        for s in 0..strip_count::<S, T>() {
            for first in (0..m).step_by(3) {
                let k = [first, (first + 1).min(m - 1), (first + 2).min(m - 1)];
                let lines = &lines[..if *lower { k[2] + 1 } else { width }];
                let mut sums = [zeros::<S, T>(); 3];
                for r in 0..3 {
                    sums[r] = [T::splat(simd, offsets[k[r]]); STRIP];
                }
                let rows = [&matrix[k[0] * width..], &matrix[k[1] * width..], &matrix[k[2] * width..]];
                add_products(simd, lines, s, rows, &mut sums);
                for r in 0..3 {
                    *strip_mut::<S, T>(&mut out[k[r]], s) = sums[r];
                }
            }
        }
    }
}

dispatched! {
    /// Adds the inner products of the m lines, over all the tiles, to the lower triangle of `out` (m × m, by rows).
    fn cross<'a>(simd, tiles: &'a [&'a [Line<T>]], out: &'a mut [f64]) {
        let m = tiles[0].len();
        for row in (0..m).step_by(3) {
            let k = [row, (row + 1).min(m - 1), (row + 2).min(m - 1)];
            for column in (0..=k[2]).step_by(3) {
                let l = [column, (column + 1).min(m - 1), (column + 2).min(m - 1)];
                let mut sums = [[T::splat(simd, T::default()); 3]; 3];
                for tile in tiles {
                    let left = [&tile[k[0]], &tile[k[1]], &tile[k[2]]];
                    let right = [&tile[l[0]], &tile[l[1]], &tile[l[2]]];
                    for s in 0..strip_count::<S, T>() {
                        for v in 0..STRIP {
                            for c in 0..3 {
                                let right = strip::<S, T>(right[c], s)[v];
                                for r in 0..3 {
                                    sums[r][c] = T::fma(simd, strip::<S, T>(left[r], s)[v], right, sums[r][c]);
                                }
                            }
                        }
                    }
                }
                for r in 0..3 {
                    for c in 0..3 {
                        if row + r < m && column + c <= row + r {
                            out[(row + r) * m + column + c] += T::total(simd, sums[r][c]).wide();
                        }
                    }
                }
            }
        }
    }
}

dispatched! {
    /// outₖ = weightₖ · pull ∘ (gramₖ + 1), and adds the inner product of pull and gramₖ + 1 to innerₖ.
    fn weigh<'a>(
        simd, gram: &'a [Line<T>], weights: &'a [T], pull: &'a Line<T>, out: &'a mut [Line<T>], inner: &'a mut [f64]
    ) {
        // Common to all knots, so that its rounding error cancels between them.
        let common: f64 = pull.0.iter().map(|pull| pull.wide()).sum();
        for (((gram, &weight), out), inner) in gram.iter().zip(weights).zip(out).zip(inner) {
            let mut sum = zeros::<S, T>();
            for s in 0..strip_count::<S, T>() {
                for v in 0..STRIP {
                    let product = T::times(simd, strip::<S, T>(gram, s)[v], strip::<S, T>(pull, s)[v]);
                    sum[v] = T::plus(simd, sum[v], product);
                    let whole = T::plus(simd, product, strip::<S, T>(pull, s)[v]);
                    strip_mut::<S, T>(out, s)[v] = T::times(simd, whole, T::splat(simd, weight));
                }
            }
            *inner += common + total::<S, T>(simd, sum);
        }
    }
}

dispatched! {
    /// outₖ ← (weightₖ · residual − outₖ) ∘ (gramₖ + 1)
    fn spread<'a>(simd, gram: &'a [Line<T>], weights: &'a [T], residual: &'a Line<T>, out: &'a mut [Line<T>]) {
        for ((gram, &weight), out) in gram.iter().zip(weights).zip(out) {
            for s in 0..strip_count::<S, T>() {
                let out = strip_mut::<S, T>(out, s);
                for v in 0..STRIP {
                    let fit = T::times(simd, strip::<S, T>(residual, s)[v], T::splat(simd, weight));
                    let adjoint = T::minus(simd, fit, out[v]);
                    out[v] = T::fma(simd, adjoint, strip::<S, T>(gram, s)[v], adjoint);
                }
            }
        }
    }
}

dispatched! {
    /// With δ = xⱼ − zₖⱼ, sums tₖ δ² over knots and rows: the derivative in log Aⱼ, added to secondⱼ.
    /// It leaves out the expanded inputs.
    fn second_moments<'a>(
        simd, x: &'a [Line<T>], centres: &'a Centres<T>, t: &'a [Line<T>], inputs: &'a [Input<T>], second: &'a mut [f64]
    ) {
        let (d, z) = (x.len(), &centres.values);
        for s in 0..strip_count::<S, T>() {
            for j in centres.expanded..d {
                let x = *strip::<S, T>(&x[j], s);
                let mut sum = zeros::<S, T>();
                for (k, t) in t.iter().enumerate() {
                    let z = T::splat(simd, z[k * d + j]);
                    for v in 0..STRIP {
                        let gap = T::minus(simd, x[v], z);
                        sum[v] = T::fma(simd, T::times(simd, strip::<S, T>(t, s)[v], gap), gap, sum[v]);
                    }
                }
                second[inputs[j].index] += KERNEL_SLOPE * total::<S, T>(simd, sum);
            }
        }
    }
}

dispatched! {
    /// The same along the expanded inputs. `sums` holds −2 Σₖ tₖ zₖⱼ for each of them, and then Σₖ tₖ.
    fn expanded_moments<'a>(
        simd, x: &'a [Line<T>], centres: &'a Centres<T>, t: &'a [Line<T>], sums: &'a [Line<T>], second: &'a mut [T]
    ) {
        let (d, all) = (x.len(), &sums[centres.expanded]);
        for ((x, linear), second) in x.iter().zip(sums).zip(&mut *second) {
            let mut sum = zeros::<S, T>();
            for s in 0..strip_count::<S, T>() {
                for v in 0..STRIP {
                    let x = strip::<S, T>(x, s)[v];
                    let factor = T::fma(simd, x, strip::<S, T>(all, s)[v], strip::<S, T>(linear, s)[v]);
                    sum[v] = T::fma(simd, x, factor, sum[v]);
                }
            }
            *second = T::of(total::<S, T>(simd, sum));
        }
        for (t, z) in t.iter().zip(centres.values.chunks_exact(d)) {
            let mut sum = zeros::<S, T>();
            for s in 0..strip_count::<S, T>() {
                for v in 0..STRIP {
                    sum[v] = T::plus(simd, sum[v], strip::<S, T>(t, s)[v]);
                }
            }
            let weight = T::of(total::<S, T>(simd, sum));
            for (second, &z) in second.iter_mut().zip(z) {
                *second += weight * z * z;
            }
        }
    }
}

dispatched! {
    /// out = offset + Σⱼ xⱼ (slopeⱼ + bend · xⱼ)
    fn quadratic<'a>(simd, x: &'a [Line<T>], offset: T, slopes: &'a [T], bend: T, out: &'a mut Line<T>) {
        for s in 0..strip_count::<S, T>() {
            let mut sum = zeros::<S, T>();
            for (x, &slope) in x.iter().zip(slopes) {
                for v in 0..STRIP {
                    let x = strip::<S, T>(x, s)[v];
                    sum[v] = T::fma(simd, x, T::fma(simd, x, T::splat(simd, bend), T::splat(simd, slope)), sum[v]);
                }
            }
            for v in 0..STRIP {
                strip_mut::<S, T>(out, s)[v] = T::plus(simd, sum[v], T::splat(simd, offset));
            }
        }
    }
}

dispatched! {
    /// Adds Σ pull · xⱼ and Σ pull · xⱼ² over the rows to sumsⱼ.
    fn powers<'a>(simd, x: &'a [Line<T>], pull: &'a Line<T>, sums: &'a mut [[f64; 2]]) {
        for (x, sums) in x.iter().zip(sums) {
            let [mut first, mut second] = [zeros::<S, T>(); 2];
            for s in 0..strip_count::<S, T>() {
                for v in 0..STRIP {
                    let term = T::times(simd, strip::<S, T>(x, s)[v], strip::<S, T>(pull, s)[v]);
                    first[v] = T::plus(simd, first[v], term);
                    second[v] = T::fma(simd, term, strip::<S, T>(x, s)[v], second[v]);
                }
            }
            *sums = [sums[0] + total::<S, T>(simd, first), sums[1] + total::<S, T>(simd, second)];
        }
    }
}

dispatched! {
    /// Sums tₖ δ over the knots and over the rows: the derivatives in the positions, added to rowsⱼ and knotsₖⱼ.
    fn first_moments<'a>(
        simd, x: &'a [Line<T>], z: &'a [T], t: &'a [Line<T>], inputs: &'a [Input<T>], rows: &'a mut [Line<T>],
        knots: &'a mut [f64]
    ) {
        let d = x.len();
        for j in 0..d {
            let (index, slope) = (inputs[j].index, T::of(KERNEL_SLOPE) * inputs[j].scale);
            let mut sums = Line::<T>::zero();
            for (k, t) in t.iter().enumerate() {
                let z = T::splat(simd, z[k * d + j]);
                let mut across = zeros::<S, T>();
                for s in 0..strip_count::<S, T>() {
                    let sums = strip_mut::<S, T>(&mut sums, s);
                    for v in 0..STRIP {
                        let gap = T::minus(simd, strip::<S, T>(&x[j], s)[v], z);
                        let term = T::times(simd, strip::<S, T>(t, s)[v], gap);
                        sums[v] = T::plus(simd, sums[v], term);
                        across[v] = T::plus(simd, across[v], term);
                    }
                }
                knots[k * rows.len() + index] -= slope.wide() * total::<S, T>(simd, across);
            }
            for i in 0..TILE {
                rows[index].0[i] += slope * sums.0[i];
            }
        }
    }
}

dispatched! {
    /// outⱼ = Σₖ weightₖ 2^(−‖x′ − zₖ‖²), where x′ is x with coordinate j taken from `other`.
    fn swapped<'a>(
        simd, x: &'a [Line<T>], other: &'a [Line<T>], z: &'a [T], weights: &'a [T], out: &'a mut [Line<T>]
    ) {
        let d = x.len();
        out.fill(Line([T::of(weights.iter().map(|weight| weight.wide()).sum()); TILE]));
        // The squares after and before j are summed apart: taking one huge square out of their total would cancel.
        let mut after = vec![zeros::<S, T>(); d];
        for s in 0..strip_count::<S, T>() {
            for (z, &weight) in z.chunks_exact(d).zip(weights) {
                for j in (1..d).rev() {
                    for v in 0..STRIP {
                        let gap = T::minus(simd, strip::<S, T>(&x[j], s)[v], T::splat(simd, z[j]));
                        after[j - 1][v] = T::fma(simd, gap, gap, after[j][v]);
                    }
                }
                let mut before = zeros::<S, T>();
                for j in 0..d {
                    let out = strip_mut::<S, T>(&mut out[j], s);
                    for v in 0..STRIP {
                        let gap = T::minus(simd, strip::<S, T>(&other[j], s)[v], T::splat(simd, z[j]));
                        let squares = T::fma(simd, gap, gap, T::plus(simd, before[v], after[j][v]));
                        out[v] = T::fma(simd, T::deficit(simd, squares), T::splat(simd, weight), out[v]);
                        let gap = T::minus(simd, strip::<S, T>(&x[j], s)[v], T::splat(simd, z[j]));
                        before[v] = T::fma(simd, gap, gap, before[v]);
                    }
                }
            }
        }
    }
}
