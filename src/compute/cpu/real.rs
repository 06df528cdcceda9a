//! float32 and float64 behind one trait, with their vectors on any instruction set.

use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;
use pulp::Simd;

use crate::compute::EXP2_POLYNOMIAL;

pub trait Real:
    Pod + Default + PartialOrd + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + AddAssign
{
    type Vector<S: Simd>: Pod;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn plus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn minus<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// a · b + c
    fn fma<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    fn total<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
    /// 2⁻ᵗ for t ≥ 0. Exactly zero where it is negligible, which keeps slow subnormals out of later products.
    fn decay<S: Simd>(simd: S, t: Self::Vector<S>) -> Self::Vector<S>;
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

/// Splits t into a whole n and a rest. Returns `magic` − n, whose last bits hold n, and 2^(n − t).
#[inline(always)]
fn split<S: Simd, T: Real>(simd: S, t: T::Vector<S>, magic: T, polynomial: &[T]) -> (T::Vector<S>, T::Vector<S>) {
    let magic = T::splat(simd, magic);
    let rounded = T::minus(simd, magic, t);
    let rest = T::minus(simd, T::minus(simd, magic, rounded), t);
    let mut power = T::splat(simd, polynomial[0]);
    for &coefficient in &polynomial[1..] {
        power = T::fma(simd, power, rest, T::splat(simd, coefficient));
    }
    (rounded, power)
}

impl Real for f32 {
    arithmetic!(f32s, splat_f32s, add_f32s, sub_f32s, mul_f32s, mul_add_e_f32s, reduce_sum_f32s);

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        f64::from(self)
    }
    #[inline(always)]
    fn decay<S: Simd>(simd: S, t: S::f32s) -> S::f32s {
        /// A Chebyshev fit of 2ˣ on [-½, ½], good to 1e-8.
        const POLYNOMIAL: [f32; 7] =
            [1.5453163e-4, 1.3390863e-3, 9.618083e-3, 5.550357e-2, 0.2402265, std::f32::consts::LN_2, 1.0];
        let (rounded, power) = split::<S, f32>(simd, t, 1.5 * 8_388_608.0, &POLYNOMIAL);
        let exponent = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(rounded), simd.splat_u32s(23));
        let value = simd.add_u32s(simd.transmute_u32s_f32s(power), exponent);
        let near = simd.less_than_f32s(t, simd.splat_f32s(40.0));
        simd.select_f32s(near, simd.transmute_f32s_u32s(value), simd.splat_f32s(0.0))
    }
}

impl Real for f64 {
    arithmetic!(f64s, splat_f64s, add_f64s, sub_f64s, mul_f64s, mul_add_e_f64s, reduce_sum_f64s);

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        self
    }
    #[inline(always)]
    fn decay<S: Simd>(simd: S, t: S::f64s) -> S::f64s {
        const MAGIC: f64 = 1.5 * 4_503_599_627_370_496.0;
        let (rounded, power) = split::<S, f64>(simd, t, MAGIC, &EXP2_POLYNOMIAL);
        // 2²⁰ + 1023 − n has the biased exponent in the last bits of its upper half, where a 32-bit shift reaches it.
        let biased = simd.sub_f64s(rounded, simd.splat_f64s(MAGIC - 1_048_576.0 - 1023.0));
        let scale = simd.wrapping_dyn_shl_u32s(bytemuck::cast(biased), simd.splat_u32s(20));
        let value = simd.mul_f64s(power, bytemuck::cast(scale));
        simd.select_f64s(simd.less_than_f64s(t, simd.splat_f64s(100.0)), value, simd.splat_f64s(0.0))
    }
}
