//! Compresses large appends, each against the one before it, and frames encrypted ones.
//!
//! A payload that passes through a run is among the facts of every task that touches it. This way it is
//! stored about once.

use std::io::{self, Read, Write};

use zstd::stream::{read::Decoder, write::Encoder};

/// Stands before a Zstandard frame of facts. No MessagePack value begins with it.
const MARK: u8 = 0xc1;
/// Anything shorter fits a page of the database, and is not worth setting up a compressor for.
const PACKED_FROM_BYTES: usize = 8000;
const FRAME_START: [u8; 5] = [MARK, 0x28, 0xb5, 0x2f, 0xfd];
const FASTEST_LEVEL: i32 = 1;
/// These stand before the length and the bytes of an encrypted append.
const SEALED: [u8; 2] = [MARK, 0];
const SEALED_PACKED: [u8; 2] = [MARK, 1];

/// Decrypts an append, or says why it cannot.
pub type Unseal<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<u8>, String>;

/// One run's packer or unpacker. A new packer may take over at any point of a log.
#[derive(Default)]
pub struct Packer {
    previous: Vec<u8>,
}

impl Packer {
    pub fn footprint(&self) -> usize {
        self.previous.capacity()
    }

    /// Facts as they are to be stored.
    pub fn pack(&mut self, facts: Vec<u8>) -> Vec<u8> {
        if facts.len() < PACKED_FROM_BYTES {
            return facts;
        }
        let packed = self.compress(&facts).expect("zstd fails only for want of memory");
        self.previous = facts;
        packed
    }

    /// Whether stored facts may be far longer than they look.
    pub fn may_have_packed(mut stored: &[u8]) -> bool {
        while let Some(at) = memchr::memchr(MARK, stored) {
            stored = &stored[at..];
            if stored.starts_with(&FRAME_START) || stored.starts_with(&SEALED_PACKED) {
                return true;
            }
            // Ciphertext is passed over, since it has any two bytes by chance.
            if Self::take_sealed(&mut stored).is_none() {
                stored = &stored[1..];
            }
        }
        false
    }

    /// What [`Self::pack`] gave, as it is to be stored once `encrypt` has had it.
    pub fn seal(packed: &[u8], encrypt: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
        let (start, sealed) =
            (if packed.starts_with(&FRAME_START) { SEALED_PACKED } else { SEALED }, encrypt(packed));
        [&start[..], &(sealed.len() as u32).to_be_bytes(), &sealed].concat()
    }

    /// If `stored` begins with an encrypted append, takes it off.
    pub(super) fn take_sealed<'a>(stored: &mut &'a [u8]) -> Option<&'a [u8]> {
        let rest = stored.strip_prefix(&SEALED).or_else(|| stored.strip_prefix(&SEALED_PACKED))?;
        let (length, rest) = rest.split_first_chunk()?;
        let sealed;
        (sealed, *stored) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(sealed)
    }

    fn compress(&self, facts: &[u8]) -> io::Result<Vec<u8>> {
        let mut encoder = Encoder::with_ref_prefix(vec![MARK], FASTEST_LEVEL, &self.previous)?;
        encoder.long_distance_matching(true)?;
        encoder.set_pledged_src_size(Some(facts.len() as u64))?;
        encoder.write_all(facts)?;
        encoder.finish()
    }

    /// If `stored` begins with packed facts, takes them off it.
    pub(super) fn unpack(&mut self, stored: &mut &[u8]) -> io::Result<Option<&[u8]>> {
        let Some(frame) = stored.strip_prefix(&[MARK]) else { return Ok(None) };
        *stored = frame;
        let mut facts = Vec::new();
        Decoder::with_ref_prefix(stored, &self.previous)?.single_frame().read_to_end(&mut facts)?;
        self.previous = facts;
        Ok(Some(&self.previous))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{FORMAT, decode, fact::Fact};

    fn noise(bytes: usize) -> String {
        let mut rng = fastrand::Rng::with_seed(bytes as u64);
        std::iter::repeat_with(|| rng.alphanumeric()).take(bytes).collect()
    }

    fn append(texts: &[&str]) -> Vec<u8> {
        let mut facts = Vec::new();
        texts.iter().for_each(|&text| Fact::Abandoned(vec![text.to_owned()]).encode(&mut facts));
        facts
    }

    #[test]
    fn a_repeated_payload_is_stored_about_once() {
        for bytes in [10 << 10, 100 << 10, 4 << 20] {
            let (payload, mut packer) = (noise(bytes), Packer::default());
            let appends = [&[&*payload, &payload][..], &["small"], &["other", &payload], &[&payload]];
            let stored: usize = appends.iter().map(|texts| packer.pack(append(texts)).len()).sum();
            assert!(stored < bytes, "{stored} bytes for a payload of {bytes}");
        }
    }

    #[test]
    fn a_log_reads_back_however_it_is_cut_into_rows_and_whoever_packed_it() {
        let (first, second) = (noise(20_000), noise(30_000));
        let texts = [&*first, "small", &first, &second, "small", &second, &first];
        let (mut before, mut after) = (Packer::default(), Packer::default());
        let flip = |bytes: &[u8]| bytes.iter().map(|byte| !byte).collect::<Vec<_>>();
        let packer =
            |(turn, text)| match if turn < 4 { &mut before } else { &mut after }.pack(append(&[text])) {
                packed if turn < 3 => packed,
                packed => Packer::seal(&packed, flip),
            };
        let appends: Vec<_> = texts.into_iter().enumerate().map(packer).collect();
        for per_row in 1..=appends.len() {
            let rows: Vec<_> = appends.chunks(per_row).map(<[_]>::concat).collect();
            let log =
                decode(rows.iter().map(|row| (FORMAT, row.as_slice())), &|sealed| Ok(flip(sealed))).unwrap();
            let mut read = Vec::new();
            log.facts.iter().for_each(|fact| fact.encode(&mut read));
            assert!(read == append(&texts) && log.bytes == read.len());
        }
        for cut_short in [&appends[0][..100], &appends[3][..100]] {
            assert!(decode([(FORMAT, cut_short)], &|sealed| Ok(flip(sealed))).is_err());
        }
        assert!(Packer::may_have_packed(&appends[3]) && !Packer::may_have_packed(&appends[4]));
        assert!(!Packer::may_have_packed(&Packer::seal(b"small", |_| SEALED_PACKED.to_vec())));
        assert!(Packer::may_have_packed(&appends[1..3].concat()) && !Packer::may_have_packed(&appends[1]));
    }
}
