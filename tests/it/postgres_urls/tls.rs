//! `sslmode` and certificates. The certificates are of the kinds that Postgres's manual makes.

use std::os::unix::fs::PermissionsExt;

use super::*;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
const UNTRUSTED: Outcome = Refused("fails the check against sslrootcert");
const OTHER_HOST: Outcome = Refused("is not for the host");
const NO_TLS: Outcome = Refused("it has no TLS");

/// The certificate `NAME.crt` has the common name `NAME`, and its key is `NAME.key`.
impl Rig {
    fn openssl(&self, line: &str) {
        let output = self.at_home(Command::new("openssl")).args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn self_sign(&self, name: &str) {
        self.openssl(&format!("req -x509 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.crt"));
    }

    /// Without extensions, OpenSSL before 3.2 makes X.509 version 1.
    fn issue(&self, name: &str, issuer: &str, extensions: Option<&str>) {
        self.openssl(&format!("req -new {NEW_KEY} -subj /CN={name} -keyout {name}.key -out request"));
        let mut line = format!("x509 -req -in request -CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial");
        if let Some(extensions) = extensions {
            self.write("extensions", extensions);
            line += " -extfile extensions";
        }
        self.openssl(&format!("{line} -out {name}.crt"));
    }

    fn chain(&self, names: &[&str]) -> String {
        names.iter().map(|name| self.read(&format!("{name}.crt"))).collect()
    }

    async fn serve_tls(&self, chain: &[&str]) {
        self.postgres.install("server.crt", self.chain(chain));
        self.postgres.install("server.key", self.read(&format!("{}.key", chain[0])));
        self.postgres.configure(&["ssl = on"]).await;
    }

    /// A server whose certificate is from `root`. `other` is another authority.
    async fn with_tls() -> Self {
        let rig = Self::new();
        rig.self_sign("root");
        rig.self_sign("other");
        rig.issue("127.0.0.1", "root", None);
        rig.serve_tls(&["127.0.0.1"]).await;
        rig
    }
}

#[tokio::test]
async fn a_demand_for_tls_is_never_met_with_plain_text() {
    let rig = Rig::new();
    rig.check_queries(&[
        ("sslmode=prefer&sslpassword=hunter2", Plain),
        ("sslmode=require", NO_TLS),
        ("ssl=true", NO_TLS),
        ("requiressl=1", NO_TLS),
        ("sslrootcert=system&sslmode=verify-full", NO_TLS),
        ("channel_binding=require", Refused("channel_binding")),
        ("gssencmode=require", Refused("gssencmode")),
    ])
    .await;
    for variable in [("PGSSLMODE", "require"), ("PGREQUIRESSL", "1")] {
        rig.check(&rig.url(""), &[variable], NO_TLS).await;
        rig.check(&rig.url("sslmode=prefer"), &[variable], Plain).await;
    }
}

#[tokio::test]
async fn allow_and_prefer_try_both_ways() {
    let rig = Rig::with_tls().await;
    let untrusted = "sslmode=prefer&sslrootcert=other.crt";
    rig.check_queries(&[("", Encrypted), ("sslmode=allow", Plain), (untrusted, Plain)]).await;
    rig.postgres.admit("hostssl all all all trust").await;
    rig.check_queries(&[("sslmode=allow", Encrypted), ("sslmode=disable", Refused("pg_hba.conf"))]).await;
    rig.postgres.admit("hostnossl all all all trust").await;
    rig.check_queries(&[("", Plain), ("ssl=true", Refused("pg_hba.conf"))]).await;
}

#[tokio::test]
async fn only_the_roots_that_are_asked_for_are_trusted() {
    let rig = Rig::with_tls().await;
    rig.write("both.crt", &rig.chain(&["other", "root"]));
    rig.check_queries(&[
        ("sslmode=require", Encrypted),
        ("sslmode=require&sslrootcert=other.crt", UNTRUSTED),
        ("sslmode=verify-full&sslrootcert=both.crt", Encrypted),
        ("sslmode=verify-full&sslrootcert=root.crt&host=localhost", OTHER_HOST),
        ("sslmode=verify-ca&sslrootcert=root.crt&host=localhost", Encrypted),
        ("sslmode=verify-full&sslrootcert=root.crt&host=&hostaddr=127.0.0.1", Refused("needs a host")),
    ])
    .await;
    rig.check_weir(&rig.url("sslmode=require&sslrootcert=absent"), &[], Refused("sslrootcert cannot")).await;

    let system = [("SSL_CERT_FILE", "root.crt")];
    rig.check(&rig.url("sslmode=verify-full&sslrootcert=other.crt"), &system, UNTRUSTED).await;
    rig.check(&rig.url("sslmode=verify-full"), &system, Refused("sslrootcert=system")).await;
    rig.check_weir(&rig.url("sslrootcert=system"), &system, Encrypted).await;
    rig.check_weir(&rig.url("sslrootcert=system&host=localhost"), &system, OTHER_HOST).await;
    rig.check_weir(&rig.url("sslrootcert=system"), &[], UNTRUSTED).await;

    rig.write(".postgresql/root.crt", &rig.read("other.crt"));
    rig.check(&rig.url("sslmode=require"), &[], UNTRUSTED).await;
    rig.check(&rig.url("sslmode=require"), &[("PGSSLROOTCERT", "root.crt")], Encrypted).await;
}

#[tokio::test]
async fn a_certificate_may_be_its_own_root_or_have_an_intermediate() {
    let rig = Rig::new();
    let verify =
        |root| rig.url(&format!("host=db.invalid&hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={root}"));
    rig.self_sign("db.invalid");
    rig.serve_tls(&["db.invalid"]).await;
    rig.check(&verify("db.invalid.crt"), &[], Encrypted).await;

    rig.self_sign("root");
    rig.issue("intermediate", "root", Some(AUTHORITY));
    rig.issue("db.invalid", "intermediate", None);
    rig.serve_tls(&["db.invalid", "intermediate"]).await;
    rig.check(&verify("root.crt"), &[], Encrypted).await;
    rig.check(&verify("intermediate.crt"), &[], UNTRUSTED).await;

    rig.issue("db.invalid", "root", Some("subjectAltName=DNS:other.invalid"));
    rig.serve_tls(&["db.invalid"]).await;
    rig.check(&verify("root.crt"), &[], OTHER_HOST).await;
}

#[tokio::test]
async fn a_revoked_certificate_or_an_unwanted_version_is_refused() {
    let rig = Rig::with_tls().await;
    rig.write(
        "ca.conf",
        "[ca]\ndefault_ca=it\n[it]\ndatabase=index\ndefault_md=sha256\ndefault_crl_days=1\n",
    );
    rig.write("index", "");
    fs::create_dir(rig.home.path().join("lists")).unwrap();
    for line in ["-gencrl -out empty.crl", "-revoke 127.0.0.1.crt", "-gencrl -out lists/root.crl"] {
        rig.openssl(&format!("ca -config ca.conf -cert root.crt -keyfile root.key {line}"));
    }
    rig.openssl("rehash lists");
    rig.postgres.configure(&["ssl_max_protocol_version = 'TLSv1.2'"]).await;
    rig.check_queries(&[
        ("ssl=true&sslrootcert=root.crt&sslcrl=empty.crl", Encrypted),
        ("ssl=true&sslrootcert=root.crt&sslcrl=lists/root.crl", Refused("revoked")),
        ("ssl=true&sslrootcert=root.crt&sslcrldir=lists", Refused("revoked")),
        ("ssl=true&ssl_min_protocol_version=TLSv1.3", Refused("handshake failed")),
    ])
    .await;
}

#[tokio::test]
async fn a_client_certificate_logs_in() {
    let rig = Rig::with_tls().await;
    rig.issue("intermediate", "root", Some(AUTHORITY));
    rig.issue("weir", "intermediate", None);
    rig.write("chain.crt", &rig.chain(&["weir", "intermediate"]));
    rig.openssl("pkey -in weir.key -aes256 -passout pass:hunter2 -out locked.key");
    rig.postgres.install("root.crt", rig.read("root.crt"));
    rig.postgres.configure(&["ssl_ca_file = 'root.crt'"]).await;
    rig.postgres.admit("hostssl all all all cert").await;
    let no_certificate = Refused("requires a valid client certificate");
    rig.check_queries(&[
        ("ssl=true", no_certificate),
        ("sslcert=chain.crt&sslkey=weir.key", Encrypted),
        ("sslcert=chain.crt&sslkey=locked.key&sslpassword=hunter2", Encrypted),
        ("sslcert=chain.crt&sslkey=locked.key&sslpassword=not-hunter2", Refused("sslpassword")),
        ("sslcert=chain.crt&sslkey=other.key", Refused("sslkey cannot be used")),
        ("sslcert=chain.crt&sslkey=-----BEGIN%20hunter2", Refused("sslkey cannot be used")),
    ])
    .await;

    rig.write(".postgresql/postgresql.crt", &rig.read("chain.crt"));
    rig.write(".postgresql/postgresql.key", &rig.read("weir.key"));
    rig.check(&rig.url(""), &[], Encrypted).await;
    rig.check_weir(&rig.url("sslcertmode=disable"), &[], no_certificate).await;
    fs::set_permissions(rig.home.path().join("weir.key"), PermissionsExt::from_mode(0o644)).unwrap();
    rig.check(&rig.url("sslkey=weir.key"), &[], Refused("mode 0600")).await;
}

#[tokio::test]
async fn large_values_cross_tls_whole_in_both_directions() {
    let rig = Rig::with_tls().await;
    let mut server = rig.spawn(&rig.url("ssl=true"), &[]);
    server.ready().await;
    server.publish("{name: hold, pipeline: [{task: wait, name: Pause}]}").await;
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(2 << 20).collect();
    let id = server.begin("hold", serde_json::json!({"noise": noise})).await;
    server.terminate().await;
    server.restart().await;
    assert!(server.get(&format!("/runs/{id}")).await.ok().to_string().contains(&noise));
}
