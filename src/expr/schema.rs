//! JSON Schemas, for a run's input and the data that releases a `Pause`.

use jsonschema::{ValidationError, Validator};

use super::wording::preview;
use crate::model::{Map, Value};

/// The most faults that one message lists.
const MOST_FAULTS: usize = 20;

#[derive(Clone, Debug)]
pub struct Schema(Validator);

impl Schema {
    /// A `$ref` may point only into the schema itself: nothing is fetched.
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let validator = jsonschema::options().offline().build(schema);
        validator.map(Self).map_err(|error| format!("the schema is not valid: {}", describe(&error)))
    }

    /// The message names each place that does not fit, and why.
    pub fn check(&self, data: &Map) -> Result<(), String> {
        let data = Value::Object(data.clone());
        if self.0.is_valid(&data) {
            return Ok(());
        }
        let mut errors = self.0.iter_errors(&data);
        let mut faults: Vec<_> = errors.by_ref().take(MOST_FAULTS).map(|error| describe(&error)).collect();
        if errors.next().is_some() {
            faults.push("and more".to_owned());
        }
        Err(faults.join("; "))
    }
}

fn describe(error: &ValidationError) -> String {
    let cause = error.masked_with(preview(error.instance()));
    match error.instance_path().as_str() {
        "" => cause.to_string(),
        place => format!("at {place}: {cause}"),
    }
}
