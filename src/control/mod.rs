//! The two papers. From Dslash: which offsets are read now ([`admission`]), and by which worker ([`placement`]).
//! From D-Choices: which receiver gets a key ([`grouping`]).

pub mod admission;
pub mod grouping;
pub mod placement;
