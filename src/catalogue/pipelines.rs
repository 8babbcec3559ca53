//! Published definitions, their versions, and the programs compiled from them.

use std::{collections::HashMap, sync::Arc};

use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::{Catalogue, Kind};
use crate::{
    definition::{self, Compiled, LinkError, Pins, Plan, Program, Sensitivity},
    expr::hint,
    model::{Code, Error, Fault, Limits, Name, Pipeline, Result, Time, json},
    store::{Revision, Source},
};

const CACHED: usize = 1024;

/// The newest version of a pipeline. It outlasts deletion, so that no version number is used twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    version: u32,
    description: Option<String>,
    created_at: Time,
    deleted: bool,
}

pub struct Programs {
    plans: Cache<(Name, u32), Arc<Plan>>,
    pinned: Cache<Pins, Arc<Program>>,
    /// What a start gets for a name and a version, and the revision at which it does.
    current: Cache<(Name, Option<u32>), (Revision, Arc<Program>)>,
}

impl Default for Programs {
    fn default() -> Self {
        Self { plans: Cache::new(CACHED), pinned: Cache::new(CACHED), current: Cache::new(CACHED) }
    }
}

impl Programs {
    pub fn forget_all(&self) {
        self.plans.clear();
        self.pinned.clear();
        self.current.clear();
    }
}

impl Catalogue {
    fn head(&self, name: &str) -> Option<Head> {
        self.entries.read().pipelines.get(name).filter(|head| !head.deleted).cloned()
    }

    /// The version that is meant, if the pipeline has it.
    fn version(&self, name: &str, version: Option<u32>) -> Result<u32> {
        let Some(head) = self.head(name) else {
            let entries = self.entries.read();
            let names =
                entries.pipelines.iter().filter(|(_, head)| !head.deleted).map(|(name, _)| name.as_str());
            let hint = hint(name, names);
            return Err(
                Code::NotFound.because(format!("there is no pipeline {:?}{hint}", json::excerpt(name)))
            );
        };
        match version.unwrap_or(head.version) {
            version if (1..=head.version).contains(&version) => Ok(version),
            version => Err(Code::NotFound
                .because(format!("{name} has no version {version}; its newest is {}", head.version))),
        }
    }

    /// The newest version of each pipeline, without its source.
    pub fn pipelines(&self) -> Vec<Pipeline> {
        let describe = |(name, head): (&Name, &Head)| {
            let Head { version, description, created_at, .. } = head.clone();
            Pipeline { name: name.clone(), version, description, created_at, source: None }
        };
        self.entries.read().pipelines.iter().filter(|(_, head)| !head.deleted).map(describe).collect()
    }

    pub async fn pipeline(&self, name: &str, version: Option<u32>) -> Result<Pipeline> {
        let Source { pipeline: name, version, text, created_at } =
            self.source(name, self.version(name, version)?).await?;
        let description = self.plan(&name, version).await?.description.clone();
        Ok(Pipeline { name, version, description, created_at, source: Some(text) })
    }

    async fn source(&self, name: &str, version: u32) -> Result<Source> {
        let missing = || Code::Internal.because(format!("the source of {name} version {version} is missing"));
        self.store.source(name, version).await?.ok_or_else(missing)
    }

    async fn plan(&self, name: &Name, version: u32) -> Result<Arc<Plan>> {
        let compile = async {
            // What was once accepted must load, also when a limit has been lowered since.
            let limits = Limits {
                tasks: usize::MAX,
                value_depth: json::DEPTH_CEILING,
                pipeline_depth: usize::MAX,
                ..self.limits
            };
            let compiled = self.compile(self.source(name, version).await?.text, limits).await;
            let broken = |error: Error| match error.code {
                Code::Unavailable => error,
                _ => Code::Internal.because(format!("{name} version {version} no longer compiles: {error}")),
            };
            compiled.map(|compiled| compiled.plan).map_err(broken)
        };
        self.programs.plans.get_or_insert_async(&(name.clone(), version), compile).await
    }

    /// Links a plan with the published ones that it nests, each at the version that `pick` gives.
    async fn link(
        &self,
        plan: Arc<Plan>,
        version: u32,
        max_depth: usize,
        pick: impl Fn(&Name) -> Option<u32>,
    ) -> Result<Result<Program, LinkError>> {
        let (mut nested, mut wanted) = (HashMap::new(), plan.nested_names());
        while let Some(name) = wanted.pop() {
            if let Some(version) = pick(&name).filter(|_| !nested.contains_key(&name)) {
                let plan = self.plan(&name, version).await?;
                wanted.extend(plan.nested_names());
                nested.insert(name, (version, plan));
            }
        }
        Ok(Program::link(plan, version, &|name| nested.get(name).cloned(), max_depth))
    }

