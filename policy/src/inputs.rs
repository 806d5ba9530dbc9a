//! What a statement's result depends on, besides its text, its parameters and the session's settings.

use crate::surface::{self, Class, Kind};
use crate::{Name, Place, Request, TableUse};

/// Gathered while a statement binds, from what it and the policies on its tables ask for.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    catalog: Sole<Name>,
    snapshot: Sole<u64>,
    /// It is no query, or it reads something that has no snapshot.
    changing: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Sole<T> {
    #[default]
    None,
    One(T),
    Several,
}

impl<T: Clone + PartialEq> Sole<T> {
    fn add(&mut self, value: &T) {
        match self {
            Self::None => *self = Self::One(value.clone()),
            Self::One(known) if known == value => {}
            _ => *self = Self::Several,
        }
    }
}

impl Inputs {
    pub fn note(&mut self, request: &Request) {
        match request {
            Request::Engine(Kind::Statement, name) => self.changing |= name != "SELECT",
            Request::Engine(kind, name) => self.changing |= surface::classify(*kind, name) != Some(Class::Open),
            Request::Object(object, _) if object.place == Place::Stored => self.catalog.add(&object.name.catalog),
            // A cast to it takes the offset that the time zone has now, and one that binding works out is in no plan.
            Request::Object(object, _) if object.place == Place::BuiltIn => {
                self.changing |= ["timetz", "time with time zone"].iter().any(|name| object.name.table.is(name));
            }
            Request::Table(_, TableUse::Column(..)) => {}
            _ => self.changing = true,
        }
    }

    /// A DuckLake table is scanned as of this snapshot.
    pub fn note_snapshot(&mut self, snapshot: u64) {
        self.snapshot.add(&snapshot);
    }

    /// The one snapshot of `catalog` that the result follows from, if it follows from nothing else.
    pub fn sole_snapshot(&self, catalog: &Name) -> Option<u64> {
        match (&self.catalog, &self.snapshot) {
            (Sole::One(read), Sole::One(snapshot)) if read == catalog && !self.changing => Some(*snapshot),
            _ => None,
        }
    }
}
