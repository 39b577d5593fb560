//! Reads a view's business rules.

use lockstep_plan::{About, Error, Operator, Settings};

use super::read::{ABOUT, Named, SectionReader, described};
use super::{Rule, Task};
use crate::yaml::node;
use crate::yaml::options::escape;
use crate::yaml::tree::{Node, Value};

const SETTINGS: &[&str] = &["keep", "drop", "when", "otherwise", "using", "op"];
const EXAMPLE: &str = "{keep: total > 0} or {set: {net: total - tax}}";

impl SectionReader<'_, '_> {
    pub fn rule(&mut self, Named { name, key, body }: &Named) -> Option<Rule> {
        let traced = |about| described(&About { trace: vec![format!("rule: {name}")], ..about });
        // A rule in words alone is a task for the designer to fill in.
        if body.is_text() || body.is_null() {
            let notes =
                body.is_text().then(|| self.reader.text(body)).flatten().into_iter().collect();
            return Some(Rule::Always(Task::new(
                name,
                key,
                traced(About { notes, ..About::default() }),
            )));
        }
        let known = [SETTINGS, ABOUT].concat();
        let (common, own): (Vec<_>, Vec<_>) = (self.reader.entries(body, EXAMPLE).into_iter())
            .partition(|(key, _)| key.as_text().is_some_and(|name| known.contains(&name)));
        let fields =
            self.reader.fields(&Node::new(body.place, Value::Map(common.clone())), &known, EXAMPLE);
        let about = traced(self.about(&fields));
        let [keep, when, op] =
            ["keep", "when", "op"].map(|name| self.reader.text(fields.get(name)?));
        let (mut own, dropped) =
            (own, common.iter().find(|(key, _)| key.as_text() == Some("drop")));
        // With an operator, `drop` is one of its settings.
        own.extend(dropped.filter(|_| op.is_some()).cloned());
        let drop =
            fields.get("drop").filter(|_| op.is_none()).and_then(|node| self.reader.text(node));
        let is_function = matches!(&own[..], [(key, _)] if key.as_text() == Some("set"));
        let given = SETTINGS.iter().filter(|name| fields.get(name).is_some()).count();

        let op = match (keep.as_ref().or(drop.as_ref()), op) {
            (Some(condition), None) if own.is_empty() && given == 1 => {
                let (gateway, condition) = (Task::new(name, key, about), escape(condition));
                return Some(Rule::Test { gateway, condition, keeps: keep.is_some() });
            }
            (None, Some(op)) => op,
            (None, None) if is_function => "function".to_owned(),
            _ => {
                let error = Error::input(format!(
                    "rule `{name}` needs exactly one of `keep`, `drop`, `set` and `op`"
                ));
                return self.reader.accept(key, Err(error.hint(format!("for example: {EXAMPLE}"))));
            }
        };
        let own = Node::new(body.place, Value::Map(own));
        let operator: Operator =
            node::operator(self.reader, self.context, (name, key), op.clone(), &own);
        let task = Task::new(name, key, self.writer.operator(&op, [&operator]) + &about);
        let task = Task { store: fields.get("using").and_then(|node| self.store(node)), ..task };
        let otherwise = self.setting(&fields, "otherwise").map(|set| {
            let text = self.activity("function", Settings::default().with("set", set));
            Task::new(format!("{name}: otherwise"), key, text + &traced(About::default()))
        });
        match when {
            Some(condition) => Some(Rule::When { condition: escape(&condition), task, otherwise }),
            None if otherwise.is_none() => Some(Rule::Always(task)),
            None => {
                let error = Error::input(format!("rule `{name}` has `otherwise`, but no `when`"));
                self.reader.accept(key, Err(error.hint("add `when: CONDITION`")))
            }
        }
    }
}
