//! Whether what a run has stored under one program still makes sense under another.

use std::{
    collections::{BTreeSet, HashSet},
    mem::discriminant,
    sync::Arc,
};

use super::{Body, Machine, Plan, Program, Role, Slot, Step};
use crate::builtins::Approval;

impl Program {
    /// Whether a run of this program may move to `other`: both have the same steps, edges, states
    /// and nesting, in any file order. `other` may add undos, listeners and interceptors. The error
    /// names a difference.
    pub fn same_shape(&self, other: &Self) -> Result<(), String> {
        let mut compared = HashSet::new();
        let mut pending = vec![(String::new(), &self.plan, &other.plan)];
        while let Some((prefix, old, new)) = pending.pop() {
            if !compared.insert((Arc::as_ptr(old), Arc::as_ptr(new))) {
                continue;
            }
            compare(old, new)
                .map_err(|(step, difference)| format!("{} {difference}", describe(&prefix, step)))?;
            for step in &old.steps {
                let counterpart = &new.steps[new.slots[&step.name]];
                if let Some((old, new)) = step.body.nested().zip(counterpart.body.nested()) {
                    pending.push((format!("{prefix}{}.", step.name), self.resolve(old), other.resolve(new)));
                }
            }
        }
        Ok(())
    }
}

fn compare<'a>(old: &'a Plan, new: &'a Plan) -> Result<(), (&'a Step, String)> {
    let only_in = |plan: &'a Plan, other: &'a Plan| {
        plan.steps.iter().filter(|step| !other.slots.contains_key(&step.name))
    };
    let removed = only_in(old, new).map(|step| (step, "is not in the new version"));
    let added = only_in(new, old)
        .filter(|step| !matches!(step.role, Role::Undo | Role::Listener | Role::Hook))
        .map(|step| (step, "is only in the new version"));
    // A task's id says more than the structure around it.
    if let Some((step, difference)) = removed.chain(added).min_by_key(|(step, _)| step.role == Role::Scope) {
        return Err((step, difference.to_owned()));
    }
    for step in &old.steps {
        if let Some(difference) = difference((old, step), (new, &new.steps[new.slots[&step.name]])) {
            return Err((step, difference));
        }
    }
    if names(old, &old.finally).ne(names(new, &new.finally)) {
        return Err((&old.steps[old.root], "runs its `finally` tasks in another order".to_owned()));
    }
    Ok(())
}

fn difference((old, step): (&Plan, &Step), (new, counterpart): (&Plan, &Step)) -> Option<String> {
    if step.role != counterpart.role
        || names(old, step.parent.as_slice()).ne(names(new, counterpart.parent.as_slice()))
    {
        return Some("stands in another place".to_owned());
    }
    if let Some(source) = sources(old, step).symmetric_difference(&sources(new, counterpart)).next() {
        return Some(format!("depends on `{source}` in only one of the versions"));
    }
    if let Some(param) = Approval::PARAMS.iter().find(|it| demands(step, it) && !demands(counterpart, it)) {
        return Some(format!("would lose its `{param}`"));
    }
    match (&step.body, &counterpart.body) {
        (Body::Machine(old), Body::Machine(new)) => {
            let state = unmatched_state(old, new).or_else(|| unmatched_state(new, old))?;
            Some(format!("differs in the state `{state}`"))
        }
        (Body::Loop { until: old, .. }, Body::Loop { until: new, .. }) if old.is_some() != new.is_some() => {
            Some("loops over `Items` in only one of the versions".to_owned())
        }
        (old, new) if discriminant(old) != discriminant(new) && (is_gate(old) || is_gate(new)) => {
            Some("reads its dependencies differently".to_owned())
        }
        (old, new) if discriminant(old) != discriminant(new) && (holds_steps(old) || holds_steps(new)) => {
            Some("nests differently".to_owned())
        }
        _ => None,
    }
}

/// Whether it is a `Pause` with this bound on who may release it.
fn demands(step: &Step, param: &str) -> bool {
    matches!(step.body, Body::Pause { .. })
        && step.params.get(param).is_some_and(|param| param.constant().is_none_or(|value| value != false))
}

fn is_gate(body: &Body) -> bool {
    matches!(body, Body::Any | Body::Not)
}

fn holds_steps(body: &Body) -> bool {
    matches!(body, Body::Sub(_) | Body::Loop { .. } | Body::Graph(_) | Body::Sequence(_) | Body::Machine(_))
}

/// A state that the other machine lacks, or has as another kind.
fn unmatched_state<'a>(machine: &'a Machine, other: &Machine) -> Option<&'a str> {
    let kind_in_other = |name| other.state(name).map(|index| discriminant(&other.states[index].kind));
    let state =
        machine.states.iter().find(|state| kind_in_other(&state.name) != Some(discriminant(&state.kind)))?;
    Some(&state.name)
}

fn names<'a>(plan: &'a Plan, slots: &'a [Slot]) -> impl Iterator<Item = &'a str> {
    slots.iter().map(|&slot| plan.steps[slot].name.as_str())
}

fn sources<'a>(plan: &'a Plan, step: &Step) -> BTreeSet<&'a str> {
    step.edges.incoming.iter().map(|edge| plan.steps[edge.source].name.as_str()).collect()
}

fn describe(prefix: &str, step: &Step) -> String {
    let what = match (step.role, &step.body) {
        (Role::Scope, _) if step.parent.is_none() => "the definition",
        (Role::Scope, Body::Machine(machine)) if machine.is_flow => "the flow",
        (Role::Scope, Body::Machine(_)) => "a state machine",
        (Role::Scope, _) => "a rule node",
        (Role::Hook, _) => "an interceptor",
        _ => return format!("`{prefix}{}`", step.name),
    };
    prefix.strip_suffix('.').map_or_else(|| what.to_owned(), |path| format!("{what} in `{path}`"))
}
