//! The password file, `~/.pgpass`. sqlx's reader logs the lines that it cannot parse, passwords and all.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

/// The password of the first line that matches a host, port, database and user.
pub fn password(file: &Path, wanted: [&str; 4]) -> Option<String> {
    let metadata = fs::metadata(file).ok()?;
    if !metadata.is_file() || metadata.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{} is not used: a password file must be a plain file of mode 0600", file.display());
        return None;
    }
    let bytes = fs::read(file).inspect_err(|error| tracing::warn!("{}: {error}", file.display())).ok()?;
    find(&String::from_utf8_lossy(&bytes), wanted)
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let rest = wanted.into_iter().try_fold(line, |line, wanted| {
            let (field, rest) = split_field(line);
            rest.filter(|_| field == wanted || line.starts_with("*:"))
        })?;
        Some(split_field(rest).0)
    })
}

/// The first field without its escapes, and what follows its colon.
fn split_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        let text = "#db:1:shop:ada:comment\ndb:1:shop:ada\n\\*:*:*:*:star\n\\:\\:1:*:*:*:a\\:b\\\\:c\r\n\
                    db:1:*:ada:first\n*:*:*:ada:second\n";
        for (wanted, expected) in [
            (["db", "1", "shop", "ada"], Some("first")),
            (["db", "2", "shop", "ada"], Some("second")),
            (["::1", "1", "shop", "bob"], Some("a:b\\")),
            (["db", "1", "shop", "bob"], None),
        ] {
            assert_eq!(find(text, wanted).as_deref(), expected, "{wanted:?}");
        }
    }
}
