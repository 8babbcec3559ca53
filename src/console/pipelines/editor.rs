//! Writing a definition. The script has it checked as it is typed, and marks the faults in place.

use axum::response::IntoResponse;
use maud::{Markup, html};

use crate::console::{
    fields::Fields,
    graph::Graph,
    link::Link,
    view::{
        form,
        page::{Page, Reply, Section},
    },
    visit::Visit,
};

const FIRST_DRAFT: &str = r#"name: greet
description: Waits for an approval, then greets.
result: [greeting]
pipeline:
  - task: approve
    name: Pause
    params: {Reason: somebody has to agree}
  - task: greet
    name: Set
    depends: approve
    params:
      greeting: Hello from run ${ run.id }
"#;

pub async fn show(visit: Visit) -> Reply {
    let name = visit.query.get("pipeline");
    let source = match name {
        Some(name) => {
            visit.service.pipeline(&visit.caller, name, visit.query.parsed("version")?).await?.source
        }
        None => None,
    };
    let title = name.map_or("New pipeline".to_owned(), |name| format!("Edit {name}"));
    let content = html! {
        form.stack method="post" action=(Link::to("editor")) data-check=(Link::to("editor").then("check")) {
            header.heading {
                h1 { (title) }
                div.actions {
                    a.button href=(name.map_or(Link::to("pipelines"), Link::pipeline)) { "Discard" }
                    button.primary { "Publish" }
                }
            }
            div.workspace {
                section.card { (text_area(source.as_deref().unwrap_or(FIRST_DRAFT), true)) }
                (form::answer_place())
            }
        }
    };
    Page::new(Section::Pipelines, &title).show(&visit, content)
}

/// The script paints the text into the backdrop, which shows through.
pub fn text_area(source: &str, is_editable: bool) -> Markup {
    html! {
        div.editor { div {
            div.backdrop aria-hidden="true" {}
            // A parser drops the line break that follows the tag, and would otherwise drop the text's own.
            textarea name="source" aria-label="Definition" wrap="off" spellcheck="false" autocapitalize="off"
                readonly[!is_editable] { "\n" (source) }
        } }
    }
}

pub async fn check(visit: Visit, form: Fields) -> Reply {
    let (draft, picture) =
        visit.service.draft_picture(&visit.caller, form.text("source").unwrap_or_default()).await?;
    let answer = form::answer(html! {
        p.notice.success { "No faults. Published, this is " strong { (draft.name) " v" (draft.version) } "." }
        @if !draft.warnings.is_empty() { div.notice.blocked { (form::faults(&draft.warnings, "warning")) } }
        (Graph { picture: &picture, link: None, selected: "" })
    });
    Ok(answer.into_response())
}

pub async fn publish(visit: Visit, form: Fields) -> Reply {
    let (published, _) =
        visit.service.publish(&visit.caller, form.text("source").unwrap_or_default(), false).await?;
    Ok(Link::pipeline(&published.name).into_response())
}
