//! Which schema weir uses, and the rights that it needs there.

use weir::store;

use crate::support::{
    database::Database,
    pooler::Pooler,
    postgres::{Postgres, run_sql},
    server::{Server, weir},
};

const PIPELINE: &str = "{name: greet, pipeline: [{task: set, name: Set}]}";

async fn serve(url: &str) -> Server {
    let mut server = Server::spawn_from(weir(), url, &[]);
    server.ready().await;
    server
}

async fn refusal(url: &str) -> String {
    store::open(url).await.err().expect("it does not open").to_string()
}

fn with_path(database: &Database, search_path: &str) -> String {
    format!("{}?options=-csearch_path%3D{search_path}", database.url())
}

fn installations(database: &Database) -> String {
    run_sql(database.url(), "SELECT schemaname FROM pg_tables WHERE tablename = 'weir_migrations' ORDER BY 1")
}

#[tokio::test]
async fn only_migrating_needs_the_right_to_create() {
    let postgres = Postgres::start();
    postgres.sql("CREATE ROLE app LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
    let as_app = postgres.url().replace("weir@", "app@");
    assert!(
        refusal(&as_app).await.contains("this role may not do that (permission denied for schema public)")
    );

    store::open(&postgres.url()).await.unwrap();
    assert!(refusal(&as_app).await.contains("permission denied for table weir_migrations"));
    postgres.sql(
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app;
         GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO app",
    );
    let mut server = serve(&as_app).await;
    server.publish(&PIPELINE.replace("pipeline:", "lock: '${ 1 }', pipeline:")).await;
    server.until_status(&server.begin("greet", serde_json::json!({})).await, "success").await;
    server.terminate().await;

    postgres.sql("DELETE FROM weir_migrations WHERE version = (SELECT max(version) FROM weir_migrations)");
    assert!(refusal(&as_app).await.contains("this role may not do that"));
    postgres.sql("UPDATE weir_migrations SET version = 9999 WHERE version = 1");
    assert!(refusal(&as_app).await.contains("a newer weir"));
}

#[tokio::test]
async fn a_new_schema_named_after_the_user_hides_nothing() {
    let database = Database::postgres().await;
    serve(database.url()).await.publish(PIPELINE).await;
    run_sql(database.url(), "CREATE SCHEMA AUTHORIZATION CURRENT_USER");
    let pooler = Pooler::start(&database).await;
    for url in [database.url(), &pooler.url, &with_path(&database, "$user,public")] {
        serve(url).await.get("/pipelines/greet").await.ok();
    }
    assert_eq!(installations(&database), "public");
}

#[tokio::test]
async fn an_open_store_keeps_to_its_schema() {
    let database = Database::postgres().await;
    let pooler = Pooler::start(&database).await;
    // Neither has a connection yet.
    let stores = [store::open(database.url()).await.unwrap(), store::open(&pooler.url).await.unwrap()];

    let user = run_sql(database.url(), "CREATE SCHEMA AUTHORIZATION CURRENT_USER; SELECT current_user");
    serve(&with_path(&database, &user)).await.publish(PIPELINE).await;

    for store in stores {
        assert!(
            store.source(&weir::model::WorkspaceId::DEFAULT.qualify("greet"), 1).await.unwrap().is_none()
        );
    }
    let other = store::open(&with_path(&database, &user)).await.unwrap();
    assert!(other.source(&weir::model::WorkspaceId::DEFAULT.qualify("greet"), 1).await.unwrap().is_some());
}

#[tokio::test]
async fn installations_that_urls_put_in_different_schemas_stay_apart() {
    let database = Database::postgres().await;
    serve(database.url()).await.publish(PIPELINE).await;
    run_sql(database.url(), "CREATE SCHEMA orders; CREATE SCHEMA \"It's\"");
    for search_path in ["orders,public", "%22It's%22"] {
        let server = serve(&with_path(&database, search_path)).await;
        assert_eq!(server.get("/pipelines/greet").await.status, 404);
    }
    assert_eq!(installations(&database), "It's\norders\npublic");
    assert!(refusal(&with_path(&database, "absent")).await.contains("no schema on its search_path"));
}

#[tokio::test]
async fn a_search_path_that_a_pooler_drops_is_refused() {
    let database = Database::postgres().await;
    run_sql(database.url(), "CREATE SCHEMA orders");
    let pooler = Pooler::start(&database).await;
    let message = refusal(&format!("{}?options=-csearch_path%3Dorders", pooler.url)).await;
    assert!(message.contains("search_path"), "{message}");
    assert_eq!(installations(&database), "");
}