    async fn link_newest(&self, plan: Arc<Plan>, version: u32) -> Result<Result<Program, LinkError>> {
        self.link(plan, version, self.limits.pipeline_depth, |name| Some(self.head(name)?.version)).await
    }

    /// The program that a new run gets, and the revision up to which that is so.
    pub async fn program(&self, name: &str, version: Option<u32>) -> Result<(Revision, Arc<Program>)> {
        let (revision, key) = (self.revision(), (Name::from(name), version));
        match self.programs.current.get(&key).filter(|(cached_at, _)| *cached_at == revision) {
            Some(current) => Ok(current),
            None => Box::pin(self.link_current(key, revision)).await,
        }
    }

    async fn link_current(
        &self,
        key: (Name, Option<u32>),
        revision: Revision,
    ) -> Result<(Revision, Arc<Program>)> {
        let (name, version) = (&key.0, key.1);
        let number = self.version(name, version)?;
        let linked = self.link_newest(self.plan(name, number).await?, number).await?;
        let program = linked.map_err(|error| {
            Code::InvalidDefinition.because(format!("{name} cannot start: {}", error.message))
        })?;
        let current = (revision, Arc::new(program));
        self.programs.current.insert(key, current.clone());
        Ok(current)
    }

    /// The program that a stored run has.
    pub async fn pinned(&self, pins: &Pins) -> Result<Arc<Program>> {
        let link = async {
            let plan = self.plan(&pins.pipeline, pins.version).await?;
            let linked =
                self.link(plan, pins.version, usize::MAX, |name| pins.nested.get(name).copied()).await?;
            linked
                .map(Arc::new)
                .map_err(|error| Code::Internal.because(format!("{}: {}", pins.pipeline, error.message)))
        };
        self.programs.pinned.get_or_insert_async(pins, link).await
    }

    /// Checks a definition and, unless it is a dry run, stores it. Gives its version and whether that is new.
    pub async fn publish(&self, text: String, dry_run: bool) -> Result<(Compiled, u32, bool)> {
        let compiled = self.compile(text.clone(), self.limits).await?;
        let (plan, name) = (compiled.plan.clone(), compiled.plan.name.clone());
        if Sensitivity::of(&plan).has_marks {
            self.vault.require_key()?;
            if !dry_run {
                self.ensure_data_key().await?;
            }
        }
        loop {
            let change = self.begin().await?;
            let version = self.entries.read().pipelines.get(&name).map_or(1, |head| head.version + 1);
            self.link_newest(plan.clone(), version).await?.map_err(|error| link_fault(&compiled, error))?;
            if let Some(head) = self.head(&name)
                && self.source(&name, head.version).await?.text == text
            {
                return Ok((compiled, head.version, false));
            }
            if dry_run {
                return Ok((compiled, version, false));
            }
            let created_at = self.clock.now();
            let head = Head { version, description: plan.description.clone(), created_at, deleted: false };
            let source = Source { pipeline: name.clone(), version, text: text.clone(), created_at };
            if change.commit(Kind::Pipeline, &name, Some(&head), Some(&source)).await? {
                self.programs.plans.insert((name, version), plan);
                return Ok((compiled, version, true));
            }
        }
    }

    pub async fn delete_pipeline(&self, name: &str) -> Result<()> {
        loop {
            let change = self.begin().await?;
            self.version(name, None)?;
            let head = self.head(name).map(|head| Head { deleted: true, ..head });
            if change.commit(Kind::Pipeline, name, head.as_ref(), None).await? {
                return Ok(());
            }
        }
    }

    async fn compile(&self, text: String, limits: Limits) -> Result<Compiled> {
        // Even a short definition may hold a costly schema or pattern.
        Ok(self.platform.off_reactor(move || definition::compile(&text, &limits)).await??)
    }
}

fn link_fault(compiled: &Compiled, LinkError { through, message }: LinkError) -> Error {
    let fault = match compiled.pipelines.iter().find(|reference| Some(&reference.name) == through.as_ref()) {
        Some(reference) => reference.fault(message),
        None => Fault { message, line: 1, column: 1 },
    };
    vec![fault].into()
}
