//! Encrypts what must not be readable in the database.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    model::{Code, Result, settings::Settings},
    store,
};

const NONCE_BYTES: usize = 24;

/// A nonce and a ciphertext, in base64.
#[derive(Serialize, Deserialize)]
pub struct Sealed(String);

pub struct Vault {
    cipher: OnceLock<XChaCha20Poly1305>,
    /// With SQLite and no key given: where one is kept, once something needs it.
    key_file: Option<PathBuf>,
}

impl Vault {
    pub fn open(settings: &Settings) -> Result<Self> {
        let key_file = store::sqlite_path(settings.database.expose_secret())
            .map(|database| database.with_added_extension("key"));
        let key = match (&settings.secret_key, &key_file) {
            (Some(key), _) => Some(cipher(key.expose_secret(), "the setting secret_key")?),
            (None, Some(file)) if file.exists() => {
                Some(cipher(&fs::read_to_string(file).map_err(unusable(file))?, "the key file")?)
            }
            (None, _) => None,
        };
        Ok(Self { cipher: key.map_or_else(OnceLock::new, OnceLock::from), key_file })
    }

    /// Tells two keys apart, and gives nothing of either away: it is the tag of an empty message.
    pub fn fingerprint(&self) -> Option<String> {
        let tag =
            self.cipher.get()?.encrypt(&[0; NONCE_BYTES].into(), Payload { msg: b"", aad: b"fingerprint" });
        tag.ok().map(hex::encode)
    }

    /// Encrypts a value, bound to `name` so that it cannot be passed off as another's.
    pub fn seal(&self, name: &str, value: &impl Serialize) -> Result<Sealed> {
        let nonce = random::<NONCE_BYTES>()?;
        let plain = serde_json::to_vec(value).expect("secrets have string keys");
        let sealed =
            self.cipher_for_sealing()?.encrypt(&nonce.into(), Payload { msg: &plain, aad: name.as_bytes() });
        let sealed = sealed.map_err(|_| Code::Internal.because("the secret could not be encrypted"))?;
        Ok(Sealed(BASE64_STANDARD.encode([&nonce[..], &sealed].concat())))
    }

    pub fn unseal<T: DeserializeOwned>(&self, name: &str, sealed: &Sealed) -> Result<T, String> {
        let open = || {
            let bytes = BASE64_STANDARD.decode(&sealed.0).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
            serde_json::from_slice(
                &self.cipher.get()?.decrypt(nonce.into(), Payload { msg, aad: name.as_bytes() }).ok()?,
            )
            .ok()
        };
        open().ok_or_else(|| "it was encrypted under another secret key than this server has".to_owned())
    }

    fn cipher_for_sealing(&self) -> Result<&XChaCha20Poly1305> {
        static CREATING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _creating = CREATING.lock();
        match (self.cipher.get(), &self.key_file) {
            (Some(cipher), _) => Ok(cipher),
            (None, Some(file)) => {
                let key = hex::encode(random::<32>()?);
                write_private(file, &key).map_err(unusable(file))?;
                let cipher = cipher(&key, "the new key")?;
                Ok(self.cipher.get_or_init(|| cipher))
            }
            (None, None) => Err(Code::InvalidRequest.because(
                "the server has no key to encrypt secrets with: set WEIR_SECRET_KEY to 64 hex digits",
            )),
        }
    }
}

fn cipher(key: &str, what: &str) -> Result<XChaCha20Poly1305> {
    let cipher = hex::decode(key.trim()).ok().and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
    cipher.ok_or_else(|| Code::InvalidRequest.because(format!("{what} must be 64 hex digits")))
}

pub(super) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Code::Internal.because(format!("the system has no randomness: {error}")))?;
    Ok(bytes)
}

/// The key must be on disk before anything that is encrypted under it.
fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    writeln!(file, "{text}")?;
    file.sync_all()
}

fn unusable(file: &Path) -> impl FnOnce(io::Error) -> crate::model::Error {
    move |error| Code::Internal.because(format!("the key file {}: {error}", file.display()))
}
