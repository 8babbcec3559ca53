use super::*;

#[test]
fn arithmetic_is_decimal() {
    assert_values(
        Dialect::Cel,
        &[
            ("[19.99 * 100, 0.3 - 0.1, 0.3 / 0.1, [0.1, 0.2].sum()]", "[1999,0.2,3,0.3]"),
            ("[0.1 + 0.2 == 0.3, 0.1 + 0.2 <= 0.3, 0.1 + 0.2 in [0.3]]", "[true,true,true]"),
            ("[0.3 % 0.1, -0.7 % 0.3, 0.7 % -0.3, 1e300 % 7, 1e-300 % 1e300]", "[0,-0.1,0.1,1,1e-300]"),
            ("[math.round(8.2 * 0.175, 2), math.round(-1.005, 2), math.round(0.004, 2)]", "[1.44,-1.01,0]"),
            ("[math.round(0.005, 2), math.round(9.999, 2), math.round(1e-300, 2)]", "[0.01,10,0]"),
            (
                "[math.pow(1.1, 2), math.pow(0.1, -3), math.pow(-1.5, 3), math.pow(4, 0.5)]",
                "[1.21,1000,-3.375,2]",
            ),
            ("[math.pow(0.5, 49), math.pow(0.0, 0), math.pow(1.0, 1e15)]", "[1.7763568394002505e-15,1,1]"),
            ("[math.sqrt(0.0049), math.sqrt(2), math.sqrt(0)]", "[0.07,1.4142135623730951,0]"),
        ],
    );
}

#[test]
fn a_calculation_keeps_34_digits_over_the_range_of_a_float() {
    assert_values(
        Dialect::Cel,
        &[
            ("[100 - 100 / 3 * 3, 200 / 3 * 3 - 200, math.floor(100 / 3 * 3 - 100)]", "[0,0,0]"),
            ("lists.range(300).all(t, t - t / 3 * 3 == 0 && t / 7 * 7 % 1 == 0)", "true"),
            ("[8891426429944.771 * 231 % 0.655, (1e15 + 0.01) % 1]", "[0.616,0.01]"),
            ("[1e33 + 1 - 1e33, 1e34 + 1 - 1e34, 1 + 1e-20 - 1]", "[1,0,1e-20]"),
            ("[1e300 * 10, 1e308 + 1e-308, 5e-324 * 2, 1e-300 * 1e-300]", "[1e+301,1e+308,1e-323,0]"),
            ("[100 / 3 * 3, -(100 / 3) * 3, math.abs(-100 / 3) * 3]", "[100,-100,100]"),
            ("[cel.bind(x, 100 / 3, x * 3), items.map(x, 100 / 3).sum()]", "[100,100]"),
            ("[{'x': 100 / 3}.x * 3, vars.?zip.orValue(100 / 3) * 3, max(1, 100 / 3) * 3]", "[100,100,100]"),
            ("[844429814616420.2, 844429814616420.2 % 1]", "[844429814616420.2,0.2]"),
            ("double(100 / 3) * 3", "100.00000000000001"),
        ],
    );
}

#[test]
fn all_but_arithmetic_sees_the_nearest_float() {
    assert_values(
        Dialect::Cel,
        &[
            ("[100 / 3 * 3 == 100, 100 / 3 * 3 < 100, 1 / 3 == 0.3333333333333333]", "[true,false,true]"),
            ("[int(1 / 3 * 3), uint(1 / 3 * 3), math.floor(1 / 3 * 3), math.ceil(2 / 3 * 3)]", "[1,1,1,2]"),
            ("[1 / 3 * 3 % 1, 10 / 3 % 1, math.round(1 / 3 * 1.5)]", "[0,0.3333333333333333,1]"),
            (
                "[items[1 / 3 * 3], [n, 7][1 / 3 * 3], [n, 7][?1 / 3 * 3], 'ab'.charAt(1 / 3 * 3)]",
                r#"[1,7,7,"b"]"#,
            ),
            ("[string(1 / 3 * 3), type(1 / 3), math.sign(1 / 3)]", r#"["1","double",1]"#),
        ],
    );
}

#[test]
fn format_rounds_as_math_round_does() {
    assert_values(
        Dialect::Cel,
        &[
            (
                "'%.2f %.2f %.0f %.2f %f'.format([2.675, -0.125, 2.5, -0.001, n])",
                r#""2.68 -0.13 3 0.00 2.000000""#,
            ),
            (
                "'%.20f %.1f %.0f'.format([0.1, big, 1e23])",
                r#""0.10000000000000000000 9007199254740993.0 100000000000000000000000""#,
            ),
            (
                "'%.2e %.1e %e %.0e'.format([2.675, 9.95e-7, 0, 1e100])",
                r#""2.68e+00 1.0e-06 0.000000e+00 1e+100""#,
            ),
            ("'%.0f %.1f %.1e %.1e'.format([0.0, 100.0, 0.0, 100.0])", r#""0 100.0 0.0e+00 1.0e+02""#),
            ("'%%f %d %s %s'.format([1 / 3 * 3, 2 / 3 * 3, {'a': [1 / 3 * 3]}])", r#""%f 1 2 {a: [1]}""#),
            ("'%s %s'.format([now(), [duration('1m1.1s')]])", r#""2027-01-31T15:04:05Z [61.1s]""#),
        ],
    );
}

#[test]
fn every_price_has_the_cents_and_the_tax_that_integers_give() {
    let scope = TestScope::new(
        json!({"prices": (0..10_000).map(|cents| f64::from(cents) / 100.0).collect::<Vec<_>>()}),
    );
    let each = |value: &str| {
        Expression::compile(&format!("prices.map(p, {value})"), Dialect::Cel).unwrap().evaluate(&scope)
    };
    assert_eq!(each("int(p * 100)"), Ok((0..10_000).collect()));
    assert_eq!(
        each("math.round(p * 0.175, 2) * 100"),
        Ok((0..10_000).map(|cents| (cents * 175 + 500) / 1000).collect())
    );
}
