//! Plans and graphs as files.

mod edge_list;
mod text;

pub use edge_list::read_edge_list;
