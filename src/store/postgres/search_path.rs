//! Finds the schema of weir's tables. A node does so once, and names it from then on, so that a schema
//! made later hides nothing.

use sqlx::{FromRow, PgConnection, raw_sql};

use crate::store::{Result, StoreError};

#[derive(FromRow)]
struct SearchPath {
    setting: String,
    is_from_client: bool,
    first: Option<String>,
    /// The schemas on it that have weir's tables, in order.
    installations: Vec<String>,
}

/// The first schema on the search path that has weir's tables, or else the first. It is quoted for SQL.
/// `options` are those that the connection was asked to start with.
pub async fn find_schema(connection: &mut PgConnection, options: &str) -> Result<String> {
    let path = read(connection).await?;
    let is_from_url = options.to_ascii_lowercase().replace('-', "_").contains("search_path=");
    if is_from_url && !path.is_from_client {
        let problem = "a pooler drops the search_path in options; set it with ALTER ROLE instead";
        return Err(StoreError::Open(problem.to_owned()));
    }
    // `search_path=orders,public` in a URL asks for an installation in `orders`, whatever `public` has.
    let installed = path.installations.first().filter(|_| !is_from_url || path.setting.contains("$user"));
    let schema = installed.cloned().or(path.first).ok_or_else(|| {
        StoreError::Open("no schema on its search_path exists, or the role has USAGE on none".to_owned())
    })?;
    if let Some(other) = path.installations.iter().find(|&other| *other != schema) {
        tracing::warn!("weir uses the schema {schema}, though {other} on the search_path has weir's tables");
    }
    Ok(schema)
}

async fn read(connection: &mut PgConnection) -> sqlx::Result<SearchPath> {
    // A pooler that does pass the path on sets it in the session.
    let path = raw_sql(
        "SELECT setting, source IN ('client', 'session') AS is_from_client,
                quote_ident(current_schema()) AS first,
                ARRAY(SELECT quote_ident(entry) FROM unnest(current_schemas(false)) entry
                      WHERE to_regclass(format('%I.weir_migrations', entry)) IS NOT NULL) AS installations
         FROM pg_settings WHERE name = 'search_path'",
    );
    SearchPath::from_row(&path.fetch_one(connection).await?)
}
