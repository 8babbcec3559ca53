//! Calls the engine: on the reactor within a small budget, and on a thread of its own for what does not fit that.

use std::{
    num::NonZero,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::PANICKED;
use crate::{
    engine::{Budget, Callee, Components, Context, OpenCall, Service, StepError},
    model::{Code, Name, Registration, Result, Time},
    platform::catch_panic,
    runtime::{lease::Lease, process::Process},
};

/// More than one, so that a run with a little heavy work shares a core with those that have a lot.
const HEAVY_STEPS_PER_CORE: usize = 4;

pub struct Executor {
    world: Arc<World>,
    permits: Semaphore,
}

/// What a step may ask about the world outside its run.
struct World {
    process: Arc<Process>,
    lease: Arc<Lease>,
}

impl Executor {
    pub(super) fn new(process: Arc<Process>, lease: Arc<Lease>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            world: Arc::new(World { process, lease }),
            permits: Semaphore::new(HEAVY_STEPS_PER_CORE * cores),
        }
    }

    /// To be held over a heavy step, and taken before the run's lock.
    pub async fn permit(&self) -> SemaphorePermit<'_> {
        self.permits.acquire().await.expect("the semaphore is never closed")
    }

    /// An error is a panic.
    pub fn light<T>(&self, now: Time, call: impl FnOnce(Context) -> T) -> Result<T> {
        catch_panic(|| call(self.world.context(now, Budget::LIGHT, None)))
            .map_err(|_| Code::Internal.because(PANICKED))
    }

    /// Gives `state` back with the result, which is an error after a panic.
    pub(super) async fn heavy<S: Send + 'static, T: Send + 'static>(
        &self,
        mut state: S,
        interrupt: Option<Arc<AtomicBool>>,
        call: impl FnOnce(&mut S, Context) -> T + Send + 'static,
    ) -> Result<(S, Result<T>)> {
        let world = self.world.clone();
        let work = move || {
            let context = world.context(world.process.clock.now(), Budget::HEAVY, interrupt.as_ref());
            let result = catch_panic(|| call(&mut state, context));
            (state, result.map_err(|_| Code::Internal.because(PANICKED)))
        };
        self.world.process.platform.off_reactor(work).await
    }

    /// Calls the engine on something that nobody else has, off the reactor if it turns out to need that.
    pub async fn run<S: Send + 'static, T: Send + 'static>(
        &self,
        mut state: S,
        call: fn(&mut S, Context) -> Result<T, StepError>,
    ) -> Result<(S, T)> {
        let mut result = self.light(self.world.process.clock.now(), |context| call(&mut state, context))?;
        if let Err(StepError::TooHeavy) = result {
            let heavy = async {
                let _permit = self.permit().await;
                self.heavy(state, None, call).await
            };
            let retried;
            (state, retried) = Box::pin(heavy).await?;
            result = retried?;
        }
        match result {
            Ok(value) => Ok((state, value)),
            Err(StepError::Refused(refusal)) => Err(refusal),
            Err(StepError::TooHeavy) => Err(Code::Internal.because("a step did not fit the largest budget")),
        }
    }
}

impl World {
    fn context<'a>(
        &'a self,
        now: Time,
        budget: Budget,
        interrupt: Option<&'a Arc<AtomicBool>>,
    ) -> Context<'a> {
        let limits = &self.process.settings.limits;
        Context { now, seed: fastrand::u64(..), limits, budget, interrupt, components: self }
    }
}

impl Components for World {
    fn service(&self, callee: &Callee) -> Service {
        let wants_vars = match callee {
            _ if self.lease.is_draining() => None,
            Callee::Builtin(_) => Some(false),
            Callee::External(name) => match self.process.catalogue.webhook(name) {
                Some(webhook) => webhook.endpoint.as_ref().map(|_| webhook.registration.vars),
                None => self.process.switchboard.availability(name, |it| it.wants_vars),
            },
        };
        match wants_vars {
            None => Service::Unserved,
            Some(false) => Service::Params,
            Some(true) => Service::ParamsAndVars,
        }
    }

    fn must_wait(&self, callee: &Callee, limit: Option<&Name>) -> bool {
        limit.is_some_and(|limit| self.process.catalogue.limit(limit).is_some())
            || matches!(callee, Callee::External(name)
                if self.process.switchboard.availability(name, |it| it.has_backlog) == Some(true))
    }

    fn describe(&self, component: &Name) -> Option<Arc<Registration>> {
        match self.process.catalogue.webhook(component) {
            Some(webhook) => Some(webhook.registration.clone()),
            None => self.process.switchboard.availability(component, |it| it.registration.clone())?,
        }
    }

    fn can_fill(&self, secret: &str) -> bool {
        !self.process.catalogue.is_secret_unreadable(secret)
    }

    fn secret(&self, name: &str) -> Option<String> {
        self.process.catalogue.secret(name)
    }

    fn grace(&self) -> Duration {
        self.process.settings.worker.grace.0
    }

    fn grace_until(&self, call: OpenCall) -> Option<Time> {
        let Process { clock, switchboard, .. } = &*self.process;
        switchboard.grace_until(&call, clock.now().since(call.since)).map(|until| clock.time_at(until))
    }
}
