//! nginx on loopback, with TLS and the settings that the manual gives for production.

use std::{fs, net::TcpListener, path::PathBuf, process::Stdio};

use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};

use super::eventually;

const MANUAL: &str = include_str!("../../docs/guides/run-in-production.md");

pub(crate) struct Nginx {
    /// The URLs of the manual's two servers.
    pub(crate) registry: String,
    pub(crate) tools: String,
    /// Where it expects the indexer's replicas.
    pub(crate) replicas: [String; 2],
    folder: TempDir,
    _process: Child,
}

impl Nginx {
    /// It passes on to the `gateway` at this URL, and `/mcp` to `upstream`.
    pub(crate) async fn start(gateway: &str, upstream: &str) -> Self {
        Self::in_front_of(&[gateway; 3], upstream).await
    }

    /// The same with the three `gateways` that the manual has.
    pub(crate) async fn in_front_of(gateways: &[&str], upstream: &str) -> Self {
        let server = |place: usize| gateways[place].trim_start_matches("http://");
        let folder = TempDir::new().unwrap();
        let path = folder.path().to_str().unwrap();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
            -keyout privkey.pem -out fullchain.pem";
        let mut openssl = Command::new("openssl");
        let made = openssl.args(request.split_whitespace()).current_dir(path).output().await;
        assert!(made.unwrap().status.success());

        let free = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [registry, tools, first, second] = free.map(|it| it.local_addr().unwrap().to_string());
        let http = MANUAL.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
        let http = (http.replace("/etc/toolbooth", path))
            .replacen("listen 443", &format!("listen {registry}"), 1)
            .replacen("listen 443", &format!("listen {tools}"), 1)
            .replace("127.0.0.1:8081", &first)
            .replace("127.0.0.1:8082", &second)
            .replace("10.0.0.1:8402", server(0))
            .replace("10.0.0.2:8402", server(1))
            .replace("10.0.0.3:8402", server(2))
            .replace(
                "location /tools/",
                &format!("location /mcp {{ proxy_pass {upstream}; }} location /tools/"),
            );
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {path}/{kind};"))
            .concat();
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}} \
             http {{ access_log off; {temporary} {http} }}"
        );
        fs::write(folder.path().join("nginx.conf"), settings).unwrap();

        let mut nginx = Command::new("nginx");
        nginx.args(["-p", path, "-c", "nginx.conf", "-e", "error.log"]).stdin(Stdio::null());
        // Debian keeps it in a folder that is only on root's path.
        nginx.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        let mut process =
            nginx.kill_on_drop(true).spawn().expect("run `scripts/setup --test` first");
        eventually("nginx listens", async || {
            assert_eq!(process.try_wait().unwrap(), None, "nginx has ended");
            TcpStream::connect(&tools).await.ok()
        })
        .await;
        let [registry, tools] = [registry, tools].map(|address| format!("https://{address}"));
        Self { registry, tools, replicas: [first, second], folder, _process: process }
    }

    /// Its certificate, which nobody trusts unless told to.
    pub(crate) fn certificate(&self) -> PathBuf {
        self.folder.path().join("fullchain.pem")
    }
}
