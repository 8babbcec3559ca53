use super::*;
use crate::seeds::{self, Chance};

#[test]
fn publishing_refuses_with_the_cause() {
    let cases = [
        ("", "empty"),
        ("${ }", "empty"),
        ("a >", "`a >` is not valid: it ends too soon"),
        ("a b", "`b` was not expected"),
        ("(a", "expected ')'"),
        ("a + * b", "unexpected token at `* b`"),
        ("'abc", "a ' is never closed"),
        ("a = 1", "write `==`"),
        ("a and b", "write `&&`"),
        ("#a", "only in the condition of a rule"),
        ("${ a } && ${ b }", "one `${ }` around the whole"),
        ("18446744073709551616", "invalid int"),
        ("1e999", "invalid double"),
        ("Thing{a: 1}", "cannot follow a name"),
        ("sise(a)", "unknown function `sise`; did you mean `size`?"),
        ("a.startswith('x')", "did you mean `startsWith`?"),
        ("math.flor(a)", "did you mean `math.floor`?"),
        ("floor(a)", "did you mean `math.floor`?"),
        ("size(a, b)", "`size` takes 1 value"),
        ("now(1)", "takes no arguments"),
        ("a.map(x)", "is written as `list.map(x, value)`"),
        ("a.matches('(')", "`(` is not valid: unclosed group"),
        ("secrets.KEY", "secrets are allowed only"),
        ("'a' + secrets['KEY']", "secrets are allowed only"),
        ("has(secrets.KEY)", "secrets are allowed only"),
    ];
    table(cases, |(source, cause)| {
        let error = Expression::compile(source, Dialect::Cel).err().unwrap_or_default();
        (!error.contains(cause)).then(|| format!("{source} gave: {error}"))
    });
}

#[test]
fn evaluating_fails_with_the_expression_and_the_cause() {
    let cases = [
        ("pricee", "unknown name `pricee`; did you mean `price`?"),
        ("zip + 1", "unknown name `zip`"),
        ("int", "unknown name `int`"),
        ("imput.order", "unknown name `imput`; did you mean `input`?"),
        ("user.nmae", "`user` has no key `nmae`; did you mean `name`?"),
        ("tasks.pay.outptu.id + ''", "`tasks.pay` has no key `outptu`; did you mean `output`?"),
        ("nothing.x", "`nothing` is null, with no key `x`"),
        ("items[3]", "`items` is a list of 3, with no item `3`"),
        ("items[n + 1]", "the list has no item 3"),
        ("items[0.5]", "the list has no item 0.5"),
        ("lines.map(l, l.zip)", "there is no key `zip`"),
        ("items.map(x, x.zip)", "a value of type int has no keys or items"),
        ("n.map(x, x)", "only a list or a map can be walked, not int"),
        ("text > 3", "`>` does not work on string and int"),
        ("nothing + 1", "`+` does not work on null and int"),
        ("name + n", "`+` does not work on string and int"),
        ("!n", "`!` does not work on int"),
        ("n && yes", "`&&` does not work on int and bool"),
        ("n ? 1 : 2", "expected bool, not int"),
        ("n.trim()", "`trim` does not work on int"),
        ("[1, 'a'].sort()", "`sort` does not work on int and string"),
        ("top + 1", "the result does not fit in a 64-bit integer"),
        ("least - 1", "the result does not fit in a 64-bit integer"),
        ("top * top", "the result does not fit in a 64-bit integer"),
        ("big * 0.5", "the integer 9007199254740993 would be rounded; wrap it in double() to allow that"),
        ("top / 2", "the integer 18446744073709551615 would be rounded; wrap it in double() to allow that"),
        ("1 / 0", "division by zero"),
        ("price % 0.0", "division by zero"),
        ("1e308 * 10", "the result is not a finite number"),
        ("math.sqrt(-1)", "the result is not a finite number"),
        ("double('NaN')", "the result is not a finite number"),
        ("{'a': 1, 'a': 2}", "the key `a` appears twice"),
        ("{items: 1}", "a value of type list cannot be a key or an index"),
        ("duration('5')", "the duration 5 needs a unit: write 5s for seconds, or 5ms"),
        ("timestamp('soon')", "\"soon\" is not an RFC 3339 time such as 2027-01-31T15:04:05Z"),
        ("timestamp('9999-12-31T23:59:59Z') + duration('1s')", "the time is out of range"),
        ("timestamp('0001-01-01T00:00:00Z').addDays(-1)", "the time is out of range"),
        ("now().addMonths(top)", "the time is out of range"),
        ("now().addDays(1.5)", "`addDays` does not work on timestamp and double"),
        ("now().getHours('Mars/Gale')", "unknown time zone \"Mars/Gale\""),
        ("duration('87660000h') + duration('1s')", "the duration is out of range"),
        ("b'\\xff'", "the bytes are not text; use base64.encode() or hex.encode()"),
        ("user.?zip.value()", "value: optional.none() dereference"),
    ];
    table(cases, |(source, cause)| {
        let result = Expression::compile(source, Dialect::Cel).unwrap().evaluate(&scope());
        let got = result.map_or_else(|failure| failure.to_string(), |value| value.to_string());
        (got != format!("expression_error: cannot evaluate `{source}`: {cause}")).then_some(got)
    });
}

