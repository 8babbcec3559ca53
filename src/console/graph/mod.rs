//! A [`Picture`] as an SVG in which every task is a link, with the controls around it.

mod curve;
mod drawing;
mod grid;
mod layers;
mod layout;

use indexmap::IndexMap;
use maud::{Markup, Render, html};

use super::{
    link::Link,
    view::{
        icon,
        parts::{self, SHORT_TEXT},
        words,
    },
};
use crate::{
    definition::diagram::{Node, NodeKind},
    model::{TaskState, TaskStatus},
    service::Picture,
};

const MOST_NODES: usize = 2500;
const MOST_EDGES: usize = 20_000;
/// With more, a search box helps.
const FEW_NODES: usize = 15;
const MOST_PASSES: usize = 120;
const MOST_NEIGHBOURS: usize = 20;

pub struct Graph<'a> {
    pub picture: &'a Picture,
    /// The page that it is on, which takes a path as `task`. A draft has none.
    pub link: Option<&'a Link>,
    pub selected: &'a str,
}

impl Render for Graph<'_> {
    fn render(&self) -> Markup {
        let (nodes, edges) = (self.picture.diagram.nodes.len(), self.picture.diagram.edges.len());
        html! {
            section.card.graph #graph {
                header {
                    (self.trail())
                    (self.counts())
                    span.spacer {}
                    @if nodes > FEW_NODES { (self.search()) }
                    div.zoom role="group" aria-label="Zoom" {
                        @for (zoom, icon, name) in [("out", icon::DASH, "Zoom out"), ("in", icon::PLUS, "Zoom in"), ("fit", icon::FIT, "Fit")] {
                            button.quiet type="button" data-zoom=(zoom) title=(name) aria-label=(name) { (icon) }
                        }
                    }
                }
                @if nodes > MOST_NODES || edges > MOST_EDGES {
                    @let size = format!("{} and {}", words::count(nodes, "task"), words::count(edges, "edge"));
                    (parts::empty(&format!("{size} are too many to draw"), "Find a task by its name."))
                } @else {
                    (self.drawing())
                }
            }
        }
    }
}

