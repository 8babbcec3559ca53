//! What the components of a sandbox answer.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use crate::model::{Outcome, Task};

/// What becomes of one call.
#[derive(Clone, Debug, Default)]
pub enum Reply {
    /// The outcome comes after this long.
    After(Duration, Box<Outcome>),
    /// The component keeps the task and says nothing.
    #[default]
    Silent,
    /// The worker is lost, so the call is repeated.
    Lost,
}

impl From<Outcome> for Reply {
    fn from(outcome: Outcome) -> Self {
        Self::After(Duration::ZERO, Box::new(outcome))
    }
}

/// Replies by task or component. Each list is used in order, and its last reply repeats.
#[derive(Clone, Debug, Default)]
pub struct Script {
    tasks: HashMap<String, VecDeque<Reply>>,
    components: HashMap<String, VecDeque<Reply>>,
    /// For calls that no list is for.
    pub otherwise: Reply,
}

impl Script {
    /// For the task with this path. These outrank its component's.
    pub fn task(&mut self, path: &str, replies: impl IntoIterator<Item = Reply>) {
        self.tasks.insert(path.to_owned(), replies.into_iter().collect());
    }

    pub fn component(&mut self, name: &str, replies: impl IntoIterator<Item = Reply>) {
        self.components.insert(name.to_owned(), replies.into_iter().collect());
    }

    pub(super) fn reply_to(&mut self, task: &Task) -> Reply {
        let replies = self.tasks.get_mut(&task.task).or_else(|| self.components.get_mut(&*task.component));
        let next = |replies: &mut VecDeque<Reply>| match replies.len() {
            1 => replies.front().cloned(),
            _ => replies.pop_front(),
        };
        replies.and_then(next).unwrap_or_else(|| self.otherwise.clone())
    }
}
