//! The engine against models that are too simple to be wrong in the same way, on seeded definitions.

mod dag;
mod flow;
mod machine;
mod rule;
