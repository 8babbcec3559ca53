//! Makes a template pay for the full size of the lists and maps that it builds.
//!
//! minijinja shares values, so `[v, v]` or `[v] * 999999` costs it little fuel, and it then writes
//! or compares the whole with no bound. A namespace can even be put inside itself. So whatever may
//! build a collection is wrapped in [`PLAIN`], which copies it and pays for each part.

use minijinja::{
    Error,
    machinery::{
        Span,
        ast::{BinOpKind, Call, CallArg, Expr, Macro, Stmt},
        parse,
    },
};

use super::environment::{self, PLAIN};

/// The filters that can give more than they were given.
const GROWING_FILTERS: &[&str] = &["batch", "chain", "map", "slice", "zip"];

pub fn guarded(source: &str) -> Result<String, Error> {
    let mut guard = Guard { source, insertions: Vec::new() };
    guard.statement(&parse(source, super::NAME, environment::syntax())?);
    guard.insertions.sort_by_key(|&(at, _)| at);
    let mut text = String::new();
    let mut copied = 0;
    for (at, insertion) in guard.insertions {
        text.push_str(&source[copied..at]);
        text.push_str(&insertion);
        copied = at;
    }
    Ok(text + &source[copied..])
}

struct Guard<'a> {
    source: &'a str,
    /// Of those at one offset, the earlier goes first.
    insertions: Vec<(usize, String)>,
}

impl Guard<'_> {
    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Template(template) => self.block([], &template.children),
            Stmt::EmitExpr(emit) => self.expression(&emit.expr),
            Stmt::ForLoop(each) => {
                self.block([&each.iter].into_iter().chain(&each.filter_expr), &each.body);
                self.block([], &each.else_body);
            }
            Stmt::IfCond(choice) => {
                self.block([&choice.expr], &choice.true_body);
                self.block([], &choice.false_body);
            }
            Stmt::WithBlock(with) => self.block(with.assignments.iter().map(|(_, value)| value), &with.body),
            Stmt::Set(set) => self.assignment(set.span(), &set.target, &set.expr),
            Stmt::SetBlock(set) => self.block(&set.filter, &set.body),
            Stmt::AutoEscape(escape) => self.block([&escape.enabled], &escape.body),
            Stmt::FilterBlock(filter) => self.block([&filter.filter], &filter.body),
            Stmt::Block(block) => self.block([], &block.body),
            Stmt::Import(import) => self.expression(&import.expr),
            Stmt::FromImport(import) => self.expression(&import.expr),
            Stmt::Extends(extends) => self.expression(&extends.name),
            Stmt::Include(include) => self.expression(&include.name),
            Stmt::Macro(definition) => self.definition(definition),
            Stmt::CallBlock(block) => {
                self.call(&block.call);
                self.definition(&block.macro_decl);
            }
            Stmt::Do(effect) => self.call(&effect.call),
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
        }
    }

    fn block<'e>(&mut self, head: impl IntoIterator<Item = &'e Expr<'e>>, body: &[Stmt]) {
        self.expressions(head);
        body.iter().for_each(|statement| self.statement(statement));
    }

    fn definition(&mut self, definition: &Macro) {
        self.block(&definition.defaults, &definition.body);
    }

    fn assignment(&mut self, span: Span, target: &Expr, value: &Expr) {
        let values = match (target, value) {
            // The span of a tuple without brackets is not where the tuple is.
            (_, Expr::Tuple(tuple)) => tuple.items.as_slice(),
            (Expr::Var(_), _) => return self.expression(value),
            _ => std::slice::from_ref(value),
        };
        let start = span.start_offset as usize;
        let after_sign = start + self.source[start..].find('=').map_or(0, |sign| sign + 1);
        self.wrap(after_sign, span.end_offset as usize, |guard| guard.expressions(values));
    }

    fn wrap(&mut self, start: usize, end: usize, inside: impl FnOnce(&mut Self)) {
        self.insertions.push((start, format!(" {PLAIN}((")));
        inside(self);
        self.insertions.push((end, "))".to_owned()));
    }

    fn expressions<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'e>>) {
        expressions.into_iter().for_each(|expression| self.expression(expression));
    }

    fn expression(&mut self, expression: &Expr) {
        let span = expression.span();
        if matches!(expression, Expr::List(_) | Expr::Tuple(_) | Expr::Map(_)) || can_repeat(expression) {
            self.wrap(span.start_offset as usize, span.end_offset as usize, |guard| guard.parts(expression));
        } else {
            self.parts(expression);
        }
        if matches!(expression, Expr::Filter(filter) if GROWING_FILTERS.contains(&filter.name)) {
            self.insertions.push((span.end_offset as usize, format!("|{PLAIN} ")));
        }
    }

    fn parts(&mut self, expression: &Expr) {
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::Slice(slice) => {
                self.expression(&slice.expr);
                self.expressions([&slice.start, &slice.stop, &slice.step].into_iter().flatten());
            }
            Expr::UnaryOp(operation) => self.expression(&operation.expr),
            Expr::BinOp(operation) => {
                for operand in [&operation.left, &operation.right] {
                    // One wrapping does for a whole chain.
                    if can_repeat(expression) && can_repeat(operand) {
                        self.parts(operand);
                    } else {
                        self.expression(operand);
                    }
                }
            }
            Expr::Compare(chain) => {
                self.expressions([&chain.expr].into_iter().chain(chain.ops.iter().map(|link| &link.expr)))
            }
            Expr::IfExpr(choice) => {
                self.expressions(
                    [&choice.true_expr, &choice.test_expr].into_iter().chain(&choice.false_expr),
                );
            }
            Expr::Filter(filter) => {
                self.expressions(filter.expr.iter().chain(filter.args.iter().map(argument)))
            }
            Expr::Test(test) => {
                self.expressions([&test.expr].into_iter().chain(test.args.iter().map(argument)))
            }
            Expr::GetAttr(access) => self.expression(&access.expr),
            Expr::GetItem(access) => self.expressions([&access.expr, &access.subscript_expr]),
            Expr::Call(call) => self.call(call),
            Expr::List(list) => self.expressions(&list.items),
            Expr::Tuple(tuple) => self.expressions(&tuple.items),
            Expr::Map(map) => self.expressions(map.keys.iter().chain(&map.values)),
        }
    }

    fn call(&mut self, call: &Call) {
        self.expressions([&call.expr].into_iter().chain(call.args.iter().map(argument)));
    }
}

/// `+` and `*` work on lists too.
fn can_repeat(expression: &Expr) -> bool {
    matches!(expression, Expr::BinOp(operation) if matches!(operation.op, BinOpKind::Add | BinOpKind::Mul))
}

fn argument<'e>(argument: &'e CallArg<'e>) -> &'e Expr<'e> {
    let (CallArg::Pos(value)
    | CallArg::Kwarg(_, value)
    | CallArg::PosSplat(value)
    | CallArg::KwargSplat(value)) = argument;
    value
}
