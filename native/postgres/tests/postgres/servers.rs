//! The servers that all tests share. They end, and their folder goes, when this process does.

use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub const PASSWORD: &str = "made-up-pass-41";
const NOBODY: u32 = 65534;

const SCRIPT: &str = r#"
initdb --no-sync --no-locale -E UTF8 -U agent --pwfile password data >log 2>&1
cp pg_hba.conf data/
postgres -D data -p "$1" -h 127.0.0.1 -k '' -F -c max_connections=200 -c ssl=on \
    -c ssl_cert_file=../server.pem -c ssl_key_file=../server.key -c ssl_ca_file=../ca.pem >>log 2>&1 &
postgres=$!
until pg_isready -q -h 127.0.0.1 -p "$1" || ! kill -0 $postgres; do sleep 0.1; done
pgbouncer pgbouncer.ini >>log 2>&1 &
read -r _
kill -QUIT $postgres
kill -KILL $!
wait
rm -rf "$PWD"
"#;

pub struct Servers {
    pub port: u16,
    pub pgbouncer_port: u16,
    folder: PathBuf,
    /// The script waits for the end of its input.
    _script: Child,
}

pub static SERVERS: LazyLock<Servers> = LazyLock::new(Servers::start);

impl Servers {
    pub fn file(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    fn start() -> Servers {
        let folder = tempfile::tempdir().unwrap().keep();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, pgbouncer_port] = listeners.map(|free| free.local_addr().unwrap().port());
        let user = (folder.metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(&folder, user, user).unwrap();
        for (name, content) in settings(port, pgbouncer_port).into_iter().chain(certificates()) {
            let path = folder.join(name);
            fs::write(&path, content).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
            chown(&path, user, user).unwrap();
        }
        let mut script = Command::new("sh");
        script.args(["-c", SCRIPT, "sh", &port.to_string()]).env("PATH", search_path());
        script
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if let Some(user) = user {
            script.uid(user).gid(user);
        }
        let servers = Servers { port, pgbouncer_port, _script: script.spawn().unwrap(), folder };
        for _ in 0..1200 {
            if TcpStream::connect(("127.0.0.1", pgbouncer_port)).is_ok() {
                return servers;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!(
            "PostgreSQL or PgBouncer did not start: {:?}",
            fs::read_to_string(servers.file("log"))
        );
    }
}

/// Debian keeps the servers off a user's PATH.
fn search_path() -> std::ffi::OsString {
    let path = std::env::var_os("PATH").unwrap();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let debian = versions.map(|version| version.unwrap().path().join("bin"));
    let folders = std::env::split_paths(&path).chain(debian).chain([Path::new("/usr/sbin").into()]);
    std::env::join_paths(folders).unwrap()
}

fn settings(port: u16, pgbouncer_port: u16) -> [(&'static str, String); 4] {
    let access = "hostssl all device 127.0.0.1/32 cert\nhost all all 127.0.0.1/32 scram-sha-256\n";
    // Round robin gives consecutive transactions different servers.
    let pgbouncer = format!(
        "[databases]\n* = host=127.0.0.1 port={port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {pgbouncer_port}\nunix_socket_dir =\nauth_type = scram-sha-256\n\
         auth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n\
         server_round_robin = 1\nclient_tls_sslmode = allow\n\
         client_tls_cert_file = self-signed.pem\nclient_tls_key_file = self-signed.key\n"
    );
    [
        ("password", format!("{PASSWORD}\n")),
        ("users", format!("\"agent\" \"{PASSWORD}\"\n")),
        ("pg_hba.conf", access.into()),
        ("pgbouncer.ini", pgbouncer),
    ]
}

/// PostgreSQL has a certificate from an authority. PgBouncer's is its own authority, like one
/// from `openssl req -x509`. Both are for `db.test` alone.
fn certificates() -> [(&'static str, String); 7] {
    let subject = |name: &str, is_authority| {
        let mut subject = CertificateParams::new([name.to_owned()]).unwrap();
        subject.distinguished_name.push(DnType::CommonName, name);
        if is_authority {
            subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        }
        subject
    };
    let [ca_key, server, client, own] = [(); 4].map(|()| KeyPair::generate().unwrap());
    let ca = CertifiedIssuer::self_signed(subject("ca.test", true), ca_key).unwrap();
    [
        ("ca.pem", ca.pem()),
        ("server.pem", subject("db.test", false).signed_by(&server, &ca).unwrap().pem()),
        ("server.key", server.serialize_pem()),
        ("client.pem", subject("device", false).signed_by(&client, &ca).unwrap().pem()),
        ("client.key", client.serialize_pem()),
        ("self-signed.pem", subject("db.test", true).self_signed(&own).unwrap().pem()),
        ("self-signed.key", own.serialize_pem()),
    ]
}
