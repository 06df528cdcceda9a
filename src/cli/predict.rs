//! `dhgp predict`: streams a table through a run.

use dhgp::Predictor;

use super::args::Predict;
use super::{Failure, open, output, tell};

pub fn run(args: &Predict) -> Result<(), Failure> {
    let run = open(&args.run)?;
    let predictor = Predictor::new(&run, args.level)?;
    let mut reader = run.reader(&args.new, &args.file.format())?;
    if args.allow_unseen {
        reader.allow_unseen();
    }
    output::check_apart("--out", args.out.as_deref(), Some(&args.new), "the rows to predict")?;
    let (mut count, mut far, mut first, d) = (0, 0, None, run.inputs().len());
    output::to(args.out.as_deref(), |out| {
        let mut rows = reader.read(predictor.block_rows())?;
        writeln!(out, "mean,sd,lower,upper,y_sd,y_lower,y_upper")?;
        while !rows.is_empty() {
            let whole = |row: &[f64]| !row.iter().any(|value| value.is_nan());
            let known: Vec<f64> = rows.chunks(d).filter(|row| whole(row)).flatten().copied().collect();
            let mut predictions = predictor.predict(&known)?.into_iter();
            for x in rows.chunks(d) {
                count += 1;
                let Some(row) = whole(x).then(|| predictions.next()).flatten() else {
                    writeln!(out, ",,,,,,")?;
                    continue;
                };
                output::numbers(out, [row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper])?;
                far += usize::from(row.far_input.is_some());
                first = first.or(row.far_input.map(|input| (count, input)));
            }
            out.flush()?;
            rows = reader.read(predictor.block_rows())?;
        }
        Ok(())
    })?;
    reader.notes().iter().for_each(|note| tell(&format!("note: {note}")));
    if let Some((row, input)) = first {
        tell(&format!(
            "warning: {far} of {count} rows lie far outside the training range, first row {row} in column {:?}. Their \
             predictions rest more on the prior than on the data",
            run.inputs()[input]
        ));
    }
    Ok(())
}
