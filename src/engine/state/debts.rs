//! Debts: the tasks that can still be undone.

use super::Run;
use crate::{engine::fact::FrameId, expr::Rendered, model::TaskStatus};

impl Run {
    pub(super) fn owe(&mut self, id: FrameId, params: Option<Rendered>) {
        // The same work has now succeeded under the same key, so one undo covers both.
        let key = self[id].key;
        if self[id].status() == TaskStatus::Success
            && let Some(earlier) = self.discarded_debts.remove(&key)
        {
            self.clear_debt(earlier);
        }
        self.debts.insert(self[id].end_order, id);
        self.undo_params.extend(params.map(|params| (id, params)));
    }

    pub(super) fn clear_debt(&mut self, task: FrameId) {
        let order = self[task].end_order;
        self.debts.remove(&order);
    }

    /// A debt outlives its task's being discarded.
    pub(super) fn keep_debt(&mut self, task: FrameId) {
        if self.is_owed(task)
            && let Some(earlier) = self.discarded_debts.insert(self[task].key, task)
            && self[earlier].status() != TaskStatus::Success
        {
            self.clear_debt(earlier);
        }
    }

    /// A task that is reopened with its undo still owed owes it anew when it ends, however it ends.
    pub(super) fn defer_debt(&mut self, task: FrameId) {
        if self.is_owed(task) {
            self.clear_debt(task);
            self[task].doubted = true;
        }
    }

    fn is_owed(&self, task: FrameId) -> bool {
        self.debts.get(&self[task].end_order) == Some(&task)
    }

    pub(super) fn end_undo(&mut self, task: FrameId, undo: FrameId) {
        self.forgive_debts_within(undo);
        match self[undo].status() {
            // It was abandoned, and is owed again should the run be retried.
            TaskStatus::Cancelled => _ = self.debts.insert(self[task].end_order, task),
            TaskStatus::Success => {
                self.spent_keys.insert(self[task].key);
                self.mark_undone(task);
            }
            _ => {}
        }
    }

    /// The successes of a run that has succeeded stand for good.
    pub(super) fn keep_only_doubtful_debts(&mut self) {
        self.debts.retain(|_, task| self.frames[task.0 as usize].status() != TaskStatus::Success);
    }

    /// Work done while cleaning up is not itself undone.
    pub(super) fn forgive_debts_within(&mut self, id: FrameId) {
        for task in self.debts_within(id).collect::<Vec<_>>() {
            self.clear_debt(task);
        }
    }

    /// The tasks below a frame that can be undone, the last to finish first.
    pub(in crate::engine) fn debts_within(&self, id: FrameId) -> impl Iterator<Item = FrameId> {
        let since_it_opened = self.debts.range(self[id].opened_after..).rev().map(|(_, &task)| task);
        since_it_opened.filter(move |&task| task != id && self.is_within(task, id))
    }

    pub(super) fn mark_undone(&mut self, id: FrameId) {
        self[id].undone = true;
        for above in self.lineage(id).collect::<Vec<_>>() {
            self[above].tainted = true;
        }
    }
}
