//! Tests through the sandbox, from a definition's text to what its run does.

mod approvals;
mod blocking;
mod budgets;
mod case;
mod compensation;
mod dag;
mod data;
mod defaults;
mod delivery;
mod events;
mod flows;
mod limits;
mod listeners;
mod locks;
mod machines;
mod models;
mod mutation;
mod nesting;
mod passes;
mod recovery;
mod reload;
mod repair;
mod rules;
mod simulator;
mod timing;
mod undo_names;
