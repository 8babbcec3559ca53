//! Sessions, and when tokens were last used.

use super::*;

on_stores!([postgres, sqlite, memory]: a_session_lasts_until_it_is_ended_or_found_expired, a_token_keeps_its_latest_use);

async fn a_session_lasts_until_it_is_ended_or_found_expired(database: &impl Backend) {
    let store = database.open().await;
    let until = |micros| Session { expires_at: Time::from_micros(micros), body: vec![0, 255] };
    for (id, expires_at, now) in [(1, 10, 0), (2, 11, 0), (3, 20, 0), (4, 20, 10), (4, 20, 10)] {
        store.open_session([id; 32], &until(expires_at), Time::from_micros(now)).await.unwrap();
    }
    store.end_session([3; 32]).await.unwrap();
    for (id, session) in [(1, None), (2, Some(until(11))), (3, None), (4, Some(until(20)))] {
        assert_eq!(store.session([id; 32]).await.unwrap(), session);
    }
}

async fn a_token_keeps_its_latest_use(database: &impl Backend) {
    let store = database.open().await;
    let used = |token: &str, micros| (token.into(), Time::from_micros(micros));
    store.note_token_uses(&[used("a", 5), used("b", 5), used("c", 5), used("d", 5)]).await.unwrap();
    store.note_token_uses(&[used("b", 6), used("a", 4)]).await.unwrap();
    store.forget_token_uses(&["c".into()]).await.unwrap();
    let mut uses = store.token_uses(&["a", "b", "c", "unused"].map(Into::into)).await.unwrap();
    uses.sort();
    assert_eq!(uses, [used("a", 5), used("b", 6)]);
}
