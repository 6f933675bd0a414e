//! What every route needs: connections, the shared state, the parts of a request, and errors.

pub(crate) mod extract;
pub(crate) mod listen;
pub(crate) mod problem;
pub(crate) mod slots;
pub(crate) mod state;
