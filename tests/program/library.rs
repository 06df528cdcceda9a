//! What a front end other than the command line needs of the library.

use dhgp::{
    Device, Error, Event, Knots, OpenError, OptionError, Options, Predictor, Run, RunFolder, Size, Summary, Table,
    WarningKind,
};

use crate::sandbox::Sandbox;

fn brief() -> Options {
    let mut options = Options::default();
    options.depth = Size::Fixed(1);
    options.knots = Knots::Fixed(6, 8);
    options.warmup = Some(10);
    options.draws = Some(8);
    options.device = Device::Cpu;
    options
}

#[test]
fn a_predictor_that_owns_its_run_gives_the_same_on_every_call_and_thread() {
    fn shareable<T: Send + Sync + 'static>(value: T) -> T {
        value
    }
    let x: Vec<f64> = (0..30).map(f64::from).collect();
    let table = shareable(Table::new(&["x"], &x, "y", &x.iter().map(|x| x.sin()).collect::<Vec<_>>()).unwrap());
    let run = shareable(dhgp::fit(&table, &shareable(brief()), drop).unwrap());
    let expected = Predictor::new(&run, 0.9).unwrap().predict(&x).unwrap();
    let predictor = shareable(Predictor::owning(run, 0.9).unwrap());
    for threads in [1, 3] {
        assert_eq!(dhgp::with_threads(Some(threads), || predictor.predict(&x)).unwrap(), expected);
    }
    assert!(matches!(dhgp::with_threads(Some(0), || predictor.predict(&x)), Err(Error::Input(_))));
}

#[test]
fn a_warning_comes_as_text_and_with_its_kind() {
    let table = Table::new(&["x"], &[0.0, 1.0, 2.0, 3.0], "y", &[5.0; 4]).unwrap();
    let mut events = Vec::new();
    let run = dhgp::fit(&table, &brief(), |event| events.push(event)).unwrap();
    let [Event::Warning(warning), ..] = &events[..] else { panic!("{events:?}") };
    assert_eq!(warning.kind, WarningKind::ConstantResponse);
    let summary = Summary::new(&run, 0.005).unwrap();
    let warning = summary.warnings.iter().find(|warning| warning.kind == WarningKind::NoSkill).unwrap();
    assert!(warning.to_string().contains("no better than a constant"));
}

#[test]
fn typed_errors_name_their_cause_and_convert_to_input_errors() {
    let mut options = brief();
    options.max_time = Some(std::time::Duration::ZERO);
    assert!(matches!(options.validate(), Err(OptionError::OutOfRange { option: "max_time", .. })));
    assert!(
        matches!(options.validate().map_err(Error::from), Err(Error::Input(text)) if text.starts_with("--max-time must be above 0"))
    );
    options = brief();
    options.gpu_search = true;
    assert!(matches!(options.validate(), Err(OptionError::Conflict { options: ["gpu_search", "device"], .. })));

    let sandbox = Sandbox::new();
    let folder = sandbox.path("run");
    assert!(
        matches!(Run::open(&folder), Err(OpenError::Read { source, .. }) if source.kind() == std::io::ErrorKind::NotFound)
    );
    assert!(matches!(Run::open(&folder).map_err(Error::from), Err(Error::Input(_))));
    options = brief();
    options.stop = Some(std::sync::Arc::new(true.into()));
    let table = Table::new(&["x"], &[0.0, 1.0], "y", &[0.0, 1.0]).unwrap();
    assert!(matches!(RunFolder::create(&folder, false).unwrap().fit(&table, &options, drop), Err(Error::Stopped)));
    assert!(matches!(Run::open(&folder), Err(OpenError::Unfinished { .. })));
}
