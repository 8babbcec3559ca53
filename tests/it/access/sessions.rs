//! The console's sessions. `tests/sso` has those that begin at an identity provider.

use super::*;
use crate::support::rest::{Reply, column};

async fn submit(server: &Rest, form: &str, cookie: &str, body: &str) -> Reply {
    let request = server.with_token(None).request("POST", &format!("/console/{form}"));
    request.header("origin", server.url()).header("cookie", cookie).body(body).send().await
}

/// Gives the cookie.
pub async fn sign_in(server: &Rest, token: &str) -> String {
    let reply = submit(server, "sign-in", "", &format!("token={token}")).await;
    assert_eq!(reply.status, 303, "{}", reply.body);
    reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

pub async fn status(server: &Rest, cookie: &str) -> u16 {
    server.with_token(None).request("GET", "/").header("cookie", cookie).send().await.status
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_session_holds_and_ends_on_every_node() {
    let database = Database::postgres().await;
    let (first, second) =
        (Server::start_with(&database, &GUARDED).await, Server::start_with(&database, &GUARDED).await);
    let (id, token) = make_token(&first, Role::Viewer).await;
    let (left, kept) = (sign_in(&first, &token).await, sign_in(&first, &token).await);
    assert_eq!([status(&second, &left).await, status(&second, &kept).await], [200, 200]);

    submit(&second, "sign-out", &left, "").await.expect(303);
    assert_eq!([status(&first, &left).await, status(&first, &kept).await], [401, 200]);
    first.delete(&format!("/tokens/{id}")).await.expect(204);
    until("the session to end", async || status(&second, &kept).await == 401).await;
    assert_eq!(
        column(&second.list("/audit?action=session.sign_in").await, "by"),
        json!(["the viewer", "the viewer"])
    );
}

async fn a_session_is_no_token_and_lasts_until_the_admin_token_changes(database: &Database) {
    let mut server = Server::start_with(database, &GUARDED).await;
    let cookie = sign_in(&server, GUARDED[0].1).await;
    assert!(!cookie.contains("admin"), "{cookie}");
    server.with_token(cookie.split('=').nth(1)).get("/runs").await.refused(401, "unauthenticated");
    for name in ["weir_session", "weir_token"] {
        assert_eq!(status(&server, &format!("{name}={}", GUARDED[0].1)).await, 401);
    }
    server.restart().await;
    assert_eq!(status(&server, &cookie).await, 200);

    server.terminate().await;
    let server = Server::start_with(database, &[("WEIR_TOKEN", "another")]).await;
    assert_eq!(status(&server, &cookie).await, 401);
}
on_both_stores!(a_session_is_no_token_and_lasts_until_the_admin_token_changes);

#[tokio::test]
async fn behind_https_the_cookie_is_secure_and_the_token_that_an_old_release_left_is_cleared() {
    let database = Database::sqlite();
    let server = Server::start_with(&database, &[GUARDED[0], ("WEIR_PUBLIC_URL", "https://weir.test")]).await;
    let reply = submit(&server, "sign-in", "weir_token=old", "token=the-admin-token").await;
    let cookies: Vec<_> = reply.headers.get_all("set-cookie").iter().map(|it| it.to_str().unwrap()).collect();
    assert!(
        cookies[0].starts_with("__Host-weir_session=")
            && cookies[0].ends_with("HttpOnly; SameSite=Strict; Secure")
    );
    assert!(cookies[1].starts_with("weir_token=;") && cookies[1].ends_with("Max-Age=0"));
}
