//! The filter parser, against the truth of the tree that a filter was printed from.

use dslash::filter;
use dslash::format::Value;
use proptest::prelude::*;

const FIELD: i64 = 5;

/// Its text, how tightly it binds, and whether it holds.
type Printed = (String, u8, bool);

fn printed() -> impl Strategy<Value = Printed> {
    let test = (0..7_usize, 3..8_i64).prop_map(|(operator, literal)| {
        let order = FIELD.cmp(&literal);
        let tests =
            [order.is_eq(), order.is_ne(), order.is_lt(), order.is_le(), order.is_gt(), order.is_ge(), order.is_eq()];
        let text = ["a==#", "a != #", "a <#", "a<= #.0", "\"a\" > \"#\"", "a >= #", "a in [0, #]"][operator];
        (text.replace('#', &literal.to_string()), 3, tests[operator])
    });
    let within = |(text, binds, _): &Printed, least| if *binds < least { format!("({text})") } else { text.clone() };
    test.prop_recursive(5, 32, 2, move |inner| {
        (0..3, inner.clone(), inner).prop_map(move |(operator, a, b)| match operator {
            0 => (format!("{} or {}", a.0, b.0), 0, a.2 || b.2),
            1 => (format!("{} and\n{}", within(&a, 1), within(&b, 1)), 1, a.2 && b.2),
            _ => (format!("not {}", within(&a, 2)), 2, !a.2),
        })
    })
}

proptest! {
    #![proptest_config(crate::seeded(1_000))]

    #[test]
    fn a_filter_means_what_its_tree_does((text, _, holds) in printed()) {
        prop_assert_eq!(filter::parse(&text, &mut |_| Ok(0)).unwrap().accepts(&[Value::Integer(FIELD)]), holds, "{}", text);
    }
}
