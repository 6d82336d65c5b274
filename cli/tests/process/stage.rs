//! The API server in memory, behind a port, and a person at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{Method, Request, StatusCode, Uri};
use mountguard_fixtures::api_server::ApiServer;
use mountguard_fixtures::objects::{Json, after_base};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Ran, program, run, serve};

type Reaction = Box<dyn FnMut(&ApiServer, &str) + Send>;

#[derive(Default)]
struct Script {
    /// Each as `VERB RESOURCE`.
    denied: Vec<&'static str>,
    /// Each as `METHOD PLURAL/NAME`, and perhaps `/status`.
    writes: Vec<String>,
    /// Merged into each patch.
    mutation: Option<Value>,
    before: Option<Reaction>,
    after: Option<Reaction>,
}

pub(super) struct Stage {
    pub server: ApiServer,
    script: Arc<Mutex<Script>>,
    kubeconfig: NamedTempFile,
}

async fn relay(
    State((server, script)): State<(ApiServer, Arc<Mutex<Script>>)>,
    method: Method,
    uri: Uri,
    mut body: String,
) -> (StatusCode, String) {
    let refuse = |code, message: &str| {
        let status = json!({"status": "Failure", "code": code, "message": message});
        (StatusCode::from_u16(code).unwrap(), status.to_string())
    };
    let is_denied = |right: &str| script.lock().unwrap().denied.contains(&right);
    let path = &*regex::regex!("^.*?/v1/(namespaces/[^/]+/)?").replace(uri.path(), "").into_owned();
    if path == "selfsubjectaccessreviews" && !is_denied("create selfsubjectaccessreviews") {
        let mut review: Value = serde_json::from_str(&body).unwrap();
        let part = |name| review["spec"]["resourceAttributes"][name].as_str().unwrap_or_default();
        let right = format!("{} {}/{}", part("verb"), part("resource"), part("subresource"));
        review["status"] = json!({"allowed": !is_denied(right.trim_end_matches('/'))});
        return (StatusCode::CREATED, review.to_string());
    }
    let verb = match method.as_str() {
        "GET" if path.contains('/') => "get".into(),
        "GET" => "list".into(),
        "POST" => "create".into(),
        other => other.to_lowercase(),
    };
    let right = format!("{verb} {}", path.split('/').next().unwrap());
    if is_denied(&right) {
        return refuse(403, &format!("the server says that you cannot {right}"));
    }

    let write = (method != Method::GET).then(|| format!("{method} {path}"));
    if let Some((write, before)) = write.as_ref().zip(script.lock().unwrap().before.as_mut()) {
        before(&server, write);
    }
    if let Some(mutation) =
        script.lock().unwrap().mutation.clone().filter(|_| method == Method::PATCH)
    {
        body = Json(serde_json::from_str(&body).unwrap()).with(mutation).0.to_string();
    }
    let request = Request::builder().method(method).uri(uri).body(body.into_bytes()).unwrap();
    let answer = match server.client().request_text(request).await {
        Ok(answer) => answer,
        Err(error) => return refuse(mountguard_cluster::Error::from(error).code().unwrap(), "no"),
    };
    if let Some(write) = write {
        let mut script = script.lock().unwrap();
        script.after.iter_mut().for_each(|after| after(&server, &write));
        script.writes.push(write);
    }
    (StatusCode::OK, answer)
}

impl Stage {
    pub(super) async fn with(objects: &[Json]) -> Self {
        let (server, script) = (ApiServer::with(after_base(objects), 1), Arc::default());
        let router = axum::Router::new().fallback(relay);
        let kubeconfig = serve(router.with_state((server.clone(), Arc::clone(&script)))).await;
        Self { server, script, kubeconfig }
    }

    pub(super) fn deny(&self, rights: &[&'static str]) {
        self.script.lock().unwrap().denied = rights.to_vec();
    }

    pub(super) fn stand_in_for_the_webhook(&self, mutation: Value) {
        self.script.lock().unwrap().mutation = Some(mutation);
    }

    /// What others do as each write arrives.
    pub(super) fn before_write(&self, react: impl FnMut(&ApiServer, &str) + Send + 'static) {
        self.script.lock().unwrap().before = Some(Box::new(react));
    }

    /// What Kubernetes does once one is stored.
    pub(super) fn after_write(&self, react: impl FnMut(&ApiServer, &str) + Send + 'static) {
        self.script.lock().unwrap().after = Some(Box::new(react));
    }

    /// Those that were stored.
    pub(super) fn writes(&self) -> Vec<String> {
        self.script.lock().unwrap().writes.clone()
    }

    fn words(&self, line: &str) -> Vec<String> {
        let cluster =
            ["--context", "dev", "--kubeconfig", self.kubeconfig.path().to_str().unwrap()];
        // Only a failing test waits this long.
        let patience =
            (line.starts_with("fix") && !line.contains("--timeout")).then_some("--timeout=60s");
        line.split(' ').chain(patience).chain(cluster).map(Into::into).collect()
    }

    /// With no terminal, and a yes in the pipe.
    pub(super) async fn run(&self, line: &str) -> Ran {
        let words = self.words(line);
        let ran = move || run(&words.iter().map(String::as_str).collect::<Vec<_>>(), "yes\n");
        tokio::task::spawn_blocking(ran).await.unwrap()
    }

    /// On a terminal. `meanwhile` happens once the question is asked. All that the terminal shows
    /// comes back as standard error.
    pub(super) async fn converse(
        &self,
        line: &str,
        meanwhile: impl FnOnce(&ApiServer) + Send + 'static,
        answer: &'static str,
    ) -> Ran {
        let (words, server) = (self.words(line), self.server.clone());
        let talk = move || {
            let (mut person, terminal) = terminal();
            let end = || terminal.try_clone().unwrap();
            let is_json = words.contains(&"json".into());
            let stdout = if is_json { std::process::Stdio::piped() } else { end().into() };
            let child = program(&words.iter().map(String::as_str).collect::<Vec<_>>())
                .env("NO_COLOR", "1")
                .stdin(end())
                .stdout(stdout)
                .stderr(end())
                .spawn()
                .unwrap();
            drop(terminal);
            let (mut seen, mut buffer, mut meanwhile) = (Vec::new(), [0; 1024], Some(meanwhile));
            // It fails once the program has closed its end.
            while let Ok(count @ 1..) = person.read(&mut buffer) {
                seen.extend(&buffer[..count]);
                if let Some(meanwhile) = meanwhile.take_if(|_| seen.ends_with(b"[y/N] ")) {
                    meanwhile(&server);
                    person.write_all(answer.as_bytes()).unwrap();
                }
            }
            let text = |bytes| String::from_utf8(bytes).unwrap().replace('\r', "");
            let (output, stderr) = (child.wait_with_output().unwrap(), text(seen));
            assert!(meanwhile.is_none(), "it did not ask: {stderr}");
            Ran { code: output.status.code(), stdout: text(output.stdout), stderr }
        };
        tokio::task::spawn_blocking(talk).await.unwrap()
    }
}

/// The person's end, and the program's.
fn terminal() -> (File, File) {
    let person = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&person).and_then(|()| unlockpt(&person)).unwrap();
    let (name, flags) =
        (ptsname(&person, []).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
    (person.into(), rustix::fs::open(name, flags, Mode::empty()).unwrap().into())
}
