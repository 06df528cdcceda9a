//! The loops that take rows to Gram matrices, values, features and their sums.

use super::*;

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
    /// outₖ = 2^(−Σⱼ (xⱼ − zₖⱼ)²) − 1, in the strips that hold the first `rows`.
    fn gram<'a>(simd, x: &'a [Line<T>], rows: usize, centres: &'a Centres<T>, out: &'a mut [Line<T>]) {
        let strips = (rows.min(TILE) * strip_count::<S, T>()).div_ceil(TILE);
        let d = x.len();
        let m = out.len();
        let Centres { values: z, expanded, norms } = centres;
        let (gentle, sharp) = x.split_at(*expanded);
        for s in 0..strips {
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
            for s in 0..strips {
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
    /// lineₖ ← lineₖ ∘ factors
    fn scale<'a>(simd, factors: &'a Line<T>, lines: &'a mut [Line<T>]) {
        for line in lines {
            for s in 0..strip_count::<S, T>() {
                let line = strip_mut::<S, T>(line, s);
                for v in 0..STRIP {
                    line[v] = T::times(simd, line[v], strip::<S, T>(factors, s)[v]);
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
        let width = lines.len();
        let m = out.len();
        let Affine { matrix, offsets, lower } = map;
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
                            out[(row + r) * m + column + c] += T::total(simd, sums[r][c]).to_f64();
                        }
                    }
                }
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
        out.fill(Line([T::of(weights.iter().map(|weight| weight.to_f64()).sum()); TILE]));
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
