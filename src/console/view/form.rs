//! Forms. The script sends one in the background, and either follows the redirect or shows the reply's
//! [`answer`] in the form's [`answer_place`], so that a refusal costs nothing that was typed.

use maud::{Markup, html};

use super::icon;
use crate::{console::link::Link, model::Fault};

pub fn answer(content: Markup) -> Markup {
    html! { div #answer { (content) } }
}

pub fn answer_place() -> Markup {
    html! { div.answer aria-live="polite" data-keep {} }
}

/// The editor marks each of them at its place.
pub fn faults(faults: &[Fault], severity: &str) -> Markup {
    html! {
        ul.faults {
            @for Fault { message, line, column } in faults {
                li data-severity=(severity) data-line=(line) data-column=(column) {
                    button.link type="button" { (line) ":" (column) } " " span { (message) }
                }
            }
        }
    }
}

/// A button with `data-opens=id` opens it, and its other `data-` attributes fill the fields of those names.
pub fn dialog(id: &str, title: &str, action: &Link, fields: Markup, submit: Markup) -> Markup {
    html! {
        dialog id=(id) aria-label=(title) {
            form.stack method="post" action=(action) {
                h2 { (title) }
                (fields)
                (answer_place())
                footer { button type="button" data-closes { "Close" } (submit) }
            }
        }
    }
}

/// A form that is only a button.
pub fn button(action: &Link, icon: icon::Icon, label: &str) -> Markup {
    html! { form.inline method="post" action=(action) { button { (icon) (label) } (answer_place()) } }
}

pub fn text(label: &str, name: &str, hint: &str) -> Markup {
    html! { label { (label) input name=(name) autocomplete="off"; small { (hint) } } }
}

pub fn json(label: &str, name: &str, hint: &str) -> Markup {
    html! {
        label {
            (label)
            textarea name=(name) rows="6" placeholder="{}" spellcheck="false" {}
            small { (hint) }
        }
    }
}

pub fn resume_data() -> Markup {
    json(
        "Data",
        "data",
        "JSON. It is the output of a Pause; for other tasks it is merged into the workbench.",
    )
}

pub fn retry_fields() -> Markup {
    html! {
        (json("Data", "data", "JSON, merged into the workbench first."))
        div.pair { (text("From", "from", "A task to redo, with all behind it.")) (version()) }
    }
}

pub fn cancel_fields() -> Markup {
    html! {
        (text("Reason", "reason", "It is kept in the history."))
        label.check { input type="checkbox" name="force"; "Force: abandon the undos and finally tasks that are left" }
    }
}

pub fn version() -> Markup {
    html! {
        label { "Version" input name="version" type="number" min="1"; small { "Move to a mended definition first." } }
    }
}
