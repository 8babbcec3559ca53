//! The catalogue, its history and the sources of definitions.

use std::collections::BTreeMap;

use crate::{
    model::Name,
    store::{CatalogueChanges, CatalogueEntry, Result, Revision, Source, StoreError},
};

#[derive(Clone, Default)]
pub struct Entries {
    /// Each revision that there has been, with its entry unless a later change has replaced that.
    history: BTreeMap<Revision, Option<CatalogueEntry>>,
    sources: BTreeMap<(Name, u32), Source>,
}

impl Entries {
    pub fn revision(&self) -> Revision {
        self.history.keys().next_back().copied().unwrap_or(0)
    }

    pub fn changes(&self, after: Revision) -> CatalogueChanges {
        let is_complete = !self.history.contains_key(&after);
        let first = if is_complete { 0 } else { after + 1 };
        let entries = self.history.range(first..).filter_map(|(_, entry)| entry.clone()).collect();
        CatalogueChanges { revision: self.revision(), entries, is_complete }
    }

    pub fn change(
        &mut self,
        revision: Revision,
        entry: &CatalogueEntry,
        source: Option<&Source>,
    ) -> Result<()> {
        if let Some(source) = source {
            let key = (source.pipeline.clone(), source.version);
            if self.sources.contains_key(&key) {
                return Err(StoreError::Duplicate("version of the definition"));
            }
            self.sources.insert(key, source.clone());
        }
        for earlier in self.history.values_mut() {
            earlier.take_if(|earlier| earlier.kind == entry.kind && earlier.name == entry.name);
        }
        self.history.insert(revision, Some(entry.clone()));
        Ok(())
    }

    pub fn source(&self, pipeline: &str, version: u32) -> Option<Source> {
        self.sources.get(&(pipeline.into(), version)).cloned()
    }
}
