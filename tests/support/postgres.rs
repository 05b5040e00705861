//! A PostgreSQL server that a test can stop and start. It listens only on a socket in a private
//! folder. The gateway's and the indexer's own tests use this file too.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

/// Runs each line of its input until that closes, which happens however the tests end, and then
/// clears up.
const SUPERVISOR: &str = r#"
    PATH=$1:$PATH
    trap 'pg_ctl stop -D data -m immediate >/dev/null 2>&1; rm -rf "$PWD"' EXIT
    trap '' PIPE
    options="-k $PWD -p 5432 -c listen_addresses= -c fsync=off -c max_connections=500"
    start() { pg_ctl start -D data -w -l log -o "$options"; }
    while read -r line; do
        if eval "$line" </dev/null >output 2>&1; then echo done; else cat output log | tr '\n' ' '; echo; fi
    done
"#;

pub(crate) struct Postgres {
    folder: PathBuf,
    supervisor: Mutex<Child>,
}

impl Postgres {
    pub(crate) fn start() -> Self {
        const NOBODY: u32 = 65534;

        // A socket's path is short, and a temporary folder's may not be.
        let folder = tempfile::Builder::new().prefix("toolbooth-postgres").tempdir_in("/tmp");
        let folder = folder.unwrap().keep();
        let mut command = Command::new("sh");
        command.args(["-c", SUPERVISOR, "sh"]).arg(binaries()).current_dir(&folder);
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // PostgreSQL refuses to run as root.
        if folder.metadata().unwrap().uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY);
        }
        let server = Self { folder, supervisor: Mutex::new(command.spawn().unwrap()) };
        server.run("initdb -D data -U postgres -A trust -E UTF8 --no-locale --no-sync && start");
        server
    }

    /// Runs a line of shell as the server's owner, where `start` starts the server.
    pub(crate) fn run(&self, line: &str) {
        let (mut supervisor, mut said) = (self.supervisor.lock().unwrap(), String::new());
        writeln!(supervisor.stdin.as_mut().unwrap(), "{line}").unwrap();
        BufReader::new(supervisor.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
        assert_eq!(said, "done\n", "{line}");
    }

    /// Runs one statement as the administrator.
    pub(crate) fn administer(&self, sql: &str) {
        self.run(&format!("psql -X -h \"$PWD\" -p 5432 -U postgres -c \"{sql}\""));
    }

    /// `user` may have a password after a colon, which the server does not check.
    pub(crate) fn url(&self, user: &str, database: &str) -> String {
        format!("postgres://{user}@localhost/{database}?host={}&port=5432", self.folder.display())
    }
}

fn binaries() -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders =
        debian.map(|version| version.path().join("bin")).chain(env::split_paths(&path));
    let found = folders.find(|folder| folder.join("initdb").exists());
    found.expect("these tests need PostgreSQL's server programs: run scripts/setup")
}
