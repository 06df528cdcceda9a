//! `dhgp predict`: streams a table through a run.

use dhgp::{Predictor, RowReader, Run};

use super::args::Predict;
use super::{Failure, output, tell};

pub fn run(args: &Predict) -> Result<(), Failure> {
    let run = Run::open(&args.run)?;
    let predictor = Predictor::new(&run, args.level)?;
    let mut reader = RowReader::open(&args.new, &run.inputs())?;
    output::check_apart("--out", args.out.as_deref(), Some(&args.new), "the rows to predict")?;
    let (mut count, mut far, mut first) = (0, 0, None);
    output::to(args.out.as_deref(), |out| {
        let mut rows = reader.read(predictor.block_rows())?;
        writeln!(out, "mean,sd,lower,upper,y_sd,y_lower,y_upper")?;
        while !rows.is_empty() {
            for row in predictor.predict(&rows)? {
                output::numbers(out, [row.mean, row.sd, row.lower, row.upper, row.y_sd, row.y_lower, row.y_upper])?;
                (count, far) = (count + 1, far + usize::from(row.far_input.is_some()));
                first = first.or(row.far_input.map(|input| (count, input)));
            }
            out.flush()?;
            rows = reader.read(predictor.block_rows())?;
        }
        Ok(())
    })?;
    if let Some((row, input)) = first {
        tell(&format!(
            "warning: {far} of {count} rows lie far outside the training range, first row {row} in column {:?}. Their \
             predictions rest more on the prior than on the data",
            run.inputs()[input]
        ));
    }
    Ok(())
}
