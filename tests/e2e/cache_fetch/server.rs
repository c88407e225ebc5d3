//! A web server on loopback that misbehaves as a test tells it to.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Request {
    /// From 0.
    pub number: usize,
    pub head: String,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Where the range that was asked for starts.
    pub fn from(&self) -> Option<usize> {
        self.header("Range")?.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()
    }
}

/// A response that promises all of `body`, and breaks off after `most` bytes of it.
pub fn cut(status: &str, headers: &str, body: &[u8], most: usize) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    [head.as_bytes(), &body[..most.min(body.len())]].concat()
}

pub fn whole(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    cut(status, headers, body, usize::MAX)
}

/// At most `most` bytes of the range that `request` asks for.
pub fn ranged(request: &Request, headers: &str, body: &[u8], most: usize) -> Vec<u8> {
    let Some(from) = request.from() else { return cut("200 OK", headers, body, most) };
    let headers = format!("{headers}Content-Range: bytes {from}-{}/{}\r\n", body.len() - 1, body.len());
    cut("206 Partial Content", &headers, &body[from..], most)
}

pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = Request { number, head: lines.collect::<Vec<_>>().join("\n") };
                requests.lock().unwrap().push(request.clone());
                let _ = stream.write_all(&answer(&request));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}/file", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Where each request asked to start.
    pub fn starts(&self) -> Vec<Option<usize>> {
        self.requests().iter().map(Request::from).collect()
    }
}