#[test]
fn a_test_must_give_a_boolean() {
    let failure = Expression::compile("n", Dialect::Cel).unwrap().test(&scope()).unwrap_err();
    assert_eq!(failure.to_string(), "expression_error: cannot evaluate `n`: it gives 2, not a boolean");
}

const WORDS: &[&str] = &[
    "n",
    "top",
    "least",
    "price",
    "name",
    "items",
    "user",
    "nothing",
    "vars",
    "tasks",
    "x",
    "0",
    "-1",
    "1e308",
    "''",
    "'é'",
    "b'a'",
    "now()",
    "duration('1h')",
    "user.?zip",
    "[]",
    "{}",
    "#a",
    "not",
    "and",
    "in",
    "+",
    "-",
    "*",
    "/",
    "%",
    "==",
    "<",
    "&&",
    "!",
    "?",
    ":",
    ",",
    ".",
    ".?",
    "(",
    ")",
    "[",
    "[?",
    "]",
    "{",
    "}",
    "`",
    "\n",
    "has(",
    ".map(x,",
    ".all(x, n,",
    "cel.bind(x,",
    "__0",
];

#[test]
fn no_source_panics() {
    seeds::fuzz(2000, |mut rng| {
        let words: Vec<_> = (0..rng.usize(1..8)).map(|_| rng.pick(WORDS)).collect();
        let Ok(expression) = Expression::compile(&words.join(" "), Dialect::Rule) else { return false };
        if let Err(failure) = expression.evaluate(&scope()) {
            assert_eq!(failure.code, "expression_error");
        }
        true
    });
}

#[test]
fn no_function_panics_on_odd_arguments() {
    let args = [
        "top",
        "least",
        "-1",
        "1e308",
        "'é'",
        "''",
        "items",
        "[[]]",
        "user",
        "nothing",
        "user.?zip",
        "timestamp('9999-12-31T23:59:59Z')",
        "(1 / 3)",
        "duration('2562047h')",
    ];
    let pairs = || args.iter().flat_map(|a| args.iter().map(move |b| (a, b)));
    let mut sources: Vec<_> = pairs()
        .flat_map(|(a, b)| ["+", "-", "*", "/", "%", "<", "==", "in"].map(|op| format!("{a} {op} {b}")))
        .collect();
    for name in crate::expr::program::function_names() {
        sources.extend(args.iter().map(|a| format!("{name}({a})")));
        sources.extend(pairs().flat_map(|(a, b)| {
            [format!("{name}({a}, {b})"), format!("{name}({a}, {b}, {b})"), format!("{name}({a}, {a}, {b})")]
        }));
    }
    let scope = scope();
    let compiled = sources.iter().filter_map(|source| Expression::compile(source, Dialect::Cel).ok());
    let (values, failures): (Vec<_>, Vec<_>) =
        compiled.map(|expression| expression.evaluate(&scope)).partition(Result::is_ok);
    assert!(
        values.len() > 500 && failures.len() > 500,
        "{} values, {} failures",
        values.len(),
        failures.len()
    );
    table(failures.into_iter().filter_map(Result::err), |failure| {
        ["Int(", "Float(", "String(", "google."]
            .iter()
            .any(|dump| failure.message.contains(dump))
            .then_some(failure.message)
    });
}
