//! The vector loops over one tile. Lanes run along the rows, so no row's result depends on its neighbours.
//!
//! Each loop keeps a block of results in registers. A block that overhangs the end repeats the last index,
//! which costs a little arithmetic and needs no remainder loop.

// Several register arrays are indexed in step, and closures would not inherit the instruction set.
#![allow(clippy::needless_range_loop)]

use pulp::{Arch, Simd, WithSimd};

use super::real::Real;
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
    /// The coordinates, knot after knot.
    pub values: Vec<T>,
    /// Along this many of the first inputs, (x − z)² is expanded to x² − 2xz + z², which halves the arithmetic.
    pub expanded: usize,
    /// Each knot's −½ Σ z² over the expanded inputs.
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
    T::total(simd, T::plus(simd, T::plus(simd, a, b), T::plus(simd, c, d))).to_f64()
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

mod backward;
mod forward;

pub use backward::*;
pub use forward::*;
