//! What stands around every page, and the pages that say no.

use std::time::Duration;

use axum::{
    http::{StatusCode, header::WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{form, icon};
use crate::{
    console::{assets, link::Link, visit::Visit},
    model::{Code, Error},
};

pub type Reply = Result<Response, Refusal>;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Section {
    Overview,
    Runs,
    Pipelines,
    Schedules,
    Workers,
    Components,
}

pub struct Page<'a> {
    section: Section,
    title: &'a str,
    refresh: Option<Duration>,
}

impl<'a> Page<'a> {
    pub fn new(section: Section, title: &'a str) -> Self {
        Self { section, title, refresh: None }
    }

    /// Has the browser fetch the page again and again, with a pause of so many seconds.
    pub fn live(self, seconds: u64) -> Self {
        Self { refresh: Some(Duration::from_secs(seconds)), ..self }
    }

    pub fn show(self, visit: &Visit, content: Markup) -> Reply {
        let body = html! {
            (sidebar(Some(self.section), Some(visit), self.refresh.is_some()))
            main #main data-refresh=[self.refresh.map(|pause| pause.as_millis())] { (content) }
        };
        Ok(document(self.title, body).into_response())
    }
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · weir" }
                link rel="icon" href=(assets::link("icon.svg"));
                link rel="stylesheet" href=(assets::link("console.css"));
                script src=(assets::link("theme.js")) {}
                @for module in ["graph.js", "editor.js", "console.js"] {
                    script type="module" src=(assets::link(module)) {}
                }
            }
            body { (body) }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href=(Link::home()) { img src=(assets::link("icon.svg")) alt=""; "weir" } }
}

fn sidebar(current: Option<Section>, visit: Option<&Visit>, is_live: bool) -> Markup {
    let sections = [
        (Section::Overview, Link::home(), icon::CHART),
        (Section::Runs, Link::to("runs"), icon::PLAY),
        (Section::Pipelines, Link::to("pipelines"), icon::GRAPH),
        (Section::Schedules, Link::to("schedules"), icon::CLOCK),
        (Section::Workers, Link::to("workers"), icon::SERVER),
        (Section::Components, Link::to("components"), icon::BOX),
    ];
    let signed_in = visit.filter(|visit| visit.service.settings().token.is_some()).map(|visit| &visit.caller);
    html! {
        a.skip href="#main" { "Skip to the content" }
        header.sidebar {
            (brand())
            nav aria-label="Sections" {
                @for (section, link, icon) in sections {
                    a href=(link) aria-current=[(current == Some(section)).then_some("page")] {
                        (icon) (section)
                    }
                }
            }
            footer {
                @if is_live {
                    button #live title="Pause or continue live updates" { span.dot {} span { "Live" } }
                }
                button #theme title="Switch between light and dark" { (icon::CONTRAST) "Theme" }
                @if let Some(caller) = signed_in {
                    form method="post" action=(Link::to("sign-out")) {
                        button { (icon::LEAVE) "Sign out" }
                        p.caller { strong { (caller.name()) } " · " (caller.role()) }
                    }
                }
            }
        }
    }
}

/// With a refusal, it stands in for the page that was asked for.
pub fn sign_in(refusal: Option<&Error>) -> Markup {
    let body = html! {
        main.sign-in #main {
            (brand())
            form.card.stack method="post" action=(Link::to("sign-in")) data-stands-in[refusal.is_some()] {
                h1 { "Sign in" }
                label {
                    "Token"
                    input type="password" name="token" autocomplete="current-password" required autofocus;
                    small { code { "WEIR_TOKEN" } ", or one from " code { "weir token" } "." }
                }
                (form::answer_place())
                button.primary { "Sign in" }
            }
            @if let Some(error) = refusal { noscript { (explanation(error)) } }
        }
    };
    document("Sign in", body)
}

/// An [`Error`] that is answered with a page.
pub struct Refusal(Box<Error>);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(Box::new(error))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let error = &*self.0;
        let status =
            StatusCode::from_u16(error.code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if error.code == Code::Unauthenticated {
            return (status, [(WWW_AUTHENTICATE, "Bearer")], sign_in(Some(error))).into_response();
        }
        let title = status.canonical_reason().unwrap_or_default();
        let body = html! {
            (sidebar(None, None, false))
            main #main { header.heading { h1 { (title) } } (explanation(error)) }
        };
        (status, document(title, body)).into_response()
    }
}

fn explanation(error: &Error) -> Markup {
    form::answer(html! {
        div.notice.failure role="alert" {
            @if error.errors.is_empty() {
                p { (error.detail) }
            } @else {
                (form::faults(&error.errors, "fault"))
            }
            @if let Some(allowed) = error.allowed.as_ref().filter(|allowed| !allowed.is_empty()) {
                p { "It would take " @for event in allowed { code.tag { (event) } " " } }
            }
            @if let Some(run) = error.run { p { a href=(Link::run(run)) { "Open that run" } } }
        }
    })
}
