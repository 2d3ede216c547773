//! The loopback server: records what arrives, picks each reply and delivers it.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cache::{Cache, tokens};
use crate::chat::{Chat, Protocol};
use crate::reply::Fault;
use crate::routes::Account;
use crate::{Reply, Request, Visit, http, lock};

type Responder = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// Stops listening when dropped.
pub struct Service {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrival: Condvar,
}

#[derive(Default)]
struct State {
    script: VecDeque<Reply>,
    responder: Option<Responder>,
    routes: BTreeMap<String, VecDeque<Reply>>,
    key: Option<String>,
    context_limit: Option<u32>,
    lenient: bool,
    closed: bool,
    account: Account,
    cache: Cache,
    requests: Vec<Request>,
    visits: Vec<Visit>,
    rejections: Vec<String>,
}

impl Service {
    pub fn start() -> Service {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let service =
            Service { address: listener.local_addr().expect("it is bound"), shared: Arc::default() };
        let shared = service.shared.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !lock(&shared.state).closed) {
                let shared = shared.clone();
                thread::spawn(move || shared.serve(socket));
            }
        });
        service
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Queues replies for the next chat requests. After them the responder answers, or else "Done.".
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state().script.extend(replies);
    }

    /// Computes replies. It runs on each connection's own thread, so it may block.
    pub fn respond(&self, responder: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state().responder = Some(Arc::new(responder));
    }

    /// Queues replies, made by `Reply::json`, `error` or `packets`, for the next visits to a path.
    pub fn route(&self, path: &str, replies: impl IntoIterator<Item = Reply>) {
        self.state().routes.entry(path.to_owned()).or_default().extend(replies);
    }

    /// Answers any other key with 401.
    pub fn require_key(&self, key: &str) {
        self.state().key = Some(format!("Bearer {key}"));
    }

    /// Refuses what does not fit, as DeepSeek does. Such a request counts as a visit.
    pub fn limit_context(&self, tokens: u32) {
        self.state().context_limit = Some(tokens);
    }

    /// Accepts history without its reasoning, as other hosts do.
    pub fn allow_missing_reasoning(&self) {
        self.state().lenient = true;
    }

    pub fn expire_files(&self) {
        self.state().account.files.clear();
    }

    /// The chat requests that were accepted, whatever the script then did with them.
    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    /// When the end of the reply to this request was sent.
    pub fn answered(&self, index: usize) -> Option<Instant> {
        self.state().requests.get(index)?.answered
    }

    /// Empties the cache and drops what was recorded, as if no request had come.
    pub fn forget(&self) {
        let mut state = self.state();
        state.cache = Cache::default();
        state.requests.clear();
        state.visits.clear();
        state.rejections.clear();
    }

    /// Blocks until `count` chat requests have been accepted, and gives the last of them.
    pub fn wait_for_request(&self, count: usize) -> Request {
        let is_early = |state: &mut State| state.requests.len() < count;
        let waited = self.shared.arrival.wait_timeout_while(self.state(), Duration::from_secs(60), is_early);
        let request = waited.ok().and_then(|(state, _)| state.requests.get(count - 1).cloned());
        request.unwrap_or_else(|| panic!("request {count} never came"))
    }

    /// Every other request.
    pub fn visits(&self) -> Vec<Visit> {
        self.state().visits.clone()
    }

    /// The validator's objections.
    pub fn rejections(&self) -> Vec<String> {
        self.state().rejections.clone()
    }

    /// A description of each request that changed what an earlier one had sent.
    pub fn prefix_breaks(&self) -> Vec<String> {
        let requests = &self.state().requests;
        requests
            .iter()
            .enumerate()
            .filter_map(|(at, request)| request.prefix_break(&requests[..at]))
            .collect()
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        lock(&self.shared.state)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.state().closed = true;
        // Wakes the listener, which then sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn serve(&self, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut connection = BufReader::with_capacity(256 << 10, socket);
        loop {
            let visit = http::read(&mut connection)?;
            if visit.method == "HEAD" {
                connection.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
                continue;
            }
            let (reply, index) = match self.answer(&visit) {
                Ok((reply, index)) => (reply, Some(index)),
                Err(reply) => {
                    lock(&self.state).visits.push(visit);
                    (*reply, None)
                }
            };
            self.deliver(reply, index, connection.get_mut())?;
        }
    }

    /// The reply to an accepted chat request and that request's index, or else the reply to a visit.
    fn answer(&self, visit: &Visit) -> Result<(Reply, usize), Box<Reply>> {
        let mut state = lock(&self.state);
        let (chat, request) = state.admit(visit)?;
        state.requests.push(request.clone());
        let (scripted, responder) = (state.script.pop_front(), state.responder.clone());
        drop(state);
        self.arrival.notify_all();

        let computed = || responder.map_or_else(|| Reply::text("Done."), |respond| respond(&request));
        let mut reply = scripted.unwrap_or_else(computed);
        if reply.status == 200 {
            let output = chat.output(&reply);
            lock(&self.state).cache.add(&chat.model, format!("{}{output}", chat.prompt));
            if reply.packets.is_none() {
                if !chat.converted.stream {
                    reply = reply.header("content-type", "application/json");
                }
                reply.packets = Some(chat.events(&request, &reply, &output));
            }
        }
        Ok((reply, request.index))
    }

    fn deliver(&self, reply: Reply, index: Option<usize>, socket: &mut TcpStream) -> io::Result<()> {
        thread::sleep(Duration::from_millis(reply.delay));
        let packets = reply.packets.unwrap_or_else(|| vec![reply.text.into_bytes()]);
        let (fault, count) = reply.fault.unwrap_or((Fault::End, packets.len()));
        let mut out = http::head(reply.status, "text/event-stream", &reply.headers);
        for (at, packet) in packets.iter().take(count).filter(|packet| !packet.is_empty()).enumerate() {
            if reply.pace > 0 && at > 0 {
                socket.write_all(&std::mem::take(&mut out))?;
                thread::sleep(Duration::from_millis(reply.pace));
            }
            http::frame(packet, &mut out);
        }
        if matches!(fault, Fault::End) {
            http::frame(b"", &mut out);
        }
        if let Some(index) = index
            && let Some(request) = lock(&self.state).requests.get_mut(index)
        {
            request.answered = Some(Instant::now());
        }
        socket.write_all(&out)?;
        match fault {
            // A stalled client can only hang up, which the next read sees.
            Fault::End | Fault::Stall => Ok(()),
            Fault::Reset => Err(io::ErrorKind::ConnectionReset.into()),
        }
    }
}

