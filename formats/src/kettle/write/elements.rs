//! Kettle keeps each option of a step as an XML element that holds text.

use crate::xml::Element;

pub trait ElementExt {
    fn option(self, name: &str, value: impl ToString) -> Self;

    /// Adds options whose values never vary, as words of the form `NAME=VALUE`.
    fn fixed(self, options: &'static str) -> Self;

    /// Adds an element that holds `items`, such as `<fields>`.
    fn list(self, name: &str, items: impl IntoIterator<Item = Element>) -> Self;
}

impl ElementExt for Element {
    fn option(self, name: &str, value: impl ToString) -> Self {
        self.child(Self::text(name, value))
    }

    fn fixed(self, options: &'static str) -> Self {
        let pairs = options.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, "")));
        pairs.fold(self, |element, (name, value)| element.option(name, value))
    }

    fn list(self, name: &str, items: impl IntoIterator<Item = Element>) -> Self {
        self.child(Self::new(name).children(items))
    }
}

pub fn group(name: &str, options: &[(&str, &str)]) -> Element {
    options.iter().fold(Element::new(name), |element, (name, value)| element.option(name, value))
}

pub fn flag(is_on: bool) -> &'static str {
    if is_on { "Y" } else { "N" }
}
