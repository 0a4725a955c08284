//! Where the engine is tried out: the simulator, the papers' experiments, generated loads, and the demo.

pub mod demo;
pub mod load;
pub mod sim;
pub mod study;
