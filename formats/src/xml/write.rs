//! Builds an XML document, and writes it indented and escaped.

use std::io;

use lockstep_plan::{Error, Result};
use quick_xml::Writer;
use quick_xml::escape::partial_escape;
use quick_xml::events::{BytesDecl, BytesText, Event};

#[derive(Clone, Debug, Default)]
pub struct Element {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    /// The text is written only if there are no children.
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn text(name: impl Into<String>, text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::new(name) }
    }

    #[must_use]
    pub fn attribute(mut self, name: &str, value: impl ToString) -> Self {
        self.attributes.push((name.to_owned(), value.to_string()));
        self
    }

    #[must_use]
    pub fn child(self, child: Self) -> Self {
        self.children([child])
    }

    #[must_use]
    pub fn children(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    /// Builds a whole file in UTF-8, with this as its root.
    pub fn to_document(&self) -> Result<String> {
        let mut writer = Writer::new_with_indent(Vec::new(), b' ', 2);
        writer
            .write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))
            .and_then(|()| self.write(&mut writer))
            .map_err(Error::bug)?;
        let text = String::from_utf8(writer.into_inner()).map_err(Error::bug)? + "\n";
        let forbidden =
            |c: char| c < ' ' && !"\t\n\r".contains(c) || "\u{fffe}\u{ffff}".contains(c);
        match text.lines().find(|line| line.contains(forbidden)) {
            Some(line) => {
                Err(Error::input(format!("XML cannot hold a character in {:?}", line.trim()))
                    .hint("remove the control character, or keep the plan as YAML"))
            }
            None => Ok(text),
        }
    }

    fn write(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let attributes = self.attributes.iter().map(|(name, value)| (&**name, &**value));
        let element = writer.create_element(&self.name).with_attributes(attributes);
        if !self.children.is_empty() {
            element.write_inner_content(|writer| {
                self.children.iter().try_for_each(|child| child.write(writer))
            })
        } else if self.text.is_empty() {
            element.write_empty()
        } else {
            // A reader would turn a bare CR into LF.
            let escaped = partial_escape(&self.text).replace('\r', "&#13;");
            element.write_text_content(BytesText::from_escaped(escaped))
        }
        .map(drop)
    }
}
