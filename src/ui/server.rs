//! Takes connections on loopback, and hands each request that the guard lets in to its page.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{DefaultBodyLimit, Form, Path, Query, Request, State};
use axum::http::header::{CONTENT_TYPE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use doss_engine::vault::Vault;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use maud::Markup;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tower_service::Service;

use super::params::Params;
use super::{Ui, guard, layout, live, pages, widgets};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 32 << 10;
const MAX_BODY_BYTES: usize = 64 << 10;
/// For a request's headers to arrive, and so for an idle connection.
const HEADER_TIME: Duration = Duration::from_secs(10);
/// How many pages are made at once.
const WORKERS: usize = 4;

type Pairs = Vec<(String, String)>;

pub struct Server {
    socket: TcpListener,
    ui: Arc<Ui>,
}

impl Server {
    /// Port 0 is any that is free.
    pub fn bind(vault: Vault, port: u16) -> Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on port {port} (--port names another)"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { ui: Ui::new(vault, socket.local_addr()?.port())?.into(), socket })
    }

    /// It lets in the first who opens it.
    pub fn address(&self) -> String {
        self.ui.guard.address()
    }

    /// Calls `ready` once it serves, and goes on until a signal asks it to stop.
    pub fn serve(self, ready: impl FnOnce()) -> Result<()> {
        let (stop, stopped) = oneshot::channel();
        doss_serve::signals::on_stop(move || stop.send(()).unwrap_or_default())?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        // Dropping the runtime waits for its workers, so no edit is cut short.
        runtime.enable_all().max_blocking_threads(WORKERS).build()?.block_on(async {
            let socket = tokio::net::TcpListener::from_std(self.socket)?;
            tokio::spawn(accept_all(socket, routes(self.ui)));
            ready();
            Ok(stopped.await?)
        })
    }
}

/// The oldest connection makes room for a new one, so holding many keeps nobody out.
async fn accept_all(socket: tokio::net::TcpListener, routes: Router) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let routes = routes.clone();
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS {
            open.pop_front().inspect(JoinHandle::abort);
        }
        open.push_back(tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
            http.max_header_size(MAX_HEADER_BYTES);
            let service = service_fn(|request| routes.clone().call(request));
            // A connection that fails concerns only its client.
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
        }));
    }
}

fn routes(ui: Arc<Ui>) -> Router {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(CONTENT_TYPE, kind)], text) })
    };
    Router::new()
        .route("/{prefix}/{page}", get(show).post(edit))
        .route_layer(middleware::from_fn_with_state(ui.clone(), require_session))
        .route("/enter/{secret}", get(enter))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route("/app.js", asset("text/javascript; charset=utf-8", include_str!("assets/app.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .fallback(|| async { locked() })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(ui.clone(), require_own_origin))
        .with_state(ui)
}

async fn require_own_origin(State(ui): State<Arc<Ui>>, request: Request, next: Next) -> Response {
    let mut response = match ui.guard.is_own_origin(request.method(), request.headers()) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "open the address that `doss ui` printed").into_response(),
    };
    guard::add_headers(response.headers_mut());
    response
}

async fn require_session(State(ui): State<Arc<Ui>>, request: Request, next: Next) -> Response {
    let prefix = request.uri().path().split('/').nth(1).unwrap_or_default();
    if ui.guard.has_session(prefix, request.headers()) { next.run(request).await } else { locked() }
}

async fn enter(State(ui): State<Arc<Ui>>, Path(secret): Path<String>) -> Response {
    let Some(cookie) = ui.guard.exchange(&secret) else { return locked() };
    // No redirect: a browser that came from a file would keep the cookie from the next request.
    let first = format!("/{}/{}", ui.guard.prefix, pages::FIRST);
    ([(SET_COOKIE, cookie)], Html(layout::forward(&first).0)).into_response()
}

async fn show(
    State(ui): State<Arc<Ui>>,
    Path((_, name)): Path<(String, String)>,
    Query(pairs): Query<Pairs>,
    headers: HeaderMap,
) -> Response {
    on_a_worker(move || {
        let Some(page) = pages::find(&name) else { return no_such_page() };
        let stamp = live::stamp(&ui, page);
        let known = headers.get(live::HEADER);
        if known.is_some_and(|known| *known == stamp) {
            return StatusCode::NO_CONTENT.into_response();
        }
        let (status, body) = match (page.show)(&ui, &Params::new(page.name, pairs)) {
            Ok(body) => (StatusCode::OK, body),
            Err(error) => (StatusCode::BAD_REQUEST, widgets::failure(&error, None)),
        };
        let notice = known.is_none().then(|| std::mem::take(&mut *ui.notice.lock()));
        html(status, layout::page(&ui, page, Some(&stamp), notice.unwrap_or_default(), body))
    })
    .await
}

async fn edit(
    State(ui): State<Arc<Ui>>,
    Path((_, name)): Path<(String, String)>,
    Form(pairs): Form<Pairs>,
) -> Response {
    on_a_worker(move || {
        let Some((page, edit)) = pages::find(&name).and_then(|it| Some((it, it.edit?))) else {
            return no_such_page();
        };
        let form = Params::new(page.name, pairs);
        if !ui.guard.is_own_form(form.text("token")) {
            return (StatusCode::FORBIDDEN, "this form is not one of doss's").into_response();
        }
        match edit(&ui, &form) {
            Ok(notice) => {
                *ui.notice.lock() = notice;
                Redirect::to(&pages::address(&form, "back")).into_response()
            }
            Err(error) => {
                let body = widgets::failure(&error, Some(&pages::address(&form, "from-page")));
                html(StatusCode::CONFLICT, layout::page(&ui, page, None, Default::default(), body))
            }
        }
    })
    .await
}

async fn on_a_worker(work: impl FnOnce() -> Response + Send + 'static) -> Response {
    let answer = tokio::task::spawn_blocking(work).await;
    answer.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn locked() -> Response {
    html(StatusCode::FORBIDDEN, layout::locked())
}

fn no_such_page() -> Response {
    (StatusCode::NOT_FOUND, "there is no such page").into_response()
}

fn html(status: StatusCode, page: Markup) -> Response {
    (status, Html(page.0)).into_response()
}
