//! One real server, on either store.

mod crashes;
