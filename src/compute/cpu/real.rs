//! float32 and float64 behind one trait, with their vectors on any instruction set.

use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;
use pulp::Simd;

use crate::compute::{DOUBLE_POLYNOMIAL, SINGLE_POLYNOMIAL};

pub trait Real:
    Pod + Default + PartialOrd + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + AddAssign
{
    type Vector<S: Simd>: Pod;
    /// The rounding error of a number near 1.
    #[cfg(test)]
    const ROUNDING: f64;

    fn of(value: f64) -> Self;
    /// The number as float64.
    fn to_f64(self) -> f64;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn plus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn minus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// a · b + c
    fn fma<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    fn total<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
    /// 2⁻ᵗ − 1 for t ≥ 0, to full relative precision also for a small t.
    fn deficit<S: Simd>(simd: S, t: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! arithmetic {
    ($vector:ident, $splat:ident, $add:ident, $sub:ident, $mul:ident, $fma:ident, $sum:ident) => {
        type Vector<S: Simd> = S::$vector;

        #[inline(always)]
        fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
            simd.$splat(value)
        }
        #[inline(always)]
        fn plus<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
            simd.$add(a, b)
        }
        #[inline(always)]
        fn minus<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
            simd.$sub(a, b)
        }
        #[inline(always)]
        fn times<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
            simd.$mul(a, b)
        }
        #[inline(always)]
        fn fma<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
            simd.$fma(a, b, c)
        }
        #[inline(always)]
        fn total<S: Simd>(simd: S, a: S::$vector) -> Self {
            simd.$sum(a)
        }
    };
}

/// Splits t into a whole n and a rest. Returns `magic` − n, whose last bits hold n, and 2^(n − t) − 1.
#[inline(always)]
fn split<S: Simd, T: Real>(simd: S, t: T::Vector<S>, magic: T, polynomial: &[T]) -> (T::Vector<S>, T::Vector<S>) {
    let magic = T::splat(simd, magic);
    let rounded = T::minus(simd, magic, t);
    let rest = T::minus(simd, T::minus(simd, magic, rounded), t);
    let mut slope = T::splat(simd, polynomial[0]);
    for &coefficient in &polynomial[1..] {
        slope = T::fma(simd, slope, rest, T::splat(simd, coefficient));
    }
    (rounded, T::times(simd, slope, rest))
}

impl Real for f32 {
    arithmetic!(f32s, splat_f32s, add_f32s, sub_f32s, mul_f32s, mul_add_e_f32s, reduce_sum_f32s);
    #[cfg(test)]
    const ROUNDING: f64 = f32::EPSILON as f64;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
    #[inline(always)]
    fn to_f64(self) -> f64 {
        f64::from(self)
    }
    #[inline(always)]
    fn deficit<S: Simd>(simd: S, t: S::f32s) -> S::f32s {
        // Adding this rounds to a whole number, and leaves the biased exponent in the last bits.
        const MAGIC: f32 = 1.5 * (1 << 23) as f32 + 127.0;
        // Beyond this, 2⁻ᵗ is lost beside 1.
        const MAX_T: f32 = 40.0;
        let t = simd.min_f32s(t, simd.splat_f32s(MAX_T));
        let (rounded, part) = split::<S, f32>(simd, t, MAGIC, &SINGLE_POLYNOMIAL);
        let whole = bytemuck::cast(simd.wrapping_dyn_shl_u32s(bytemuck::cast(rounded), simd.splat_u32s(23)));
        simd.mul_add_e_f32s(whole, part, simd.sub_f32s(whole, simd.splat_f32s(1.0)))
    }
}

impl Real for f64 {
    arithmetic!(f64s, splat_f64s, add_f64s, sub_f64s, mul_f64s, mul_add_e_f64s, reduce_sum_f64s);
    #[cfg(test)]
    const ROUNDING: f64 = f64::EPSILON;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }
    #[inline(always)]
    fn deficit<S: Simd>(simd: S, t: S::f64s) -> S::f64s {
        const MAGIC: f64 = 1.5 * (1u64 << 52) as f64;
        const MAX_T: f64 = 100.0;
        let (rounded, part) =
            split::<S, f64>(simd, simd.min_f64s(t, simd.splat_f64s(MAX_T)), MAGIC, &DOUBLE_POLYNOMIAL);
        // 2²⁰ + 1023 − n has the biased exponent in the last bits of its upper half, where a 32-bit shift reaches it.
        let biased = simd.sub_f64s(rounded, simd.splat_f64s(MAGIC - 1_048_576.0 - 1023.0));
        let whole = if S::IS_SCALAR {
            bytemuck::cast((bytemuck::cast::<_, u64>(biased) >> 32) << 52)
        } else {
            bytemuck::cast(simd.wrapping_dyn_shl_u32s(bytemuck::cast(biased), simd.splat_u32s(20)))
        };
        simd.mul_add_e_f64s(whole, part, simd.sub_f64s(whole, simd.splat_f64s(1.0)))
    }
}
