//! A fresh, empty database for each test.

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, SqliteConnection, postgres::PgConnectOptions,
    query, query_scalar, raw_sql,
};
use tempfile::TempDir;
use uuid::Uuid;

/// Removed when dropped, so keep it for as long as anything uses its URL.
pub struct Database {
    url: String,
    place: Place,
}

enum Place {
    Postgres { name: String },
    Sqlite { folder: TempDir },
}

impl Database {
    pub async fn postgres() -> Self {
        let name = format!("weir_test_{}", Uuid::now_v7().simple());
        administer(format!("CREATE DATABASE {name}")).await.expect("the test's database is created");
        let mut url = reqwest::Url::parse(&server_url()).expect("WEIR_TEST_POSTGRES is a URL");
        url.set_path(&name);
        Self { url: url.into(), place: Place::Postgres { name } }
    }

    pub fn sqlite() -> Self {
        let folder = TempDir::new().expect("a temporary folder is created");
        let url = format!("sqlite://{}", folder.path().join("weir.db").display());
        Self { url, place: Place::Sqlite { folder } }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.place, Place::Postgres { .. })
    }

    /// All that it stores, with bytes as they are.
    pub async fn dump(&self) -> Vec<u8> {
        if let Place::Sqlite { folder } = &self.place {
            let files = std::fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path());
            return files.flat_map(|file| std::fs::read(file).unwrap()).collect();
        }
        let mut connection = PgConnection::connect(&self.url).await.unwrap();
        let list = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'";
        let mut dump = Vec::new();
        for table in query_scalar::<_, String>(list).fetch_all(&mut connection).await.unwrap() {
            let rows =
                query_scalar::<_, Vec<u8>>(AssertSqlSafe(format!("SELECT record_send(t) FROM {table} t")));
            dump.extend(rows.fetch_all(&mut connection).await.unwrap().concat());
        }
        dump
    }

    /// Whether a run is unsettled and in no server's memory, which the API does not show.
    pub async fn is_parked(&self, run: &str) -> bool {
        const PARKED: &str = "SELECT count(*) FROM weir_runs WHERE id = $1 AND owner IS NULL";
        let run: Uuid = run.parse().unwrap();
        let count: sqlx::Result<i64> = if self.is_postgres() {
            let mut connection = PgConnection::connect(&self.url).await.unwrap();
            query_scalar(PARKED).bind(run).fetch_one(&mut connection).await
        } else {
            let mut connection = SqliteConnection::connect(&self.url).await.unwrap();
            query_scalar(PARKED).bind(run).fetch_one(&mut connection).await
        };
        count.unwrap() == 1
    }

    /// Runs a statement whose `$1` is a run's id, and says how many rows it changed.
    pub async fn update_run(&self, sql: &'static str, run: &str) -> u64 {
        let run: Uuid = run.parse().unwrap();
        if self.is_postgres() {
            let mut connection = PgConnection::connect(&self.url).await.unwrap();
            query(sql).bind(run).execute(&mut connection).await.unwrap().rows_affected()
        } else {
            let mut connection = SqliteConnection::connect(&self.url).await.unwrap();
            query(sql).bind(run).execute(&mut connection).await.unwrap().rows_affected()
        }
    }

    /// Changes a Postgres setting, and ends the database's sessions, since only new ones would have it.
    pub async fn reconfigure(&self, setting: &str, value: &str) {
        let Place::Postgres { name } = &self.place else { panic!("{setting} is a setting of Postgres") };
        administer(format!("ALTER DATABASE {name} SET {setting} = '{value}'")).await.unwrap();
        let end = format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'");
        administer(end).await.unwrap();
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Place::Postgres { name } = &self.place else { return };
        let sql = format!("DROP DATABASE {name} WITH (FORCE)");
        // On a thread of its own, since the test's runtime cannot be blocked on from within.
        let dropping = std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(administer(sql))
        });
        if let Ok(Err(error)) = dropping.join() {
            eprintln!("{name} is left behind: {error}");
        }
    }
}

fn server_url() -> String {
    std::env::var("WEIR_TEST_POSTGRES")
        .expect("this test needs Postgres: run scripts/test, which starts one and sets WEIR_TEST_POSTGRES")
}

async fn administer(sql: String) -> sqlx::Result<()> {
    // PgBouncer refuses that parameter, and WEIR_TEST_POSTGRES may name one.
    let options = server_url().parse::<PgConnectOptions>()?.extra_float_digits(None);
    let mut connection: PgConnection = options.connect().await?;
    raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
    connection.close().await
}

/// Makes two tests, `NAME::postgres` and `NAME::sqlite`, of each `async fn NAME(database: &Database)`.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::support::database::Database;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn postgres() {
                super::$test(&Database::postgres().await).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() {
                super::$test(&Database::sqlite()).await;
            }
        }
    )+};
}
pub(crate) use on_both_stores;
