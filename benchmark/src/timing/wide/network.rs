//! A sandboxed command's download, from a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use deepcode_benchmark::Reply;
use serde_json::json;

use super::case::{CONVERSING, Case, Input, case, nothing};

static DOWNLOAD: Input = Input { unit: "MB", sizes: &[20, 200], prepare: nothing };

pub static CASES: &[Case] = &[case("network-download", CONVERSING, &DOWNLOAD, |trial| {
    let (server, megabytes) = (TcpListener::bind("127.0.0.1:0")?, trial.size);
    let address = format!("localhost:{}", server.local_addr()?.port());
    std::thread::spawn(move || {
        let (mut client, megabyte) = (server.accept()?.0, vec![b'x'; 1_000_000]);
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", megabytes * megabyte.len())?;
        (0..megabytes).try_for_each(|_| client.write_all(&megabyte))
    });
    trial.stage.settings(json!({"permissions": {"allow": [format!("Network({address})")]}}));
    trial.stage.put("fetch.sh", format!("curl -s {address} | wc -c\n"));
    let fetch = Reply::call("bash", json!({"command": "sh fetch.sh"}));
    trial.start(&["--mode", "accept"])?.last_step(fetch, &format!("{megabytes}000000"))
})];
