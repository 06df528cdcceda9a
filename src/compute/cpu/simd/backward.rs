//! The loops that carry an adjoint back through a Gram matrix.

use super::*;
use crate::compute::KERNEL_SLOPE;

dispatched! {
    /// outₖ = weightₖ · adjoint ∘ (gramₖ + 1), and adds the inner product of the adjoint and gramₖ + 1 to innerₖ.
    fn weigh<'a>(
        simd, gram: &'a [Line<T>], weights: &'a [T], adjoint: &'a Line<T>, out: &'a mut [Line<T>], inner: &'a mut [f64]
    ) {
        // Common to all knots, so that its rounding error cancels between them.
        let common: f64 = adjoint.0.iter().map(|entry| entry.to_f64()).sum();
        for (((gram, &weight), out), inner) in gram.iter().zip(weights).zip(out).zip(inner) {
            let mut sum = zeros::<S, T>();
            for s in 0..strip_count::<S, T>() {
                for v in 0..STRIP {
                    let product = T::times(simd, strip::<S, T>(gram, s)[v], strip::<S, T>(adjoint, s)[v]);
                    sum[v] = T::plus(simd, sum[v], product);
                    let whole = T::plus(simd, product, strip::<S, T>(adjoint, s)[v]);
                    strip_mut::<S, T>(out, s)[v] = T::times(simd, whole, T::splat(simd, weight));
                }
            }
            *inner += common + total::<S, T>(simd, sum);
        }
    }
}

dispatched! {
    /// outₖ ← (weightₖ · residual − outₖ) ∘ (gramₖ + 1)
    fn gram_adjoint<'a>(simd, gram: &'a [Line<T>], weights: &'a [T], residual: &'a Line<T>, out: &'a mut [Line<T>]) {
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
        let d = x.len();
        let z = &centres.values;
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
    /// The sums of `second_moments` along the expanded inputs.
    /// `sums` holds −2 Σₖ tₖ zₖⱼ for each of them, and then Σₖ tₖ.
    fn expanded_moments<'a>(
        simd, x: &'a [Line<T>], centres: &'a Centres<T>, t: &'a [Line<T>], sums: &'a [Line<T>], second: &'a mut [T]
    ) {
        let d = x.len();
        let all = &sums[centres.expanded];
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
    /// Sums tₖ δ over the knots and over the rows: the derivatives in the positions, added to rowsⱼ and knotsₖⱼ.
    fn first_moments<'a>(
        simd, x: &'a [Line<T>], z: &'a [T], t: &'a [Line<T>], inputs: &'a [Input<T>], rows: &'a mut [Line<T>],
        knots: &'a mut [f64]
    ) {
        let d = x.len();
        for j in 0..d {
            let index = inputs[j].index;
            let slope = T::of(KERNEL_SLOPE) * inputs[j].scale;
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
                knots[k * rows.len() + index] -= slope.to_f64() * total::<S, T>(simd, across);
            }
            for i in 0..TILE {
                rows[index].0[i] += slope * sums.0[i];
            }
        }
    }
}
