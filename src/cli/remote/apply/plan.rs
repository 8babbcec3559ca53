//! The changes that lead from a workspace to a folder.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::change::{Action, Change, Target};
use crate::{
    cli::{
        files,
        folder::Folder,
        remote::inventory::{Inventory, Key, Live},
        resources::{Collection, KINDS, PIPELINES, Stage},
        terminal,
    },
    model::{Name, Value},
};

#[derive(Default)]
pub struct Rules {
    pub owner: Option<Name>,
    pub prune: bool,
    pub adopt: bool,
}

/// Each thing is made before those that use it, and deleted after them.
pub fn changes(folder: &Folder, inventory: &Inventory, rules: &Rules) -> Result<Vec<Change>> {
    let (mut changes, mut wanted) = (Vec::new(), HashSet::new());
    for ((collection, name), target, after) in contents(folder, inventory) {
        let live = inventory.get(collection, &name);
        let action = action(live, &after, rules);
        if action == Some(Action::Adopt) && collection != PIPELINES && after.to_string().contains("***") {
            let (noun, name) = (collection.noun, terminal::plain(&name));
            terminal::note(format_args!(
                "the {noun} {name} is not adopted until each *** in it is written out"
            ));
        } else if let Some(action) = action {
            check_owner(collection, &name, live, rules)?;
            let before = live.map(|live| live.content.clone()).unwrap_or_default();
            // Other line ends would make a new version.
            let after = if action == Action::Adopt { before.clone() } else { after };
            // What was made by hand becomes the owner's, and so can be pruned, only with --adopt.
            let owner =
                rules.owner.clone().filter(|_| rules.adopt || live.is_none_or(|live| live.owner.is_some()));
            changes.push(Change { action, collection, name: name.clone(), owner, target, before, after });
        }
        wanted.insert((collection, name));
    }
    if rules.prune {
        changes.extend(deletions(inventory, &wanted, rules));
    }
    Ok(changes)
}

/// All that the folder has, in the order to make it in.
fn contents(folder: &Folder, inventory: &Inventory) -> Vec<(Key, Target, Value)> {
    let resources = |stage| {
        let all = KINDS.iter().filter(move |kind| kind.stage == stage).flat_map(|kind| folder.of_kind(kind));
        all.map(|it| ((it.kind.collection, it.name.clone()), Target::Resource(it.kind), it.body.clone()))
    };
    let definitions = folder.definitions.iter().enumerate().filter_map(|(index, definition)| {
        let name = definition.name()?;
        let version = inventory.get(PIPELINES, name).map_or(0, |live| live.version);
        Some((
            (PIPELINES, name.clone()),
            Target::Definition { index, version },
            definition.source.as_str().into(),
        ))
    });
    resources(Stage::BeforePipelines).chain(definitions).chain(resources(Stage::AfterPipelines)).collect()
}

fn action(live: Option<&Live>, wanted: &Value, rules: &Rules) -> Option<Action> {
    let Some(live) = live else { return Some(Action::Create) };
    let is_same = match (&live.content, wanted) {
        // Git may check one text out with other line ends on another system.
        (Value::String(live), Value::String(wanted)) => files::unix(live) == files::unix(wanted),
        (live, wanted) => live == wanted,
    };
    match is_same {
        true => (rules.adopt && live.owner != rules.owner).then_some(Action::Adopt),
        false => Some(Action::Update),
    }
}

/// Two folders that both have a name would undo each other's work, and prune it.
fn check_owner(collection: Collection, name: &Name, live: Option<&Live>, rules: &Rules) -> Result<()> {
    if let Some((owner, theirs)) = rules.owner.as_ref().zip(live.and_then(|live| live.owner.as_ref())) {
        let noun = collection.noun;
        ensure!(
            rules.adopt || owner == theirs,
            "the {noun} {name} has the owner {theirs}; --adopt takes it over"
        );
    }
    Ok(())
}

fn deletions(inventory: &Inventory, wanted: &HashSet<Key>, rules: &Rules) -> Vec<Change> {
    let of_stage = |stage| KINDS.iter().filter(move |kind| kind.stage == stage).map(|kind| kind.collection);
    let collections =
        of_stage(Stage::AfterPipelines).chain([PIPELINES]).chain(of_stage(Stage::BeforePipelines));
    let all = collections
        .flat_map(|collection| inventory.of(collection).map(move |(name, live)| (collection, name, live)));
    all.filter(|(_, _, live)| live.owner.is_some() && live.owner == rules.owner)
        .filter(|&(collection, name, _)| !wanted.contains(&(collection, name.clone())))
        .map(|(collection, name, live)| Change {
            action: Action::Delete,
            collection,
            name: name.clone(),
            owner: None,
            target: Target::Nothing,
            before: live.content.clone(),
            after: Value::Null,
        })
        .collect()
}
