//! A step's options. It remembers which were looked at, so that none is ignored by oversight.

use std::cell::RefCell;
use std::collections::HashSet;
use std::str::FromStr;

use roxmltree::NodeId;

use crate::kettle::{Outcome, unsupported};
use crate::xml::{Tag, text_of};

/// Options that tune speed, logging or looks, or that count only if another is on.
const HARMLESS: &str = "name type description distribute copies partitioning GUI attributes \
    target_step_partitioning directory prefix sort_prefix sort_size free_memory compress \
    compress_variable presorted collator_strength buffer_size lazy_conversion parallel \
    lazy_conversion_active newline_possible add_filename_result addfilenameresult currency \
    add_to_result_filenames currency_symbol storage_type length precision value_length \
    value_precision target_length target_precision commit use_batch useBatch cache_size \
    preload_cache preloadCache preserve_memory sorted_list integer_pair input_sorted store_values \
    always_log_rows error_description failIfNoFile create_parent_folder";

pub type Seen = RefCell<HashSet<NodeId>>;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub tag: Tag<'a>,
    seen: &'a Seen,
}

impl<'a> Options<'a> {
    pub fn new(tag: Tag<'a>, seen: &'a Seen) -> Self {
        Self { tag, seen }
    }

    /// Returns the elements at a path such as `fields/field`.
    pub fn all(self, path: &str) -> std::vec::IntoIter<Self> {
        let mut found = vec![self.tag];
        for name in path.split('/') {
            let children = found.iter().flat_map(Tag::children);
            found = children.filter(|it| it.tag_name().name() == name).collect();
        }
        found.into_iter().map(|tag| Self { tag, ..self }).collect::<Vec<_>>().into_iter()
    }

    pub fn own_text(self) -> String {
        self.seen.borrow_mut().insert(self.tag.id());
        text_of(self.tag)
    }

    /// Returns the text at `path`, which is empty if there is no such element.
    pub fn text(self, path: &str) -> String {
        self.all(path).next().map(Self::own_text).unwrap_or_default()
    }

    pub fn texts(self, path: &str) -> Vec<String> {
        self.all(path).map(Self::own_text).collect()
    }

    /// Reads an option that has had two names.
    pub fn either(self, path: &str, other: &str) -> String {
        let (text, other) = (self.text(path), self.text(other));
        if text.is_empty() { other } else { text }
    }

    pub fn flag(self, path: &str) -> bool {
        self.flag_or(path, false)
    }

    pub fn flag_or(self, path: &str, default: bool) -> bool {
        match self.text(path).trim().to_uppercase().as_str() {
            "" => default,
            word => ["Y", "YES", "TRUE"].contains(&word),
        }
    }

    pub fn number<T: FromStr>(self, path: &str) -> Option<T> {
        self.text(path).trim().parse().ok()
    }

    /// Accepts the options at these paths, which spaces separate, whatever they hold.
    pub fn ignore(self, paths: &str) {
        let tags = paths.split_whitespace().flat_map(|path| self.all(path));
        self.seen.borrow_mut().extend(tags.flat_map(|it| it.tag.descendants()).map(|it| it.id()));
    }

    /// Accepts an option only if it is empty or has one of these values.
    pub fn require(self, path: &str, values: &[&str]) -> Outcome<()> {
        let value = self.text(path);
        if !value.is_empty() && !values.iter().any(|it| it.eq_ignore_ascii_case(&value)) {
            unsupported!("the option `{path}` is supported only as {}", values.join(" or "));
        }
        Ok(())
    }

    /// Refuses an option that is on, and that nothing has looked at. Its value may be a secret.
    pub fn refuse_unseen(self) -> Outcome<()> {
        for tag in self.tag.children().filter(Tag::is_element) {
            let name = tag.tag_name().name();
            if self.seen.borrow().contains(&tag.id())
                || HARMLESS.split_whitespace().any(|it| it == name)
            {
                continue;
            }
            if !["", "N", "false", "0", "-1", "-", "none", "None"].contains(&text_of(tag).trim()) {
                unsupported!("the option `{name}` is not supported");
            }
            Self { tag, ..self }.refuse_unseen()?;
        }
        Ok(())
    }
}
