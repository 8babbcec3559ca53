//! Whether a certificate names a host, by libpq's rules. OpenSSL's own check never looks for an IP address
//! in the common name, which is where Postgres's manual puts it.

use std::net::IpAddr;

use openssl::{nid::Nid, x509::X509Ref};

pub fn is_for(certificate: &X509Ref, host: &str) -> bool {
    let alternatives = certificate.subject_alt_names();
    let alternatives = || alternatives.iter().flatten();
    let names: Vec<_> = alternatives().filter_map(|name| name.dnsname()).collect();
    let addresses: Vec<_> = alternatives().filter_map(|name| name.ipaddress()).collect();
    let (has_address, has_alternative_of_its_kind) = match host.parse() {
        Ok(IpAddr::V4(ip)) => (addresses.contains(&&ip.octets()[..]), !addresses.is_empty()),
        Ok(IpAddr::V6(ip)) => (addresses.contains(&&ip.octets()[..]), !addresses.is_empty()),
        Err(_) => (false, !names.is_empty()),
    };
    let common_name = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next();
    let common_name = common_name.filter(|_| !has_alternative_of_its_kind).map(|name| name.data().as_slice());
    has_address || names.iter().map(|name| name.as_bytes()).chain(common_name).any(|name| covers(name, host))
}

/// A leading `*` stands for exactly one label.
fn covers(name: &[u8], host: &str) -> bool {
    match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use openssl::x509::X509;
    use rcgen::{CertificateParams, DnType, KeyPair};

    use super::*;

    #[test]
    fn the_common_name_counts_only_without_an_alternative_of_the_hosts_kind() {
        for (common_name, alternatives, host, expected) in [
            ("db.test", &[][..], "DB.test", true),
            ("db.test", &[], "db.test.other", false),
            ("db.test\0.other", &[], "db.test", false),
            ("db.test", &["other.test"], "db.test", false),
            ("db.test", &["other.test"], "other.test", true),
            ("db.test", &["127.0.0.1"], "db.test", true),
            ("127.0.0.1", &["db.test"], "127.0.0.1", true),
            ("127.0.0.1", &["127.0.0.2"], "127.0.0.1", false),
            ("db", &["127.0.0.1", "::1"], "0::1", true),
            ("db", &["*.db.test"], "a.db.test", true),
            ("db", &["*.db.test"], "a.b.db.test", false),
            ("db", &["*.db.test"], "db.test", false),
            ("a*.db.test", &[], "ab.db.test", false),
        ] {
            let names: Vec<_> = alternatives.iter().map(ToString::to_string).collect();
            let mut request = CertificateParams::new(names).unwrap();
            request.distinguished_name.push(DnType::CommonName, common_name);
            let signed = request.self_signed(&KeyPair::generate().unwrap()).unwrap();
            let certificate = X509::from_der(signed.der()).unwrap();
            assert_eq!(is_for(&certificate, host), expected, "{common_name} {alternatives:?} {host}");
        }
    }
}
