//! Pages of lists. Protobuf has no generics, so each list has a message of its own.

use super::{fields::*, *};
use crate::model::{self, Error, Page, Result};

macro_rules! page {
    ($message:ty, $item:ty) => {
        impl From<Page<$item>> for $message {
            fn from(page: Page<$item>) -> Self {
                Self { items: convert_all(page.items), next: page.next }
            }
        }

        impl TryFrom<$message> for Page<$item> {
            type Error = Error;

            fn try_from(page: $message) -> Result<Self> {
                Ok(Self { items: try_convert_all(page.items)?, next: page.next })
            }
        }
    };
}

page!(ListPipelinesResponse, model::Pipeline);
page!(ListRunsResponse, model::RunSummary);
page!(ListTasksResponse, model::TaskView);
page!(GetHistoryResponse, model::Entry);