impl Graph<'_> {
    fn path(&self, task: &str) -> String {
        format!("{}{task}", self.picture.prefix)
    }

    fn link_to(&self, path: &str) -> Option<Link> {
        self.link.map(|link| link.with("task", path))
    }

    fn is_selected(&self, node: &Node) -> bool {
        let task = self.selected.strip_prefix(&self.picture.prefix);
        node.task.is_some() && node.task.as_deref() == task.map(|task| task.trim_end_matches(":undo"))
    }

    pub fn selected_node(&self) -> Option<&Node> {
        self.picture.diagram.nodes.iter().find(|node| self.is_selected(node))
    }

    fn task(&self, name: &str) -> Option<&TaskState> {
        self.picture.progress.as_ref()?.tasks.get(name)
    }

    fn passes(&self, node: &Node) -> Option<&[TaskStatus]> {
        self.picture.progress.as_ref()?.passes.get(node.label()).map(Vec::as_slice)
    }

    /// `None` outside a run, and for a node that is neither a task nor a state.
    fn status(&self, node: &Node) -> Option<TaskStatus> {
        let progress = self.picture.progress.as_ref()?;
        let status = match &node.task {
            Some(task) => self.task(task).map(|task| task.status),
            None => progress.states.get(&node.machine.zip(node.state.clone())?).copied(),
        };
        Some(status.unwrap_or_default())
    }

    /// The way into what a node nests: for a loop, into the pass that is most worth a look.
    fn inside(&self, node: &Node) -> Option<Link> {
        let path = self.path(node.label());
        match node.kind {
            NodeKind::Loop if self.picture.progress.is_some() => {
                let passes = self.passes(node).unwrap_or_default().iter().enumerate();
                let pass = passes.min_by_key(|&(_, &status)| concern(status)).map_or(0, |(index, _)| index);
                self.link_to(&format!("{path}[{pass}]."))
            }
            NodeKind::Loop | NodeKind::SubPipeline => self.link_to(&format!("{path}.")),
            _ => None,
        }
    }

    /// The way back out, level by level.
    fn trail(&self) -> Markup {
        let prefix = self.picture.prefix.as_str();
        let ends = prefix.match_indices('.').map(|(end, _)| end);
        html! {
            @if !prefix.is_empty() {
                nav.trail aria-label="Nesting" {
                    a href=[self.link] data-swap { "top" }
                    @for path in ends.map(|end| &prefix[..end]) {
                        @let segment = path.rsplit('.').next().unwrap_or_default();
                        @let pass = segment.find('[').map_or("", |start| &segment[start..]);
                        span.slash { "/" }
                        a.mono href=[self.link_to(&path[..path.len() - pass.len()])] data-swap { (segment) }
                    }
                }
            }
        }
    }

    /// How many tasks have each status. Each leads to the next task that has it.
    fn counts(&self) -> Markup {
        let nodes = &self.picture.diagram.nodes;
        let after = nodes.iter().position(|node| self.is_selected(node)).map_or(0, |selected| selected + 1);
        let mut counts = IndexMap::new();
        for node in nodes[after..].iter().chain(&nodes[..after]).filter(|node| node.task.is_some()) {
            if let Some(status) = self.status(node) {
                counts.entry(status).or_insert((node.label(), 0)).1 += 1;
            }
        }
        counts.sort_by_cached_key(|&status, _| concern(status));
        html! {
            nav.counts aria-label="Tasks by status" {
                @for (status, (next, count)) in counts {
                    a.badge.(status) href=[self.link_to(&self.path(next))] title="Go to the next of them" data-swap {
                        (icon::of_status(status.into())) (words::number(count)) " " (status)
                    }
                }
            }
        }
    }

    fn search(&self) -> Markup {
        let tasks = self.picture.diagram.nodes.iter().filter_map(|node| node.task.as_ref());
        html! {
            @if let Some(link) = self.link {
                form action=(link) role="search" data-swap {
                    input type="search" name="task" list="tasks" placeholder="Find a task" aria-label="Find a task" autocomplete="off";
                    datalist #tasks { @for task in tasks.take(MOST_NODES) { option value=(self.path(task)) {} } }
                }
            }
        }
    }

    /// What the definition says of the selected task, and the ways from it to others.
    pub fn about_selected(&self) -> Markup {
        let Some(node) = self.selected_node() else { return html! {} };
        let diagram = &self.picture.diagram;
        let incoming = diagram.edges.iter().filter(|edge| self.is_selected(&diagram.nodes[edge.to]));
        let incoming: Vec<_> = incoming.filter(|edge| !diagram.nodes[edge.from].label().is_empty()).collect();
        let undo = self
            .link_to(&self.path(&format!("{}:undo", node.label())))
            .filter(|_| self.picture.progress.is_some());
        html! {
            @for note in &node.notes { p { code { (words::clip(note, parts::LONG_TEXT)) } } }
            @if let Some(component) = &node.undo { p { "Undone by " a href=[undo] data-swap { (component) } } }
            @if let Some(passes) = self.passes(node) {
                (self.pass_links(node, passes))
            } @else if let Some(inside) = self.inside(node) {
                p { a.button.small href=(inside) data-swap { "Open the nested pipeline" (icon::ARROW) } }
            }
            @if !incoming.is_empty() {
                section aria-label="Comes after" {
                    h3 { "Comes after" @if incoming.len() > MOST_NEIGHBOURS { " " (words::count(incoming.len(), "task")) } }
                    ol.lines {
                        @for edge in incoming.iter().take(MOST_NEIGHBOURS) {
                            @let source = &diagram.nodes[edge.from];
                            li {
                                @if let Some(status) = self.status(source) { (parts::mark(status)) }
                                a.mono href=[source.task.as_ref().and_then(|task| self.link_to(&self.path(task)))] data-swap { (source.label()) }
                                span.message.muted { (words::clip(&edge.label, SHORT_TEXT)) }
                            }
                        }
                    }
                }
            }
        }
    }

    fn pass_links(&self, node: &Node, passes: &[TaskStatus]) -> Markup {
        let mut shown: Vec<_> = passes.iter().copied().enumerate().collect();
        shown.sort_by_key(|&(_, status)| concern(status));
        shown.truncate(MOST_PASSES);
        shown.sort_by_key(|&(index, _)| index);
        html! {
            section aria-label="Passes" {
                h3 { "Passes" @if passes.len() > MOST_PASSES { ": " (MOST_PASSES) " of " (words::number(passes.len())) ", troubled ones first" } }
                div.passes {
                    @for (index, status) in shown {
                        a.badge.(status) href=[self.link_to(&format!("{}[{index}].", self.path(node.label())))] title=(status) data-swap {
                            (icon::of_status(status.into())) (index)
                        }
                    }
                }
            }
        }
    }
}

/// Orders statuses, the one that most needs a look first.
fn concern(status: TaskStatus) -> Option<usize> {
    use TaskStatus::*;
    [Failure, Blocked, Running, Cancelled, Success, Skipped, Omitted, Init]
        .iter()
        .position(|&it| it == status)
}