impl State {
    fn admit(&mut self, visit: &Visit) -> Result<(Chat, Request), Box<Reply>> {
        if !visit.path.starts_with('/') {
            return Err(Reply::error(403, "the stand-in is no proxy").into());
        }
        let path = visit.path.split('?').next().unwrap_or_default();
        if let Some(reply) = self.routes.get_mut(path).and_then(VecDeque::pop_front) {
            return Err(reply.into());
        }
        if self.key.is_some() && self.key.as_ref() != visit.headers.get("authorization") {
            return Err(Reply::error(401, "Authentication Fails").into());
        }
        let Some(protocol) = Protocol::at(path).filter(|_| visit.method == "POST") else {
            return Err(self.account.answer(visit).into());
        };
        let json: Value =
            serde_json::from_slice(&visit.body).map_err(|error| self.reject(error.to_string()))?;
        let mut inlined = json.clone();
        self.account.inline_files(&mut inlined).map_err(|message| Reply::error(400, &message))?;
        let chat =
            Chat::validate(protocol, inlined, !self.lenient).map_err(|message| self.reject(message))?;
        let tokens = tokens(chat.prompt.len());
        let fits = chat.converted.resolve_max_tokens(tokens as u32, self.context_limit.unwrap_or(1 << 20));
        fits.map_err(|error| Reply::error(400, &error.to_string()))?;
        let tools = chat.converted.conversation.tools.iter();
        let request = Request {
            index: self.requests.len(),
            schemas: tools.map(|tool| (tool.name.clone(), tool.parameters.clone())).collect(),
            picture_count: chat.picture_count,
            path: visit.path.clone(),
            headers: visit.headers.clone(),
            json,
            prompt: chat.prompt.clone(),
            tokens,
            cached: self.cache.hit(&chat.model, &chat.prompt),
            arrived: visit.arrived,
            answered: None,
        };
        Ok((chat, request))
    }

    fn reject(&mut self, message: String) -> Reply {
        let reply = Reply::error(400, &message);
        self.rejections.push(message);
        reply
    }
}
