//! `doss ui`, and a bare HTTP client that can send what a browser would not.

mod guards;
mod pages;
mod screens;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::{DEADLINE, Scratch};

struct Ui {
    process: Child,
    host: String,
    /// The path of the printed address.
    entry: String,
    /// These two are empty until it has been entered.
    cookie: String,
    prefix: String,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Ui {
    fn start(scratch: &Scratch) -> Self {
        Self::run(&mut scratch.command(&["ui", "--no-open"]))
    }

    fn run(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let address =
            BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (host, path) = address.strip_prefix("http://").unwrap().split_once('/').unwrap();
        let (cookie, prefix) = Default::default();
        Self { process, host: host.into(), entry: format!("/{path}"), cookie, prefix }
    }

    fn entered(scratch: &Scratch) -> Self {
        let mut ui = Self::start(scratch);
        let head = ui.send(&format!("GET {}", ui.entry), &[("Host", &ui.host)], "").head;
        ui.cookie = between(&head, "set-cookie: ", ";").into();
        ui.prefix = between(&head, "Path=", ";").into();
        ui
    }

    fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let headers = String::from_iter(headers.iter().map(|(key, it)| format!("{key}: {it}\r\n")));
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\
             Content-Type: application/x-www-form-urlencoded\r\n\r\n{body}",
            body.len()
        );
        // A request that is too large is refused before it is all sent, and then reset.
        let (mut answer, _) = (Vec::new(), stream.write_all(request.as_bytes()));
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn get(&self, page: &str) -> Answer {
        self.get_with(page, &[])
    }

    fn get_with(&self, page: &str, more: &[(&str, &str)]) -> Answer {
        let headers = [&[("Host", &*self.host), ("Cookie", &self.cookie)], more].concat();
        self.send(&format!("GET {}{page}", self.prefix), &headers, "")
    }

    fn post(&self, page: &str, form: &str) -> Answer {
        let origin = format!("http://{}", self.host);
        let headers = [("Host", &*self.host), ("Cookie", &self.cookie), ("Origin", &origin)];
        self.send(&format!("POST {}{page}", self.prefix), &headers, form)
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

impl Answer {
    /// The hidden fields of the first form that edits and has `text`, as a browser would send them.
    #[track_caller]
    fn form(&self, text: &str) -> String {
        let mut forms = self.body.split("<form").map(|it| it.split("</form>").next().unwrap());
        let form = forms.find(|form| form.contains("method=\"post\"") && form.contains(text));
        let field = |input| {
            let value = between(input, "value=\"", "\"").replace('%', "%25");
            format!("{}={}", between(input, "name=\"", "\""), value.replace("&amp;", "%26"))
        };
        let inputs = form.unwrap_or_else(|| panic!("no form has {text:?} in {self:?}"));
        Vec::from_iter(inputs.split("type=\"hidden\"").skip(1).map(field)).join("&")
    }

    #[track_caller]
    fn is(self, status: u16, text: &str) -> Self {
        assert!(self.status == status && self.body.contains(text), "{self:?}");
        self
    }
}

#[track_caller]
fn between<'t>(text: &'t str, start: &str, end: &str) -> &'t str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}
