//! Just enough HTTP/1.1, written by hand so that a reply can also break in exact ways.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

/// A request to any route.
#[derive(Clone, Debug)]
pub struct Visit {
    pub method: String,
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// When its last byte had come.
    pub arrived: Instant,
}

pub fn read(connection: &mut BufReader<TcpStream>) -> io::Result<Visit> {
    let first = line(connection)?;
    let mut words = first.split(' ').map(str::to_owned);
    let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = line(connection)?.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = Vec::new();
    if headers.contains_key("transfer-encoding") {
        while let size @ 1.. = u64::from_str_radix(&line(connection)?, 16).map_err(io::Error::other)? {
            read_exactly(connection, size, &mut body)?;
            line(connection)?;
        }
        line(connection)?;
    } else if let Some(length) = headers.get("content-length") {
        read_exactly(connection, length.parse().map_err(io::Error::other)?, &mut body)?;
    }
    Ok(Visit { method, path, headers, body, arrived: Instant::now() })
}

fn read_exactly(connection: &mut BufReader<TcpStream>, size: u64, body: &mut Vec<u8>) -> io::Result<()> {
    let count = connection.take(size).read_to_end(body)?;
    if count as u64 == size { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn line(connection: &mut BufReader<TcpStream>) -> io::Result<String> {
    let mut line = String::new();
    match connection.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().to_owned()),
    }
}

/// The start of a response whose body follows in `frame`s. A `content-type` in `headers` replaces `kind`.
pub fn head(status: u16, kind: &str, headers: &BTreeMap<String, String>) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {status} Scripted\r\ntransfer-encoding: chunked\r\n");
    if !headers.contains_key("content-type") {
        head += &format!("content-type: {kind}\r\n");
    }
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    (head + "\r\n").into_bytes()
}

/// An empty frame ends the body.
pub fn frame(piece: &[u8], out: &mut Vec<u8>) {
    write!(out, "{:x}\r\n", piece.len()).expect("a vector takes every write");
    out.extend_from_slice(piece);
    out.extend_from_slice(b"\r\n");
}
