//! Reads the constraints on a suggestion: linear ones in the inputs, and bounds on responses.

use crate::data::listed;
use crate::error::{Result, refuse};

/// Σ coefficients · values ≤ bound, or = bound.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub text: String,
    pub coefficients: Vec<f64>,
    pub bound: f64,
    pub is_equality: bool,
}

impl Constraint {
    /// Those that a `text` such as `1 <= a + 2*b <= 10` puts on the columns of these `names`.
    pub fn parse(text: &str, names: &[String]) -> Result<Vec<Self>> {
        const RELATIONS: [(&str, f64); 6] =
            [("<=", 1.0), ("≤", 1.0), (">=", -1.0), ("≥", -1.0), ("==", 0.0), ("=", 0.0)];
        let (mut rest, mut all) = (text, Vec::new());
        let mut left = side(&mut rest, text, names)?;
        while all.is_empty() || !rest.is_empty() {
            let Some(&(_, sign)) = RELATIONS.iter().find(|(sign, _)| take(&mut rest, sign)) else {
                refuse!("--subject-to {text:?}: expected <=, >= or = at {rest:?}, as in a+2*b<=10")
            };
            let right = side(&mut rest, text, names)?;
            let difference =
                left.iter().zip(&right).map(|(left, right)| if sign < 0.0 { right - left } else { left - right });
            let mut coefficients: Vec<f64> = difference.collect();
            if !coefficients.iter().all(|own| own.is_finite())
                || coefficients[..names.len()].iter().all(|&own| own == 0.0)
            {
                refuse!("--subject-to {text:?} needs some column, and finite numbers");
            }
            let bound = -coefficients.remove(names.len());
            all.push(Self { text: text.to_owned(), coefficients, bound, is_equality: sign == 0.0 });
            left = right;
        }
        Ok(all)
    }

    /// The columns that take part, with their coefficients.
    pub fn terms(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.coefficients.iter().copied().enumerate().filter(|&(_, own)| own != 0.0)
    }

    /// By how much a `row` exceeds the bound, and the size of the terms.
    pub fn excess(&self, row: &[f64]) -> [f64; 2] {
        let terms = self.terms().map(|(j, own)| own * row[j]).chain([-self.bound]);
        [terms.clone().sum(), terms.map(f64::abs).sum()]
    }

    /// Whether a `row` satisfies it, but for this share of the terms' size.
    pub fn holds(&self, row: &[f64], tolerance: f64) -> bool {
        let [excess, size] = self.excess(row);
        (if self.is_equality { excess.abs() } else { excess }) <= tolerance * size
    }
}

/// Whether the `rest` begins with this `sign`, which is then taken off.
fn take(rest: &mut &str, sign: &str) -> bool {
    rest.strip_prefix(sign).map(|after| *rest = after.trim_start()).is_some()
}

/// Takes a sum of products off the `rest` of a `text`. Returns each name's coefficient, and then the constant.
fn side(rest: &mut &str, text: &str, names: &[String]) -> Result<Vec<f64>> {
    let mut sums = vec![0.0; names.len() + 1];
    *rest = rest.trim_start();
    let sign = |rest: &mut &str| [("+", 1.0), ("-", -1.0), ("−", -1.0)].into_iter().find(|own| take(rest, own.0));
    let mut next = Some(sign(rest).map_or(1.0, |own| own.1));
    while let Some(mut factor) = next {
        let (mut column, mut divides) = (names.len(), false);
        loop {
            // The longest reading wins, so a name may hold any sign.
            let name = (0..names.len()).filter(|&j| rest.starts_with(&names[j])).max_by_key(|&j| names[j].len());
            let digits = rest.find(|own: char| !(own.is_ascii_digit() || ".eE+-".contains(own))).unwrap_or(rest.len());
            let number = (1..=digits).rev().find_map(|end| Some((&rest[..end], rest[..end].parse::<f64>().ok()?)));
            let word = match (name, number) {
                (Some(j), _) if number.is_none_or(|own| own.0.len() < names[j].len()) => {
                    if divides || column < names.len() {
                        refuse!("--subject-to {text:?} is not linear");
                    }
                    column = j;
                    &names[j]
                }
                (_, Some((word, value))) => {
                    factor *= if divides { value.recip() } else { value };
                    word
                }
                _ => refuse!("--subject-to {text:?}: expected a number or one of {} at {rest:?}", listed(names)),
            };
            take(rest, word);
            divides = take(rest, "/");
            if !divides && !take(rest, "*") {
                break;
            }
        }
        sums[column] += factor;
        next = sign(rest).map(|own| own.1);
    }
    Ok(sums)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_stand_on_either_side_and_names_may_hold_signs() {
        let names = ["a", "a-b", "e", "2 nd"].map(String::from);
        let of = |text: &str| Constraint::parse(text, &names).map_err(|error| error.to_string());
        let read = |text: &str| Vec::from_iter(of(text).unwrap().into_iter().map(|own| (own.coefficients, own.bound)));
        assert_eq!(read(" -a + 2*a-b <= 1e1 - e/4"), [(vec![-1.0, 2.0, 0.25, 0.0], 10.0)]);
        assert_eq!(read("3 >= 2 nd * 2 ≥ 1"), [(vec![0.0, 0.0, 0.0, 2.0], 3.0), (vec![0.0, 0.0, 0.0, -2.0], -1.0)]);
        assert!(of("a+e=1").unwrap()[0].is_equality);
        for (text, cause) in [
            ("a*e<=1", "not linear"),
            ("a<1", "<="),
            ("z<=1", "one of"),
            ("1<=2", "column"),
            ("a/0=1", "finite"),
            ("a<=1,5", ",5"),
            ("", "one of"),
        ] {
            assert!(of(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
