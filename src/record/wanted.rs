//! The paths that a job reads, as a tree of names. Each format walks it beside the record, or beside its schema.

use super::Slot;

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub name: Vec<u8>,
    pub slot: Option<Slot>,
    pub children: Vec<Wanted>,
}

impl Wanted {
    pub fn new<'p>(paths: impl Iterator<Item = (Slot, &'p [String])>) -> Self {
        let mut root = Self::default();
        for (slot, path) in paths {
            path.iter().fold(&mut root, |node, name| node.child(name.as_bytes())).slot = Some(slot);
        }
        root
    }

    fn child(&mut self, name: &[u8]) -> &mut Self {
        let index = self.children.iter().position(|child| child.name == name).unwrap_or_else(|| {
            self.children.push(Self { name: name.to_vec(), ..Self::default() });
            self.children.len() - 1
        });
        &mut self.children[index]
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name.as_bytes())
    }

    /// Those of this node and of all below it.
    pub fn slots(&self) -> Vec<Slot> {
        self.slot.into_iter().chain(self.children.iter().flat_map(Self::slots)).collect()
    }
}
