//! A proxy on loopback, HTTP or SOCKS5, that leads every name to one port of loopback.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};

pub struct Proxy {
    pub address: String,
    asked: Receiver<String>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, (sender, asked)) = (listener.local_addr().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let sender = sender.clone();
                std::thread::spawn(move || tunnel(client, port, &sender));
            }
        });
        Self { address: address.to_string(), asked }
    }

    /// Each CONNECT's head, or `SOCKS` and a name, since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        self.asked.try_iter().collect()
    }
}

fn tunnel(client: TcpStream, port: u16, asked: &Sender<String>) -> io::Result<()> {
    let read = |count: u8| {
        let mut bytes = vec![0; count.into()];
        (&client).read_exact(&mut bytes).map(|()| bytes)
    };
    let mut head = read(2)?;
    if head[0] == 5 {
        read(head[1])?;
        (&client).write_all(&[5, 0])?;
        let name = read(read(5)?[4])?;
        read(2)?;
        let _ = asked.send(format!("SOCKS {}", name.escape_ascii()));
        (&client).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    } else {
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(read(1)?);
        }
        let _ = asked.send(String::from_utf8_lossy(&head).into());
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let server = TcpStream::connect(("127.0.0.1", port))?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| copy(&client, &server));
        copy(&server, &client)
    })
}
