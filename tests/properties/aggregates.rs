//! Aggregates against plain arithmetic, however their records are split, stored and merged; and the sketches' errors.

use dslash::aggregate::{State, Values, Weights};
use dslash::estimate::{Design, Slice};
use dslash::format::{Number, Value};
use proptest::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// All of one field.
fn values(texts: &[&str]) -> Values {
    let mut values = Values::default();
    texts.iter().for_each(|text| values.push(text, text, &mut |_| Ok(0)).unwrap());
    values
}

/// Each part goes through the bytes of partials.
fn merged(values: &Values, records: &[Value<'_>], part: usize) -> State {
    let (mut whole, mut scratch) = (State::default(), Vec::new());
    for records in records.chunks(part).rev() {
        let mut state = State::default();
        records.iter().for_each(|&value| values.add(&mut state, &[value], &mut scratch));
        whole.merge(&values.decode(state.seen, &state.encode_cells()).unwrap());
    }
    whole
}

fn numbers(values: &Values, state: &State, weights: Option<Weights<'_>>) -> Vec<Option<Number>> {
    values.columns.iter().map(|column| column.figure(state, weights).value).collect()
}

fn floats(texts: &[&str], records: &[Value<'_>], part: usize) -> Vec<f64> {
    let values = values(texts);
    numbers(&values, &merged(&values, records, part), None).into_iter().map(|it| it.unwrap().as_f64()).collect()
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn integers_are_exact_in_any_parts(
        input in prop::collection::vec(prop::option::of(prop_oneof![any::<i64>(), -3..3_i64]), 1..60),
        part in 1..60_usize,
    ) {
        let values = values(&["count()", "count(v)", "count() where v > 0", "sum(v)", "min(v)", "max(v) where v < 0", "distinct(v)"]);
        let records: Vec<_> = input.iter().map(|it| it.map_or(Value::Null, Value::Integer)).collect();
        let all = || input.iter().flatten().map(|&it| i128::from(it));
        let want = [
            Some(input.len() as i128),
            Some(all().count() as i128),
            Some(all().filter(|&it| it > 0).count() as i128),
            all().reduce(|a, b| a + b),
            all().min(),
            all().filter(|&it| it < 0).max(),
            Some(all().collect::<std::collections::BTreeSet<_>>().len() as i128),
        ];
        prop_assert_eq!(numbers(&values, &merged(&values, &records, part), None), want.map(|it| it.map(Number::Integer)));
    }

    #[test]
    fn a_quantile_is_within_its_error_of_the_true_one(
        mut input in prop::collection::vec(prop_oneof![prop::num::f64::NORMAL, -9.0..9.0, Just(0.0)], 1..200),
        percent in 0..=100_usize,
        part in 1..200_usize,
    ) {
        let records: Vec<_> = input.iter().copied().map(Value::Float).collect();
        let got = floats(&[&format!("quantile(v, {})", percent as f64 / 100.0)], &records, part)[0];
        input.sort_by(f64::total_cmp);
        let want = input[(percent * input.len()).div_ceil(100).max(1) - 1];
        prop_assert!((got - want).abs() <= want.abs() / 256.0, "{got} for {want}");
    }
}

#[test]
fn distinct_is_within_its_error_at_every_size_and_the_same_in_any_parts() {
    let mut errors = Vec::new();
    for (index, size) in (0..40).map(|step| (1_000.0 * 1.17_f64.powi(step)) as i64).enumerate() {
        let records: Vec<_> =
            (0..size).chain(0..size / 3).map(|it| Value::Integer(it + ((index as i64) << 32))).collect();
        let got = floats(&["distinct(v)"], &records, usize::MAX)[0];
        assert_eq!(got, floats(&["distinct(v)"], &records, 9_000)[0]);
        errors.push(got / size as f64 - 1.0);
        assert!(errors[index].abs() < if size < 6_000 { 0.0005 } else { 0.015 }, "{got} for {size}");
    }
    let standard_error = (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt();
    assert!(standard_error < 0.0041, "{standard_error}");
}

#[test]
fn distinct_compares_as_keys_do_even_past_their_length() {
    let [long, longer] = [70_000, 70_001].map(|length| vec![b'a'; length]);
    let records = [Value::Integer(404), Value::Decimal(b"4.04e2"), Value::Float(404.0), Value::Text(b"404")];
    let records = [&records[..], &[Value::Escaped(br"\u003404"), Value::Text(&long), Value::Text(&longer)]].concat();
    assert_eq!(floats(&["distinct(v)"], &records, 2), [4.0]);
}

#[test]
fn a_sum_of_floats_keeps_what_rounding_would_lose() {
    let records = [vec![Value::Float(1e300)], vec![Value::Float(0.1); 10], vec![Value::Float(-1e300)]].concat();
    assert!((floats(&["sum(v)"], &records, 5)[0] - 1.0).abs() < 1e-15);
    let sum = values(&["sum(v)"]);
    assert_eq!(numbers(&sum, &merged(&sum, &[Value::Float(f64::MAX); 2], 1), None), [None]);
}

#[test]
fn a_histogram_of_all_magnitudes_stays_small_and_keeps_its_tails() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut input: Vec<f64> = (0..50_000).map(|_| 10_f64.powf(random.random_range(-300.0..300.0))).collect();
    let (values, records) = (values(&["quantile(v, 0.99)"]), Vec::from_iter(input.iter().copied().map(Value::Float)));
    let [whole, parts] = [usize::MAX, 7_000].map(|part| merged(&values, &records, part));
    assert!(whole.encode_cells().len() < 50_000 && whole.encode_cells() == parts.encode_cells());
    input.sort_by(f64::total_cmp);
    assert!((numbers(&values, &whole, None)[0].unwrap().as_f64() / input[49_499] - 1.0).abs() < 0.004);
}

#[test]
fn each_stratum_weights_counts_sums_means_and_quantiles_and_nothing_else() {
    let values = values(&["count(v)", "sum(v)", "mean(v)", "quantile(v, 0.5)", "min(v)", "max(v)", "distinct(v)"]);
    let (calm, storm) = ([Value::Integer(1); 9], [Value::Integer(101), Value::Null]);
    let mut design = Design::new(180, 0);
    design.add_source(&[(9.0, 0.0), (2.0, 180.0)].map(|(read, missing)| Slice { read, missing, inside: true }));
    let samples = [(0, merged(&values, &calm, 9).as_sample()), (1, merged(&values, &storm, 9).as_sample())];
    let seen = merged(&values, &[&calm[..], &storm].concat(), 9);
    let got = numbers(&values, &seen, Some(Weights { design: &design, samples: &samples }));
    assert_eq!(got, [100.0, 9_200.0, 92.0, 101.0, 1.0, 101.0, 2.0].map(|it| Some(Number::Float(it))));
}
