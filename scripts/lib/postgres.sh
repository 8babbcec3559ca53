# shellcheck shell=bash
# Finds the programs of Postgres 14 or later and of PgBouncer, or gets them.

downloads=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/target/postgres

# Sets PG_BIN. Takes a temporary folder that every user can be let into.
provide_postgres() {
    if [[ -n ${PG_BIN:-} ]]; then
        is_postgres "$PG_BIN" && return
        echo "PG_BIN is $PG_BIN, which does not hold the programs of Postgres 14 or later." >&2
        return 1
    fi
    # Root runs Postgres as another user, who may be unable to reach this checkout.
    ((EUID != 0)) || downloads=$1/programs
    find_postgres && return
    for way in install_with_apt unpack_with_apt install_with_micromamba; do
        "$way" postgresql >&2 && find_postgres && return
    done
    echo "Could not get Postgres. Install version 14 or later, and set PG_BIN to the folder with initdb." >&2
    return 1
}

# Sets PGBOUNCER.
provide_pgbouncer() {
    find_pgbouncer && return
    for way in install_with_apt unpack_with_apt; do
        "$way" pgbouncer >&2 && find_pgbouncer && return
    done
    echo "Could not get PgBouncer. Install it, and set PGBOUNCER to the program." >&2
    return 1
}

find_pgbouncer() {
    local program
    use_unpacked_libraries
    for program in "${PGBOUNCER:-}" pgbouncer /usr/sbin/pgbouncer "$downloads/apt/usr/sbin/pgbouncer"; do
        if "$program" --version >/dev/null 2>&1; then
            PGBOUNCER=$program
            return
        fi
    done
    return 1
}

use_unpacked_libraries() {
    local folder
    for folder in "$downloads"/apt/usr/lib/*-linux-*; do
        [[ ! -d $folder ]] || export LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    done
}

is_postgres() {
    local version
    [[ -x $1/initdb && -x $1/pg_ctl ]] && version=$("$1/postgres" --version 2>/dev/null) &&
        [[ $version =~ \)\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 14))
}

find_postgres() {
    local folder on_path
    use_unpacked_libraries
    on_path=$(dirname "$(command -v initdb || echo /usr/bin/initdb)")
    for folder in "$on_path" /usr/lib/postgresql/*/bin /usr/pgsql-*/bin /usr/local/pgsql/bin \
        {/opt/homebrew,/usr/local}/opt/postgresql*/bin /Applications/Postgres.app/Contents/Versions/latest/bin \
        "$downloads"/apt/usr/lib/postgresql/*/bin "$downloads/conda/bin"; do
        if is_postgres "$folder"; then
            PG_BIN=$folder
            return
        fi
    done
    return 1
}

install_with_apt() {
    local as_root=(env)
    ((EUID == 0)) || as_root=(sudo --non-interactive)
    command -v apt-get >/dev/null && "${as_root[@]}" true 2>/dev/null || return
    echo "Installing $1 with apt."
    "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$1"
}

# Needs no rights: apt keeps its lists in our folder, and the packages are only unpacked.
unpack_with_apt() {
    command -v apt-get >/dev/null || return
    echo "Unpacking $1 into $downloads."
    local state=$downloads/apt-state package
    local apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=true)
    mkdir -p "$state"/{lists,archives}/partial &&
        "${apt[@]}" update &&
        "${apt[@]}" install -y --download-only --no-install-recommends "$1" || return
    for package in "$state"/archives/*.deb; do
        dpkg --extract "$package" "$downloads/apt" || return
    done
    rm -rf "$state"
}

install_with_micromamba() {
    command -v micromamba >/dev/null || return
    echo "Installing Postgres into $downloads."
    micromamba create --yes --quiet --prefix "$downloads/conda" --override-channels --channel conda-forge \
        'postgresql>=14'
}
