//! Finds the schema of weir's tables. A node does so once, and names it from then on, so that a schema
//! made later hides nothing.

use sqlx::{FromRow, PgConnection, raw_sql};

use crate::store::{Result, StoreError};

/// The first schema on the search path that has weir's tables, or else the first. It is quoted for SQL.
pub async fn find_schema(connection: &mut PgConnection) -> Result<String> {
    let path = raw_sql(
        "SELECT quote_ident(current_schema()),
                source IN ('client', 'session') AND setting NOT LIKE '%$user%',
                ARRAY(SELECT quote_ident(entry) FROM unnest(current_schemas(false)) entry
                      WHERE to_regclass(format('%I.weir_migrations', entry)) IS NOT NULL)
         FROM pg_settings WHERE name = 'search_path'",
    );
    let (first, is_from_url, installations): (Option<String>, bool, Vec<String>) =
        FromRow::from_row(&path.fetch_one(connection).await?)?;
    // `search_path=orders,public` in a URL asks for an installation in `orders`, whatever `public` has.
    let schema = installations.first().filter(|_| !is_from_url).cloned().or(first).ok_or_else(|| {
        StoreError::Open("no schema on its search_path exists, or the role has USAGE on none".to_owned())
    })?;
    if let Some(other) = installations.iter().find(|&other| *other != schema) {
        tracing::warn!(
            "weir uses the schema {schema}, though {other} is on the search_path and has its tables"
        );
    }
    Ok(schema)
}
