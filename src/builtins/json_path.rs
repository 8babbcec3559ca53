//! RFC 9535 paths, with a bound on their cost.
//!
//! serde_json_path cannot be stopped once it runs, so a query pays first for the most that it could
//! take. A plain path visits each node once; unions, further descents and `$` in a filter multiply that.

use std::sync::LazyLock;

use serde_json_path::{
    JsonPath,
    functions::{LogicalType, ValueType},
};

use crate::{
    expr::{
        budget::{self, Limit},
        regex::{Classes, Regex},
    },
    model::{
        Failure, Value,
        json::{Weight, excerpt},
    },
};

const MAX_BYTES: usize = 4096;
/// The parser tries several readings of each level, so its time grows steeply with their number.
const MAX_NESTING: usize = 8;

/// A string, `$` with the plain names and indexes after it, a descent, or any other character.
static TOKEN: LazyLock<regex::Regex> = LazyLock::new(|| {
    let string = r#"'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*""#;
    regex::Regex::new(&format!(r"(?s){string}|\$(?:\.\w+|\[(?:-?[0-9]+|{string})\])*|\.\.|."))
        .expect("the token pattern is valid")
});

#[derive(Clone, Debug)]
pub struct Query {
    source: String,
    path: JsonPath,
    /// Where the path starts to branch. It reads nothing outside that part of the document.
    trunk: Option<JsonPath>,
    /// The trunks of the paths from `$` in its filters, which are walked anew for each node.
    inner_trunks: Vec<Option<JsonPath>>,
    /// The product of the numbers of selectors in its brackets.
    unions: usize,
    descents: u32,
}

impl Query {
    pub fn compile(source: &str) -> Result<Self, String> {
        let source = source.trim();
        let invalid =
            |cause: &dyn std::fmt::Display| format!("the path `{}` is not valid: {cause}", excerpt(source));
        if source.len() > MAX_BYTES {
            return Err(invalid(&format!("it is longer than {MAX_BYTES} bytes")));
        }
        let (mut open, mut trunks, mut unions, mut descents) = (Vec::new(), Vec::new(), 1_usize, 0);
        for token in TOKEN.find_iter(source).map(|token| token.as_str()) {
            match token {
                "[" | "(" => open.push(1),
                "," => open.last_mut().into_iter().for_each(|selectors| *selectors += 1),
                "]" => unions = unions.saturating_mul(open.pop().unwrap_or(1)),
                ")" => drop(open.pop()),
                ".." => descents += 1,
                _ if token.starts_with('$') => trunks.push(JsonPath::parse(token).ok()),
                _ => {}
            }
            if open.len() > MAX_NESTING {
                return Err(invalid(&format!("its brackets nest more than {MAX_NESTING} deep")));
            }
        }
        let path = JsonPath::parse(source).map_err(|error| invalid(&error))?;
        let mut trunks = trunks.into_iter();
        let trunk = trunks.next().flatten();
        Ok(Self { source: source.to_owned(), path, trunk, inner_trunks: trunks.collect(), unions, descents })
    }

    pub fn run(&self, document: &Value) -> Result<Vec<Value>, Failure> {
        self.matches(document)
            .map_err(|limit| limit.failure(&format!("the path `{}`", excerpt(&self.source))))
    }

    fn matches(&self, document: &Value) -> Result<Vec<Value>, Limit> {
        budget::work(self.worst_case(document))?;
        let matches = self.path.query(document);
        budget::check()?;
        // All are paid for before any is copied.
        matches.iter().try_for_each(|found| budget::output(budget::bytes_of(found)))?;
        Ok(matches.into_iter().cloned().collect())
    }

    fn worst_case(&self, document: &Value) -> usize {
        let below = |trunk: &Option<JsonPath>| match trunk {
            Some(trunk) => trunk.query(document).first().unwrap_or(&Value::Null),
            None => document,
        };
        let nodes = |trunk| budget::bytes_of(below(trunk)) / budget::VALUE_BYTES;
        // A node is reached once for each way to place the later descents among its ancestors.
        let revisits =
            Weight::of(below(&self.trunk)).depth.max(1).saturating_pow(self.descents.saturating_sub(1));
        let factors = [nodes(&self.trunk), self.unions, revisits, budget::STEP];
        factors.into_iter().chain(self.inner_trunks.iter().map(nodes)).fold(1, usize::saturating_mul)
    }
}

// These two replace the library's own, which compile their pattern for each node and have no bound.

#[serde_json_path::function(name = "match")]
fn matches_whole(text: ValueType, pattern: ValueType) -> LogicalType {
    test(&text, &pattern, |pattern| format!(r"(?R)\A(?:{pattern})\z"))
}

#[serde_json_path::function(name = "search")]
fn matches_part(text: ValueType, pattern: ValueType) -> LogicalType {
    test(&text, &pattern, |pattern| format!("(?R){pattern}"))
}

/// The RFC makes anything but a string and a valid pattern false.
fn test(text: &ValueType, pattern: &ValueType, dress: fn(&str) -> String) -> LogicalType {
    let (Some(Value::String(text)), Some(Value::String(pattern))) = (text.as_value(), pattern.as_value())
    else {
        return LogicalType::False;
    };
    Regex::compile_now(&dress(pattern), Classes::Unicode)
        .is_ok_and(|regex| regex.is_match(text) == Ok(true))
        .into()
}
