//! The process's limit on open files, which bounds its connections.

pub use system::{ceiling, is_exhausted, raise_descriptor_limit};

#[cfg(unix)]
mod system {
    use std::io;

    use rustix::{
        io::Errno,
        process::{Resource, Rlimit, getrlimit, setrlimit},
    };

    /// For a hard limit of "unlimited", which no kernel honours: `OPEN_MAX` on macOS, and elsewhere
    /// Linux's default for `fs.nr_open`.
    const KERNEL_CEILING: u64 = if cfg!(target_vendor = "apple") { 10_240 } else { 1 << 20 };

    /// Raises the soft limit on open files as far as it goes, and gives the limit now in force.
    pub fn raise_descriptor_limit() -> usize {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let (soft, wanted) = (current.unwrap_or(KERNEL_CEILING) as usize, ceiling());
        if soft >= wanted {
            return soft;
        }
        match setrlimit(Resource::Nofile, Rlimit { current: Some(wanted as u64), maximum }) {
            Ok(()) => wanted,
            Err(error) => {
                tracing::warn!(%error, "cannot raise the limit on open files from {soft} to {wanted}");
                soft
            }
        }
    }

    /// How far the limit can be raised.
    pub fn ceiling() -> usize {
        getrlimit(Resource::Nofile).maximum.unwrap_or(KERNEL_CEILING) as usize
    }

    /// Whether the process or the machine has no descriptor left.
    pub fn is_exhausted(error: &io::Error) -> bool {
        matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
    }

    #[test]
    fn the_limit_that_is_given_is_the_one_in_force() {
        let limit = raise_descriptor_limit();
        assert!(limit >= ceiling());
        assert_eq!(getrlimit(Resource::Nofile).current.unwrap_or(KERNEL_CEILING), limit as u64);
    }
}

#[cfg(not(unix))]
mod system {
    use std::io;

    const WSAEMFILE: i32 = 10024;

    /// There is no limit to raise here, so this gives the number of local ports.
    pub fn raise_descriptor_limit() -> usize {
        ceiling()
    }

    /// The size of Windows's default range of local ports.
    pub fn ceiling() -> usize {
        16_384
    }

    pub fn is_exhausted(error: &io::Error) -> bool {
        error.raw_os_error() == Some(WSAEMFILE)
    }
}
